package advisor

import (
	"sync/atomic"
	"time"
)

// A Method is a way to serve a shuffled read of a local shard.
type Method uint8

const (
	// Long warms the whole chunk around the read, and lets a fill warm the rest. That suits small
	// members, and disks with few IOPS.
	Long Method = iota

	// Exact reads only the bytes that are wanted, through the page cache.
	Exact

	// Uncached reads them past the page cache. The kernel then holds each byte once, in its mounted file.
	Uncached
)

const (
	// From this mean size of a read on, exact reads move data about as fast as long ones do on a quick disk.
	minExactSize = 32 << 10

	// One in probeEvery reads of a cold shard goes through the page cache, to see whether it is still cold.
	probeEvery = 16

	// A disk is slow once its score reaches slowScore. A slow read adds slowWeight, and a quick one takes off 1.
	slowScore, slowWeight = 128, 4
)

// isSlowRead allows an SSD its latency under load, but no seek of a spinning disk.
func isSlowRead(size int64, took time.Duration) bool {
	const bytesPerMicrosecond = 100
	return took > 2*time.Millisecond+time.Duration(size/bytesPerMicrosecond)*time.Microsecond
}

// A Chooser picks the method by what the disk proves to be good at. It is safe for concurrent
// use. Of two updates that race one may be lost, which does no harm.
type Chooser struct {
	meanSize     atomic.Int64
	uncachedLeft atomic.Int64
	score        atomic.Int64
	isSlow       atomic.Bool // it stays set, since long reads would not show a change
}

// NoteSize takes the size of every read.
func (c *Chooser) NoteSize(size int64) {
	mean := c.meanSize.Load()
	if next := mean + (size-mean)/4; next != mean {
		c.meanSize.Store(next)
	}
}

// PrefersLong reports whether Choose would return Long.
func (c *Chooser) PrefersLong() bool { return c.isSlow.Load() || c.meanSize.Load() < minExactSize }

// Choose returns the method for a read. Unless that is Long, the caller tells NoteResult how it went.
func (c *Chooser) Choose() Method {
	switch {
	case c.PrefersLong():
		return Long
	case c.uncachedLeft.Load() > 0:
		c.uncachedLeft.Add(-1)
		return Uncached
	}
	return Exact
}

// NoteResult takes how long a read took, and whether it has found the page cache cold.
func (c *Chooser) NoteResult(size int64, took time.Duration, foundCold bool) {
	if foundCold {
		c.uncachedLeft.Store(probeEvery - 1)
	}
	if !isSlowRead(size, took) {
		if c.score.Load() > 0 {
			c.score.Add(-1)
		}
	} else if c.score.Add(slowWeight) >= slowScore {
		c.isSlow.Store(true)
	}
}
