package cache

import (
	"errors"
	"maps"
	"sync"
	"time"
)

// moment is how long an optional read waits.
const moment = time.Second

var errSlow = errors.New("the source is slow to answer")

// A wait is how long one read may go without progress.
type wait struct {
	since    time.Time
	patience time.Duration

	// brief is set if the read must not sit out a fetch that has more patience.
	brief bool
}

func (w wait) left() time.Duration { return w.patience - time.Since(w.since) }

// forFetch is the patience of a fetch that a read starts. That of an optional
// read goes on without it, for the read that will follow.
func (w wait) forFetch(r Request, timeout time.Duration) time.Duration {
	if r.Optional {
		return timeout
	}
	return w.left()
}

// await reports whether a block has been finished in time. A fetch gives up by
// itself, so an ordinary read needs no clock of its own.
func (w wait) await(b *block) bool {
	if !w.brief || b.isDone() {
		<-b.done
		return true
	}
	select {
	case <-b.done:
		return true
	case <-time.After(w.left()):
		return false
	}
}

// timeouts remembers the members whose reads have just timed out. When its
// read-ahead fails, the kernel asks again at once. That is the same read to the
// reader, who would otherwise wait twice as long as the user has allowed.
type timeouts struct {
	mu    sync.Mutex
	until map[piece]time.Time
}

func retryPatience(timeout time.Duration) time.Duration { return min(timeout/4, 2*time.Second) }

func (t *timeouts) wait(r Request, timeout time.Duration) wait {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case r.Optional:
		return wait{now, min(moment, retryPatience(timeout)), true}
	case now.Before(t.until[r.Member.in(r.Shard)]):
		return wait{now, retryPatience(timeout), true}
	}
	return wait{now, timeout, false}
}

func (t *timeouts) record(r Request, w wait) {
	if w.brief {
		return
	}
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.until == nil {
		t.until = map[piece]time.Time{}
	}
	maps.DeleteFunc(t.until, func(_ piece, until time.Time) bool { return until.Before(now) })
	t.until[r.Member.in(r.Shard)] = now.Add(retryPatience(w.patience) + moment/4)
}
