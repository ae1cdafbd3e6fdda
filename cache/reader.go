package cache

import (
	"context"
	"fmt"
	"math"
	"runtime/debug"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/prefetch"
)

// A Reader serves reads of shards, and fetches ahead of them. It is safe for concurrent use.
type Reader struct {
	files    *Files
	table    *shardTable
	path     readPath
	pathName ReadPath
	prefetch *prefetch.Prefetcher

	// fitsPageCache says that the shards are remote and plain, and fit the page cache twice over.
	fitsPageCache bool

	shuffleWarningMuted atomic.Bool
}

// A readPath is a way of reading sources: direct, or a blockstore.Store, which describes the methods.
type readPath interface {
	prefetch.Store
	Read(ctx context.Context, r blockstore.Request, p []byte) error
	ReadCached(source int, p []byte, off int64) int

	Limits() (window int64, maxAhead, maxFill int)
	Room() int64
	Usage() blockstore.Usage
	IsFilling() bool

	Interrupt()
	Close()
}

// NewReader returns a reader of the shards that layouts describes, which it numbers in that
// order. No scanner or other Reader of the files may be in use during the call. The files can
// be scanned again afterwards, until the reader is closed.
func NewReader(files *Files, layouts []Layout) (*Reader, error) {
	table, err := newShardTable(files, layouts)
	if err != nil {
		return nil, err
	}
	r := &Reader{files: files, table: table}
	isCompressed := len(table.compressed) > 0
	if isCompressed || files.needBlocks() {
		r.pathName = Blocks
		r.path, err = files.tiers.openStore(table.files, table.compressed, table.content)
		if err != nil {
			return nil, err
		}
	} else {
		r.pathName = Direct
		r.path = newDirect(table.files, table.content, files.tiers.meter)
	}
	if isCompressed {
		debug.FreeOSMemory() // a scan's zstd window may be far larger than a read's
	}

	available := AvailableMemory()
	r.fitsPageCache = r.isRemote() && !isCompressed && table.content.Bytes() <= available/2
	r.prefetch = r.startPrefetcher(available)
	return r, nil
}

func (r *Reader) isRemote() bool { return r.pathName == Blocks && r.files.anyRemote() }

func (r *Reader) startPrefetcher(availableMemory int64) *prefetch.Prefetcher {
	cfg := prefetch.Config{
		Store: r.path, Content: r.table.content, Stored: r.table.stored, LongRun: math.MaxInt64,
		Fetched: r.files.counters.Bytes.Load, Retries: r.files.counters.Retries.Load, OnShuffle: r.warnOfShuffle,
		Remote: r.isRemote(),
	}
	cfg.Window, cfg.MaxAhead, cfg.MaxFill = r.path.Limits()
	if r.table.content.Bytes() > availableMemory {
		cfg.LongRun = availableMemory / 16 // a shorter run may be a validation set, which is read again and again
	}
	return prefetch.Start(cfg)
}

func (r *Reader) warnOfShuffle() {
	const remedy = "; raise [Config.DiskSize], or shuffle by an epoch plan (see epochs/README)"
	switch {
	case r.shuffleWarningMuted.Load():
	case r.isRemote():
		r.warnIfTooLarge("the reads are not in the order of the shards", "each sample outside them costs a request"+remedy)
	case len(r.table.compressed) > 0:
		r.warnIfTooLarge("the reads are not in the order of the shards", "each sample outside them is decoded anew"+remedy)
	}
}

// ExpectPredictions is for a caller that tries to schedule shuffled reads, and itself tells the
// user if it cannot. Otherwise the reader warns once of a shuffle that does not fit the caches.
// It must come before the first read.
func (r *Reader) ExpectPredictions() {
	r.shuffleWarningMuted.Store(true)
	if bytes, room := r.Fit(); bytes > room {
		// A schedule would evict the part that a fill brings in.
		const readsToPredict = 512
		r.prefetch.DelayFill(readsToPredict)
	}
}

func (r *Reader) warnIfTooLarge(occasion, result string) {
	bytes, room := r.Fit()
	if bytes > room {
		r.files.tiers.storage.log.Warn(fmt.Sprintf("%s, but the caches have room for only %s of the shards' %s, so %s",
			occasion, humanize.IBytes(uint64(room)), humanize.IBytes(uint64(bytes)), result))
	}
}

// Preload starts filling the caches in the background, as far as they have room.
// It must come before the first Read.
func (r *Reader) Preload() {
	result := "only that part is fetched; raise [Config.DiskSize]"
	if r.pathName == Direct {
		result = "nothing is preloaded"
	}
	r.warnIfTooLarge("[MountConfig.Preload] was given", result)
	r.prefetch.Preload(r.logPreloaded)
}

// Warm fills the caches as far as they have room, and returns when that is done or ctx has ended.
// It is for a caller that knows of reads which do not pass the reader.
func (r *Reader) Warm(ctx context.Context) {
	const atOnce = 4
	var fetches errgroup.Group
	fetches.SetLimit(atOnce)
	for chunk := range r.table.content.Chunks(0, r.table.content.End()) {
		if ctx.Err() != nil {
			break
		}
		fetches.Go(func() error {
			_, err := r.path.Fill(chunk)
			return err
		})
	}
	_ = fetches.Wait() // the reads will meet the same error
}

func (r *Reader) logPreloaded(err error) {
	text := "preloading has ended"
	if r.pathName == Blocks {
		usage := r.path.Usage()
		total := r.table.content.Bytes()
		held := min(usage.Memory+usage.Disk, total)
		text += fmt.Sprintf(" with %s of %s cached", humanize.IBytes(uint64(held)), humanize.IBytes(uint64(total)))
	}
	log := r.files.tiers.storage.log
	if err != nil {
		log.Warn(fmt.Sprintf("%s; %v", text, err))
	} else {
		log.Info(text)
	}
}

// Interrupt fails every read that waits for a remote source, now or later.
func (r *Reader) Interrupt() {
	r.prefetch.Stop()
	r.path.Interrupt()
}

// Close stops all background work. No other call may be under way or follow.
func (r *Reader) Close() {
	r.Interrupt()
	r.prefetch.Close()
	r.path.Close()
}

// Seeks reports whether any part of shard i can be read without much of what lies before it.
func (r *Reader) Seeks(i int) bool { return r.table.shards[i].seeks }

// Fit returns the bytes that a shuffle of all shards reads, and how many of them the
// caches could keep.
func (r *Reader) Fit() (bytes, room int64) { return r.table.content.Bytes(), r.path.Room() }

// Streaming reports whether readers are far into a sequential pass over shards that the
// kernel's page cache cannot hold.
func (r *Reader) Streaming() bool { return r.prefetch.Streaming() }

// Filling reports whether readers shuffle while whole shards are being fetched
// across a network, and the kernel's page cache has room for all members.
func (r *Reader) Filling() bool {
	return r.fitsPageCache && r.path.IsFilling() && r.prefetch.Pattern() == policy.Shuffled
}

// Memory returns the bytes of shard data that are held in memory.
func (r *Reader) Memory() int64 { return r.path.Usage().Memory }

// Overhead returns how far the window of one zstd frame can take the reader past its memory bound.
func (r *Reader) Overhead() int64 { return r.path.Usage().Overhead }
