package cache

import (
	"fmt"
	"io"
	"runtime/debug"

	"shardfs/cache/internal/codec"
)

// A Layout says where a shard is among the files that a cache was opened on.
type Layout struct {
	File int
	Span Span

	// Map is set if the shard is compressed. It reads what Decoder.Map returned,
	// for as long as the cache is open.
	Map io.ReaderAt
}

// A place is a stretch of a source.
type place struct {
	source int
	Span
}

// A shardPlaces is where a shard's content is, and its bytes as they are stored.
// The two are the same unless it is compressed.
type shardPlaces struct{ content, stored place }

// Arrange says which shards the files hold. From then on, reads count shards as
// layouts does and are of their decoded content. Until then each file is one
// plain shard. It may be called once, before the first Read or Preload, and
// while no scan is open.
func (c *Cache) Arrange(layouts []Layout) error {
	c.scanBudget.Trim()
	s, files := c.shards, len(c.shards.sources)
	c.places = make([]shardPlaces, len(layouts))
	contents, stored := make([]int, len(layouts)), make([]int, len(layouts))
	var decoding []*decoded
	for i, l := range layouts {
		at := shardPlaces{place{l.File, l.Span}, place{l.File, l.Span}}
		if l.Map != nil {
			m, err := codec.OpenMap(l.Map)
			if err == nil && c.cfg.Path == Direct {
				err = errNotDirect
			}
			if err != nil {
				return fmt.Errorf("shard %s: %w", s.locations[l.File], err)
			}
			d := &decoded{Map: m, stream: at.stored}
			at.content, decoding = place{len(s.sources), Span{0, m.Size()}}, append(decoding, d)
			s.sources, s.locations, s.far = append(s.sources, d), append(s.locations, s.locations[l.File]), append(s.far, s.far[l.File])
		}
		c.places[i], contents[i], stored[i] = at, at.content.source, l.File
	}
	s.lane, c.files.lane = newLane(s.sources, contents), newLane(s.sources[:files], stored)
	if len(decoding) == 0 {
		c.path.arranged()
		return nil
	}
	if c.pathName == Direct {
		b, err := newBlocks(c.ctx, s, c.cfg, c.storage)
		if err != nil {
			return err
		}
		c.path.close()
		c.path, c.pathName = b, Blocks
	}
	c.overhead = c.path.(*blocks).decode(decoding)
	debug.FreeOSMemory() // a scan's window may be far larger than a read's
	return nil
}

// Overhead returns how far the window of one zstd frame can take the cache past
// its memory bound.
func (c *Cache) Overhead() int64 { return c.overhead }

// decodingMemory is the part of a memory bound that zstd decoders may take.
func decodingMemory(memory int64) int64 { return max(memory/4, 16<<20) }
