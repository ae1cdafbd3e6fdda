// Package cache delivers the bytes of shards, fast. It owns the sources, the
// read-ahead and every byte of shard data in the daemon's memory and in the
// cache directory. It knows nothing of what is in a shard.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
	"shardfs/cache/internal/sysmem"
)

// ReadPath chooses how shards are read.
type ReadPath string

// The read paths.
const (
	Auto   ReadPath = "auto"   // Direct, unless a shard is compressed, at a URL or on a network filesystem
	Direct ReadPath = "direct" // through the kernel's page cache, with no copy in the daemon
	Blocks ReadPath = "blocks" // through blocks held in the daemon and on disk
)

// MinMemory is the least that Config.Memory may be.
const MinMemory = 4 * blockSize

// DefaultMemory is 1 GiB, or a quarter of the cgroup's limit if that is less.
func DefaultMemory() int64 {
	return max(min(1<<30, sysmem.Limit(os.DirFS("/"))/4), MinMemory)
}

// AvailableMemory estimates how many bytes the kernel could use for its caches.
func AvailableMemory() int64 { return sysmem.Available(os.DirFS("/")) }

// AutoSize as Config.DiskSize takes half of the room that the disk tier could
// have, and stores only shards that are compressed or read across a network.
const AutoSize = -1

// Config holds a cache's settings.
type Config struct {
	Path   ReadPath // Auto if empty
	Memory int64    // bound on the shard data held, in flight included; DefaultMemory if 0

	// DiskSize bounds the shard data in the cache directory Dir, of all mounts
	// together. If either is zero, none is stored.
	Dir      string
	DiskSize int64

	// Label is what ListStored calls these shards.
	Label string

	// Parts has, by their numbers, the files that are stored as several, end to end.
	// Their own locations only name them.
	Parts map[int][]Location

	// Missing, if set, is told of each file that is not there, which is then no error.
	Missing func(i int, err error)

	// Unreadable, if set, is the same for files that cannot be opened for another cause.
	Unreadable func(i int, err error)

	// Pins, if set, are the versions to take the files at, from another cache's Pins.
	Pins []Pin
}

// A Pin is the version of one file.
type Pin = source.Pin

// A Cache reads the shards in a fixed list of files, each at the version it had
// when the cache was opened. It is safe for concurrent use.
type Cache struct {
	ctx        context.Context
	cancel     context.CancelFunc
	cfg        Config
	storage    *Storage
	scanBudget *codec.Budget

	// Arrange changes these.
	shards   *shards
	places   []shardPlaces
	path     readPath
	pathName ReadPath
	overhead int64

	// The first read starts these.
	started  sync.Once
	prefetch *prefetcher
	roomy    atomic.Bool // shards are remote, and fit the page cache twice over

	meter meter
	fills fills

	routes      routes
	mayBeRouted atomic.Bool

	mu             sync.Mutex
	doubt          int // rises with reads that look shuffled, and falls with those on a route
	members, files watch
	pattern        atomic.Uint32

	run, longRun int64 // bytes read in order since the last shuffle; how many count as streaming
	streaming    atomic.Bool
}

// A watch follows the reads in one lane.
type watch struct {
	lane   *lane
	policy *policy.Policy
}

// A readPath is a way of reading shards, and of getting ready to.
type readPath interface {
	read(r Request, p []byte, a policy.Advice, m *meter) error

	// ahead makes the reads of a piece that are about to come fast.
	ahead(p piece)

	// fill brings a piece in for a shuffle, if there is room to keep it.
	fill(p piece) error

	limits() limits

	// arranged is called when the shards' lane has changed.
	arranged()

	// expect claims what it can of a bundle, and returns the work of fetching it, if any.
	expect(*bundle) (fetch func())
	hasRoomFor(*bundle) bool
	abandon(*bundle)
	routeRoom() int64

	// routed is told whether any route is open.
	routed(bool)

	// room is how many bytes a fill can keep.
	room() int64

	memoryBytes() int64
	diskBytes() int64
	close()
}

type limits struct {
	window                  int64 // bytes ahead of all readers together
	aheadAtOnce, fillAtOnce int   // pieces
}

var errNotDirect = errors.New("the direct read path is only for files that are not compressed; use [Config.Path] auto")

