package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

const (
	// fillPatience is how long a fill goes on after the last shuffled read.
	fillPatience = 5 * time.Second

	// refillPause comes before another look at the pieces that a fill had to leave.
	refillPause = time.Second
)

// A prefetcher carries out the policy's advice in the background. Advice is
// only advice: what cannot be queued or fails is left to the read that needs it.
type prefetcher struct {
	ctx    context.Context
	shards *shards
	path   readPath
	limits limits

	ahead    chan piece
	wake     chan struct{} // a shuffled read has happened
	shuffled atomic.Int64  // bytes read while the pattern was a shuffle
	filling  sync.Mutex
	fills    *fills
	running  sync.WaitGroup
}

// fills is how the latest fill stands.
type fills struct {
	running atomic.Bool
	passed  atomic.Int64 // the most bytes that one has gone through
}

// startPrefetcher works until ctx ends. It calls onShuffle when it first sees one.
func startPrefetcher(ctx context.Context, s *shards, path readPath, f *fills, onShuffle func()) *prefetcher {
	p := &prefetcher{
		ctx: ctx, shards: s, path: path, limits: path.limits(), fills: f,
		ahead: make(chan piece, 1024), wake: make(chan struct{}, 1),
	}
	for range p.limits.aheadAtOnce {
		p.running.Go(p.work)
	}
	p.running.Go(func() { p.fillWhileShuffled(sync.OnceFunc(onShuffle)) })
	return p
}

// follow queues the advice on a read of n bytes. It never blocks.
func (p *prefetcher) follow(l *lane, a policy.Advice, n int) {
	p.queue(l, a.Ahead)
	if a.Pattern != policy.Shuffled {
		return
	}
	// The filler needs to hear of a shuffle now and then, not at every read.
	const every = 64 << 10
	if total := p.shuffled.Add(int64(n)); total == int64(n) || total/every != (total-int64(n))/every {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

func (p *prefetcher) queue(l *lane, r policy.Range) {
	if r.Empty() {
		return
	}
	for piece := range l.pieces(r) {
		select {
		case p.ahead <- piece:
		default:
			return
		}
	}
}

func (p *prefetcher) work() {
	for p.ctx.Err() == nil {
		select {
		case piece := <-p.ahead:
			p.path.ahead(piece)
		case <-p.ctx.Done():
		}
	}
}

// fillWhileShuffled streams the shards in when a shuffle begins, and again for
// each further epoch, in case some have been evicted since.
func (p *prefetcher) fillWhileShuffled(onShuffle func()) {
	for due := int64(0); p.awaitShuffle(); {
		if onShuffle(); p.shuffled.Load() < due {
			// Without this, every read of a fast shuffle would wake us for nothing.
			p.pause(10 * time.Millisecond)
			continue
		}
		due = p.shuffled.Load() + p.shards.end
		heard := time.Now()
		p.fill(func() bool {
			if len(p.wake) == 0 && time.Since(heard) < fillPatience {
				return true
			}
			p.fills.running.Store(false)
			wanted := p.awaitShuffle()
			p.fills.running.Store(true)
			heard = time.Now()
			return wanted
		})
	}
}

// preload fills at once, whatever the readers do, and then calls done.
func (p *prefetcher) preload(done func(error)) {
	p.filling.Lock() // a shuffle's fill would hold it for as long as its readers pause
	p.running.Go(func() {
		defer p.filling.Unlock()
		if err := p.fillLocked(func() bool { return true }); p.ctx.Err() == nil {
			done(err)
		}
	})
}

// fill goes through the shards from the start until no piece is left to do. It
// calls goOn before each.
func (p *prefetcher) fill(goOn func() bool) {
	p.filling.Lock()
	defer p.filling.Unlock()
	_ = p.fillLocked(goOn) // the reads will meet the same error
}

// errLater is the result of a piece that someone else is fetching, or that there
// is no room for just now.
var errLater = errors.New("not now")

// fillLocked returns the first error that trying again would not cure.
func (p *prefetcher) fillLocked(goOn func() bool) (failure error) {
	throttle, outcomes := newThrottle(p.limits.fillAtOnce), make(chan error)
	p.fills.running.Store(true)
	defer p.fills.running.Store(false)
	for {
		running, whole, passed := 0, true, int64(0)
		awaitFewerThan := func(n int) {
			for ; running >= n; running-- {
				if err := <-outcomes; errors.Is(err, errLater) || errors.Is(err, source.ErrOutage) {
					whole = false
				} else {
					failure = cmp.Or(failure, err)
				}
			}
		}
		for piece := range p.shards.pieces(policy.Range{End: p.shards.end}) {
			if p.ctx.Err() != nil || !goOn() {
				break
			}
			awaitFewerThan(throttle.allow(time.Now(), p.shards.counters.Bytes.Load()))
			running, passed = running+1, passed+piece.size
			p.fills.passed.Store(max(p.fills.passed.Load(), passed))
			go func() {
				err := p.path.fill(piece)
				if err != nil {
					err = fmt.Errorf("shard %s: %w", p.shards.locations[piece.shard], err)
				}
				outcomes <- err
			}()
		}
		if awaitFewerThan(1); whole || !p.pause(refillPause) {
			return failure
		}
	}
}

func (p *prefetcher) awaitShuffle() bool {
	select {
	case <-p.wake:
		return true
	case <-p.ctx.Done():
		return false
	}
}

func (p *prefetcher) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-p.ctx.Done():
		return false
	}
}
