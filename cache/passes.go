package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/source"
)

// maxParked bounds the connections and decoders that wait for their next read.
const maxParked = 16

// passes holds a pass for each stretch that is being read from a source that
// cannot seek. Fetches take turns at it.
type passes struct {
	mu  sync.Mutex
	all []*sharedPass // the one that was used last comes last
}

type sharedPass struct {
	stretch Span
	users   int // guarded by the lock of passes

	// storing is set while the rest of the stretch is being decoded to disk.
	storing atomic.Bool

	turn chan struct{} // a lock on the rest, which a wait can give up on
	pass
	failure  error
	failedAt time.Time

	// These belong to the context of the pass.
	cancel    context.CancelCauseFunc
	isStalled func() bool
}

// errYielded fails a fetch that has given up its decoder. Its readers go on waiting.
var errYielded = fmt.Errorf("%w its decoder to other reads: %w", source.ErrOutage, errInOutage)

func (p *sharedPass) renewContext() {
	p.ctx, p.cancel = context.WithCancelCause(p.blocks.ctx)
	p.ctx, p.isStalled = trackStall(p.ctx, p.blocks.origin(p.shard))
}

// yieldInOutage cancels the pass if it holds up other decoders while it waits out an
// outage. They may not need the source at all.
func (p *sharedPass) yieldInOutage() (stop func()) {
	budget, isStalled := p.blocks.budget, p.isStalled
	if budget == nil || !p.blocks.shards.far[p.shard] {
		return func() {}
	}
	return cancelWhen(p.ctx, p.cancel, func() bool { return budget.Short() && isStalled() }, 0)
}

func (p *sharedPass) hasYielded() bool { return errors.Is(context.Cause(p.ctx), errInOutage) }

var blockBuffers = sync.Pool{New: func() any { return new([blockSize]byte) }}

func (ps *passes) fly(b *blocks, run []*block, ifStored fate) error {
	began, shard := time.Now(), run[0].shard
	stretch, err := b.shards.stretch(shard, run[0].off)
	if err != nil {
		return err
	}
	if _, ok := b.shards.sources[shard].(*decoded); ok && b.landFromDisk(run) {
		return nil
	}
	p := ps.acquire(b, shard, stretch)
	defer ps.release(p)
	if !p.awaitTurn(run) {
		return nil
	}
	defer func() { <-p.turn }()
	if p.failedAt.After(began) {
		return p.failure // this fetch has waited it out too
	}
	if p.hasYielded() {
		p.close()
		p.renewContext()
	}
	defer p.yieldInOutage()()
	p.until, p.offer = run[len(run)-1].end(), func(passed piece, data []byte) { b.offer(passed, data, ifStored) }
	pooled := blockBuffers.Get().(*[blockSize]byte)
	defer blockBuffers.Put(pooled)
	buf := pooled[:]
	for i, next := range run {
		if !next.isDone() {
			err := p.read(next.piece, buf)
			if err != nil {
				if p.hasYielded() {
					err = errYielded
				}
				p.failure, p.failedAt = err, time.Now()
				return err
			}
		}
		run[i] = nil // its memory is no longer ours to hold
	}
	if d, ok := b.shards.sources[shard].(*decoded); ok {
		p.storing.Store(true)
		defer p.storing.Store(false)
		p.runOn(d, buf)
	}
	return nil
}

// awaitTurn reports false if the fetches before this one have brought all of a run.
func (p *sharedPass) awaitTurn(run []*block) bool {
	for _, next := range run {
		select {
		case p.turn <- struct{}{}:
			return true
		case <-next.done:
		}
	}
	return false
}

// storing reports whether a piece lies in a stretch that is being decoded to disk.
// The prefetcher then has better things to do than to wait for it.
func (ps *passes) storing(p piece) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return slices.ContainsFunc(ps.all, func(other *sharedPass) bool {
		return other.shard == p.shard && other.stretch.Start <= p.off && p.end() <= other.stretch.End && other.storing.Load()
	})
}

// landFromDisk serves the blocks that a pass stored just before they were claimed,
// and reports whether that was all of them.
func (b *blocks) landFromDisk(run []*block) bool {
	for _, claimed := range run {
		if !b.onDisk(claimed.piece) {
			return false
		}
		data := make([]byte, claimed.size)
		if b.disk.Read(claimed.shard, data, claimed.off) < len(data) {
			return false
		}
		if b.memory.publish(claimed, data) {
			b.memory.settle(claimed, release)
		}
	}
	return true
}

// runOn decodes the rest of a stretch into the disk tier, as far as that has room.
// It would otherwise be decoded from its start again.
func (p *pass) runOn(d *decoded, buf []byte) {
	for b, from := p.blocks, p.pos; p.stream != nil; {
		next := b.shards.around(p.shard, p.pos, blockSize)
		if (next.off == from || next.off%pieceSize == 0) && !b.admits(next) {
			if !d.Map.Seeks() {
				b.warnOfNoRoom()
			}
			return
		}
		if p.read(next, buf) != nil {
			return // the read that needs it will meet the same error
		}
	}
}

// errStored ends the claim on a block that has gone to the disk tier instead.
var errStored = errors.New("the block is on disk")

// offer keeps a block that a pass has come by, for whoever waits for it or may ask.
// Decoded content takes no memory if the disk tier has room: the kernel holds what
// is written in any case.
func (b *blocks) offer(passed piece, data []byte, ifStored fate) {
	_, isDecoded := b.shards.sources[passed.shard].(*decoded)
	found := b.memory.find(passed, false)
	switch {
	case found == nil && b.onDisk(passed):
	case (found == nil || isDecoded) && b.store(passed, data):
		b.pages.wrote(passed)
	default:
		if found, _ = b.memory.claim(passed, false); found != nil && !found.isDone() {
			b.land(found, bytes.Clone(data), ifStored)
		}
		return
	}
	// Whoever claims it after this finds it on disk.
	if found := b.memory.find(passed, false); found != nil {
		b.memory.fail(found, errStored)
	}
}

func (ps *passes) acquire(b *blocks, shard int, stretch Span) *sharedPass {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var p *sharedPass
	i := slices.IndexFunc(ps.all, func(other *sharedPass) bool { return other.shard == shard && other.stretch == stretch })
	if i >= 0 {
		p = ps.all[i]
		ps.all = slices.Delete(ps.all, i, i+1)
	} else {
		p = &sharedPass{stretch: stretch, turn: make(chan struct{}, 1), pass: pass{blocks: b, shard: shard}}
		p.renewContext()
	}
	p.users++
	ps.all = append(ps.all, p)
	return p
}

func (ps *passes) release(p *sharedPass) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.users--
	excess, budget := len(ps.all)-maxParked, p.blocks.budget
	ps.closeIf(func(idle *sharedPass) bool {
		excess--
		return excess >= 0 || idle.stream == nil || budget != nil && budget.Short()
	})
}

func (ps *passes) closeIdle() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.closeIf(func(*sharedPass) bool { return true })
}

// closeIf asks about the idle passes, the oldest first.
func (ps *passes) closeIf(unwanted func(*sharedPass) bool) {
	ps.all = slices.DeleteFunc(ps.all, func(p *sharedPass) bool {
		if p.users > 0 || !unwanted(p) {
			return false
		}
		p.close()
		p.cancel(nil)
		return true
	})
}
