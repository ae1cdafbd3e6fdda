package blockstore

import (
	"context"
	"errors"
	"time"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

// A Waiter is the caller of a read that may have to wait for a remote source.
type Waiter interface {
	// MayWait reports whether the caller can wait now. It is never called for cached bytes.
	MayWait() bool
}

// Deferred is the error of a read that has stopped waiting for a remote source, so that its
// caller can release the buffer. The caller calls Wait, and then reads again with
// Request.Resumes set. Only a read that has a Waiter is ever deferred.
type Deferred struct {
	since    time.Time // when the read began to wait
	deadline time.Time
	advice   policy.Advice
	sample   extent.Extent
	meter    *meter.Meter

	followsTimeout bool
	outage         *source.Outage // nil if the Waiter refused, or if the outage has just ended
	pending        *memory.Entry  // that the read was waiting for, if any

	// minWait is how long the next attempt must wait before it may be deferred for an outage.
	// It grows each time, so that a source that is merely very slow can still be read.
	minWait time.Duration
}

func (*Deferred) Error() string { return "the read was deferred" }

// InOutage reports whether the read is waiting for an outage to end.
func (d *Deferred) InOutage() bool { return d.outage != nil }

// Wait returns when the source answers again, the read's time is up, or ctx ends.
func (d *Deferred) Wait(ctx context.Context) {
	if d.outage == nil {
		return
	}
	d.meter.BeginWait()
	defer d.meter.EndWait()
	outageEnded, stop := d.outage.Watch()
	defer stop()
	ctx, cancel := context.WithDeadline(ctx, d.deadline)
	defer cancel()
	if d.pending == nil || !awaitResult(ctx, d.pending, outageEnded) {
		select {
		case <-outageEnded:
		case <-ctx.Done():
		}
	}
	d.pending = nil // it must not keep an evicted entry alive
	d.minWait = time.Since(d.since)
}

// awaitResult reports whether an entry's fetch has ended before the outage has, other than by giving up.
func awaitResult(ctx context.Context, entry *memory.Entry, outageEnded <-chan struct{}) bool {
	select {
	case <-entry.Done():
		_, err := entry.Result()
		return !errors.Is(err, source.ErrOutage)
	case <-outageEnded:
	case <-ctx.Done():
	}
	return false
}

// Restore gives a request that resumes a deferred one what the prefetcher said of that.
func Restore(r *Request) {
	r.Advice = r.Resumes.advice
	r.Sample = r.Resumes.sample
}
