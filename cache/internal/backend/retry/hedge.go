package retry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/backend"
)

const (
	// unknownHostPatience is for a host that cannot be reached and never has been.
	// That is more often a mistyped name than an outage.
	unknownHostPatience = 3 * time.Second

	// warnAfter is how long a request must have been in trouble before that is logged.
	warnAfter = 10 * time.Second
)

// ErrOutage reports that faults outlasted the patience of a read.
var ErrOutage = errors.New("gave up")

var (
	errSilent    = errors.New("the server is silent")
	errHangsUp   = errors.New("the server closes the connection")
	errAbandoned = errors.New("the request was abandoned")
)

func gaveUp(since time.Time, cause error) error {
	return fmt.Errorf("%w after %v: %w", ErrOutage, time.Since(since).Round(100*time.Millisecond), cause)
}

type noRetriesKey struct{}

// WithoutRetries returns a context whose reads give up, with ErrOutage, as soon as one
// request fails or stalls.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, noRetriesKey{}, true)
}

// A fault is one failed or stalled attempt at a request.
type fault struct {
	cause     error
	notBefore time.Time // the store has asked us to wait until then
}

// A hedgedRequest is the series of attempts at one request. After a failure it backs off and
// tries again. After a stall it starts a second attempt and lets the first go on, since the
// store may be merely slow. Each further stall replaces the second attempt.
type hedgedRequest[T any] struct {
	host     *Host
	try      func(context.Context) (T, error)
	since    time.Time // it gives up at since + patience
	patience time.Duration

	// These may be nil.
	retries   *atomic.Int64   // counts the attempts after the first
	abandoned <-chan struct{} // ends the request when it is closed
	onFault   func(fault)     // is told of each stall and each retryable failure

	running           []*attempt[T] // at most two, the older first
	started, failures int
	latest            fault
}

// An attempt is one call of try. Cancelling it also ends the body that it may have returned.
type attempt[T any] struct {
	cancel context.CancelFunc
	began  time.Time
	value  T
	err    error
}

// call runs a request whose answer is complete when try returns.
func call[T any](ctx context.Context, h *Host, try func(context.Context) (T, error)) (T, error) {
	request := hedgedRequest[T]{host: h, try: try, since: time.Now(), patience: h.timeout}
	winner, err := request.run(ctx)
	if err != nil {
		var none T
		return none, err
	}
	winner.cancel()
	return winner.value, nil
}

// run returns the first attempt that succeeds. The caller must cancel it when done with its value.
func (r *hedgedRequest[T]) run(ctx context.Context) (*attempt[T], error) {
	r.latest.cause = errSilent
	finished := make(chan *attempt[T])
	defer func() {
		for _, loser := range r.running {
			loser.cancel()
		}
	}()
	nextAttempt := time.NewTimer(0)
	defer nextAttempt.Stop()
	deadline := time.NewTimer(r.patience - time.Since(r.since))
	defer deadline.Stop()
	for {
		select {
		case <-nextAttempt.C:
			if len(r.running) > 0 {
				if err := r.reportFault(ctx); err != nil {
					return nil, err
				}
			}
			nextAttempt.Reset(r.host.stallTimeout(max(r.started-r.failures, 0)))
			r.start(ctx, finished)
		case a := <-finished:
			i := slices.Index(r.running, a)
			if i < 0 {
				continue // it has been replaced
			}
			r.running = slices.Delete(r.running, i, i+1)
			if a.err == nil {
				r.host.recordSuccess(time.Since(a.began))
				return a, nil
			}
			a.cancel()
			pause, err := r.recordFailure(ctx, a.err)
			if err != nil {
				return nil, err
			}
			nextAttempt.Reset(pause)
		case <-deadline.C:
			return nil, gaveUp(r.since, r.latest.cause)
		case <-r.abandoned:
			return nil, errAbandoned
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// start begins an attempt, which is sent to finished unless it is cancelled first.
func (r *hedgedRequest[T]) start(ctx context.Context, finished chan<- *attempt[T]) {
	if r.started > 0 && r.retries != nil {
		r.retries.Add(1)
	}
	r.started++
	if time.Since(r.since) > warnAfter {
		r.host.warnOfRetries(r.latest.cause)
	}
	if len(r.running) == 2 {
		r.running[1].cancel()
		r.running = r.running[:1]
	}
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt[T]{cancel: cancel, began: time.Now()}
	r.running = append(r.running, a)
	go func() {
		a.value, a.err = r.try(ctx)
		select {
		case finished <- a:
		case <-ctx.Done():
		}
	}()
}

// recordFailure returns the pause before the next attempt, or the error that ends the request.
func (r *hedgedRequest[T]) recordFailure(ctx context.Context, cause error) (time.Duration, error) {
	refusal, refused := errors.AsType[*backend.Refusal](cause)
	if refused {
		r.host.hasAnswered.Store(true)
		notBefore := time.Now().Add(refusal.RetryAfter)
		if notBefore.After(r.latest.notBefore) {
			r.latest.notBefore = notBefore
		}
	}
	if errors.Is(cause, io.EOF) {
		cause = errHangsUp // a reader would take io.EOF for the end of the object
	}
	r.latest.cause = cause
	hostIsUnknown := !r.host.hasAnswered.Load() && time.Since(r.since) > unknownHostPatience
	if !backend.Retryable(cause) || hostIsUnknown {
		return 0, cause
	}
	pause := max(time.Until(r.latest.notBefore), 0) + r.host.backoff(r.failures)
	r.failures++
	return pause, r.reportFault(ctx)
}

// reportFault tells onFault of the latest fault. It returns an error if ctx allows no retries.
func (r *hedgedRequest[T]) reportFault(ctx context.Context) error {
	if r.onFault != nil && ctx.Err() == nil {
		r.onFault(r.latest)
	}
	if ctx.Value(noRetriesKey{}) != nil {
		return gaveUp(r.since, r.latest.cause)
	}
	return nil
}
