package kernelcache

import (
	"sync/atomic"

	"shardfs/fs/internal/mpsc"
)

// A sequential read of a dataset that is larger than memory would evict everything else from
// the page cache, and its own pages would be gone before the next epoch came back to them.
// So its data is taken back a little behind the readers, and the kernel reuses the same pages.

const (
	// evictLag is far more than readers have asked for and not yet copied.
	evictLag = 64 << 20

	// maxQueued is reached only while an eviction is stuck. Further ranges are not evicted.
	maxQueued = 2 * evictLag

	pageSize = 4 << 10
)

// An evictQueue is the latest ranges that a sequential read was served, the oldest first.
type evictQueue struct {
	ranges *mpsc.Queue[Range]
	bytes  atomic.Int64

	// Only one worker evicts at a time. An eviction may wait for a read of the same file,
	// so the others must stay free to answer that.
	evicting atomic.Bool
}

func newEvictQueue() *evictQueue { return &evictQueue{ranges: mpsc.New[Range](maxQueued / pageSize)} }

// cost allows for a partly used page, and so also bounds the number of ranges.
func (r Range) cost() int64 { return r.Size + pageSize }

func (q *evictQueue) add(r Range) {
	if q.bytes.Load() < maxQueued && q.ranges.Push(r) {
		q.bytes.Add(r.cost())
	}
}

// Evict takes back the data that has fallen far enough behind. It may block, so the front
// end calls it after it has answered a request.
func (p *Policies) Evict() {
	q := p.evicts
	if q.bytes.Load() <= evictLag || q.evicting.Swap(true) {
		return
	}
	defer q.evicting.Store(false)
	for q.bytes.Load() > evictLag {
		r, ok := q.ranges.Pop()
		if !ok {
			return
		}
		q.bytes.Add(-r.cost())
		p.pushed.remove(r.Node)
		p.cfg.Kernel.Invalidate(r)
	}
}
