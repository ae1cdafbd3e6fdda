package cache

import (
	"errors"

	"shardfs/cache/internal/policy"
)

// Filling reports whether readers shuffle while whole shards are being fetched
// across a network, and the kernel's page cache has room for all members.
func (c *Cache) Filling() bool {
	return c.roomy.Load() && c.path.(*blocks).fillFetches.Load() > 0 && policy.Pattern(c.pattern.Load()) == policy.Shuffled
}

var errNotCached = errors.New("the bytes are not cached")

// ReadCached fills p from the tiers, or fails. It fetches nothing, waits for
// nothing and does not teach the read-ahead.
func (c *Cache) ReadCached(shard int, p []byte, off int64) error {
	b, ok := c.path.(*blocks)
	at := c.places[shard].content
	if !ok || off < 0 || at.Start+off+int64(len(p)) > at.End {
		return errNotCached
	}
	for off += at.Start; len(p) > 0; {
		n := b.readCached(at.source, p, off)
		if n == 0 {
			return errNotCached
		}
		p, off = p[n:], off+int64(n)
	}
	return nil
}

// readCached fills as much of the start of p as one block or segment has.
func (b *blocks) readCached(shard int, p []byte, off int64) int {
	if data := b.memory.held(b.shards.around(shard, off, blockSize)); data != nil {
		return copy(p, data[off%blockSize:])
	}
	if b.disk == nil {
		return 0
	}
	return b.disk.Read(shard, p, off)
}
