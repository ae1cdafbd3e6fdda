package cache

import (
	"errors"
	"sync/atomic"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

// blockSize is the unit that is cached.
const blockSize = 256 << 10

// A blockID is a block's position, counted in blocks.
type blockID uint64

// blocks reads shards through blocks that it keeps in memory.
type blocks struct {
	shards  *shards
	tier    *memoryTier
	changed []atomic.Bool // shards that no block can be fetched from any more
}

func newBlocks(s *shards, memory int64) (*blocks, error) {
	tier, err := newMemoryTier(memory)
	return &blocks{shards: s, tier: tier, changed: make([]atomic.Bool, len(s.files))}, err
}

// read takes what it can from blocks. It fetches new ones only where the
// prefetcher would: elsewhere the rest of a block would be evicted unread.
func (b *blocks) read(r Request, p []byte, a policy.Advice) error {
	whole := a.InRun || a.Pattern == policy.Shuffled && b.shards.bases[r.Shard]+r.Offset+int64(len(p)) <= b.fillSize()
	for off := r.Offset; len(p) > 0; {
		data := b.block(r.Shard, off, whole)
		if data == nil {
			return b.shards.read(r.Shard, p, off, r.Checked)
		}
		n := copy(p, data[off%blockSize:])
		p, off = p[n:], off+int64(n)
	}
	return nil
}

// block returns the block that holds an offset, or nil. It waits for one that
// is on its way.
func (b *blocks) block(shard int, off int64, fetch bool) []byte {
	off -= off % blockSize
	id := blockID((b.shards.bases[shard] + off) / blockSize)
	found, claimed := b.tier.get(id, fetch && !b.changed[shard].Load())
	if claimed {
		data := make([]byte, min(blockSize, b.shards.files[shard].Size()-off))
		if err := b.shards.read(shard, data, off, false); err != nil {
			// The read goes to the source by itself, and reports what it finds.
			b.changed[shard].Store(errors.Is(err, source.ErrChanged))
			data = nil
		}
		b.tier.finish(found, data)
	}
	return found.wait()
}

func (b *blocks) warm(p piece, _ bool) {
	for off := p.off - p.off%blockSize; off < p.off+p.size; off += blockSize {
		b.block(p.shard, off, true)
	}
}

// window leaves the stage room for what has been read as well: by age, that is
// evicted after what was fetched before it.
func (b *blocks) window() int64 { return int64(b.tier.stageLimit) * blockSize / 3 }

// fillSize keeps a fixed part of a dataset that does not fit. Each epoch then
// hits on that part, where a cache of the latest reads would hit on almost none.
func (b *blocks) fillSize() int64 { return min(b.shards.size(), b.tier.capacity()) }

func (b *blocks) memory() int64 { return b.tier.bytes() }
func (b *blocks) close()        { b.tier.close() }
