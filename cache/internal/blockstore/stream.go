package blockstore

import (
	"context"
	"io"

	"shardfs/cache/internal/extent"
)

// A stream reads the blocks of a source from front to back, over one connection or with one
// decoder. Scans use one, and so do all fetches from a source that cannot seek.
type stream struct {
	store  *Store
	ctx    context.Context
	source int

	// expectedEnd is how far reads are expected to go. It is the end of a block.
	expectedEnd int64

	// onBlock is given each block that is read, wanted or not. It must copy what it keeps.
	onBlock func(extent.Extent, []byte)

	body     io.ReadCloser // nil if the stream is not open
	pos, end int64         // of body
}

// maxSkip is how much a stream reads and throws away to save a new request.
const maxSkip = 4 << 20

// readBlock fills the start of buf, which has the size of a whole block, with the wanted block.
func (st *stream) readBlock(want extent.Extent, buf []byte) error {
	for {
		if !st.leadsTo(want) {
			if err := st.reopen(want); err != nil {
				return err
			}
		}
		block := st.store.space.Block(st.source, st.pos)
		if _, err := io.ReadFull(st.body, buf[:block.Size]); err != nil {
			st.close()
			return err
		}
		st.pos = block.End()
		if st.pos == st.end {
			st.close()
		}
		st.onBlock(block, buf[:block.Size])
		if block == want {
			return nil
		}
	}
}

// leadsTo reports whether the best way to a block is to read on.
func (st *stream) leadsTo(want extent.Extent) bool {
	s := st.store
	if st.body == nil || want.Off < st.pos || want.Off >= st.end {
		return false
	}
	if !s.sources[st.source].Seeks() || want.Off-st.pos <= maxSkip {
		return true
	}
	// A long way is worth reading if a tier will keep what lies on it.
	next := s.space.Block(st.source, st.pos)
	return !s.isOnDisk(next) && (s.inFixedRegion(next) || s.reserveOnDisk(next))
}

func (st *stream) reopen(want extent.Extent) error {
	st.close()
	r, err := st.store.seekRange(st.source, want.Off)
	if err != nil {
		return err
	}
	st.pos = r.Off
	st.end = max(r.End(), st.expectedEnd, want.End())
	st.body = st.store.sources[st.source].Range(st.ctx, st.pos, st.end, st.store.timeout)
	return nil
}

func (st *stream) close() {
	if st.body != nil {
		st.body.Close()
		st.body = nil
	}
}

// seekRange returns the range between the two seek points around an offset. To get to the
// offset, it must be read from its start. In a source that can seek anywhere, it is empty.
func (s *Store) seekRange(source int, off int64) (extent.Extent, error) {
	src := &s.sources[source]
	switch {
	case !src.file.Seeks():
		return extent.Extent{Source: source, Size: src.Size()}, nil
	case src.decoded != nil:
		start, end, err := src.decoded.Map.SeekRange(off)
		return extent.Extent{Source: source, Off: start, Size: end - start}, err
	}
	return extent.Extent{Source: source, Off: off}, nil
}
