package epochs

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/plan"
)

// maxWatched bounds the epochs that are watched. The one opened longest ago makes way.
const maxWatched = 1 << 14

// A Tracker is the part of order.Tracker that plans use.
type Tracker interface {
	Watch(order.Order)
	Unwatch(order.Order)
}

type epochID struct {
	Set         uint8
	Seed, Epoch uint64
	World       int64
}

// An epochRecord lets a restarted server go on prefetching.
type epochRecord struct {
	ID     epochID
	Opened uint64 // watchList.opens when a plan of the epoch was last opened
}

// A watchedEpoch is the plans of all ranks, end to end, as an order.Order.
type watchedEpoch struct {
	samples order.Samples
	plans   plan.Epoch
	record  epochRecord
	slot    keep.Slot
}

func (e *watchedEpoch) Samples() order.Samples { return e.samples }

func (e *watchedEpoch) Len() int64 { return e.plans.Lines() }

func (e *watchedEpoch) Sample(position int64) int64 {
	p := e.plans.PlanAt(position)
	return p.Sample(position - p.Offset())
}

func (e *watchedEpoch) Position(sample int64) (int64, bool) {
	p, line, ok := e.plans.Find(sample)
	if !ok {
		return 0, false
	}
	return p.Offset() + line, true
}

func (e *watchedEpoch) Around(position int64) (rank, window order.Range) {
	p := e.plans.PlanAt(position)
	start := p.Offset()
	w := p.WindowAt(position - start)
	return order.Range{Start: start, End: start + p.Lines}, order.Range{Start: start + w.Start, End: start + w.End}
}

// A watchList has the tracker watch each epoch of which a plan has been opened.
type watchList struct {
	tracker Tracker
	sets    []plannedSet
	kept    *keep.Store

	mu     sync.Mutex
	epochs map[epochID]*watchedEpoch
	opens  uint64
}

// newWatchList watches the epochs that an earlier server was watching.
func newWatchList(tracker Tracker, sets []plannedSet, kept *keep.Store) *watchList {
	l := &watchList{tracker: tracker, sets: sets, kept: kept, epochs: map[epochID]*watchedEpoch{}}
	records := keep.Take[epochRecord](kept, keep.Epoch)
	byAge := func(a, b keep.Slot) int { return cmp.Compare(records[a].Opened, records[b].Opened) }
	for _, slot := range slices.SortedFunc(maps.Keys(records), byAge) {
		d, err := sets[records[slot].ID.Set].dataset()
		if err != nil {
			break // opening a plan reports it
		}
		e := l.findOrAdd(d, records[slot].ID)
		e.record = records[slot]
		e.slot = slot
		l.opens = e.record.Opened
		tracker.Watch(e)
	}
	return l
}

func (l *watchList) findOrAdd(d plan.Dataset, id epochID) *watchedEpoch {
	if l.epochs[id] == nil {
		l.epochs[id] = &watchedEpoch{samples: order.WholeSamples(l.sets[id.Set].samples), plans: d.Epoch(id.Seed, id.Epoch, id.World)}
	}
	return l.epochs[id]
}

// open returns an epoch, which is watched from now on.
func (l *watchList) open(d plan.Dataset, id epochID) *plan.Epoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opens++
	e := l.findOrAdd(d, id)
	e.record = epochRecord{id, l.opens}
	e.slot = l.kept.Put(e.slot, keep.Epoch, e.record)
	l.tracker.Watch(e)
	if len(l.epochs) > maxWatched {
		l.dropOldest()
	}
	return &e.plans
}

func (l *watchList) dropOldest() {
	var oldest *watchedEpoch
	for _, e := range l.epochs {
		if oldest == nil || e.record.Opened < oldest.record.Opened {
			oldest = e
		}
	}
	l.tracker.Unwatch(oldest)
	l.kept.Drop(oldest.slot)
	delete(l.epochs, oldest.record.ID)
}

// InUse reports whether some plan has been opened. It is false for nil.
func (e *Epochs) InUse() bool {
	if e == nil {
		return false
	}
	e.watched.mu.Lock()
	defer e.watched.mu.Unlock()
	return len(e.watched.epochs) > 0
}
