package cache

import (
	"errors"
	"io"
	"time"

	"shardfs/cache/internal/source"
)

// fly fetches a run of claimed blocks, or of scraps that lie close together, with one request, and hands each
// to its readers as it arrives. ifStored is the fate of one that the disk takes.
func (b *blocks) fly(run []*block, patience time.Duration, ifStored fate) (err error) {
	shard := run[0].shard
	defer func() {
		if errors.Is(err, source.ErrChanged) {
			b.changed[shard].Store(true)
		}
		for _, left := range run {
			if left != nil {
				b.memory.fail(left, err)
			}
		}
	}()
	src := b.shards.sources[shard]
	if !src.Seeks() && b.isBlock(run[0].piece) {
		return b.passes.fly(b, run, ifStored)
	}
	pos := run[0].off
	stream := src.Range(b.ctx, pos, run[len(run)-1].end(), patience)
	defer stream.Close()
	for i, next := range run {
		data := make([]byte, next.size)
		if next.off > pos {
			if _, err := io.CopyN(io.Discard, stream, next.off-pos); err != nil {
				return err
			}
		}
		if _, err := io.ReadFull(stream, data); err != nil {
			return err
		}
		pos = next.end()
		b.land(next, data, ifStored)
		run[i] = nil // its memory is no longer ours to hold
	}
	return nil
}

func (b *blocks) isBlock(p piece) bool { return p == b.shards.around(p.shard, p.off, blockSize) }

// land gives a claimed block its bytes. Its readers do not wait for the disk.
func (b *blocks) land(claimed *block, data []byte, ifStored fate) {
	switch {
	case !b.memory.publish(claimed, data):
	case !b.isBlock(claimed.piece):
		b.memory.settle(claimed, linger)
	case b.store(claimed.piece, data):
		b.memory.settle(claimed, ifStored)
	default:
		b.memory.settle(claimed, keep)
	}
}

func (b *blocks) store(p piece, data []byte) bool {
	return b.disk != nil && b.disk.Write(p.shard, p.off, data)
}
