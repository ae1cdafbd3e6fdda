package prefetch

import (
	"sync"
	"sync/atomic"
	"time"
)

// Someone who looks at a few hundred samples reads them in no order, as a shuffle does. A
// shuffle is worth downloading the dataset for, and such a look is not. So reads that jump count
// as browsing until they prove to be more, in any of three ways.
const (
	// A loader has several workers, which wait for storage at the same time.
	overlapsOfLoader = 16

	// A single reader proves it by the number of its jumps, or by reading one part in so many of the dataset.
	jumpsOfLoader = 1024
	partsOfLoader = 20

	// freeJumps are fetched in whole blocks all the same, so that the few files that someone opens are kept on disk.
	freeJumps = 4

	// browsePause is the silence after which the count starts again.
	browsePause = time.Minute
)

// A browsing decides whether the readers of a remote dataset are only looking into it.
type browsing struct {
	isOver       atomic.Bool
	datasetBytes int64

	mu                        sync.Mutex // is not taken once browsing is over
	underWay, overlaps, jumps int
	bytes                     int64
	latest                    time.Time
}

// begin takes a read that jumps, and reports whether it counts as browsing. If so, end must follow.
func (b *browsing) begin(size int64, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Sub(b.latest) > browsePause {
		b.overlaps = 0
		b.jumps = 0
		b.bytes = 0
	}
	b.latest = now
	b.jumps++
	b.bytes += size
	if b.underWay > 0 {
		b.overlaps++
	}
	if b.overlaps >= overlapsOfLoader || b.jumps >= jumpsOfLoader || b.bytes >= b.datasetBytes/partsOfLoader {
		b.isOver.Store(true)
		return false
	}
	if b.jumps <= freeJumps {
		return false
	}
	b.underWay++
	return true
}

func (b *browsing) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.underWay--
}
