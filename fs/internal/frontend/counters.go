// Package frontend holds what front ends have in common: the counters that they keep for status and
// stats.json, and a watch for loaders that were given the top of a mount. Each front end is a package
// below it, which translates between one interface of the kernel and a view.Tree.
package frontend

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Counters are what a front end has served so far.
type Counters struct {
	ServedBytes  atomic.Int64 // of members
	ReadRequests atomic.Int64 // for members
	ReadErrors   atomic.Int64
	Latencies    Latencies // of the reads and pushes that readers waited for
}

// LatencyBuckets has four for each doubling, from a microsecond to over an hour.
const LatencyBuckets = 4 * 31

// Latencies is a histogram of how long the daemon took over reads.
type Latencies struct {
	Counts [LatencyBuckets]atomic.Int64
	Sum    atomic.Int64 // in nanoseconds
}

// Add counts one read.
func (l *Latencies) Add(took time.Duration) {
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
