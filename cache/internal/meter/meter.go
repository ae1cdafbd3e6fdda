// Package meter counts reads by the tier that served them, and times their waits for storage.
package meter

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Tier is where bytes come from.
type Tier int

// The tiers, the fastest first.
const (
	Memory Tier = iota
	PageCache
	Disk
	Source
	tiers
)

// A Meter is safe for concurrent use. A read that does not wait takes no lock.
type Meter struct {
	reads [tiers]atomic.Int64

	mu        sync.Mutex
	waiting   int64     // reads that wait now
	changedAt time.Time // when waiting last changed
	any, sum  time.Duration
}

// Reads returns how many reads needed a tier and no slower one.
func (m *Meter) Reads(t Tier) int64 { return m.reads[t].Load() }

// Waited returns for how long at least one read has waited, and the sum of all reads' waits.
func (m *Meter) Waited() (anyRead, sum time.Duration) { return m.addWaiting(0) }

// BeginWait counts one more read as waiting, until EndWait.
func (m *Meter) BeginWait() { m.addWaiting(1) }

// EndWait ends what BeginWait began.
func (m *Meter) EndWait() { m.addWaiting(-1) }

func (m *Meter) addWaiting(n int64) (anyRead, sum time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.waiting > 0 {
		elapsed := now.Sub(m.changedAt)
		m.any += elapsed
		m.sum += time.Duration(m.waiting) * elapsed
	}
	m.waiting += n
	m.changedAt = now
	return m.any, m.sum
}

// A ReadTrace records what one read needed. Prefetching passes a nil one, which records nothing.
type ReadTrace struct {
	meter   *Meter
	slowest Tier
	waiting bool
}

// Trace starts the trace of a read that needs at least the given tier. End or Cancel must follow.
func (m *Meter) Trace(t Tier) ReadTrace { return ReadTrace{meter: m, slowest: t} }

// Reach records that the read needed a tier.
func (r *ReadTrace) Reach(t Tier) {
	if r != nil {
		r.slowest = max(r.slowest, t)
	}
}

// Wait is Reach, and counts the rest of the read as waiting for storage.
func (r *ReadTrace) Wait(t Tier) {
	r.Reach(t)
	if r != nil && !r.waiting {
		r.waiting = true
		r.meter.BeginWait()
	}
}

// End counts the read.
func (r *ReadTrace) End() {
	r.meter.reads[r.slowest].Add(1)
	r.Cancel()
}

// Cancel ends the trace of a read that will be tried again, and counted then.
func (r *ReadTrace) Cancel() {
	if r.waiting {
		r.meter.EndWait()
	}
}
