package cache

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

const (
	// optionalPatience is the longest that an optional read waits.
	optionalPatience = time.Second

	// repeatWindow is how soon after a timeout a read of the same member counts as a repeat.
	repeatWindow = 2 * time.Second
)

var errSlow = errors.New("the source is slow to answer")

// leastPatience is what a read gets whose time has been used up by waiting for others.
func leastPatience(timeout time.Duration) time.Duration { return min(timeout/4, 2*time.Second) }

// Deferred is the error of a read that has stopped waiting for a remote source, so that
// its caller can release the buffer. The caller calls Wait, and then reads again with
// Request.Resumes set. Only a read with Request.Waiter is ever deferred.
type Deferred struct {
	since    time.Time // when the read began to wait
	deadline time.Time
	advice   policy.Advice
	meter    *meter

	isRepeat bool
	outage   *source.Outage // nil if the Waiter refused
	coming   *block         // that the read was waiting for, if any

	// hold is how long the next attempt must wait before it may be deferred for an outage.
	// It grows each time, so that a source that is merely very slow can still be read.
	hold time.Duration
}

func (*Deferred) Error() string { return "the read was deferred" }

// InOutage reports whether the read was deferred for an outage, and not by its Waiter.
func (d *Deferred) InOutage() bool { return d.outage != nil }

