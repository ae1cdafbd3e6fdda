package blockstore

import (
	"maps"
	"sync"
	"time"

	"shardfs/cache/internal/extent"
)

// repeatWindow is how soon after a timeout a read of the same member counts as a repeat.
const repeatWindow = 2 * time.Second

// recentTimeouts remembers the members whose reads have just timed out. The kernel repeats a
// failed read at once: twice for a mapped file, and once more for each other reader of the
// page. Those readers have all waited already, so a repeat tries the source only once.
type recentTimeouts struct {
	mu       sync.Mutex
	failedAt map[extent.Extent]time.Time
	prunedAt time.Time
}

func (t *recentTimeouts) followsTimeout(member extent.Extent, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	failedAt, ok := t.failedAt[member]
	return ok && now.Sub(failedAt) < repeatWindow
}

func (t *recentTimeouts) record(member extent.Extent, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failedAt == nil {
		t.failedAt = map[extent.Extent]time.Time{}
	}
	if now.Sub(t.prunedAt) > repeatWindow {
		maps.DeleteFunc(t.failedAt, func(_ extent.Extent, failedAt time.Time) bool { return now.Sub(failedAt) > repeatWindow })
		t.prunedAt = now
	}
	t.failedAt[member] = now
}

func (t *recentTimeouts) forget(member extent.Extent) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.failedAt, member)
}