// Open fixes the version of the file at each location. ctx is for this call only.
func Open(ctx context.Context, storage *Storage, locations []Location, cfg Config) (*Cache, error) {
	if cfg.Memory = cmp.Or(cfg.Memory, DefaultMemory()); cfg.Memory < MinMemory {
		return nil, fmt.Errorf("the memory bound must be at least %d bytes", MinMemory)
	}
	if i := slices.IndexFunc(locations, func(l Location) bool { return !l.IsLocal() }); i >= 0 && cfg.Path == Direct {
		return nil, fmt.Errorf("shard %s: %w", locations[i], errNotDirect)
	}
	s, err := openShards(ctx, storage, locations, cfg)
	if err != nil {
		return nil, err
	}
	c := &Cache{
		cfg: cfg, storage: storage, scanBudget: codec.NewBudget(decodingMemory(cfg.Memory)),
		shards: s, files: watch{lane: s.lane}, pathName: cmp.Or(cfg.Path, Auto), longRun: math.MaxInt64,
	}
	for i, src := range s.sources {
		whole := place{i, Span{0, src.Size()}}
		c.places = append(c.places, shardPlaces{whole, whole})
	}
	if c.pathName == Auto {
		if c.pathName = Direct; slices.Contains(s.far, true) {
			c.pathName = Blocks
		}
	}
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	switch c.pathName {
	case Direct:
		c.path = newDirect(s)
	case Blocks:
		var b *blocks
		if b, err = newBlocks(c.ctx, s, cfg, storage); err == nil {
			b.reopenDisk()
			b.arranged()
			c.path = b
		}
	default:
		err = fmt.Errorf("unknown read path %q", cfg.Path)
	}
	if err != nil {
		c.cancel()
		return nil, err
	}
	return c, nil
}

func (c *Cache) start() {
	s, available := c.shards, AvailableMemory()
	remote := c.pathName == Blocks && slices.Contains(s.far, true)
	compressed := len(s.sources) > len(c.files.lane.sources)
	c.roomy.Store(remote && !compressed && s.bytes <= available/2)
	if s.bytes > available {
		c.longRun = available / 16 // a short one may be a validation set, which is read again and again
	}
	c.members = watch{s.lane, policy.New(s.end, c.path.limits().window)}
	c.files.policy = policy.New(c.files.lane.end, c.path.limits().window)
	c.routes.slots = make(chan struct{}, c.path.limits().aheadAtOnce)
	c.prefetch = startPrefetcher(c.ctx, s, c.path, &c.fills, func() {
		if remote {
			c.warnIfTooLarge("the reads are shuffled", "each sample outside them costs a request; raise [Config.DiskSize], or shuffle by an epoch plan (see epochs/README)")
		} else if compressed {
			c.warnIfTooLarge("the reads are shuffled", "each sample outside them is decoded anew; raise [Config.DiskSize], or shuffle by an epoch plan (see epochs/README)")
		}
	})
}

func (c *Cache) warnIfTooLarge(what, result string) {
	if room := c.path.room(); c.shards.bytes > room {
		c.storage.log.Warn(fmt.Sprintf("%s, but the caches have room for only %s of the shards' %s, so %s",
			what, humanize.IBytes(uint64(room)), humanize.IBytes(uint64(c.shards.bytes)), result))
	}
}

// Preload starts filling the caches in the background, as far as they have room.
// It must come before the first Read.
func (c *Cache) Preload() {
	c.started.Do(c.start)
	result := "only that part is fetched; raise [Config.DiskSize]"
	if c.pathName == Direct {
		result = "nothing is preloaded"
	}
	c.warnIfTooLarge("[MountConfig.Preload] was given", result)
	c.prefetch.preload(func(err error) {
		text := "preloading has ended"
		if c.pathName == Blocks {
			held := min(c.Memory()+c.path.diskBytes(), c.shards.bytes)
			text += fmt.Sprintf(" with %s of %s cached", humanize.IBytes(uint64(held)), humanize.IBytes(uint64(c.shards.bytes)))
		}
		if err != nil {
			c.storage.log.Warn(fmt.Sprintf("%s; %v", text, err))
		} else {
			c.storage.log.Info(text)
		}
	})
}

// Interrupt fails every read that waits for a remote source, now or later.
func (c *Cache) Interrupt() { c.cancel() }

// Close stops all background work. No other call may be under way or follow.
func (c *Cache) Close() {
	c.cancel()
	if c.prefetch != nil {
		c.prefetch.running.Wait()
	}
	c.path.close()
}

// Size returns the size of file i.
func (c *Cache) Size(i int) int64 { return c.shards.sources[i].Size() }

// Version identifies the content of file i at its location. It holds no secret.
func (c *Cache) Version(i int) string { return c.shards.sources[i].Version() }

// Pins returns the version of each file, or of each of its parts.
func (c *Cache) Pins() []Pin {
	pins := make([]Pin, len(c.shards.opened))
	for i, src := range c.shards.opened {
		pins[i] = src.Pin
	}
	return pins
}

// Remote reports whether file i is fetched across a network into the tiers.
func (c *Cache) Remote(i int) bool { return c.shards.far[i] && c.pathName == Blocks }

// Seeks reports whether any part of shard i can be read without much that is before it.
// It counts shards as Arrange did.
func (c *Cache) Seeks(i int) bool {
	d, compressed := c.shards.sources[c.places[i].content.source].(*decoded)
	return !compressed || d.Map.Seeks() || d.Size() <= pieceSize
}

// Fit returns the bytes that a shuffle of all shards reads, and how many of them the
// caches could keep.
func (c *Cache) Fit() (bytes, room int64) { return c.shards.bytes, c.path.room() }

// Streaming reports whether the latest read was far into a run through shards
// that the kernel's page cache cannot hold.
func (c *Cache) Streaming() bool { return c.streaming.Load() }

// Memory returns the bytes of shard data that are held in memory.
func (c *Cache) Memory() int64 { return c.path.memoryBytes() }
