// Package index knows what is where: it scans shards, gives every member its
// names, stores the result and looks things up in it. It reads shards through
// readers that it is handed and opens none itself. docs/index-format.md
// describes what it stores.
package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/index/internal/table"
)

// A Shard is one archive to be indexed.
type Shard struct {
	Name string // its path below the directory that all the shards share
	Stem string // what marks its members where names repeat
	Size int64  // or Unwritten

	// Location says where the shard is, and Version changes whenever its bytes
	// may have. A cached section is reused only while both are the same.
	Location string
	Version  string

	// Remote says that reading the shard is costly. A portable index is then taken
	// at its word until members are read, and a scan is announced, shared between
	// processes and resumed after an interruption.
	Remote bool

	// Outer is the name of the tar that a nested shard lies in, from byte Offset on.
	// Location is then that tar's, a slash and a path within it.
	Outer  string
	Offset int64

	// These are set if the shard's file has been joined from parts. FirstPart is the file
	// name of the first. NextPart is that of the one which would follow the last, and
	// is blamed if the shard is cut short.
	FirstPart, NextPart string
}

// fileName returns the name of the file that holds the shard.
func (s Shard) fileName() string { return cmp.Or(s.Outer, s.Name) }

// Unwritten is the Size of a shard that is still being written. Config.Open then
// waits until that is known, and its Reader has a method Size.
const Unwritten = -1

// above returns the directory that names are counted from, with its slash.
func (s Shard) above() string {
	if i := strings.Index(s.Location, "/"+s.Outer+"/"); s.Outer != "" && i >= 0 {
		return s.Location[:i+1]
	}
	return strings.TrimSuffix(s.Location, s.Name)
}

// A Decoder yields the content of a compressed shard. After io.EOF, Map returns
// bytes that the index keeps for it and does not look into.
type Decoder interface {
	io.ReadCloser
	Map() []byte
}

// A Reader reads one shard. If it has a method Forget, that is called before a
// second look at a remote shard that seems damaged, and should drop what is cached.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// Config says what to index, and what may be reused.
type Config struct {
	Shards []Shard

	// Open opens Shards[i]. Its reads must fail once the shard has changed. It
	// is called for as long as the index is open, to repair damage.
	Open func(ctx context.Context, i int) (Reader, error)

	// Decode, if set, returns a decoder for the size bytes of r, or nil if they are
	// not compressed.
	Decode func(ctx context.Context, r io.ReaderAt, size int64) (Decoder, error)

	// LastDot ends a key at the last dot of a file name, and not at the first.
	LastDot bool

	Labels Labels

	// Judge, if set, says whether what was found in Shards[i] shows it to be damaged.
	Judge func(i int, found Summary) error

	// Skip, if set, is told of each damaged shard in turn, and the index is of the
	// others. A shard that cannot be read is an error all the same.
	Skip func(i int, damage error)

	// CacheDir holds the cached indexes. If it is empty or cannot be written,
	// the index is kept in memory.
	CacheDir string

	// Portable, if set, stands in for a scan of the shards that it describes.
	// It must stay open for as long as the index.
	Portable *Portable

	// Listings, if set, takes the place of Portable where shards have different indexes.
	// It returns those of Shards[i], the one to prefer first.
	Listings func(i int) []Listing

	// Checksums makes the scan read all data, so that Export can be called.
	// Portable then stands in for nothing, and serves only to find cut shards.
	Checksums bool

	Log *slog.Logger

	// Progress, if set, is told the bytes scanned so far and in all.
	Progress func(done, total int64)
}

// An Index describes a fixed list of shards. It is safe for concurrent use.
type Index struct {
	cfg      Config
	borrowed int
	current  atomic.Pointer[file]
	rendered [7]atomic.Pointer[rendering]

	mu        sync.Mutex // held during a repair
	owned     []*file    // mapped until Close, since readers may still be in them
	repairErr error
	repairAt  time.Time
}

// Open returns the index of cfg.Shards. It scans only the shards for which
// neither the portable index nor a cached one has a current section.
func Open(ctx context.Context, cfg Config) (*Index, error) {
	if len(cfg.Shards) > maxShards {
		return nil, fmt.Errorf("%d shards exceed the limit of %d; mount a part of them", len(cfg.Shards), maxShards)
	}
	b := newBuild(cfg)
	if err := b.borrow(ctx); err != nil {
		return nil, err
	}
	f, err := b.findOrRun(ctx)
	if err != nil {
		return nil, err
	}
	b.reportPortables()
	x := &Index{cfg: b.reportSkipped()}
	for _, d := range b.donors {
		if d.borrowed {
			x.borrowed++
		}
	}
	x.use(f)
	return x, nil
}

