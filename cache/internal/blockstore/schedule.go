package blockstore

import (
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
)

// This file fetches the ranges of a schedule. prefetch.Store describes the methods.
//
// A range comes as whole blocks where a tier keeps those, or where they cannot be avoided.
// Elsewhere each of its samples becomes a sample buffer, which is evicted soon after it is read.

const (
	// If a tier can keep the whole dataset, a schedule needs no room of its own. Its room is then
	// given as so many times the dataset, which is enough for several epochs that are read at once.
	ampleRoom = 8

	// A larger range is one large sample. As a sample buffer, none of it could be read before
	// all of it had arrived.
	maxSampleBuffer = 4 << 20
)

// ScheduleRoom returns the room in memory, unless a tier can keep the whole dataset.
func (s *Store) ScheduleRoom() int64 {
	if s.allFitsMemory() || s.disk != nil && s.disk.Bound() >= s.space.Bytes() {
		return ampleRoom * s.space.Bytes()
	}
	return s.memory.ExpandedPrefetchRoom()
}

// SetScheduled gives staging most of the memory while a schedule is open.
func (s *Store) SetScheduled(isScheduled bool) {
	if !s.allFitsMemory() {
		s.memory.ExpandStaging(isScheduled)
	}
}

// HasRoomFor looks at both tiers.
func (s *Store) HasRoomFor(r extent.Coalesced) bool {
	if s.allFitsMemory() || s.reserveOnDisk(r.Extent) {
		return s.memory.HasRoomToFetch() // it needs memory only until it has arrived
	}
	return s.memory.HasRoomToPrefetch(r.Size)
}

// PrepareFetch claims what is missing of a range. The fetch that it returns leaves errors to the reads.
func (s *Store) PrepareFetch(r extent.Coalesced) (fetch func()) {
	src := &s.sources[r.Source]
	switch {
	case s.isWhollyOnDisk(r.Extent):
		return func() {
			for part := range r.Split(extent.ChunkSize) {
				s.disk.Expect(part.Source, part.Off, part.Size)
			}
		}
	case src.changed.Load():
		return nil
	case r.Size > maxSampleBuffer && (s.allFitsMemory() || s.reserveOnDisk(r.Extent)):
		// Many of these would not fit in staging at once, so each claims a chunk at a time.
		return func() {
			for chunk := range r.Split(extent.ChunkSize) {
				_ = s.fetchChunk(chunk, memory.Discard)
			}
		}
	case s.allFitsMemory() || r.Size > maxSampleBuffer || !src.Seeks() || s.reserveOnDisk(r.Extent):
		runs := s.claimRuns(r.Extent, nil)
		return func() {
			for _, run := range runs {
				_ = s.fetch(run, s.timeout, memory.Discard)
			}
		}
	}
	var buffers []*memory.Entry
	for _, sample := range r.Samples {
		buffer, isNew := s.memory.Claim(sample, memory.Prefetcher)
		if isNew {
			buffers = append(buffers, buffer)
		}
	}
	if buffers == nil {
		return nil
	}
	return func() { _ = s.fetch(buffers, s.timeout, memory.Stage) }
}

func (s *Store) isWhollyOnDisk(x extent.Extent) bool {
	for part := range x.Split(extent.ChunkSize) {
		if !s.isOnDisk(part) {
			return false
		}
	}
	return true
}

// Abandon makes what memory holds of a range the first to be evicted.
func (s *Store) Abandon(r extent.Coalesced) {
	if s.allFitsMemory() {
		return
	}
	for _, sample := range r.Samples {
		s.memory.MarkRead(sample)
	}
	for part := range r.Split(blockSize) {
		s.memory.MarkRead(s.space.Block(part.Source, part.Off))
	}
}
