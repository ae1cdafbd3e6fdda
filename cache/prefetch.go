package cache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/policy"
)

const (
	prefetchWorkers = 4

	// fillPatience is how long a fill goes on after the last shuffled read.
	fillPatience = 5 * time.Second
)

// A prefetcher carries out the policy's advice in the background. Advice is
// only advice: what cannot be queued or fails is left to the read that needs it.
type prefetcher struct {
	shards *shards
	path   readPath

	ahead    chan piece
	wake     chan struct{} // a shuffled read has happened
	shuffled atomic.Int64  // bytes read while the pattern was a shuffle

	cancel  context.CancelFunc
	running sync.WaitGroup
}

func startPrefetcher(s *shards, path readPath) *prefetcher {
	ctx, cancel := context.WithCancel(context.Background())
	p := &prefetcher{
		shards: s, path: path, cancel: cancel,
		ahead: make(chan piece, 1024), wake: make(chan struct{}, 1),
	}
	for range prefetchWorkers {
		p.running.Go(func() { p.work(ctx) })
	}
	p.running.Go(func() { p.fillWhileShuffled(ctx) })
	return p
}

func (p *prefetcher) stop() {
	p.cancel()
	p.running.Wait()
}

// follow queues the advice on a read of n bytes. It never blocks.
func (p *prefetcher) follow(a policy.Advice, n int) {
	p.queue(a.Ahead)
	if a.Pattern != policy.Shuffled {
		return
	}
	// The filler needs to hear of a shuffle now and then, not at every read.
	const every = 256 << 10
	if total := p.shuffled.Add(int64(n)); total == int64(n) || total/every != (total-int64(n))/every {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

func (p *prefetcher) queue(r policy.Range) {
	if r.Empty() {
		return
	}
	for piece := range p.shards.pieces(r) {
		select {
		case p.ahead <- piece:
		default:
			return
		}
	}
}

func (p *prefetcher) work(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case piece := <-p.ahead:
			p.path.warm(piece, true)
		case <-ctx.Done():
		}
	}
}

// fillWhileShuffled streams the shards in from the start when a shuffle begins,
// and again for each further epoch, in case some have been evicted since. It
// asks for one piece at a time, so that readers never queue behind more.
func (p *prefetcher) fillWhileShuffled(ctx context.Context) {
	for due := int64(0); p.awaitShuffle(ctx); {
		if p.shuffled.Load() < due {
			continue
		}
		due = p.shuffled.Load() + p.shards.size()
		heard := time.Now()
		for piece := range p.shards.pieces(policy.Range{End: p.path.fillSize()}) {
			if len(p.wake) > 0 || time.Since(heard) > fillPatience {
				if !p.awaitShuffle(ctx) {
					return
				}
				heard = time.Now()
			}
			if p.path.warm(piece, false); ctx.Err() != nil {
				return
			}
		}
	}
}

func (p *prefetcher) awaitShuffle(ctx context.Context) bool {
	select {
	case <-p.wake:
		return true
	case <-ctx.Done():
		return false
	}
}
