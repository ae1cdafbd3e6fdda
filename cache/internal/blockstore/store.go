// Package blockstore reads sources through blocks that it keeps in memory and on disk. Readers
// that need the same block share one fetch. It does not predict reads: the prefetcher tells
// it what to fetch ahead, and each read comes with advice.
//
// A read (read.go) looks in memory and then on disk. On a miss it decides what to fetch
// (demand.go), claims memory for that, starts the fetch (fetch.go) and waits (wait.go). A fetch
// belongs to the store, so it goes on when the read that started it gives up.
//
// Some sources cannot seek: decoded content (decoded.go), and files on a server that ignores
// ranges. Their blocks come from streams that fetches take turns at (sharedstream.go).
package blockstore

import (
	"context"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/advisor"
	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/disk"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/source"
)

const blockSize = extent.BlockSize

// A File is one version of a stored file.
type File struct {
	source.File
	Name   string // for messages
	Remote bool   // a read of it crosses a network
}

// A Compressed is a compressed shard.
type Compressed struct {
	Stream extent.Extent // where it lies in the files
	Map    *codec.Map
}

// Config says what a store reads, and where it keeps blocks. The store closes neither tier.
type Config struct {
	// The sources are numbered from 0: first the files, then the content of each compressed shard.
	Files      []File
	Compressed []Compressed

	// Space lays out the sources that members are read from.
	Space *extent.AddressSpace

	Memory *memory.Tier
	Disk   *disk.Tier // nil if there is none

	// DecoderMemory bounds the memory of decoders, which is taken from Memory.
	DecoderMemory int64

	// Timeout is how long a read waits out an outage.
	Timeout time.Duration

	// Available returns how many bytes the kernel's page cache could use.
	Available func() int64

	Meter *meter.Meter
	Log   *slog.Logger
}

// A Store is safe for concurrent use.
type Store struct {
	ctx       context.Context // ends every fetch
	interrupt context.CancelFunc
	sources   []sourceState
	space     *extent.AddressSpace
	timeout   time.Duration
	meter     *meter.Meter
	log       *slog.Logger

	memory *memory.Tier
	disk   *disk.Tier       // nil if there is none
	pages  *advisor.Advisor // for the disk tier's files; nil if disk is

	// prefetchWarming bounds the chunks that the prefetcher warms at once, which leaves the advisor room for readers.
	prefetchWarming chan struct{}

	// fixedRegionStart is where the fixed region starts: the part of the dataset that is fetched into memory
	// for a shuffle. Every epoch hits on it, where a cache of the latest reads would hit on almost
	// nothing. The region is the dataset's tail, because the disk tier fills from the start.
	fixedRegionStart int64

	decoders *decoders // nil unless a shard is compressed
	streams  streamPool
	timeouts recentTimeouts

	fetches     sync.WaitGroup // those that reads have started
	fillFetches atomic.Int32

	versionsWarning sync.Once
}

// A rangeReader is the part of a source that decoded content has too.
type rangeReader interface {
	Size() int64
	Seeks() bool
	Range(ctx context.Context, off, end int64, timeout time.Duration) io.ReadCloser
}

type sourceState struct {
	rangeReader
	file    *File    // that the bytes come from; for decoded content, the compressed file
	decoded *decoded // nil for a file

	// changed is set once the file is found to be of another version. No more blocks are fetched then.
	changed atomic.Bool
}

