package prefetch

import (
	"sync"
	"time"
)

const (
	// These bound the fetches in flight for schedules.
	minScheduled = 4
	maxScheduled = 256

	// firstRound is the number of fetches that show how long one takes when none queue.
	firstRound = 8

	// A quicker fetch has found its bytes in a cache, and says nothing about the link.
	minFetchTime = time.Millisecond
)

// A pacer finds how many scheduled fetches the link needs in flight. Those of single samples
// are small, so it can take hundreds to fill a link.
//
// It works in rounds, each of as many fetches as its limit. While fetches take about as long as
// they did at best, the link has room, and the limit grows. Once they take twice as long, they
// are queueing. If the store refuses many requests, as S3 does with 503, the limit is halved.
//
// The first round has only a few fetches. The usual number of large ones may queue already, and
// the pacer would take that for the link's best.
type pacer struct {
	scheduler *scheduler
	usual     int          // the limit after the first round
	retries   func() int64 // of all requests so far

	mu    sync.Mutex
	limit int
	best  time.Duration // the least mean time of a round's fetches

	// These are of the current round.
	fetches       int
	took          time.Duration
	retriesBefore int64
}

func newPacer(s *scheduler, usual int, retries func() int64) *pacer {
	p := &pacer{scheduler: s, usual: usual, retries: retries}
	p.reset()
	return p
}

// reset forgets what has been learnt, since the next schedule's fetches may be of another size.
func (p *pacer) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.best = 0
	p.beginRound(min(firstRound, p.usual))
}

func (p *pacer) beginRound(limit int) {
	p.limit = limit
	p.fetches = 0
	p.took = 0
	p.retriesBefore = p.retries()
	p.scheduler.setLimit(scheduled, limit)
}

// timed returns a fetch that reports to the pacer. It returns nil for nil.
func (p *pacer) timed(fetch func()) func() {
	if fetch == nil {
		return nil
	}
	return func() {
		began := time.Now()
		fetch()
		if took := time.Since(began); took >= minFetchTime {
			p.note(took)
		}
	}
}

func (p *pacer) note(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fetches++
	p.took += took
	if p.fetches < p.limit {
		return
	}
	mean := p.took / time.Duration(p.fetches)
	isFirstRound := p.best == 0
	if isFirstRound || mean < p.best {
		p.best = mean
	}
	limit := p.limit
	retries := p.retries() - p.retriesBefore
	switch {
	case 8*retries > int64(p.fetches):
		limit = max(limit/2, min(minScheduled, p.usual))
	case isFirstRound:
		limit = p.usual
	case retries > 0 && limit >= p.usual:
	case limit < p.usual:
		limit++ // the store has refused requests before, so the limit grows slowly
	case mean < 2*p.best && p.scheduler.isFull(scheduled):
		limit = min(limit+(limit+1)/2, maxScheduled)
	case mean > 3*p.best:
		limit = max(limit*7/8, p.usual)
	}
	p.beginRound(limit)
}
