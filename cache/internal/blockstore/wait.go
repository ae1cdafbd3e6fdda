package blockstore

import (
	"context"
	"errors"
	"time"

	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/source"
)

// optionalTimeout is the longest that an optional read waits.
const optionalTimeout = time.Second

var errSlow = errors.New("the source is slow to answer")

// graceTime is what a read gets whose own time has been used up by waiting for others.
func graceTime(timeout time.Duration) time.Duration { return min(timeout/4, 2*time.Second) }

// A wait is one read's wait for its source. It sets the read's deadline, and turns the read
// into a Deferred when the caller cannot wait or the source is in an outage.
type wait struct {
	store   *Store
	request Request
	file    *File

	// begin sets the rest.
	since          time.Time
	deadline       time.Time
	followsTimeout bool // a read of the same member has just timed out
	ctx            context.Context
	cleanups       []func()
}

// begin returns an error if the read is not to wait at all.
func (w *wait) begin(callers context.Context) error {
	s := w.store
	r := &w.request
	now := time.Now()
	w.since = now
	switch {
	case r.Optional:
		return w.beginOptional(callers)
	case r.Resumes != nil:
		w.since = r.Resumes.since
		w.followsTimeout = r.Resumes.followsTimeout
	default:
		w.followsTimeout = s.timeouts.followsTimeout(r.Member, now)
	}

	w.deadline = w.since.Add(s.timeout)
	if w.followsTimeout {
		w.deadline = now.Add(graceTime(s.timeout))
	} else if !now.Before(w.deadline) {
		if err := w.file.OutageError(w.since); err != nil {
			return err
		}
		w.deadline = now.Add(graceTime(s.timeout)) // the source works, and other reads have used up the time
	}

	mayDefer := r.Waiter != nil && w.file.Remote
	if mayDefer && !r.Waiter.MayWait() {
		return w.refused()
	}
	w.makeContext(callers, mayDefer && !w.followsTimeout)
	return nil
}

func (w *wait) beginOptional(callers context.Context) error {
	if w.file.Outage() != nil {
		return errSlow
	}
	w.deadline = w.since.Add(min(optionalTimeout, graceTime(w.store.timeout)))
	w.makeContext(callers, false)
	return nil
}

// makeContext gives the wait a context that ends with the store's. For a remote file it also
// ends with the caller's, and, if endInOutage is set, when an outage holds the read up.
func (w *wait) makeContext(callers context.Context, endInOutage bool) {
	if !w.file.Remote {
		w.ctx = w.store.ctx
		return
	}
	ctx, cancel := context.WithCancelCause(callers)
	stopWatchingStore := context.AfterFunc(w.store.ctx, func() { cancel(nil) })
	w.cleanups = append(w.cleanups, func() {
		cancel(nil)
		stopWatchingStore()
	})
	ctx, isStalled := trackStall(ctx, w.file)
	if endInOutage {
		w.cleanups = append(w.cleanups, cancelWhen(ctx, cancel, isStalled, w.minWait()))
	}
	w.ctx = ctx
}

func (w *wait) minWait() time.Duration {
	if w.request.Resumes == nil {
		return 0
	}
	return w.request.Resumes.minWait
}

// refused returns the error of a read whose caller has no room for it to wait.
func (w *wait) refused() error {
	if w.followsTimeout {
		// Its reader has waited long enough, and other reads are trying the source.
		if err := w.file.OutageError(w.since); err != nil {
			return err
		}
	}
	return w.deferred()
}

func (w *wait) deferred() *Deferred {
	return &Deferred{
		since: w.since, deadline: w.since.Add(w.store.timeout), meter: w.store.meter,
		advice: w.request.Advice, sample: w.request.Sample,
		followsTimeout: w.followsTimeout, minWait: w.minWait(),
	}
}

// interrupted returns the error of a read whose context has ended. pending is the entry that
// it was waiting for, if any.
func (w *wait) interrupted(pending *memory.Entry) error {
	cause := context.Cause(w.ctx)
	if !errors.Is(cause, errInOutage) {
		return cause
	}
	outage := w.file.Outage()
	if outage != nil && w.request.Resumes == nil && outage.Since.After(w.since) {
		w.since = outage.Since // until then the read may have made progress
	}
	d := w.deferred()
	d.outage = outage
	d.pending = pending
	return d
}

func (w *wait) left() time.Duration { return time.Until(w.deadline) }

// fetchTimeout is for a fetch that the read starts. That of an optional read goes on without
// it, for the read that will follow.
func (w *wait) fetchTimeout() time.Duration {
	if w.request.Optional {
		return w.store.timeout
	}
	return w.left()
}

// await returns nil once an entry's fetch has ended, with or without its bytes. A fetch gives
// up by itself, so only an optional read needs a timer of its own.
func (w *wait) await(entry *memory.Entry) error {
	var late <-chan time.Time
	if w.request.Optional {
		late = time.After(w.left())
	}
	select {
	case <-entry.Done():
		return nil
	case <-late:
		return errSlow
	case <-w.ctx.Done():
		return w.interrupted(entry)
	}
}

// end is given the result of the read.
func (w *wait) end(err error) {
	for _, cleanup := range w.cleanups {
		cleanup()
	}
	switch {
	case w.request.Optional:
	case errors.Is(err, source.ErrOutage):
		w.store.timeouts.record(w.request.Member, time.Now())
	case w.followsTimeout && err == nil:
		w.store.timeouts.forget(w.request.Member)
	}
}
