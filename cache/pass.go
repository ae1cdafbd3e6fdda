package cache

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"time"
)

// A pass reads one shard from front to back over one connection, and lets the
// tiers keep what goes by. A scan is one. So is all reading from a source that
// cannot seek.
type pass struct {
	blocks *blocks
	ctx    context.Context
	shard  int
	stream io.ReadCloser
	pos    int64 // of the stream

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
		if p.stream == nil || p.pos > want.off ||
			src.Seeks() && want.off-p.pos > maxSkip && (b.onDisk(next) || !b.keepsInMemory(next) && !b.admits(next)) {
			p.close()
			if p.pos = 0; src.Seeks() {
				p.pos = want.off
			}
			p.stream = src.Range(p.ctx, p.pos, src.Size(), b.timeout)
			continue
		}
		if _, err := io.ReadFull(p.stream, buf[:next.size]); err != nil {
			p.close()
			return err
		}
		if p.pos = next.end(); p.pos == src.Size() {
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

// maxParked bounds the connections that wait for their shard's next read.
const maxParked = 16

// passes holds a pass for each shard that is being read from a source that
// cannot seek. Fetches take turns at it.
type passes struct {
	mu  sync.Mutex
	all []*sharedPass // the one that was used last comes last
}

type sharedPass struct {
	users int // guarded by the lock of passes

	mu sync.Mutex
	pass
	failure  error
	failedAt time.Time
}

func (ps *passes) fly(b *blocks, run []*block, ifStored fate) error {
	began, p := time.Now(), ps.acquire(b, run[0].shard)
	defer ps.release(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failedAt.After(began) {
		return p.failure // this fetch has waited it out too
	}
	p.offer = func(passed piece, data []byte) {
		if found := b.memory.find(passed, false); found == nil && b.onDisk(passed) {
			return
		}
		if found, _ := b.memory.claim(passed, false); found == nil {
			b.store(passed, data)
		} else if !found.isDone() {
			b.land(found, bytes.Clone(data), ifStored)
		}
	}
	buf := make([]byte, blockSize)
	for _, next := range run {
		if next.isDone() {
			continue
		}
		if err := p.read(next.piece, buf); err != nil {
			p.failure, p.failedAt = err, time.Now()
			return err
		}
	}
	return nil
}

func (ps *passes) acquire(b *blocks, shard int) *sharedPass {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := &sharedPass{pass: pass{blocks: b, ctx: b.ctx, shard: shard}}
	if i := slices.IndexFunc(ps.all, func(other *sharedPass) bool { return other.shard == shard }); i >= 0 {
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
	if i := slices.IndexFunc(ps.all, func(other *sharedPass) bool { return other.users == 0 }); i >= 0 && len(ps.all) > maxParked {
		ps.all[i].close()
		ps.all = slices.Delete(ps.all, i, i+1)
	}
}

func (ps *passes) close() {
	for _, p := range ps.all {
		p.close()
	}
}
