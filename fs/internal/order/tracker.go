package order

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/fs/internal/mpsc"
	"shardfs/index"
)

const (
	maxReaders = 256

	// An order counts as followed at a position if, of the lookBack samples before it, at
	// least minEvidence have just been read, one of them among the nearest lookBackNear.
	// The kernel may have served the others from its cache.
	minEvidence  = 6
	lookBack     = 16
	lookBackNear = 2

	// After searching all watched orders, the tracker rests this many times as long.
	searchRest = 20

	// A reader is dropped once it has been silent this long.
	readerTimeout = time.Minute

	// Up to queueSize reads wait for the tracker, which takes readsPerTurn between its timers.
	queueSize    = 4096
	readsPerTurn = 64
)

// Config is what a tracker needs.
type Config struct {
	Samples    Samples
	Prefetcher Prefetcher

	// OnShortage is called once at most, when whole windows do not fit the caches. It is given
	// the bytes that each reader needs, and the bytes that there are for all of them.
	OnShortage func(need, room int64)
}

// A Tracker finds out which of the watched orders are being read, and prefetches along those.
//
// That an order is watched says little: a job can open all its plans at the start, and then
// begin in the middle of one. So the tracker looks up the position of each sample that is
// read. If the samples before that position were just read too, the order has a reader.
type Tracker struct {
	cfg Config

	// Reads reach the tracker's goroutine without a lock.
	watching atomic.Bool // some order has been watched
	reads    *mpsc.Queue[index.Node]
	woken    atomic.Bool // wake has been sent to, so other readers need not
	wake     chan struct{}

	stop    chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex
	orders []Order // the one watched last is at the end

	// Only the tracker's goroutine uses the rest.
	recent       recentSamples
	readers      []*reader
	seen         int64            // samples so far
	resting      <-chan time.Time // not nil while no search may start
	unsearched   int64            // the latest sample that came while resting, or -1
	toldShortage bool
}

// NewTracker starts a tracker, which must be closed before the cache's reader is.
func NewTracker(cfg Config) *Tracker {
	// The ring holds at most 1/64 of a large dataset, so a random read rarely matches it.
	ringSize := min(max(cfg.Samples.Len()/64, 2*lookBack), 4096)
	t := &Tracker{
		cfg:    cfg,
		reads:  mpsc.New[index.Node](queueSize),
		wake:   make(chan struct{}, 1),
		stop:   make(chan struct{}),
		recent: recentSamples{ring: make([]int64, ringSize), has: map[int64]bool{}},
	}
	t.running.Go(t.run)
	return t
}

// Close stops the prefetching.
func (t *Tracker) Close() {
	close(t.stop)
	t.running.Wait()
}

// Watch has the tracker look for readers of an order. The one watched last is tried first.
func (t *Tracker) Watch(o Order) {
	t.cfg.Prefetcher.ExpectSchedules()
	t.watching.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(o)
	if o.Len() > 0 {
		t.orders = append(t.orders, o)
	}
}

// Unwatch undoes Watch. Readers that have been found already are still followed.
func (t *Tracker) Unwatch(o Order) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(o)
}

func (t *Tracker) remove(o Order) {
	i := slices.Index(t.orders, o)
	if i >= 0 {
		t.orders = slices.Delete(t.orders, i, i+1)
	}
}

// Reading tells the tracker that a reader has started on a member. It never blocks: if the
// tracker has fallen behind, the read goes unnoticed.
func (t *Tracker) Reading(member index.Node) {
	if t.watching.Load() && t.reads.Push(member) {
		t.wakeUp()
	}
}

func (t *Tracker) wakeUp() {
	if !t.woken.Load() && !t.woken.Swap(true) {
		t.wake <- struct{}{}
	}
}

