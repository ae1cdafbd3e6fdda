package prefetch

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/extent"
)

type scheduleStore interface {
	// ScheduleRoom returns how many bytes all schedules together can hold ahead of their readers.
	ScheduleRoom() int64

	// SetScheduled is told whether any schedule is open.
	SetScheduled(bool)

	// HasRoomFor reports whether a range can be fetched without evicting what is still to be read.
	HasRoomFor(extent.Coalesced) bool

	// PrepareFetch makes later reads of a range wait for the fetch that it returns. It returns nil
	// if there is nothing to fetch.
	PrepareFetch(extent.Coalesced) (fetch func())

	// Abandon says that what is left of a range will not be read.
	Abandon(extent.Coalesced)
}

const (
	// roomPause comes before another look at whether a range would fit.
	roomPause = 10 * time.Millisecond

	// maxQueuedBatches bounds the batches that wait to be fetched on one schedule.
	maxQueuedBatches = 256
)

// schedules holds what all schedules expect to be read.
type schedules struct {
	scheduler *scheduler
	store     scheduleStore
	pacer     *pacer

	// batches is copied on each change, so that a read can search it without a lock.
	batches atomic.Pointer[[]*Batch]

	mu    sync.Mutex // held to change batches or count
	count int        // of open schedules
}

// A Schedule fetches ahead of a reader whose order is known. It is told that order a batch at
// a time, and fetches the neighbours within a batch together. Its methods are for one goroutine.
type Schedule struct {
	all    *schedules
	queue  chan *Batch
	cancel context.CancelFunc
}

// A Batch is some samples of a schedule.
type Batch struct {
	all    *schedules
	ranges []coalescedRange // by source and offset
	ctx    context.Context
	cancel context.CancelFunc
}

type coalescedRange struct {
	extent.Coalesced
	claimed sync.Once
}

func newSchedules(s *scheduler, cfg Config) *schedules {
	all := &schedules{scheduler: s, store: cfg.Store, pacer: newPacer(s, cfg.MaxAhead, cfg.Retries)}
	all.batches.Store(new([]*Batch))
	return all
}

func (all *schedules) open() *Schedule {
	ctx, cancel := context.WithCancel(all.scheduler.ctx)
	s := &Schedule{all: all, queue: make(chan *Batch, maxQueuedBatches), cancel: cancel}
	all.addToCount(1)
	all.scheduler.spawn(func() {
		for {
			select {
			case batch := <-s.queue:
				batch.fetch()
			case <-ctx.Done():
				return
			}
		}
	})
	return s
}

func (all *schedules) addToCount(n int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.count += n
	all.store.SetScheduled(all.count > 0)
	if all.count == 0 {
		all.pacer.reset()
	}
}

// Close ends the schedule. Its batches must have been ended.
func (s *Schedule) Close() {
	s.cancel()
	s.all.addToCount(-1)
}

// Add takes the samples that come next, in the order in which they will be read.
func (s *Schedule) Add(samples []extent.Extent) *Batch {
	batch := s.all.newBatch(samples)
	select {
	case s.queue <- batch:
	default: // each range is then fetched by its first read
	}
	return batch
}

// AddOverdue takes samples that are being read already. They do not wait for earlier batches.
func (s *Schedule) AddOverdue(samples []extent.Extent) *Batch {
	batch := s.all.newBatch(samples)
	s.all.scheduler.spawn(batch.fetch)
	return batch
}

// Skip gives up samples that the reader has passed without reading them.
func (s *Schedule) Skip(samples []extent.Extent) {
	for _, r := range extent.Coalesce(samples) {
		s.all.store.Abandon(r)
	}
}

func (all *schedules) newBatch(samples []extent.Extent) *Batch {
	// A huge sample is a sequential read of its own, which is read ahead like any other.
	huge := all.store.ScheduleRoom() / 4
	samples = slices.DeleteFunc(slices.Clone(samples), func(s extent.Extent) bool { return s.Size <= 0 || s.Size >= huge })
	coalesced := extent.Coalesce(samples)

	b := &Batch{all: all, ranges: make([]coalescedRange, len(coalesced))}
	for i, c := range coalesced {
		b.ranges[i].Coalesced = c
	}
	b.ctx, b.cancel = context.WithCancel(all.scheduler.ctx)
	all.changeBatches(func(batches []*Batch) []*Batch { return append(batches, b) })
	return b
}

func (all *schedules) changeBatches(change func([]*Batch) []*Batch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	changed := change(slices.Clone(*all.batches.Load()))
	all.batches.Store(&changed)
}

// End gives up what has not been read of a batch.
func (b *Batch) End() {
	b.cancel()
	b.all.changeBatches(func(batches []*Batch) []*Batch {
		return slices.DeleteFunc(batches, func(other *Batch) bool { return other == b })
	})
	for i := range b.ranges {
		b.all.store.Abandon(b.ranges[i].Coalesced)
	}
}

// fetch submits the batch's ranges in the order of their first use, each when there is room for it.
func (b *Batch) fetch() {
	byUse := make([]*coalescedRange, len(b.ranges))
	for i := range b.ranges {
		byUse[i] = &b.ranges[i]
	}
	slices.SortFunc(byUse, func(x, y *coalescedRange) int { return cmp.Compare(x.FirstUse, y.FirstUse) })

	for _, r := range byUse {
		for !b.all.store.HasRoomFor(r.Coalesced) {
			if !sleep(b.ctx, roomPause) {
				return
			}
		}
		if !b.all.scheduler.submit(b.ctx, scheduled, func() func() { return b.all.pacer.timed(b.all.claim(r)) }) {
			return
		}
	}
}

// claim returns the fetch of a range to the first caller, and nil to all others. They too
// return only once the store knows of the fetch, so that a read does not start its own.
func (all *schedules) claim(r *coalescedRange) (fetch func()) {
	r.claimed.Do(func() { fetch = all.store.PrepareFetch(r.Coalesced) })
	return fetch
}

// noteRead reports whether some schedule expects a read, and returns the sample that it was given
// for it. If the read's range has not had its turn yet, it is fetched now.
func (all *schedules) noteRead(read extent.Extent) (sample extent.Extent, isExpected bool) {
	for _, batch := range *all.batches.Load() {
		r := batch.find(read.Source, read.Off)
		if r == nil {
			continue
		}
		i := sort.Search(len(r.Samples), func(i int) bool { return r.Samples[i].End() > read.Off })
		if r.Samples[i].Off > read.Off {
			continue // it lies between two samples
		}
		if fetch := all.claim(r); fetch != nil {
			all.scheduler.spawn(fetch)
		}
		return r.Samples[i], true
	}
	return extent.Extent{}, false
}

// find returns the range that holds an offset, or nil.
func (b *Batch) find(source int, off int64) *coalescedRange {
	i := sort.Search(len(b.ranges), func(i int) bool {
		r := &b.ranges[i]
		return r.Source > source || r.Source == source && r.End() > off
	})
	if i == len(b.ranges) || b.ranges[i].Source != source || b.ranges[i].Off > off {
		return nil
	}
	return &b.ranges[i]
}