// New returns a store, which must be closed.
func New(cfg Config) *Store {
	s := &Store{
		sources: make([]sourceState, len(cfg.Files)+len(cfg.Compressed)),
		space:   cfg.Space, timeout: cfg.Timeout, meter: cfg.Meter, log: cfg.Log,
		memory: cfg.Memory, disk: cfg.Disk, prefetchWarming: make(chan struct{}, 4),
	}
	s.ctx, s.interrupt = context.WithCancel(context.Background())
	for i := range cfg.Files {
		s.sources[i] = sourceState{rangeReader: cfg.Files[i].Source, file: &cfg.Files[i]}
	}
	for i, c := range cfg.Compressed {
		d := &decoded{Compressed: c, store: s, file: &cfg.Files[c.Stream.Source]}
		s.sources[len(cfg.Files)+i] = sourceState{rangeReader: d, file: d.file, decoded: d}
	}
	if len(cfg.Compressed) > 0 {
		s.decoders = newDecoders(cfg, max(runtime.NumCPU(), 2), s.streams.closeIdle)
		s.memory.Reserve(s.decoders.budget.Size())
	}
	const slack = 2 * blockSize // neither part of the tier can be filled to its last byte
	if s.space.Bytes() > s.memory.StagingLimit()+s.memory.RistrettoLimit()-slack {
		s.fixedRegionStart = max(s.space.End()-s.memory.RistrettoLimit(), 0)
	}
	if s.disk != nil {
		s.pages = advisor.New(advisor.Config{Space: s.space, Pages: s.disk, Backing: meter.Disk, Available: cfg.Available})
	}
	return s
}

// Interrupt fails every fetch, and every read that waits for one, now or later.
func (s *Store) Interrupt() { s.interrupt() }

// Close waits for the fetches that reads have started. No other call may be under way, and only Close may follow.
func (s *Store) Close() {
	s.interrupt()
	s.fetches.Wait()
	s.streams.closeIdle()
	if s.pages != nil {
		s.pages.Close()
	}
}

// Room returns how many bytes a fill can keep.
func (s *Store) Room() int64 {
	room := s.space.End() - s.fixedRegionStart
	if s.disk != nil {
		room += s.disk.Bound()
	}
	return room
}

// Usage is the bytes that a store takes.
type Usage struct {
	Memory, Disk int64

	// Overhead is by how much the largest decoder exceeds the memory that is set aside for decoders.
	Overhead int64
}

// Usage returns what the store takes now.
func (s *Store) Usage() Usage {
	u := Usage{Memory: s.memory.Bytes()}
	if s.disk != nil {
		u.Disk = s.disk.Held()
	}
	if s.decoders != nil {
		u.Overhead = s.decoders.overhead
	}
	return u
}

// maxFetches of a chunk each come to about 500 MB/s from a store that takes a tenth of a second to answer.
const maxFetches = 32

// Limits returns how many bytes may be read ahead, and how many chunks may be fetched at once
// for read-ahead and for a fill. They leave staging room for reads, and for what has just been read.
func (s *Store) Limits() (window int64, maxAhead, maxFill int) {
	window = s.memory.StagingLimit() / 3
	most := int(min(max(s.memory.StagingLimit()/2/extent.ChunkSize, 1), maxFetches))
	switch {
	case s.hasRemoteFile():
		return window, most, most
	case s.decoders != nil:
		return window, min(max(s.decoders.parallel, 4), most), min(s.decoders.parallel, most)
	}
	return window, 4, 1
}

func (s *Store) hasRemoteFile() bool {
	for i := range s.sources {
		if s.sources[i].file.Remote {
			return true
		}
	}
	return false
}

func (s *Store) isBlock(x extent.Extent) bool { return x == s.space.Block(x.Source, x.Off) }

func (s *Store) isOnDisk(x extent.Extent) bool {
	return s.disk != nil && s.disk.Has(x.Source, x.Off, x.Size)
}

// reserveOnDisk sets room aside on disk for the start of x, unless that has been done. It reports
// false if there is none.
func (s *Store) reserveOnDisk(x extent.Extent) bool {
	return s.disk != nil && s.disk.Admits(x.Source, x.Off)
}

func (s *Store) writeToDisk(x extent.Extent, data []byte) bool {
	return s.disk != nil && s.disk.Write(x.Source, x.Off, data)
}

func (s *Store) inFixedRegion(x extent.Extent) bool {
	position := s.space.Position(x.Source, x.Off-x.Off%blockSize)
	return s.fixedRegionStart <= position && position < s.space.End()
}

func (s *Store) allFitsMemory() bool { return s.fixedRegionStart == 0 }
