package cache

import (
	"bytes"
	"context"
	"io"

	"shardfs/cache/internal/codec"
)

// A Scanner reads one shard without teaching the read-ahead.
type Scanner interface {
	io.ReaderAt
	io.Closer
}

// Scan opens file i for a pass from front to back. A remote file is streamed
// once, and the tiers keep what they have room for.
func (c *Cache) Scan(ctx context.Context, i int) (Scanner, error) {
	return c.ScanSpan(ctx, i, Span{0, c.Size(i)})
}

// ScanSpan is Scan for a part of a file. Offsets count from the part's start.
func (c *Cache) ScanSpan(ctx context.Context, i int, span Span) (Scanner, error) {
	part := func(s Scanner, forget func()) Scanner {
		return partScanner{io.NewSectionReader(s, span.Start, span.End-span.Start), s, forget}
	}
	if err := c.shards.checkOpened(i); err != nil {
		return nil, err
	}
	if c.Remote(i) {
		b := c.path.(*blocks)
		return part(newBlockScanner(ctx, b, i, span), func() { b.forgetBlocks(span.in(i)) }), nil
	}
	s, err := c.shards.file(i).Scan()
	if err != nil {
		return nil, err
	}
	return part(s, func() {}), nil
}

type partScanner struct {
	io.ReaderAt
	io.Closer
	forget func()
}

// Forget drops what the tiers hold of the part.
func (s partScanner) Forget() { s.forget() }

// Skim is Scan for a few small reads that lie far apart. It fetches no more.
func (c *Cache) Skim(ctx context.Context, i int) (Scanner, error) {
	if !c.Remote(i) {
		return c.Scan(ctx, i)
	}
	whole, err := c.Scan(ctx, i)
	if err != nil {
		return nil, err
	}
	return skimmer{whole, ctx, c.path.(*blocks), i}, nil
}

type skimmer struct {
	Scanner
	ctx    context.Context
	blocks *blocks
	file   int
}

func (s skimmer) ReadAt(p []byte, off int64) (int, error) {
	shards := s.blocks.shards
	if src := shards.sources[s.file]; !src.Seeks() || off+int64(len(p)) > src.Size() {
		return s.Scanner.ReadAt(p, off)
	}
	if err := shards.read(s.ctx, s.file, p, off, s.blocks.timeout); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A Decoder yields the content of a compressed shard, and gives io.EOF only if
// all of it is sound.
type Decoder interface {
	io.ReadCloser

	// Map returns, after io.EOF, what it takes to read the content at any offset.
	Map() []byte
}

// Decode returns nil if the size bytes of r are not gzip, zlib or zstd.
func (c *Cache) Decode(ctx context.Context, r io.ReaderAt, size int64) (Decoder, error) {
	s, err := codec.NewScan(ctx, r, size, c.scanBudget)
	if s == nil {
		return nil, err
	}
	return s, nil
}

// A blockScanner holds its last two blocks, since a scan steps back a little.
type blockScanner struct {
	pass
	release func()
	held    [2]struct {
		piece
		buf []byte
	}
}

func newBlockScanner(ctx context.Context, b *blocks, shard int, span Span) *blockScanner {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(b.ctx, cancel)
	until := b.shards.around(shard, max(span.End-1, 0), blockSize).end()
	return &blockScanner{release: func() { unhook(); cancel() }, pass: pass{blocks: b, ctx: ctx, shard: shard, until: until, offer: func(passed piece, data []byte) {
		if b.onDisk(passed) || b.store(passed, data) || !b.keepsInMemory(passed) {
			return
		}
		if found, claimed := b.memory.claim(passed, false); claimed {
			b.land(found, bytes.Clone(data), linger)
		}
	}}}
}

func (s *blockScanner) ReadAt(p []byte, off int64) (n int, err error) {
	for n < len(p) {
		if off >= s.blocks.shards.sources[s.shard].Size() {
			return n, io.EOF
		}
		want := s.blocks.shards.around(s.shard, off, blockSize)
		data, err := s.block(want)
		if err != nil {
			return n, err
		}
		copied := copy(p[n:], data[off-want.off:])
		n, off = n+copied, off+int64(copied)
	}
	return n, nil
}

func (s *blockScanner) block(want piece) ([]byte, error) {
	b, slot := s.blocks, &s.held[want.off/blockSize%2]
	if slot.buf == nil {
		slot.buf = make([]byte, blockSize)
	}
	data := slot.buf[:want.size]
	if slot.piece == want {
		return data, nil
	}
	if held := b.memory.held(want); held != nil {
		return held, nil
	}
	slot.piece = piece{}
	var err error
	switch {
	case b.disk != nil && b.disk.Read(want.shard, data, want.off) == len(data):
	case want.off < s.pos && b.shards.sources[s.shard].Seeks():
		// A look back is no reason to stream the rest of the shard again.
		err = b.shards.read(s.ctx, want.shard, data, want.off, b.timeout)
	default:
		err = s.read(want, slot.buf)
	}
	if err == nil {
		slot.piece = want
	}
	return data, err
}

func (s *blockScanner) Close() error {
	s.close()
	s.release()
	return nil
}