func (t *Tracker) run() {
	defer t.dropReaders(func(*reader) bool { return true })
	tick := time.Tick(readerTimeout / 4)
	for {
		select {
		case <-t.wake:
			t.takeReads()
		case <-t.resting:
			t.resting = nil
			if t.unsearched >= 0 {
				t.searchAndRest()
			}
		case now := <-tick:
			t.dropReaders(func(r *reader) bool { return now.Sub(r.lastSeenAt) > readerTimeout })
		case <-t.stop:
			return
		}
	}
}

func (t *Tracker) takeReads() {
	t.woken.Store(false)
	for range readsPerTurn {
		member, ok := t.reads.Pop()
		if !ok {
			return
		}
		sample, ok := t.cfg.Samples.Number(member)
		if ok && t.recent.add(sample) {
			t.observe(sample)
		}
	}
	t.wakeUp() // there may be more
}

func (t *Tracker) dropReaders(isGone func(*reader) bool) {
	t.readers = slices.DeleteFunc(t.readers, func(r *reader) bool {
		if !isGone(r) {
			return false
		}
		r.close()
		return true
	})
}

// observe credits a sample to the reader that it belongs to, or else looks for a new reader.
func (t *Tracker) observe(sample int64) {
	t.seen++
	if t.seen%256 == 0 {
		t.dropReaders(func(r *reader) bool { return t.seen-r.lastSeen > t.allowedSilence(r) })
	}
	var asked Order
	var position int64
	var found bool
	for _, r := range t.readers {
		if r.order != asked { // the ranks of a job share one answer
			asked = r.order
			position, found = asked.Position(sample)
		}
		if found && r.covers(position) && t.hasRead(r.order, r.rank, position, 1, lookBackNear) {
			t.advance(r, position)
			return
		}
	}
	t.unsearched = sample
	if t.resting == nil {
		t.searchAndRest()
	}
}

// allowedSilence is how many samples others may read before a reader counts as gone. One
// that has reached its end is dropped sooner, to make room for the next epoch.
func (t *Tracker) allowedSilence(r *reader) int64 {
	if r.furthest >= r.rank.End-1 {
		return staleAfter
	}
	return staleAfter * max(8, int64(len(t.readers)))
}

// isFollowed reports whether the recent reads show that someone has come to a position along its order.
func (t *Tracker) isFollowed(o Order, rank Range, position int64) bool {
	return t.hasRead(o, rank, position, 1, lookBackNear) && t.hasRead(o, rank, position, minEvidence, lookBack)
}

// hasRead reports whether, of the n samples before a position, at least the wanted number are recent.
func (t *Tracker) hasRead(o Order, rank Range, position, wanted, n int64) bool {
	for before := position - 1; before >= max(position-n, rank.Start) && wanted > 0; before-- {
		if t.recent.has[o.Sample(before)] {
			wanted--
		}
	}
	return wanted == 0
}

func (t *Tracker) searchAndRest() {
	began := time.Now()
	t.search(t.unsearched)
	t.unsearched = -1
	t.resting = time.After(max(searchRest*time.Since(began), time.Millisecond))
}

// search adds a reader if some watched order has been followed up to a sample.
func (t *Tracker) search(sample int64) {
	t.mu.Lock()
	orders := slices.Clone(t.orders)
	t.mu.Unlock()
	for _, o := range slices.Backward(orders) {
		position, ok := o.Position(sample)
		if !ok {
			continue
		}
		rank, _ := o.Around(position)
		if !t.isFollowed(o, rank, position) {
			continue
		}
		isKnown := slices.ContainsFunc(t.readers, func(r *reader) bool { return r.order == o && r.covers(position) })
		if !isKnown && len(t.readers) < maxReaders {
			r := &reader{order: o, rank: rank, schedule: t.cfg.Prefetcher.NewSchedule(), furthest: position, next: position + 1}
			t.readers = append(t.readers, r)
			t.advance(r, position)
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
	r.ring[r.next] = sample
	r.has[sample] = true
	r.next = (r.next + 1) % len(r.ring)
	return true
}
