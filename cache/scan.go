package cache

import (
	"bytes"
	"context"
	"io"
)

// A Scanner reads one shard without teaching the read-ahead.
type Scanner interface {
	io.ReaderAt
	io.Closer
}

// Scan opens shard i for a pass from front to back. A remote shard is streamed
// once, and the tiers keep what they have room for.
func (c *Cache) Scan(ctx context.Context, i int) (Scanner, error) {
	if c.Remote(i) {
		return newBlockScanner(ctx, c.path.(*blocks), i), nil
	}
	s, err := c.shards.file(i).Scan()
	if err != nil {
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

func newBlockScanner(ctx context.Context, b *blocks, shard int) *blockScanner {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(b.ctx, cancel)
	return &blockScanner{release: func() { unhook(); cancel() }, pass: pass{blocks: b, ctx: ctx, shard: shard, offer: func(passed piece, data []byte) {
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
