package blockstore

import (
	"errors"
	"io"
	"slices"
	"time"

	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/source"
)

// fetch fills a run of claimed entries, and hands each to its readers as it arrives. The run
// is adjacent blocks, or sample buffers that lie close together. ifOnDisk is the retention of
// a block that the disk tier takes.
//
// Each entry is set to nil in run once it is done, so that a long fetch does not keep evicted
// entries alive. Those that are left at the end get the error.
func (s *Store) fetch(run []*memory.Entry, timeout time.Duration, ifOnDisk memory.Retention) error {
	src := &s.sources[run[0].Source]
	var err error
	hasSampleBuffer := slices.ContainsFunc(run, func(e *memory.Entry) bool { return !s.isBlock(e.Extent) })
	if !src.Seeks() && !hasSampleBuffer {
		err = s.fetchFromStream(run, ifOnDisk)
	} else {
		err = s.fetchRange(run, timeout, ifOnDisk)
	}
	if errors.Is(err, source.ErrChanged) {
		src.changed.Store(true)
	}
	for _, entry := range run {
		if entry != nil {
			s.memory.Fail(entry, err)
		}
	}
	return err
}

// fetchRange fetches a run with one request.
func (s *Store) fetchRange(run []*memory.Entry, timeout time.Duration, ifOnDisk memory.Retention) error {
	pos := run[0].Off
	body := s.sources[run[0].Source].Range(s.ctx, pos, run[len(run)-1].End(), timeout)
	defer body.Close()
	for i, entry := range run {
		if gap := entry.Off - pos; gap > 0 {
			if _, err := io.CopyN(io.Discard, body, gap); err != nil {
				return err
			}
		}
		data := make([]byte, entry.Size)
		if _, err := io.ReadFull(body, data); err != nil {
			return err
		}
		pos = entry.End()
		s.complete(entry, data, ifOnDisk)
		run[i] = nil
	}
	return nil
}

// complete gives a claimed entry its bytes. Its readers do not wait for the write to disk.
func (s *Store) complete(entry *memory.Entry, data []byte, ifOnDisk memory.Retention) {
	if !s.memory.Publish(entry, data) {
		return
	}
	switch {
	case !s.isBlock(entry.Extent):
		s.memory.Settle(entry, memory.Stage)
	case s.writeToDisk(entry.Extent, data):
		s.memory.Settle(entry, ifOnDisk)
	default:
		s.memory.Settle(entry, memory.Keep)
	}
}
