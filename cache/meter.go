package cache

import (
	"sync"
	"sync/atomic"
	"time"
)

// A tier is where bytes come from, the fastest first.
type tier int

const (
	inMemory tier = iota
	inPageCache
	onDisk
	atSource
	tiers
)

// A meter counts reads by the slowest tier that they needed, and times their waits for storage.
type meter struct {
	reads [tiers]atomic.Int64

	mu      sync.Mutex
	waiting int64
	since   time.Time
	waited  Waits
}

// Waits is how long reads have waited for storage.
type Waits struct {
	Any time.Duration // while at least one did
	Sum time.Duration // over all of them
}

// count changes how many reads wait, and returns the waits up to now.
func (m *meter) count(more int64) Waits {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if elapsed := now.Sub(m.since); m.waiting > 0 {
		m.waited = Waits{m.waited.Any + elapsed, m.waited.Sum + time.Duration(m.waiting)*elapsed}
	}
	m.waiting, m.since = m.waiting+more, now
	return m.waited
}

// A trip is one read. A nil one is the prefetcher's, and counts for nothing.
type trip struct {
	meter   *meter
	tier    tier
	waiting bool

	deferred bool // it is counted when it is resumed
}

func (t *trip) reach(to tier) {
	if t != nil {
		t.tier = max(t.tier, to)
	}
}

// wait counts the rest of the read as a wait for a tier.
func (t *trip) wait(on tier) {
	if t.reach(on); t != nil && !t.waiting {
		t.waiting = true
		t.meter.count(1)
	}
}

// below returns the tier that the page cache is filled from.
func (t *trip) below() tier {
	if t != nil && t.tier == inPageCache {
		return atSource
	}
	return inMemory // a read of the disk cache counts for that in any case
}

func (t *trip) end() {
	if !t.deferred {
		t.meter.reads[t.tier].Add(1)
	}
	if t.waiting {
		t.meter.count(-1)
	}
}
