package cache

import (
	"errors"

	"shardfs/cache/internal/policy"
)

// Filling reports whether readers shuffle while whole shards are being fetched
// across a network, and the kernel's page cache has room for all members.
func (c *Cache) Filling() bool {
	return c.roomy && c.path.(*blocks).fillFetches.Load() > 0 && policy.Pattern(c.pattern.Load()) == policy.Shuffled
}

var errNotCached = errors.New("the bytes are not cached")

// ReadCached fills p from the tiers, or fails. It fetches nothing, waits for
// nothing and does not teach the read-ahead.
func (c *Cache) ReadCached(shard int, p []byte, off int64) error {
	b, ok := c.path.(*blocks)
	if !ok || off < 0 || off+int64(len(p)) > c.Size(shard) {
		return errNotCached
	}
	for len(p) > 0 {
		n := 0
		if data := b.memory.held(b.shards.around(shard, off, blockSize)); data != nil {
			n = copy(p, data[off%blockSize:])
		} else if b.disk != nil {
			n = b.disk.Read(shard, p, off)
		}
		if n == 0 {
			return errNotCached
		}
		p, off = p[n:], off+int64(n)
	}
	return nil
}
