package kernelcache

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

const (
	// The first strayLookups lookups are taken for somebody looking around.
	strayLookups   = 256
	lookupsPerStep = 4

	// A directory with fewer entries than minEntries is not worth priming.
	minEntries = 32

	// listedWhole is the offset of a directory that needs no more priming.
	listedWhole = math.MaxUint64
)

// A loader that knows its file names beforehand pays a round trip to look each one up. The
// kernel takes many entries at once only in answer to a listing. So a primer lists, through
// the mount, the directories in which names are being looked up.
//
// It takes one step for every few lookups, so it stops soon after the last reader does, and
// does not keep the mount busy.
type primer struct {
	lookups atomic.Uint64
	wanted  chan index.Node // unbuffered: a step that is asked for during another is dropped
	active  atomic.Bool     // a step has been asked for; it stays set

	mu     sync.Mutex            // taken by listings, not by lookups or reads
	listed map[index.Node]uint64 // up to which offset the kernel has each large directory's entries
}

func newPrimer() *primer {
	return &primer{wanted: make(chan index.Node), listed: map[index.Node]uint64{}}
}

// LookedUp is called when a lookup has found a name in a directory. It never blocks. During
// a fill every lookup asks for a step, since only members that the kernel knows can be pushed.
func (p *Policies) LookedUp(dir index.Node) {
	if !p.cfg.Prime {
		return
	}
	n := p.primer.lookups.Add(1)
	if p.cfg.Pattern.Filling() || n > strayLookups && n%lookupsPerStep == 0 {
		p.primer.active.Store(true)
		select {
		case p.primer.wanted <- dir:
		default:
		}
	}
}

// WantsEntries reports whether the part of a listing that starts at an offset should bring the
// entries of files, or only their names. An entry costs the kernel ten times as much. So until
// priming has begun only the first part brings them, which is all of a small directory.
func (p *Policies) WantsEntries(offset uint64) bool {
	return !p.cfg.Prime || offset == 0 || p.primer.active.Load()
}

// Listed is called when the kernel has been given a directory's entries between two offsets.
func (p *Policies) Listed(dir index.Node, from, to uint64, entries int) {
	if !p.cfg.Prime {
		return
	}
	if entries == 0 {
		to = listedWhole
	}
	p.primer.mu.Lock()
	defer p.primer.mu.Unlock()
	offset, known := p.primer.listed[dir]
	if offset == from && (known || entries >= minEntries/2) {
		p.primer.listed[dir] = to
	}
}

// Prime takes the steps that lookups ask for, until ctx ends.
func (p *Policies) Prime(ctx context.Context, lister Lister) {
	for {
		select {
		case dir := <-p.primer.wanted:
			p.primeStep(dir, lister)
		case <-ctx.Done():
			return
		}
	}
}

// primeStep lists some more of a directory. It ignores errors: at worst, names are looked up one by one.
func (p *Policies) primeStep(dir index.Node, lister Lister) {
	from, known := p.primer.offset(dir)
	if from == listedWhole || !known && !p.isLarge(dir) {
		return
	}
	path, err := p.cfg.Tree.Path(dir)
	if err == nil {
		lister.List(path, from)
		now, _ := p.primer.offset(dir)
		if now == from { // the kernel has answered from an earlier listing, which had only names
			p.cfg.Kernel.Invalidate(Range{Node: dir})
			lister.List(path, from)
		}
	}
	p.primer.mu.Lock()
	defer p.primer.mu.Unlock()
	if p.primer.listed[dir] == from {
		p.primer.listed[dir] = listedWhole // the listing did not reach us, so the next would not either
	}
}

func (p *primer) offset(dir index.Node) (offset uint64, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	offset, known = p.listed[dir]
	return offset, known
}

func (p *Policies) isLarge(dir index.Node) bool {
	n := 0
	_ = p.cfg.Tree.List(dir, 0, func(string, view.Attr, uint64) bool {
		n++
		return n < minEntries
	})
	return n == minEntries
}
