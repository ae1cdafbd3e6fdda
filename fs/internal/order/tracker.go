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

	// After searching all watched orders, the tracker rests this many times as long.
	searchRest = 20

	// A reader is dropped once it has been silent this long.
	readerTimeout = time.Minute

	// Up to queueSize reads wait for the tracker, which takes readsPerTurn between its timers.
	queueSize    = 4096
	readsPerTurn = 64

	// historySize is how many of the latest reads count towards an order that is new.
	historySize = 1024
)

// Config is what a tracker needs.
type Config struct {
	Prefetcher Prefetcher

	// OnShortage is called once at most, when whole windows do not fit the caches. It is given
	// the bytes that each reader needs, and the bytes that there are for all of them.
	OnShortage func(need, room int64)
}

// A Read is the start of a read of a member.
type Read struct {
	Thread int // 0 if it is not known
	Member index.Node

	// These are set if the read clearly follows an order.
	Order    Order
	Position int64
}

// A Tracker finds out which of the watched orders are being read, and prefetches along those.
//
// That an order is watched says little: a job can open all its plans at the start, and then
// begin in the middle of one. So the tracker looks up the position of each sample that is
// read. If the samples before that position were just read too, the order has a reader.
type Tracker struct {
	cfg Config

	// Reads reach the tracker's goroutine without a lock.
	watching atomic.Bool // some order has been watched, or there is an observer
	reads    *mpsc.Queue[threadRead]
	woken    atomic.Bool // wake has been sent to, so other readers need not
	wake     chan struct{}

	calls   chan func() // to run on the tracker's goroutine
	stop    chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex
	orders []Order   // the one watched last is at the end
	inUse  []Samples // those of the orders; a change makes a new slice

	// Only the tracker's goroutine uses the rest.
	observer     func(Read)
	history      []index.Node // the latest reads, the oldest first
	recent       map[Samples]*recentSamples
	readers      []*reader
	guessed      map[Order]int64  // the positions that were scheduled, less samplesPerRead for each read
	seen         int64            // samples so far
	resting      <-chan time.Time // not nil while no search may start
	unsearched   index.Node       // the latest member that came while resting, or 0
	toldShortage bool
}

type threadRead struct {
	thread int
	member index.Node
}

// NewTracker starts a tracker, which must be closed before the cache's reader is.
func NewTracker(cfg Config) *Tracker {
	t := &Tracker{
		cfg:     cfg,
		reads:   mpsc.New[threadRead](queueSize),
		wake:    make(chan struct{}, 1),
		stop:    make(chan struct{}),
		calls:   make(chan func()),
		recent:  map[Samples]*recentSamples{},
		guessed: map[Order]int64{},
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
	if !slices.Contains(t.inUse, o.Samples()) {
		t.inUse = append(slices.Clip(t.inUse), o.Samples())
	}
}

// Unwatch undoes Watch. Readers that have been found already are still followed.
func (t *Tracker) Unwatch(o Order) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(o)
}

// Forget is Unwatch, and also drops the order's readers. When it returns, the tracker is done with
// the order, and with its Samples unless another order has the same.
func (t *Tracker) Forget(o Order) {
	t.call(func() {
		t.dropReaders(func(r *reader) bool { return r.order == o })
		delete(t.guessed, o)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.remove(o)
		samples := o.Samples()
		if !slices.ContainsFunc(t.orders, func(other Order) bool { return other.Samples() == samples }) {
			t.inUse = slices.DeleteFunc(slices.Clone(t.inUse), func(other Samples) bool { return other == samples })
			delete(t.recent, samples)
		}
	})
}

// SetObserver has the tracker tell a function of every read, on the tracker's goroutine. With nil, that ends.
func (t *Tracker) SetObserver(observer func(Read)) {
	t.call(func() { t.observer = observer })
	t.watching.Store(true)
}

// call runs f on the tracker's goroutine, and waits for it.
func (t *Tracker) call(f func()) {
	done := make(chan struct{})
	t.calls <- func() {
		defer close(done)
		f()
	}
	<-done
}

func (t *Tracker) remove(o Order) {
	i := slices.Index(t.orders, o)
	if i >= 0 {
		t.orders = slices.Delete(t.orders, i, i+1)
	}
}

