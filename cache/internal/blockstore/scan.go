package blockstore

import (
	"bytes"
	"context"
	"io"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
)

// A Scanner reads part of a remote file from front to back, with one request if it can. The
// tiers keep what they have room for. Where its reads skip far ahead, as those of a tar of
// videos do, it fetches only a little at each place instead. It is for one goroutine.
type Scanner struct {
	stream
	part    extent.Extent
	release func()

	// recent has the last two blocks, since a scan steps back a little.
	recent [2]struct {
		block extent.Extent
		buf   []byte
	}

	furthest int64 // the end of any read so far

	// hop has the bytes from hopOff on, and is nil while the scanner streams.
	hop    []byte
	hopOff int64
}

const (
	// minHop is the gap between reads from which a request of its own costs less than reading on.
	minHop = 2 << 20

	// A hop fetches firstHop bytes, which are to cover the small members between two large ones. While
	// reads go on from there, it fetches twice as many each time, and past lastHop it streams again.
	firstHop = 32 << 10
	lastHop  = 1 << 20
)

// Scan returns a scanner, which must be closed. Its offsets are those of the whole file.
func (s *Store) Scan(ctx context.Context, part extent.Extent) *Scanner {
	ctx, cancel := context.WithCancel(ctx)
	stopWatching := context.AfterFunc(s.ctx, cancel)
	lastBlock := s.space.Block(part.Source, max(part.End()-1, 0))
	return &Scanner{
		stream:   stream{store: s, ctx: ctx, source: part.Source, expectedEnd: lastBlock.End(), onBlock: s.keepScanned},
		part:     part,
		furthest: part.Off,
		release: func() {
			stopWatching()
			cancel()
		},
	}
}

func (s *Store) keepScanned(block extent.Extent, data []byte) {
	if s.isOnDisk(block) || s.writeToDisk(block, data) || !s.inFixedRegion(block) {
		return
	}
	entry, isNew := s.memory.Claim(block, memory.Prefetcher)
	if isNew {
		s.complete(entry, bytes.Clone(data), memory.Stage)
	}
}

// ReadAt implements io.ReaderAt.
func (sc *Scanner) ReadAt(p []byte, off int64) (int, error) {
	gap := off - sc.furthest
	sc.furthest = max(sc.furthest, off+int64(len(p)))
	switch {
	case sc.hopOff <= off && off+int64(len(p)) <= sc.hopOff+int64(len(sc.hop)):
		return copy(p, sc.hop[off-sc.hopOff:]), nil
	case !sc.store.sources[sc.source].Seeks() || sc.isCached(off):
	case gap >= minHop:
		return sc.hopTo(p, off, firstHop)
	case sc.hop != nil && len(sc.hop) < lastHop:
		return sc.hopTo(p, off, 2*len(sc.hop))
	}
	sc.hop = nil
	return sc.readBlocks(p, off)
}

func (sc *Scanner) isCached(off int64) bool {
	block := sc.store.space.Block(sc.source, off)
	return block.Size <= 0 || sc.store.isOnDisk(block) || sc.store.memory.Peek(block) != nil
}

// hopTo ends the stream, and fills p from a request for at least size bytes.
func (sc *Scanner) hopTo(p []byte, off int64, size int) (int, error) {
	sc.close()
	src := &sc.store.sources[sc.source]
	data := make([]byte, max(min(int64(max(size, len(p))), src.Size()-off), 0))
	if err := src.readFull(sc.ctx, data, off, sc.store.timeout); err != nil {
		return 0, err
	}
	sc.hop = data
	sc.hopOff = off
	if len(data) < len(p) {
		return copy(p, data), io.EOF
	}
	return copy(p, data), nil
}

func (sc *Scanner) readBlocks(p []byte, off int64) (n int, err error) {
	for n < len(p) {
		if off >= sc.store.sources[sc.source].Size() {
			return n, io.EOF
		}
		block := sc.store.space.Block(sc.source, off)
		data, err := sc.bytesOf(block)
		if err != nil {
			return n, err
		}
		copied := copy(p[n:], data[off-block.Off:])
		n += copied
		off += int64(copied)
	}
	return n, nil
}

func (sc *Scanner) bytesOf(block extent.Extent) ([]byte, error) {
	s := sc.store
	slot := &sc.recent[block.Off/blockSize%2]
	if slot.buf == nil {
		slot.buf = make([]byte, blockSize)
	}
	data := slot.buf[:block.Size]
	if slot.block == block {
		return data, nil
	}
	if inMemory := s.memory.Peek(block); inMemory != nil {
		return inMemory, nil
	}

	slot.block = extent.Extent{}
	src := &s.sources[sc.source]
	var err error
	switch {
	case s.disk != nil && s.disk.Read(block.Source, data, block.Off) == len(data):
	case block.Off < sc.pos && src.Seeks():
		// A look back is no reason to stream the rest of the file again.
		err = src.readFull(sc.ctx, data, block.Off, s.timeout)
	default:
		err = sc.readBlock(block, slot.buf)
	}
	if err == nil {
		slot.block = block
	}
	return data, err
}

// SkimAt is ReadAt for a small read that lies far from the others. Where the file can seek,
// it fetches nothing more than p.
func (sc *Scanner) SkimAt(p []byte, off int64) (int, error) {
	src := &sc.store.sources[sc.source]
	if !src.Seeks() || off+int64(len(p)) > src.Size() {
		return sc.readBlocks(p, off)
	}
	if err := src.readFull(sc.ctx, p, off, sc.store.timeout); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Forget drops what the tiers hold of the scanner's part.
func (sc *Scanner) Forget() { sc.store.forgetBlocks(sc.part) }

// Close implements io.Closer.
func (sc *Scanner) Close() error {
	sc.close()
	sc.release()
	return nil
}
