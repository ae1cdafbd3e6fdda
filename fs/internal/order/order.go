// Package order follows readers along known orders of the samples, and tells the cache
// which samples they will read next. It owns the tracker that does this. It makes no
// order itself (see epochs and predict), fetches nothing, and never affects which bytes a read returns.
package order

import (
	"iter"

	"shardfs/cache"
	"shardfs/index"
)

// An Order is a sequence of samples that a job may read, such as one epoch. If the job has
// several ranks, it is their sequences end to end. An Order must be comparable, as a pointer is,
// and must never change.
type Order interface {
	// Samples returns what the numbers of its samples stand for.
	Samples() Samples

	// Len returns the number of positions.
	Len() int64

	// Sample returns the sample at a position.
	Sample(position int64) int64

	// Position returns where a sample is. If it is there more than once, any position will do.
	Position(sample int64) (position int64, ok bool)

	// Around returns two ranges that hold a position: all that its rank reads, and its window.
	// A window is fetched as one batch if there is room, so that neighbours share requests.
	// An order that has no windows gives an empty one.
	Around(position int64) (rank, window Range)
}

// A Range is the positions from Start up to End.
type Range struct{ Start, End int64 }

// Len returns the number of positions.
func (r Range) Len() int64 { return r.End - r.Start }

func (r Range) contains(position int64) bool { return r.Start <= position && position < r.End }

// Samples numbers the samples of some orders from 0. It must be comparable.
type Samples interface {
	Len() int64

	// Number returns the sample that a read of a member is a read of.
	Number(member index.Node) (sample int64, ok bool)

	// Visit calls visit with the bytes of each sample in turn. The slice is valid until visit returns.
	Visit(samples iter.Seq[int64], visit func([]cache.Expected)) error
}

// IndexSamples is index.Samples, or some of those. It must be comparable.
type IndexSamples interface {
	Len() int64
	Number(member index.Node) (sample int64, ok bool)
	Visit(runs iter.Seq2[int64, int64], details index.Detail, visit func(*index.Sample)) error
}

// WholeSamples returns an index's samples, each with all the members that lie together.
func WholeSamples(s IndexSamples) Samples { return wholeSamples{s} }

type wholeSamples struct{ IndexSamples }

func (s wholeSamples) Visit(samples iter.Seq[int64], visit func([]cache.Expected)) error {
	runs := func(yield func(first, length int64) bool) {
		for sample := range samples {
			if !yield(sample, 1) {
				return
			}
		}
	}
	bytes := make([]cache.Expected, 1)
	return s.IndexSamples.Visit(runs, index.WithExtent, func(s *index.Sample) {
		bytes[0] = cache.Expected{Shard: s.Shard, Span: cache.Span{Start: s.Extent.SampleStart, End: s.Extent.SampleEnd}}
		visit(bytes)
	})
}

// A Prefetcher is the part of cache.Reader that a tracker uses.
type Prefetcher interface {
	ExpectSchedules()
	ScheduleRoom() (bytes, samples int64)
	NewSchedule() Schedule
}

// A Schedule fetches ahead of one reader, as a cache.Schedule does.
type Schedule interface {
	Add([]cache.Expected) Batch
	AddOverdue([]cache.Expected) Batch
	Skip([]cache.Expected)
	Close()
}

// A Batch is the samples that were added to a schedule together. End releases the unread ones.
type Batch interface{ End() }

// PrefetchWith returns a cache's reader as a Prefetcher.
func PrefetchWith(r *cache.Reader) Prefetcher { return cachePrefetcher{r} }

type cachePrefetcher struct{ *cache.Reader }

func (p cachePrefetcher) NewSchedule() Schedule { return cacheSchedule{p.Reader.NewSchedule()} }

type cacheSchedule struct{ *cache.Schedule }

func (s cacheSchedule) Add(samples []cache.Expected) Batch { return s.Schedule.Add(samples) }

func (s cacheSchedule) AddOverdue(samples []cache.Expected) Batch {
	return s.Schedule.AddOverdue(samples)
}