// Reading tells the tracker that a thread has started on a member. It never blocks: if the
// tracker has fallen behind, the read goes unnoticed.
func (t *Tracker) Reading(thread int, member index.Node) {
	if t.watching.Load() && t.reads.Push(threadRead{thread, member}) {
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
			if t.unsearched != 0 {
				t.searchAndRest()
			}
		case f := <-t.calls:
			f()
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
		next, ok := t.reads.Pop()
		if !ok {
			return
		}
		read := Read{Thread: next.thread, Member: next.member}
		t.observe(&read)
		t.remember(read.Member)
		if t.observer != nil {
			t.observer(read)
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

func (t *Tracker) remember(member index.Node) {
	if len(t.history) == 2*historySize {
		t.history = slices.Delete(t.history, 0, historySize)
	}
	t.history = append(t.history, member)
}

// recentOf returns which of some samples have just been read.
func (t *Tracker) recentOf(samples Samples) *recentSamples {
	if t.recent[samples] != nil {
		return t.recent[samples]
	}
	recent := newRecentSamples(samples.Len())
	for _, member := range t.history {
		if sample, ok := samples.Number(member); ok {
			recent.add(sample)
		}
	}
	t.recent[samples] = recent
	return recent
}

// observe credits a read to the reader that it belongs to, or else looks for a new reader.
func (t *Tracker) observe(read *Read) {
	t.mu.Lock()
	inUse := t.inUse
	t.mu.Unlock()
	isNew, isCredited := false, false
	for _, samples := range inUse {
		sample, ok := samples.Number(read.Member)
		if !ok || !t.recentOf(samples).add(sample) {
			continue
		}
		if !isNew {
			t.countSample()
		}
		isNew = true
		isCredited = isCredited || t.credit(read, samples, sample)
	}
	if isNew && !isCredited {
		t.unsearched = read.Member
		if t.resting == nil {
			t.searchAndRest()
		}
	}
}

func (t *Tracker) countSample() {
	t.seen++
	if t.seen%256 == 0 {
		t.dropReaders(func(r *reader) bool { return t.seen-r.lastSeen > t.allowedSilence(r) })
	}
}

// credit reports whether some reader was about to read a sample.
func (t *Tracker) credit(read *Read, samples Samples, sample int64) bool {
	var asked Order
	var position int64
	var found bool
	for _, r := range t.readers {
		if r.order.Samples() != samples {
			continue
		}
		if r.order != asked { // the ranks of a job share one answer
			asked = r.order
			position, found = asked.Position(sample)
		}
		passed, goesOn := r.passedBy(read.Thread, position)
		if !found || !r.covers(position) {
			continue
		}
		if !goesOn && !r.recent.hasBefore(r.order, r.rank, position, 1, lookBackNear) {
			continue
		}
		r.skip(passed)
		if t.advance(r, position, goesOn) {
			r.notePosition(read.Thread, position)
			read.Order = r.order
			read.Position = position
		}
		return true
	}
	return false
}

// allowedSilence is how many samples others may read before a reader counts as gone. One
// that has reached its end is dropped sooner, to make room for the next epoch.
func (t *Tracker) allowedSilence(r *reader) int64 {
	if r.furthest >= r.rank.End-1 {
		return staleAfter
	}
	return staleAfter * max(8, int64(len(t.readers)))
}

func (t *Tracker) searchAndRest() {
	began := time.Now()
	t.search(t.unsearched)
	t.unsearched = 0
	t.resting = time.After(max(searchRest*time.Since(began), time.Millisecond))
}

// search adds a reader if some watched order has been followed up to a member.
func (t *Tracker) search(member index.Node) {
	t.mu.Lock()
	orders := slices.Clone(t.orders)
	t.mu.Unlock()
	var asked Samples
	var sample int64
	var isSample bool
	for _, o := range slices.Backward(orders) {
		if o.Samples() != asked { // all plans share one answer
			asked = o.Samples()
			sample, isSample = asked.Number(member)
		}
		if !isSample {
			continue
		}
		position, ok := o.Position(sample)
		if !ok {
			continue
		}
		rank, _ := o.Around(position)
		recent := t.recentOf(asked)
		if !recent.showFollower(o, rank, position) {
			continue
		}
		isKnown := slices.ContainsFunc(t.readers, func(r *reader) bool { return r.order == o && r.covers(position) })
		if !isKnown && len(t.readers) < maxReaders {
			r := &reader{order: o, recent: recent, rank: rank, schedule: t.cfg.Prefetcher.NewSchedule(), furthest: position, next: position + 1}
			t.readers = append(t.readers, r)
			t.advance(r, position, false)
		}
		return
	}
}
