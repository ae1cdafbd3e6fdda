package fusefs

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// LatencyBuckets has four for each doubling, from a microsecond to over an hour.
const LatencyBuckets = 4 * 31

// Latencies counts reads by how long the daemon took over them.
type Latencies struct {
	Counts [LatencyBuckets]atomic.Int64
	Sum    atomic.Int64 // in nanoseconds
}

func (l *Latencies) add(took time.Duration) {
	micros := uint64(took / time.Microsecond)
	shift := max(bits.Len64(micros)-3, 0)
	l.Counts[min(4*shift+int(micros>>shift), LatencyBuckets-1)].Add(1)
	l.Sum.Add(int64(took))
}

// LatencyBound returns the time that all reads in a bucket took less than.
func LatencyBound(bucket int) time.Duration {
	shift := max(bucket/4-1, 0)
	return time.Duration(bucket-4*shift+1) << shift * time.Microsecond
}
