package epochs

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// A follower finds out which plans are being read. Looking a plan up says only
// that it may be: a job can read all its epochs at the start, and begin in the
// middle of one. But a plan can be asked on which line it has a sample, and a
// reader that follows it has just read the lines before that one.
type follower struct {
	*Epochs
	reads    chan index.Node
	stop     chan struct{}
	running  sync.WaitGroup
	watching atomic.Bool // some plan has been looked up

	mu     sync.Mutex
	known  map[epochID]knownEpoch
	order  []epochID // of known, the oldest first
	opened uint64    // how often one has been

	// Only the follower's goroutine uses the rest.
	recent     recentSamples
	readers    []*reader
	seen       int64            // samples so far
	resting    <-chan time.Time // is set while no search may start
	unsearched int64            // the latest sample that has had to do without one, or -1
	warned     bool
}

type epochID struct {
	Seed, Epoch uint64
	World       int64
}

type knownEpoch struct {
	*plan.Epoch
	slot keep.Slot
}

// An epochRecord lets a later server go on prefetching.
type epochRecord struct {
	ID     epochID
	Opened uint64
}

const (
	maxKnown   = 1 << 14
	maxReaders = 256

	// A plan is being followed if evidence of the lookBack lines before a sample have
	// just been read. The kernel may have had the others.
	evidence = 6
	lookBack = 16

	// Searching all known epochs takes at most one part in searchShare of the time.
	searchShare = 20

	// A reader is given up once it has been silent this long.
	readerPatience = time.Minute
)

func startFollower(e *Epochs) *follower {
	f := &follower{Epochs: e, reads: make(chan index.Node, 4096), stop: make(chan struct{}), known: map[epochID]knownEpoch{}}
	// So few are recent that a sample is unlikely to be so by chance.
	f.recent = recentSamples{ring: make([]int64, min(max(e.samples.Len()/64, 2*lookBack), 4096)), has: map[int64]bool{}}
	f.recall()
	f.running.Go(f.run)
	return f
}

func (f *follower) close() {
	close(f.stop)
	f.running.Wait()
}

func (f *follower) recall() {
	records := keep.Take[epochRecord](f.cfg.Kept, keep.Epoch)
	for _, slot := range slices.SortedFunc(maps.Keys(records), func(a, b keep.Slot) int { return cmp.Compare(records[a].Opened, records[b].Opened) }) {
		if dataset, err := f.dataset(); err == nil {
			f.add(dataset, records[slot].ID, slot)
			f.opened = records[slot].Opened
		}
	}
}

func (f *follower) add(dataset plan.Dataset, id epochID, slot keep.Slot) {
	f.cfg.Cache.ExpectSchedules()
	f.watching.Store(true)
	f.known[id], f.order = knownEpoch{new(dataset.Epoch(id.Seed, id.Epoch, id.World)), slot}, append(f.order, id)
}

// learn returns an epoch, and watches for its readers from now on.
func (f *follower) learn(dataset plan.Dataset, id epochID) *plan.Epoch {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.opened++
	known := f.known[id]
	if slot := f.cfg.Kept.Put(known.slot, keep.Epoch, epochRecord{id, f.opened}); known.Epoch == nil {
		f.add(dataset, id, slot)
	} else {
		f.order = append(slices.DeleteFunc(f.order, func(other epochID) bool { return other == id }), id)
	}
	if len(f.order) > maxKnown {
		f.cfg.Kept.Drop(f.known[f.order[0]].slot)
		delete(f.known, f.order[0])
		f.order = f.order[1:]
	}
	return f.known[id].Epoch
}

func (f *follower) tell(member index.Node) {
	if f.watching.Load() {
		select {
		case f.reads <- member:
		default:
		}
	}
}

func (f *follower) run() {
	defer f.giveUp(func(*reader) bool { return true })
	for tick := time.Tick(readerPatience / 4); ; {
		select {
		case member := <-f.reads:
			if sample, ok := f.samples.Number(member); ok && f.recent.add(sample) {
				f.observe(sample)
			}
		case <-f.resting:
			if f.resting = nil; f.unsearched >= 0 {
				f.searchAndRest()
			}
		case now := <-tick:
			f.giveUp(func(r *reader) bool { return now.Sub(r.heardAt) > readerPatience })
		case <-f.stop:
			return
		}
	}
}

func (f *follower) giveUp(gone func(*reader) bool) {
	f.readers = slices.DeleteFunc(f.readers, func(r *reader) bool {
		if !gone(r) {
			return false
		}
		r.close()
		return true
	})
}

func (f *follower) observe(sample int64) {
	if f.seen++; f.seen%256 == 0 {
		f.giveUp(func(r *reader) bool { return f.seen-r.heard > f.silence(r) })
	}
	var asked *plan.Epoch
	var p plan.Plan
	var line int64
	var planned bool
	for _, r := range f.readers {
		if r.epoch != asked { // the ranks of a job share one answer
			asked = r.epoch
			p, line, planned = asked.Find(sample)
			planned = planned && f.recentBefore(p, line, 2) > 0
		}
		if planned && r.covers(p, line) {
			f.advance(r, line)
			return
		}
	}
	if f.unsearched = sample; f.resting == nil {
		f.searchAndRest()
	}
}

func (f *follower) searchAndRest() {
	began := time.Now()
	f.search(f.unsearched)
	f.unsearched, f.resting = -1, time.After(max(searchShare*time.Since(began), time.Millisecond))
}

// silence is how many samples of others show that a reader has stopped. One that
// has come to its end is given up sooner, to make room for the next epoch.
func (f *follower) silence(r *reader) int64 {
	if r.line >= r.plan.Lines-1 {
		return staleAfter
	}
	return max(8*staleAfter, staleAfter*int64(len(f.readers)))
}

// followed reports whether the reads show that someone has come to a line along its plan.
func (f *follower) followed(p plan.Plan, line int64) bool {
	return f.recentBefore(p, line, 2) > 0 && f.recentBefore(p, line, lookBack) >= evidence
}

func (f *follower) recentBefore(p plan.Plan, line, lines int64) (n int) {
	for before := max(line-lines, 0); before < line; before++ {
		if f.recent.has[p.Sample(before)] {
			n++
		}
	}
	return n
}

func (f *follower) search(sample int64) {
	f.mu.Lock()
	epochs := make([]*plan.Epoch, len(f.order))
	for i, id := range f.order {
		epochs[i] = f.known[id].Epoch
	}
	f.mu.Unlock()
	for _, e := range slices.Backward(epochs) {
		p, line, ok := e.Find(sample)
		if !ok || !f.followed(p, line) {
			continue
		}
		if len(f.readers) < maxReaders && !slices.ContainsFunc(f.readers, func(r *reader) bool { return r.epoch == e && r.covers(p, line) }) {
			r := &reader{epoch: e, plan: p, route: f.cfg.Cache.NewSchedule(), line: line, next: line + 1}
			f.readers = append(f.readers, r)
			f.advance(r, line)
		}
		return
	}
}

// recentSamples holds the latest samples that were read.
type recentSamples struct {
	ring []int64
	has  map[int64]bool
	next int
}

// add reports false if a sample is there already.
func (r *recentSamples) add(sample int64) bool {
	if r.has[sample] {
		return false
	}
	if len(r.has) == len(r.ring) {
		delete(r.has, r.ring[r.next])
	}
	r.ring[r.next], r.has[sample], r.next = sample, true, (r.next+1)%len(r.ring)
	return true
}
