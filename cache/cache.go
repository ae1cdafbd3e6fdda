// Package cache delivers the bytes of shards, fast. It owns the sources, the
// read-ahead and every byte of shard data in the daemon's memory. It knows
// nothing of what is in a shard.
package cache

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
	"shardfs/cache/internal/sysmem"
)

// ReadPath chooses how shards are read.
type ReadPath string

// The read paths.
const (
	Auto   ReadPath = "auto"   // Direct, unless a shard is on a network filesystem
	Direct ReadPath = "direct" // through the kernel's page cache, with no copy in the daemon
	Blocks ReadPath = "blocks" // through blocks held in the daemon
)

// MinMemory is the least that Config.Memory may be.
const MinMemory = 4 * blockSize

// DefaultMemory is 1 GiB, or a quarter of the cgroup's limit if that is less.
func DefaultMemory() int64 {
	return max(min(1<<30, sysmem.Limit(os.DirFS("/"))/4), MinMemory)
}

// AvailableMemory estimates how many bytes the kernel could use for its caches.
func AvailableMemory() int64 { return sysmem.Available(os.DirFS("/")) }

// Config holds a cache's settings. Zero values choose the defaults.
type Config struct {
	Path   ReadPath
	Memory int64 // bound on the shard data held, in flight included
}

// A Cache reads a fixed list of shards, each at the version it had when the
// cache was opened. It is safe for concurrent use.
type Cache struct {
	shards   *shards
	path     readPath
	pathName ReadPath
	prefetch *prefetcher

	mu      sync.Mutex
	policy  *policy.Policy
	pattern atomic.Uint32
}

// A readPath is a way of reading shards, and of getting ready to.
type readPath interface {
	read(r Request, p []byte, a policy.Advice) error

	// warm makes later reads of a piece fast. It returns when they are.
	warm(p piece, inRun bool)

	// window is how many bytes may be warmed ahead of all readers together.
	window() int64

	// fillSize is how many bytes, from the first on, to warm for a shuffle.
	fillSize() int64

	memory() int64
	close()
}

// Open fixes the version of the shard at each location.
func Open(ctx context.Context, locations []string, cfg Config) (*Cache, error) {
	if cfg.Memory == 0 {
		cfg.Memory = DefaultMemory()
	}
	if cfg.Memory < MinMemory {
		return nil, fmt.Errorf("the memory bound must be at least %d bytes", MinMemory)
	}
	pool := source.NewPool()
	files := make([]*source.File, len(locations))
	errs := make([]error, len(locations))
	var group errgroup.Group
	group.SetLimit(16)
	for i := 0; i < len(locations) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			files[i], errs[i] = source.OpenFile(locations[i], pool)
			return nil
		})
	}
	_ = group.Wait() // errors are taken in shard order below
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("shard %s: %w", locations[i], err)
		}
	}

	c := &Cache{shards: newShards(files, pool), pathName: cfg.Path}
	if cfg.Path == "" || cfg.Path == Auto {
		c.pathName = choosePath(locations)
	}
	switch c.pathName {
	case Direct:
		c.path = newDirect(c.shards)
	case Blocks:
		blocks, err := newBlocks(c.shards, cfg.Memory)
		if err != nil {
			return nil, err
		}
		c.path = blocks
	default:
		return nil, fmt.Errorf("unknown read path %q", cfg.Path)
	}
	c.policy = policy.New(c.shards.size(), c.path.window())
	c.prefetch = startPrefetcher(c.shards, c.path)
	return c, nil
}

func choosePath(locations []string) ReadPath {
	seen := map[string]bool{}
	for _, location := range locations {
		if dir := filepath.Dir(location); !seen[dir] {
			if seen[dir] = true; source.OnNetwork(location) {
				return Blocks
			}
		}
	}
	return Direct
}

// Close stops all background work. No other call may be under way or follow.
func (c *Cache) Close() {
	c.prefetch.stop()
	c.path.close()
	c.shards.pool.Close()
}

// Size returns the size of shard i.
func (c *Cache) Size(i int) int64 { return c.shards.files[i].Size() }

// Version identifies the content of shard i at its location.
func (c *Cache) Version(i int) string { return c.shards.files[i].Version() }

// A Scanner reads one shard without caching it or teaching the read-ahead.
type Scanner interface {
	io.ReaderAt
	io.Closer
}

// Scan opens shard i for a pass from front to back.
func (c *Cache) Scan(i int) (Scanner, error) {
	s, err := c.shards.files[i].Scan()
	if err != nil {
		return nil, err
	}
	return s, nil
}

// A Request says where a read is.
type Request struct {
	Shard  int
	Offset int64

	// MemberEnd is where the file that is being read ends. It tells one large
	// file from a run of small ones.
	MemberEnd int64

	// Checked says that the caller has checksums for these bytes, so that they
	// may come from any version of the shard.
	Checked bool
}

// Read fills p, or fails.
func (c *Cache) Read(r Request, p []byte) error {
	end := r.Offset + int64(len(p))
	if r.Offset < 0 || end > c.Size(r.Shard) {
		return fmt.Errorf("bytes %d to %d lie outside the shard", r.Offset, end)
	}
	base := c.shards.bases[r.Shard]
	c.mu.Lock()
	advice := c.policy.Observe(policy.Range{Start: base + r.Offset, End: base + end}, base+r.MemberEnd)
	c.mu.Unlock()
	c.pattern.Store(uint32(advice.Pattern))
	c.prefetch.follow(advice, len(p))
	return c.path.read(r, p, advice)
}

// Stats is a snapshot of a cache's counters.
type Stats struct {
	Path           ReadPath
	Pattern        string
	SourceBytes    int64 // read from the shards, scans aside
	SourceRequests int64
	MemoryBytes    int64
}

// Stats returns the counters.
func (c *Cache) Stats() Stats {
	return Stats{
		Path: c.pathName, Pattern: policy.Pattern(c.pattern.Load()).String(),
		SourceBytes: c.shards.bytes.Load(), SourceRequests: c.shards.requests.Load(),
		MemoryBytes: c.path.memory(),
	}
}
