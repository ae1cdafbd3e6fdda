package cache

import (
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/prefetch"
)

// An Expected is a sample that is going to be read.
type Expected struct {
	Shard int
	Span  Span
}

// Cost returns how much of ScheduleRoom's bytes the sample takes.
func (e Expected) Cost() int64 { return memory.Cost(e.Span.End - e.Span.Start) }

// A Schedule fetches ahead of a reader whose order is known. It is told that order a batch at
// a time, and fetches the neighbours within a batch together. Its methods are for one goroutine.
type Schedule struct {
	table    *shardTable
	schedule *prefetch.Schedule
}

// A Batch is some samples of a schedule.
type Batch struct{ batch *prefetch.Batch }

// NewSchedule returns an empty schedule, which must be closed before the reader is.
func (r *Reader) NewSchedule() *Schedule { return &Schedule{r.table, r.prefetch.NewSchedule()} }

// ExpectSchedules says that reads which look shuffled may prove to follow a schedule. The
// reader then waits longer before it fetches whole shards for them.
func (r *Reader) ExpectSchedules() { r.prefetch.ExpectSchedules() }

// ScheduleRoom returns how many bytes all schedules together can hold ahead of their readers,
// and how many samples they can keep track of in one batch each.
func (r *Reader) ScheduleRoom() (bytes, samples int64) {
	bytes = r.path.ScheduleRoom()
	limit := r.files.cfg.Memory
	if r.pathName == Blocks && bytes < limit {
		return bytes, bytes // no separate limit on samples, since their costs include their bookkeeping
	}
	return bytes, max(limit/(4<<10), 32<<10)
}

// Add takes the samples that come next, in the order in which they will be read.
func (s *Schedule) Add(samples []Expected) *Batch { return &Batch{s.schedule.Add(s.extents(samples))} }

// AddOverdue takes samples that are being read already. They do not wait for earlier batches.
func (s *Schedule) AddOverdue(samples []Expected) *Batch {
	return &Batch{s.schedule.AddOverdue(s.extents(samples))}
}

// Skip gives up samples that the reader has passed without reading them.
func (s *Schedule) Skip(samples []Expected) { s.schedule.Skip(s.extents(samples)) }

// extents leaves out a sample that is not within its shard. Its read will fail.
func (s *Schedule) extents(samples []Expected) []extent.Extent {
	extents := make([]extent.Extent, 0, len(samples))
	for _, sample := range samples {
		shard := &s.table.shards[sample.Shard]
		if shard.content.Contains(sample.Span.in(shard.content)) {
			extents = append(extents, shard.locate(sample.Span))
		}
	}
	return extents
}

// Close ends the schedule. Its batches must have been ended.
func (s *Schedule) Close() { s.schedule.Close() }

// End gives up what has not been read of a batch.
func (b *Batch) End() { b.batch.End() }
