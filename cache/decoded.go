package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/source"
)

// A decoded is the content of a compressed shard, as a source. Its blocks are
// cached like any other's.
type decoded struct {
	*codec.Map
	stream place
	blocks *blocks

	// distrusted is set once the stream has decoded wrongly. The tiers may hold a
	// garbled transfer of it, so it is no longer taken from them.
	distrusted atomic.Bool
}

// decode readies the path for decoded sources, and returns by how much the
// largest decoder exceeds the memory that is set aside for them.
func (b *blocks) decode(sources []*decoded) (overhead int64) {
	var largest, unseekable int64
	for _, d := range sources {
		if d.blocks, largest = b, max(largest, d.Memory()); !d.Map.Seeks() {
			unseekable += d.Size()
		}
	}
	b.decoders = max(runtime.NumCPU(), 2)
	b.budget = codec.NewBudget(min(decodingMemory(b.cfg.Memory), int64(maxParked+b.decoders)*largest))
	b.budget.Reclaim = b.passes.closeIdle
	b.memory.yield(b.budget.Size())
	b.reopenDisk()
	b.arranged()
	if unseekable > 0 && (b.disk == nil || b.disk.Bound() < unseekable) {
		b.warnOfNoRoom()
	}
	return max(largest-b.budget.Size(), 0)
}

func (b *blocks) warnOfNoRoom() {
	b.noRoom.Do(func() {
		b.log.Warn(fmt.Sprintf("some shards can be decoded only from their start, as one zstd frame is, and the disk cache has no room for "+
			"the %s of content; reads out of order will be slow unless it fits [Config.Memory]; raise [Config.DiskSize], or compress in frames with pzstd",
			humanize.IBytes(uint64(b.shards.bytes))))
	})
}

func (d *decoded) Version() string {
	return fmt.Sprint(d.blocks.shards.sources[d.stream.source].Version(), d.stream.Span, d.ID())
}

func (d *decoded) Outage() *source.Outage { return nil }
func (d *decoded) GiveUp(time.Time) error { return nil }

// Seeks is false because even the nearest point may lie before the block.
func (d *decoded) Seeks() bool { return false }

// stretch returns the blocks that are best decoded in one go with that at off.
func (d *decoded) stretch(off int64) (s Span, err error) {
	if !d.blocks.shards.sources[d.stream.source].Seeks() {
		return Span{0, d.Size()}, nil
	}
	s.Start, s.End, err = d.Stretch(off)
	return s, err
}

func (d *decoded) Range(ctx context.Context, off, end int64, patience time.Duration) io.ReadCloser {
	setDecoding(ctx, true)
	return d.Map.Range(ctx, func(off, end int64) io.ReadCloser {
		off, end = d.stream.Start+off, min(d.stream.Start+end, d.stream.End)
		if f := d.blocks.shards.file(d.stream.source); f != nil && !d.blocks.shards.far[d.stream.source] {
			return f.RangeOfAnyVersion(ctx, off, end) // the map has checksums
		}
		return &storedRange{decoded: d, ctx: ctx, pos: off, end: end, patience: patience}
	}, d.blocks.budget, off, end)
}

// A storedRange reads a remote stream. It takes what a scan has left in the
// tiers, and adds nothing to them: the content has more use for the room.
type storedRange struct {
	*decoded
	ctx      context.Context
	pos, end int64
	patience time.Duration
	rest     io.ReadCloser
}

func (r *storedRange) Read(p []byte) (int, error) {
	if r.rest == nil && r.pos < r.end && !r.distrusted.Load() {
		if n := r.blocks.readCached(r.stream.source, p[:min(int64(len(p)), r.end-r.pos)], r.pos); n > 0 {
			r.pos += int64(n)
			return n, nil
		}
	}
	if r.rest == nil {
		r.rest = r.blocks.shards.sources[r.stream.source].Range(r.ctx, r.pos, r.end, r.patience)
	}
	setDecoding(r.ctx, false)
	n, err := r.rest.Read(p)
	setDecoding(r.ctx, true)
	if errors.Is(err, source.ErrOutage) {
		r.blocks.budget.FailWaits(err)
	}
	return n, err
}

func (r *storedRange) Close() error {
	if r.rest == nil {
		return nil
	}
	return r.rest.Close()
}
