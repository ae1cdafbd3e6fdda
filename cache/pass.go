package cache

import (
	"context"
	"io"
)

// A pass reads a source from front to back, over one connection or with one
// decoder, and lets the tiers keep what goes by. A scan is one. So is all reading
// from a source that cannot seek.
type pass struct {
	blocks   *blocks
	ctx      context.Context
	shard    int
	until    int64 // how far reads are expected to go; the end of a block
	stream   io.ReadCloser
	pos, end int64 // of the stream

	// offer is given each block that the stream delivers. It must copy what it keeps.
	offer func(piece, []byte)
}

// maxSkip is how much a pass reads for nothing to save a new request.
const maxSkip = 4 << 20

// read fills buf with a block, by way of all that lie before it if that is
// cheaper than seeking or if they can be kept.
func (p *pass) read(want piece, buf []byte) error {
	b, src := p.blocks, p.blocks.shards.sources[p.shard]
	for {
		next := b.shards.around(p.shard, p.pos, blockSize)
		if p.stream == nil || p.pos > want.off || p.end <= want.off ||
			src.Seeks() && want.off-p.pos > maxSkip && (b.onDisk(next) || !b.keepsInMemory(next) && !b.admits(next)) {
			p.close()
			stretch, err := b.shards.stretch(p.shard, want.off)
			if err != nil {
				return err
			}
			p.pos, p.end = stretch.Start, max(stretch.End, p.until, want.end())
			p.stream = src.Range(p.ctx, p.pos, p.end, b.timeout)
			continue
		}
		if _, err := io.ReadFull(p.stream, buf[:next.size]); err != nil {
			p.close()
			return err
		}
		if p.pos = next.end(); p.pos == p.end {
			p.close()
		}
		if p.offer(next, buf[:next.size]); next == want {
			return nil
		}
	}
}

func (p *pass) close() {
	if p.stream != nil {
		p.stream.Close()
		p.stream = nil
	}
}
