package cache

import (
	"shardfs/cache/internal/policy"
)

// This file is how the block path fetches a route. A bundle comes as whole blocks
// where they are kept, or cannot be avoided. Elsewhere it comes exactly, and each
// sample is a scrap that leaves memory soon after it has been read.

func (b *blocks) fitsMemory() bool { return b.keptFrom == 0 }

func (b *blocks) routeRoom() int64 {
	if b.fitsMemory() || b.disk != nil && b.disk.Bound() >= b.shards.bytes {
		return 8 * b.shards.bytes // it needs no room of its own
	}
	return b.memory.unreadLimit(true) * 7 / 8
}

func (b *blocks) routed(on bool) {
	if !b.fitsMemory() {
		b.memory.lend(on)
	}
}

func (b *blocks) hasRoomFor(bundle *bundle) bool {
	return b.fitsMemory() || b.memory.hasRoomAhead(bundle.size) || b.admits(bundle.piece)
}

func (b *blocks) expect(bundle *bundle) (fetch func()) {
	stored := true
	for p := range bundle.cut(pieceSize) {
		stored = stored && b.onDisk(p)
	}
	switch {
	case stored:
		return func() {
			for p := range bundle.cut(pieceSize) {
				b.disk.Expect(p.shard, p.off, p.size)
			}
		}
	case b.changed[bundle.shard].Load():
		return nil
	case b.fitsMemory() || bundle.size > 4*policy.Small || !b.shards.sources[bundle.shard].Seeks() || b.admits(bundle.piece):
		runs := b.claimRuns(bundle.piece, nil)
		return func() {
			for _, run := range runs {
				_ = b.fly(run, b.timeout, release) // the read that needs it will meet the same error
			}
		}
	}
	var scraps []*block
	for _, sample := range bundle.samples {
		if scrap, claimed := b.memory.claim(sample, false); claimed {
			scraps = append(scraps, scrap)
		}
	}
	if scraps == nil {
		return nil
	}
	return func() { _ = b.fly(scraps, b.timeout, linger) }
}

func (b *blocks) abandon(bundle *bundle) {
	if b.fitsMemory() {
		return
	}
	b.memory.markRead(bundle.samples...)
	for p := range bundle.cut(blockSize) {
		b.memory.markRead(b.shards.around(p.shard, p.off, blockSize))
	}
}
