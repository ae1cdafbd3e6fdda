package blockstore

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/source"
)

// A sharedStream is the stream of one seek range of a source that cannot seek. Fetches take
// turns at it, and it keeps every block that it passes, so that the range is read only once.
type sharedStream struct {
	seekRange extent.Extent
	users     int // guarded by the pool's lock

	decodingToDisk atomic.Bool

	// turn is a lock on the rest, which a fetch can stop waiting for.
	turn chan struct{}
	stream
	failure  error
	failedAt time.Time

	// These go with the stream's context.
	cancel    context.CancelCauseFunc
	isStalled func() bool
}

var (
	// errYielded fails a fetch that has let others have its decoder. Each of its readers then reads for itself.
	errYielded = errors.Join(source.ErrOutage, errInOutage)

	// errOnDisk ends the claim on a block that has gone to the disk tier instead.
	errOnDisk = errors.New("the block is on disk")
)

var blockBuffers = sync.Pool{New: func() any { return new([blockSize]byte) }}

func newSharedStream(s *Store, seekRange extent.Extent) *sharedStream {
	st := &sharedStream{seekRange: seekRange, turn: make(chan struct{}, 1), stream: stream{store: s, source: seekRange.Source}}
	st.renewContext()
	return st
}

func (st *sharedStream) renewContext() {
	st.ctx, st.cancel = context.WithCancelCause(st.store.ctx)
	st.ctx, st.isStalled = trackStall(st.ctx, st.store.sources[st.source].file)
}

// fetchFromStream is fetch for blocks of a source that cannot seek.
func (s *Store) fetchFromStream(run []*memory.Entry, ifOnDisk memory.Retention) error {
	began := time.Now()
	src := &s.sources[run[0].Source]
	seekRange, err := s.seekRange(run[0].Source, run[0].Off)
	if err != nil {
		return err
	}
	if src.decoded != nil && s.completeFromDisk(run) {
		return nil
	}

	st := s.streams.acquire(s, seekRange)
	defer s.streams.release(st, s.decoders)
	if !st.awaitTurn(run) {
		return nil
	}
	defer func() { <-st.turn }()
	if st.failedAt.After(began) {
		return st.failure // this fetch has waited it out too
	}
	if st.hasYielded() {
		st.close()
		st.renewContext()
	}
	stop := st.yieldInOutage()
	defer stop()

	buf := blockBuffers.Get().(*[blockSize]byte)
	defer blockBuffers.Put(buf)
	st.expectedEnd = run[len(run)-1].End()
	st.onBlock = func(block extent.Extent, data []byte) { s.keepPassed(block, data, ifOnDisk) }
	if err := st.readRun(run, buf[:]); err != nil {
		return err
	}
	if src.decoded != nil {
		st.decodeRestToDisk(src.decoded, buf[:])
	}
	return nil
}

// completeFromDisk serves the blocks that a stream stored just before they were claimed, and
// reports whether that was all of them.
func (s *Store) completeFromDisk(run []*memory.Entry) bool {
	for _, entry := range run {
		if !s.isOnDisk(entry.Extent) {
			return false
		}
		data := make([]byte, entry.Size)
		if s.disk.Read(entry.Source, data, entry.Off) < len(data) {
			return false
		}
		if s.memory.Publish(entry, data) {
			s.memory.Settle(entry, memory.Discard)
		}
	}
	return true
}

// awaitTurn reports false, and takes no turn, if the fetches before this one bring all of its run.
func (st *sharedStream) awaitTurn(run []*memory.Entry) bool {
	for _, entry := range run {
		select {
		case st.turn <- struct{}{}:
			return true
		case <-entry.Done():
		}
	}
	return false
}

// yieldInOutage cancels the stream if it waits out an outage while others wait for its
// decoder's memory. They may not need the source at all.
func (st *sharedStream) yieldInOutage() (stop func()) {
	decoders := st.store.decoders
	if decoders == nil || !st.store.sources[st.source].file.Remote {
		return func() {}
	}
	isStalled := st.isStalled
	return cancelWhen(st.ctx, st.cancel, func() bool { return decoders.budget.Short() && isStalled() }, 0)
}

func (st *sharedStream) hasYielded() bool { return errors.Is(context.Cause(st.ctx), errInOutage) }

// readRun reads up to the end of a run. keepPassed completes the entries on the way.
func (st *sharedStream) readRun(run []*memory.Entry, buf []byte) error {
	for i, entry := range run {
		var err error
		if !entry.IsDone() {
			err = st.readBlock(entry.Extent, buf)
		}
		if err != nil {
			if st.hasYielded() {
				err = errYielded
			}
			st.failure = err
			st.failedAt = time.Now()
			return err
		}
		run[i] = nil
	}
	return nil
}

// decodeRestToDisk goes on to the end of the seek range, as far as the disk tier has room.
// A later read there would otherwise have to decode the range from its start again.
func (st *sharedStream) decodeRestToDisk(d *decoded, buf []byte) {
	st.decodingToDisk.Store(true)
	defer st.decodingToDisk.Store(false)
	s := st.store
	start := st.pos
	for st.body != nil {
		next := s.space.Block(st.source, st.pos)
		mustAsk := next.Off == start || next.Off%extent.ChunkSize == 0
		if mustAsk && !s.reserveOnDisk(next) {
			if !d.Map.Seeks() {
				s.decoders.warnOfNoRoom()
			}
			return
		}
		if st.readBlock(next, buf) != nil {
			return // the read that needs it will meet the same error
		}
	}
}

// keepPassed keeps a block that a shared stream has read, for whoever waits for it or may ask later.
//
// Decoded content goes only to disk if there is room, even when a reader waits for it. The
// kernel caches what is written in any case.
func (s *Store) keepPassed(block extent.Extent, data []byte, ifOnDisk memory.Retention) {
	isInMemory := s.memory.Find(block, memory.Prefetcher) != nil
	isDecoded := s.sources[block.Source].decoded != nil
	switch {
	case !isInMemory && s.isOnDisk(block):
	case (!isInMemory || isDecoded) && s.writeToDisk(block, data):
		s.pages.NoteWritten(block)
	default:
		entry, _ := s.memory.Claim(block, memory.Prefetcher)
		if entry != nil && !entry.IsDone() {
			s.complete(entry, bytes.Clone(data), ifOnDisk)
		}
		return
	}
	// Send the readers of an earlier claim to the disk. A later claim finds the block there by itself.
	if entry := s.memory.Find(block, memory.Prefetcher); entry != nil {
		s.memory.Fail(entry, errOnDisk)
	}
}
