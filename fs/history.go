package fs

import (
	"sync"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/fusefs"
)

// counts is a mount's counters at one moment.
type counts struct {
	at time.Time
	cache.Stats
	served, errors int64
	latencies      [fusefs.LatencyBuckets]int64
	latencySum     time.Duration
}

func (m *Mount) count() counts {
	c := counts{
		at: time.Now(), Stats: m.dataset.cache.Stats(), served: m.counters.ServedBytes.Load(), errors: m.counters.ReadErrors.Load(),
		latencySum: time.Duration(m.counters.Latencies.Sum.Load()),
	}
	for i := range c.latencies {
		c.latencies[i] = m.counters.Latencies.Counts[i].Load()
	}
	return c
}

// A history keeps the counts of a moment ago, so that one question gives rates.
type history struct {
	began time.Time

	mu      sync.Mutex
	past    []counts // the oldest first
	stopped chan struct{}
	running sync.WaitGroup
}

const (
	historyStep  = 2 * time.Second
	historySteps = 5
)

func (h *history) start(count func() counts) {
	h.began = time.Now()
	h.past, h.stopped = []counts{{at: h.began}}, make(chan struct{})
	h.running.Go(func() {
		for tick := time.Tick(historyStep); ; {
			select {
			case <-tick:
				now := count()
				h.mu.Lock()
				h.past = append(h.past[max(len(h.past)-historySteps+1, 0):], now)
				h.mu.Unlock()
			case <-h.stopped:
				return
			}
		}
	})
}

func (h *history) oldest() counts {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.past[0]
}

func (h *history) stop() {
	if h.stopped != nil {
		close(h.stopped)
		h.running.Wait()
	}
}