// reportSkipped reports the shards that were skipped, and returns the settings
// for a repair of the index that was built.
func (b *build) reportSkipped() Config {
	cfg, kept := b.cfg, []int(nil)
	cfg.Shards, cfg.Judge, cfg.Skip, cfg.Progress = nil, nil, nil, nil
	cfg.Portable, cfg.Listings = nil, nil
	for i, d := range b.donors {
		if d.skipped != nil {
			b.cfg.Skip(i, d.skipped)
		} else {
			cfg.Shards, kept = append(cfg.Shards, b.cfg.Shards[i]), append(kept, i)
		}
	}
	open := cfg.Open
	cfg.Open = func(ctx context.Context, i int) (Reader, error) { return open(ctx, kept[i]) }
	return cfg
}

func (x *Index) use(f *file) {
	if !f.isPortable {
		x.owned = append(x.owned, f)
	}
	x.current.Store(f)
}

// Close releases the index. No other call may be under way or follow.
func (x *Index) Close() {
	for _, f := range x.owned {
		f.close()
	}
}

// A Summary is what the index knows of a shard as a whole.
type Summary struct {
	Files   int64
	Samples int64
	Bytes   int64 // in its files

	// Digest covers the names, sizes and order of its files and nothing else.
	Digest uint64

	// Unfinished is set if a shard lacks a proper end marker, and so may be cut.
	// A TFRecord file has none.
	// A Total never has it.
	Unfinished bool
}

// Summary describes shard i.
func (x *Index) Summary(i int) Summary {
	return x.current.Load().shards[i].summary()
}

// Borrowed returns how many shards the portable index stood in for.
func (x *Index) Borrowed() int { return x.borrowed }

// Total describes all shards together. Its digest covers their names as well.
func (x *Index) Total() Summary { return x.current.Load().sum }

// read runs op on the index. If op meets damage, the index is repaired and op
// is run again; nodes and cursors stay valid across a repair.
func (x *Index) read(op func(*file)) error {
	f := x.current.Load()
	damage := guard(func() { op(f) })
	if damage == nil {
		return nil
	}
	if err := x.repair(f, damage); err != nil {
		return fmt.Errorf("index %s is damaged (%w) and cannot be rebuilt: %w", f.path, damage, err)
	}
	return guard(func() { op(x.current.Load()) })
}

// repairPause keeps a repair that cannot succeed from running at every request.
const repairPause = 10 * time.Second

func (x *Index) repair(broken *file, damage error) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.current.Load() != broken {
		return nil
	}
	if x.repairErr != nil && time.Since(x.repairAt) < repairPause {
		return x.repairErr
	}
	x.cfg.Log.Warn(fmt.Sprintf("index %s is damaged (%v); rebuilding the damaged parts from the shards", broken.path, damage))
	broken.discardCopy()
	f, err := x.rebuild(broken)
	x.repairErr, x.repairAt = err, time.Now()
	if err == nil {
		x.use(f)
	}
	return err
}

func (x *Index) rebuild(broken *file) (*file, error) {
	cfg := x.cfg
	b := newBuild(cfg)
	for i := range b.donors {
		b.donors[i] = donor{file: broken, shard: i, version: broken.shards[i].version}
	}
	f, err := b.run(context.Background())
	if err != nil {
		return nil, err
	}
	for i := range f.shards {
		if now, was := &f.shards[i], &broken.shards[i]; now.digest != was.digest || now.mapSize != was.mapSize {
			f.close()
			return nil, fmt.Errorf("shard %s no longer holds what was indexed; run shardfs index and mount again", cfg.Shards[i].Location)
		}
	}
	if broken.classesAt.size > 0 && f.classesAt.id != broken.classesAt.id {
		f.close()
		return nil, errors.New("the shards no longer have the labels that were indexed; run shardfs index and mount again")
	}
	return f, nil
}

// guard runs op and returns the damage that it met in a mapped index: a bad
// checksum, or a fault because the file was cut or its disk failed.
func guard(op func()) (damage error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case table.Damage:
			damage = cause
		case interface {
			runtime.Error
			Addr() uintptr
		}:
			damage = errors.New("a page cannot be read")
		default:
			panic(cause)
		}
	}()
	op()
	return nil
}