// Wait returns when the source answers again, the read's time is up, or ctx ends.
func (d *Deferred) Wait(ctx context.Context) {
	if d.outage == nil {
		return
	}
	d.meter.count(1)
	defer d.meter.count(-1)
	ended, stop := d.outage.Watch()
	defer stop()
	ctx, cancel := context.WithDeadline(ctx, d.deadline)
	defer cancel()
	if d.coming == nil || !awaitArrival(ctx, d.coming, ended) {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	d.coming = nil // its memory is not ours to hold
	d.hold = time.Since(d.since)
}

// awaitArrival reports whether a block's fetch has ended before the outage has, other than by giving up.
func awaitArrival(ctx context.Context, b *block, outageEnded <-chan struct{}) bool {
	select {
	case <-b.done:
		return !errors.Is(b.err, source.ErrOutage)
	case <-outageEnded:
	case <-ctx.Done():
	}
	return false
}

// A wait is one read's wait for its source. It does nothing until begin is called, so it
// costs a cached read nothing.
type wait struct {
	blocks  *blocks
	request Request
	advice  policy.Advice
	meter   *meter

	// begin sets the rest.
	source   source.Source
	since    time.Time
	deadline time.Time
	isRepeat bool // a read of the same member has just timed out
	ctx      context.Context
	release  func()
}

// begin is called each time that the read needs its source. The read must return any error.
func (w *wait) begin() error {
	if w.ctx != nil {
		return nil
	}
	b, r := w.blocks, &w.request
	now := time.Now()
	w.source = b.origin(r.Shard)
	w.since = now
	switch {
	case r.Optional:
		return w.beginOptional()
	case r.Resumes != nil:
		w.since = r.Resumes.since
		w.isRepeat = r.Resumes.isRepeat
	default:
		w.isRepeat = b.timedOut.isRepeat(r.Member.in(r.Shard), now)
	}
	w.deadline = w.since.Add(b.timeout)
	if w.isRepeat {
		w.deadline = now.Add(leastPatience(b.timeout))
	} else if !now.Before(w.deadline) {
		err := w.source.GiveUp(w.since)
		if err != nil {
			return err
		}
		w.deadline = now.Add(leastPatience(b.timeout)) // the source works, and other reads have used up the time
	}
	return w.makeContext()
}

func (w *wait) beginOptional() error {
	if w.source.Outage() != nil {
		return errSlow
	}
	w.deadline = w.since.Add(min(optionalPatience, leastPatience(w.blocks.timeout)))
	w.ctx = w.blocks.ctx
	return nil
}

// makeContext gives the wait a context that ends with the caller's, with the cache's,
// and when the source is in an outage.
func (w *wait) makeContext() error {
	b, r := w.blocks, &w.request
	if r.Waiter == nil || !b.shards.far[r.Shard] {
		w.ctx = b.ctx
		return nil
	}
	callers := r.ctx
	if !r.Waiter.MayWait() {
		return w.refused()
	}
	ctx, cancel := context.WithCancelCause(callers)
	unhook := context.AfterFunc(b.ctx, func() { cancel(nil) })
	ctx, isStalled := trackStall(ctx, w.source)
	stopChecking := func() {}
	if !w.isRepeat {
		stopChecking = cancelWhen(ctx, cancel, isStalled, w.hold())
	}
	w.ctx = ctx
	w.release = func() {
		cancel(nil)
		unhook()
		stopChecking()
	}
	return nil
}

func (w *wait) hold() time.Duration {
	if w.request.Resumes == nil {
		return 0
	}
	return w.request.Resumes.hold
}

// refused returns the error of a read whose caller has no room for it to wait.
func (w *wait) refused() error {
	if w.isRepeat {
		// Its reader has waited long enough, and other reads are trying the source.
		err := w.source.GiveUp(w.since)
		if err != nil {
			return err
		}
	}
	return w.deferred()
}

func (w *wait) deferred() *Deferred {
	return &Deferred{
		since: w.since, deadline: w.since.Add(w.blocks.timeout), advice: w.advice, meter: w.meter,
		isRepeat: w.isRepeat, hold: w.hold(),
	}
}

// interrupted returns the error of a read whose context has ended. coming is
// the block that it was waiting for, if any.
func (w *wait) interrupted(coming *block) error {
	cause := context.Cause(w.ctx)
	if !errors.Is(cause, errInOutage) {
		return cause
	}
	outage := w.source.Outage()
	if outage != nil && w.request.Resumes == nil && outage.Since.After(w.since) {
		w.since = outage.Since // until then the read may have made progress
	}
	d := w.deferred()
	d.outage = outage
	d.coming = coming
	return d
}

func (w *wait) left() time.Duration { return time.Until(w.deadline) }

// forFetch is the patience of a fetch that the read starts. That of an optional
// read goes on without it, for the read that will follow.
func (w *wait) forFetch() time.Duration {
	if w.request.Optional {
		return w.blocks.timeout
	}
	return w.left()
}

// await returns nil once a block's fetch has ended, with or without its bytes. A fetch
// gives up by itself, so only an optional read needs a clock of its own.
func (w *wait) await(b *block) error {
	var late <-chan time.Time
	if w.request.Optional {
		late = time.After(w.left())
	}
	select {
	case <-b.done:
		return nil
	case <-late:
		return errSlow
	case <-w.ctx.Done():
		return w.interrupted(b)
	}
}

// end is given the result of the read.
func (w *wait) end(err error) {
	if w.release != nil {
		w.release()
	}
	r := &w.request
	switch {
	case r.Optional:
	case errors.Is(err, source.ErrOutage):
		w.blocks.timedOut.record(r.Member.in(r.Shard), time.Now())
	case w.isRepeat && err == nil:
		w.blocks.timedOut.forget(r.Member.in(r.Shard))
	}
}

// timeouts remembers the members whose reads have just timed out. The kernel repeats a
// failed read at once: twice for a mapped file, and once more for each other reader of the
// page. Those readers have all waited already, so a repeat tries the source only once.
type timeouts struct {
	mu     sync.Mutex
	failed map[piece]time.Time
	pruned time.Time
}

func (t *timeouts) isRepeat(member piece, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	failed, ok := t.failed[member]
	return ok && now.Sub(failed) < repeatWindow
}

func (t *timeouts) record(member piece, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failed == nil {
		t.failed = map[piece]time.Time{}
	}
	if now.Sub(t.pruned) > repeatWindow {
		maps.DeleteFunc(t.failed, func(_ piece, failed time.Time) bool { return now.Sub(failed) > repeatWindow })
		t.pruned = now
	}
	t.failed[member] = now
}

func (t *timeouts) forget(member piece) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.failed, member)
}
