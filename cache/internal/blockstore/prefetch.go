package blockstore

import (
	"errors"
	"fmt"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/source"
)

// This file fetches chunks for read-ahead and for fills. prefetch.Store describes the methods.

// errLater says that someone else is fetching a chunk, or that there is no room for it just now.
var errLater = errors.New("not now")

// ReadAhead warms a chunk that is on disk, and fetches any other.
func (s *Store) ReadAhead(chunk extent.Extent) {
	if s.isOnDisk(chunk) {
		s.warm(chunk, s.pages.WarmAhead)
		return
	}
	_ = s.fetchChunk(chunk, memory.Stage) // the read that needs it will meet the same error
}

// Fill fetches a chunk to disk if there is room, and otherwise the part of it in the fixed region.
func (s *Store) Fill(chunk extent.Extent) (retry bool, err error) {
	err = s.fill(chunk)
	switch {
	case err == nil:
		return false, nil
	case errors.Is(err, errLater) || errors.Is(err, source.ErrOutage):
		return true, nil
	}
	return false, fmt.Errorf("shard %s: %w", s.sources[chunk.Source].file.Name, err)
}

func (s *Store) fill(chunk extent.Extent) error {
	if s.isOnDisk(chunk) {
		if s.pages.Fits() {
			s.warm(chunk, s.pages.WarmForShuffle)
		}
		return nil
	}
	ifOnDisk := memory.Stage
	if s.reserveOnDisk(chunk) {
		release, ok := s.disk.LockRange(chunk.Source, chunk.Off, chunk.Size)
		if !ok {
			return errLater
		}
		defer release()
		ifOnDisk = memory.Discard
	} else {
		for chunk.Size > 0 && !s.inFixedRegion(chunk) {
			chunk.Off += blockSize
			chunk.Size -= blockSize
		}
		if chunk.Size <= 0 {
			return nil
		}
	}
	s.fillFetches.Add(1)
	defer s.fillFetches.Add(-1)
	return s.fetchChunk(chunk, ifOnDisk)
}

// IsFilling reports whether a fill is fetching some chunk.
func (s *Store) IsFilling() bool { return s.fillFetches.Load() > 0 }

func (s *Store) warm(chunk extent.Extent, warm func(extent.Extent)) {
	s.prefetchWarming <- struct{}{}
	defer func() { <-s.prefetchWarming }()
	warm(chunk)
}

// fetchChunk fetches the missing blocks of a chunk. It claims one run at a time, so that no
// reader waits for a block that has not been requested yet.
func (s *Store) fetchChunk(chunk extent.Extent, ifOnDisk memory.Retention) error {
	if s.sources[chunk.Source].changed.Load() {
		return source.ErrChanged
	}
	if s.streams.isDecodingToDisk(chunk) {
		return errLater
	}
	for off := chunk.Off - chunk.Off%blockSize; off < chunk.End(); {
		run, isFull := s.claimRun(chunk.Source, off, chunk.End())
		if len(run) == 0 && isFull {
			return errLater
		}
		if len(run) > 0 {
			if err := s.fetch(run, s.timeout, ifOnDisk); err != nil {
				return err
			}
		}
		off += int64(len(run)) * blockSize
		if !isFull {
			off += blockSize // the block after the run is not missing
		}
	}
	return nil
}

// claimRun claims blocks from off on, up to the first that is not missing or has no room.
func (s *Store) claimRun(source int, off, end int64) (run []*memory.Entry, isFull bool) {
	for ; off < end; off += blockSize {
		block, isFull := s.claimIfMissing(source, off)
		if block == nil {
			return run, isFull
		}
		run = append(run, block)
	}
	return run, false
}

// WantsFill is always true, since a request to a store costs far more than one to a disk.
func (s *Store) WantsFill() bool { return true }
