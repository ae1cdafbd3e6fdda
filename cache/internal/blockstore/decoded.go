package blockstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/source"
)

// decoders is what the compressed shards of a store share.
type decoders struct {
	budget   *codec.Budget
	parallel int   // how many can work at once
	overhead int64 // by which the largest exceeds the budget

	// warnOfNoRoom warns once.
	warnOfNoRoom func()
}

// newDecoders calls closeIdle when a decoder has to wait for memory.
func newDecoders(cfg Config, parallel int, closeIdle func()) *decoders {
	var largest, unseekable int64
	for _, c := range cfg.Compressed {
		largest = max(largest, c.Map.Memory())
		if !c.Map.Seeks() {
			unseekable += c.Map.Size()
		}
	}
	budget := codec.NewBudget(min(cfg.DecoderMemory, int64(maxIdleStreams+parallel)*largest))
	budget.Reclaim = closeIdle
	d := &decoders{budget: budget, parallel: parallel, overhead: max(largest-budget.Size(), 0)}
	d.warnOfNoRoom = sync.OnceFunc(func() {
		cfg.Log.Warn(fmt.Sprintf("some shards can be decoded only from their start, as one zstd frame is, "+
			"and the disk cache has no room for the %s of content; reads out of order will be slow unless it fits [Config.Memory]; "+
			"raise [Config.DiskSize], or compress in frames with pzstd", humanize.IBytes(uint64(cfg.Space.Bytes()))))
	})
	if unseekable > 0 && (cfg.Disk == nil || cfg.Disk.Bound() < unseekable) {
		d.warnOfNoRoom()
	}
	return d
}

// A decoded is the content of a compressed shard, as a source. Its blocks are cached like a file's.
type decoded struct {
	Compressed
	store *Store
	file  *File

	distrusted atomic.Bool
}

func (d *decoded) Size() int64 { return d.Map.Size() }

// Seeks is false, because even the nearest seek point may lie some blocks before a read.
func (d *decoded) Seeks() bool { return false }

// distrustCachedStream is for a stream that has decoded wrongly. The tiers may hold a garbled
// transfer of it, so from now on it is read from its file. It reports whether that is news.
func (d *decoded) distrustCachedStream() bool { return !d.distrusted.Swap(true) }

func (d *decoded) Range(ctx context.Context, off, end int64, timeout time.Duration) io.ReadCloser {
	setDecoding(ctx, true)
	openStream := func(off, end int64) io.ReadCloser {
		off += d.Stream.Off
		end = min(end+d.Stream.Off, d.Stream.End())
		if !d.file.Remote {
			return d.file.Local.RangeOfAnyVersion(ctx, off, end) // the map has checksums
		}
		return &remoteStream{decoded: d, ctx: ctx, pos: off, end: end, timeout: timeout}
	}
	return d.Map.Range(ctx, openStream, d.store.decoders.budget, off, end)
}

// A remoteStream reads compressed bytes from a remote file. It starts with what a scan has
// left in the tiers. It adds nothing to them, since the decoded content has more use for the room.
type remoteStream struct {
	*decoded
	ctx      context.Context
	pos, end int64
	timeout  time.Duration
	body     io.ReadCloser // nil while the tiers have had the bytes
}

func (r *remoteStream) Read(p []byte) (int, error) {
	if r.body == nil && r.pos < r.end && !r.distrusted.Load() {
		n := r.store.ReadCached(r.Stream.Source, p[:min(int64(len(p)), r.end-r.pos)], r.pos)
		if n > 0 {
			r.pos += int64(n)
			return n, nil
		}
	}
	if r.body == nil {
		r.body = r.file.Range(source.WithAnyVersion(r.ctx), r.pos, r.end, r.timeout) // the map has checksums
	}
	setDecoding(r.ctx, false)
	n, err := r.body.Read(p)
	setDecoding(r.ctx, true)
	if errors.Is(err, source.ErrOutage) {
		r.store.decoders.budget.FailWaits(err)
	}
	return n, err
}

func (r *remoteStream) Close() error {
	if r.body == nil {
		return nil
	}
	return r.body.Close()
}
