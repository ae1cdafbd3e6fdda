package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 5 * time.Second

	// A request has stalled when it is silent for many times what is usual, and
	// at least for minStall.
	minStall = 500 * time.Millisecond
	maxStall = 30 * time.Second

	// strangerPatience is for a host that cannot be reached and never has been.
	// That is more often a mistyped name than an outage.
	strangerPatience = 3 * time.Second

	// Trouble is logged once it has lasted complainAfter, and then once a minute.
	complainAfter = 10 * time.Second
)

// A host is what has been learnt of one origin.
type host struct {
	name    string
	timeout time.Duration
	log     *slog.Logger

	answered   atomic.Bool
	latency    atomic.Int64 // moving average of the time to a first byte
	complained atomic.Int64 // when, in Unix seconds
	rangeless  atomic.Bool

	outages sync.Map               // from *object to *Outage
	failing atomic.Pointer[Outage] // set while the latest request has failed

	noRanges, noVersions sync.Once // warnings
}

// stall is how long a request may be silent before another is raced against it.
func (h *host) stall(earlier int) time.Duration {
	usual := max(minStall, 8*time.Duration(h.latency.Load()))
	return min(usual<<min(earlier, 8), maxStall, h.timeout/4)
}

// backoff is jittered, so that requests which failed together do not return together.
func (h *host) backoff(earlier int) time.Duration {
	most := min(firstBackoff<<min(earlier, 16), maxBackoff, h.timeout/8)
	return most/2 + rand.N(most/2+1)
}

func (h *host) succeeded(took time.Duration) {
	h.answered.Store(true)
	old := h.latency.Load() // updates that race lose a sample, which does no harm
	h.latency.Store(old + (int64(took)-old)/8)
}

func (h *host) complain(cause error) {
	now := time.Now().Unix()
	if last := h.complained.Load(); now-last >= 60 && h.complained.CompareAndSwap(last, now) {
		h.log.Warn(fmt.Sprintf("%s: %v; trying again for up to %v ([Config.Timeout])", h.name, cause, h.timeout))
	}
}

// A pursuit is the series of attempts at one request.
type pursuit struct {
	host     *host
	since    time.Time
	patience time.Duration
	retries  *atomic.Int64

	// abandoned, if set, ends the pursuit when it is closed.
	abandoned <-chan struct{}

	// onFault, if set, is told of each attempt that stalls, or fails in a way that may pass.
	onFault func(fault)
}

// faulted reports whether the pursuit may go on after a fault.
func (p pursuit) faulted(ctx context.Context, f fault) bool {
	if p.onFault != nil && ctx.Err() == nil {
		p.onFault(f)
	}
	return mayRetry(ctx)
}

func gaveUp(since time.Time, cause error) error {
	return fmt.Errorf("%w after %v: %w", ErrOutage, time.Since(since).Round(100*time.Millisecond), cause)
}

var (
	errSilent    = errors.New("the server is silent")
	errHangsUp   = errors.New("the server closes the connection")
	errAbandoned = errors.New("the request was abandoned")
)

// An attempt is one call that is under way.
type attempt struct {
	cancel context.CancelFunc
	began  time.Time
}

type outcome[T any] struct {
	of    *attempt
	value T
	err   error
}

// pursue calls try until a call succeeds, and returns its value and the function
// that ends its context. It backs off after a failure. After a silence it races a
// second call against the first, and after each further one replaces the second.
func pursue[T any](ctx context.Context, p pursuit, try func(context.Context) (T, error)) (value T, done context.CancelFunc, err error) {
	outcomes, over := make(chan outcome[T]), make(chan struct{})
	var running [2]*attempt
	defer func() {
		close(over)
		running[0].stop()
		running[1].stop()
	}()
	next, giveUp := time.NewTimer(0), time.NewTimer(p.patience-time.Since(p.since))
	defer next.Stop()
	defer giveUp.Stop()
	var notBefore time.Time
	for calls, failures, cause := 0, 0, errSilent; ; {
		select {
		case <-next.C:
			stalled := running[0] != nil
			if stalled && !p.faulted(ctx, fault{cause, notBefore}) {
				return value, nil, gaveUp(p.since, cause)
			}
			if calls > 0 {
				p.retries.Add(1)
			}
			if time.Since(p.since) > complainAfter {
				p.host.complain(cause)
			}
			running[1].stop()
			if running[1] = launch(ctx, try, outcomes, over); running[0] == nil {
				running[0], running[1] = running[1], nil
			}
			next.Reset(p.host.stall(max(calls-failures, 0)))
			calls++
		case o := <-outcomes:
			switch o.of {
			case running[0]:
				running[0], running[1] = running[1], nil
			case running[1]:
				running[1] = nil
			default:
				continue // it was replaced
			}
			if o.err == nil {
				p.host.succeeded(time.Since(o.of.began))
				return o.value, o.of.cancel, nil
			}
			o.of.stop()
			if r, ok := errors.AsType[*refusal](o.err); ok {
				p.host.answered.Store(true)
				if at := time.Now().Add(r.after); at.After(notBefore) {
					notBefore = at
				}
			}
			if cause = o.err; errors.Is(cause, io.EOF) {
				cause = errHangsUp // to a reader, io.EOF would be the shard's end
			}
			if !mayPass(cause) || !p.host.answered.Load() && time.Since(p.since) > strangerPatience {
				return value, nil, cause
			}
			if !p.faulted(ctx, fault{cause, notBefore}) {
				return value, nil, gaveUp(p.since, cause)
			}
			next.Reset(max(time.Until(notBefore), 0) + p.host.backoff(failures))
			failures++
		case <-giveUp.C:
			return value, nil, gaveUp(p.since, cause)
		case <-p.abandoned:
			return value, nil, errAbandoned
		case <-ctx.Done():
			return value, nil, ctx.Err()
		}
	}
}

func launch[T any](ctx context.Context, try func(context.Context) (T, error), outcomes chan<- outcome[T], over <-chan struct{}) *attempt {
	ctx, cancel := context.WithCancel(ctx)
	a := &attempt{cancel, time.Now()}
	go func() {
		value, err := try(ctx)
		select {
		case outcomes <- outcome[T]{a, value, err}:
		case <-over:
		}
	}()
	return a
}

// stop also closes the connection of a response that nobody has taken.
func (a *attempt) stop() {
	if a != nil {
		a.cancel()
	}
}

// ask pursues a request whose answer is complete when try returns.
func ask[T any](ctx context.Context, h *host, try func(context.Context) (T, error)) (T, error) {
	value, done, err := pursue(ctx, pursuit{host: h, since: time.Now(), patience: h.timeout, retries: new(atomic.Int64)}, try)
	if err == nil {
		done()
	}
	return value, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
