package cache

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

// A pass reads a source from front to back, over one connection or with one
// decoder, and lets the tiers keep what goes by. A scan is one. So is all reading
// from a source that cannot seek.
type pass struct {
	blocks   *blocks
	ctx      context.Context
	shard    int
	until    int64 // how far reads are expected to go; the end of a block
	stream   io.ReadCloser
	pos, end int64 // of the stream

	// offer is given each block that the stream delivers. It must copy what it keeps.
	offer func(piece, []byte)
}

// maxSkip is how much a pass reads for nothing to save a new request.
const maxSkip = 4 << 20

// read fills buf with a block, by way of all that lie before it if that is
// cheaper than seeking or if they can be kept.
func (p *pass) read(want piece, buf []byte) error {
	b, src := p.blocks, p.blocks.shards.sources[p.shard]
	for {
		next := b.shards.around(p.shard, p.pos, blockSize)
		if p.stream == nil || p.pos > want.off || p.end <= want.off ||
			src.Seeks() && want.off-p.pos > maxSkip && (b.onDisk(next) || !b.keepsInMemory(next) && !b.admits(next)) {
			p.close()
			stretch, err := b.shards.stretch(p.shard, want.off)
			if err != nil {
				return err
			}
			p.pos, p.end = stretch.Start, max(stretch.End, p.until, want.end())
			p.stream = src.Range(p.ctx, p.pos, p.end, b.timeout)
			continue
		}
		if _, err := io.ReadFull(p.stream, buf[:next.size]); err != nil {
			p.close()
			return err
		}
		if p.pos = next.end(); p.pos == p.end {
			p.close()
		}
		if p.offer(next, buf[:next.size]); next == want {
			return nil
		}
	}
}

func (p *pass) close() {
	if p.stream != nil {
		p.stream.Close()
		p.stream = nil
	}
}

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

	mu sync.Mutex
	pass
	failure  error
	failedAt time.Time
}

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
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failedAt.After(began) {
		return p.failure // this fetch has waited it out too
	}
	p.until, p.offer = run[len(run)-1].end(), func(passed piece, data []byte) { b.offer(passed, data, ifStored) }
	buf := make([]byte, blockSize)
	for i, next := range run {
		if !next.isDone() {
			if err := p.read(next.piece, buf); err != nil {
				p.failure, p.failedAt = err, time.Now()
				return err
			}
		}
		run[i] = nil // its memory is no longer ours to hold
	}
	if d, ok := b.shards.sources[shard].(*decoded); ok {
		p.runOn(d, buf)
	}
	return nil
}

// landFromDisk serves the blocks that a pass stored just before they were claimed,
// and reports whether that was all of them.
func (b *blocks) landFromDisk(run []*block) bool {
	for _, claimed := range run {
		if !b.onDisk(claimed.piece) {
			continue
		}
		if data := make([]byte, claimed.size); b.disk.Read(claimed.shard, data, claimed.off) == len(data) && b.memory.publish(claimed, data) {
			b.memory.settle(claimed, linger)
		}
	}
	return !slices.ContainsFunc(run, func(claimed *block) bool { return !claimed.isDone() })
}

// runOn decodes the rest of a stretch into the disk tier, as far as that has room.
// It would otherwise be decoded from its start again.
func (p *pass) runOn(d *decoded, buf []byte) {
	for b := p.blocks; p.stream != nil; {
		next := b.shards.around(p.shard, p.pos, blockSize)
		if !b.admits(next) {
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

// offer keeps a block that a pass has come by, for whoever waits for it or may ask.
func (b *blocks) offer(passed piece, data []byte, ifStored fate) {
	found := b.memory.find(passed, false)
	if found == nil {
		if b.onDisk(passed) || b.store(passed, data) {
			// A reader may have claimed it meanwhile, and would wait for the whole pass.
			found = b.memory.find(passed, false)
		} else {
			found, _ = b.memory.claim(passed, false)
		}
	}
	if found != nil && !found.isDone() {
		b.land(found, bytes.Clone(data), ifStored)
	}
}

func (ps *passes) acquire(b *blocks, shard int, stretch Span) *sharedPass {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := &sharedPass{stretch: stretch, pass: pass{blocks: b, ctx: b.ctx, shard: shard}}
	if i := slices.IndexFunc(ps.all, func(other *sharedPass) bool { return other.shard == shard && other.stretch == stretch }); i >= 0 {
		p = ps.all[i]
		ps.all = slices.Delete(ps.all, i, i+1)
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
		return true
	})
}
