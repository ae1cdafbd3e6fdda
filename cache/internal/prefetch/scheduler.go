package prefetch

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A kind is the predictor that wants a fetch. Each kind has a limit of its own, so that a
// fill cannot hold up the fetches that a reader is about to need.
type kind int

const (
	readAhead kind = iota
	fill
	scheduled
	kinds
)

// A scheduler runs the background work of all predictors, of which a Schedule is only one. It
// bounds how many fetches of each kind run at once.
// Fetches of one kind start in the order in which they were submitted.
type scheduler struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	queues [kinds]queue
}

type queue struct {
	limit   int
	active  int
	waiting []chan struct{} // each is closed when its fetch may start
}

func newScheduler(limits [kinds]int) *scheduler {
	s := &scheduler{}
	s.ctx, s.stop = context.WithCancel(context.Background())
	for k, limit := range limits {
		s.queues[k].limit = limit
	}
	return s
}

// spawn runs a predictor's loop, or a fetch that a reader is already waiting for. No limit applies.
func (s *scheduler) spawn(work func()) { s.running.Go(work) }

// submit waits until one more fetch of a kind may run. It then calls prepare, and starts the
// fetch that this returns, if any. It reports false if ctx ends first.
func (s *scheduler) submit(ctx context.Context, k kind, prepare func() (fetch func())) bool {
	if !s.acquire(ctx, k) {
		return false
	}
	fetch := prepare()
	if fetch == nil {
		s.release(k)
		return true
	}
	s.running.Go(func() {
		defer s.release(k)
		fetch()
	})
	return true
}

func (s *scheduler) acquire(ctx context.Context, k kind) bool {
	if ctx.Err() != nil {
		return false
	}
	admitted := make(chan struct{})
	s.update(k, func(q *queue) { q.waiting = append(q.waiting, admitted) })
	select {
	case <-admitted:
		return true
	case <-ctx.Done():
	}
	s.update(k, func(q *queue) {
		i := slices.Index(q.waiting, admitted)
		if i >= 0 {
			q.waiting = slices.Delete(q.waiting, i, i+1)
		} else {
			q.active-- // it was admitted at the same moment
		}
	})
	return false
}

func (s *scheduler) release(k kind) {
	s.update(k, func(q *queue) { q.active-- })
}

// isFull reports whether the limit of a kind is what holds its fetches back.
func (s *scheduler) isFull(k kind) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues[k].active >= s.queues[k].limit*3/4
}

// setLimit does not interrupt the fetches that are running.
func (s *scheduler) setLimit(k kind, limit int) {
	s.update(k, func(q *queue) { q.limit = limit })
}

// update changes a queue, and admits the waiting fetches that then fit.
func (s *scheduler) update(k kind, change func(*queue)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.queues[k]
	change(q)
	for q.active < q.limit && len(q.waiting) > 0 {
		close(q.waiting[0])
		q.waiting = slices.Delete(q.waiting, 0, 1)
		q.active++
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
