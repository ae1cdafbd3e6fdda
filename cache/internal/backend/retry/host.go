// Package retry makes a backend reliable. It repeats a request that fails, resumes a body
// that breaks, races a second request against one that stalls, and tracks outages. It knows
// no protocol: the backend's errors say whether a retry may help, and how long to wait.
package retry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/backend"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 5 * time.Second

	// A request has stalled when it has been silent for 8 times the host's usual latency,
	// within these bounds.
	minStall = 500 * time.Millisecond
	maxStall = 30 * time.Second
)

// A Host makes the requests to one origin, and holds what has been learnt about it.
// It is safe for concurrent use.
type Host struct {
	name    string
	timeout time.Duration
	log     *slog.Logger

	hasAnswered   atomic.Bool
	latency       atomic.Int64 // moving average of the time to a first byte
	lastWarning   atomic.Int64 // in Unix seconds
	ignoresRanges atomic.Bool
	rangesWarning sync.Once

	// failing is the outage of the object whose request was the latest, if that request failed.
	failing atomic.Pointer[Outage]
}

// NewHost returns a host whose Stat, List and ReadUnsized wait out faults for as long as timeout.
func NewHost(name string, timeout time.Duration, log *slog.Logger) *Host {
	return &Host{name: name, timeout: timeout, log: log}
}

// Stat describes the current version of an object.
func (h *Host) Stat(ctx context.Context, object backend.Object) (backend.Info, error) {
	return call(ctx, h, object.Stat)
}

// Pin is backend.Pinner.Pin.
func (h *Host) Pin(ctx context.Context, b backend.Pinner, u backend.URL) (backend.URL, error) {
	return call(ctx, h, func(ctx context.Context) (backend.URL, error) { return b.Pin(ctx, u) })
}

// List returns every page of a listing.
func (h *Host) List(ctx context.Context, b backend.Backend, prefix backend.URL) ([]backend.Entry, error) {
	entries, _, err := h.ListSome(ctx, b, prefix, math.MaxInt)
	return entries, err
}

// ListSome returns at most so many pages of a listing, and whether those are all.
func (h *Host) ListSome(ctx context.Context, b backend.Backend, prefix backend.URL, pages int) (entries []backend.Entry, isWhole bool, err error) {
	var page backend.Page
	for range pages {
		token := page.Next // an attempt that has lost a race may still read it
		page, err = call(ctx, h, func(ctx context.Context) (backend.Page, error) { return b.List(ctx, prefix, token) })
		if err != nil {
			return nil, false, err
		}
		entries = append(entries, page.Entries...)
		if page.Next == "" {
			return entries, true, nil
		}
		if page.Next == token {
			return nil, false, errors.New("the server cuts its listing short and gives no way to go on")
		}
	}
	return entries, false, nil
}

// stallTimeout is how long a request may be silent before another is raced against it.
// It doubles with each earlier stall.
func (h *Host) stallTimeout(earlierStalls int) time.Duration {
	usual := max(minStall, 8*time.Duration(h.latency.Load()))
	return min(usual<<min(earlierStalls, 8), maxStall, h.timeout/4)
}

// backoff is jittered, so that requests which failed together do not return together.
func (h *Host) backoff(earlierFailures int) time.Duration {
	most := min(firstBackoff<<min(earlierFailures, 16), maxBackoff, h.timeout/8)
	return most/2 + rand.N(most/2+1)
}

func (h *Host) recordSuccess(took time.Duration) {
	h.hasAnswered.Store(true)
	old := h.latency.Load() // updates that race lose a sample, which does no harm
	h.latency.Store(old + (int64(took)-old)/8)
}

// warnOfRetries logs once a minute at most.
func (h *Host) warnOfRetries(cause error) {
	now := time.Now().Unix()
	last := h.lastWarning.Load()
	if now-last >= 60 && h.lastWarning.CompareAndSwap(last, now) {
		h.log.Warn(fmt.Sprintf("%s: %v; trying again for up to %v ([Config.Timeout])", h.name, cause, h.timeout))
	}
}

func (h *Host) recordIgnoredRange() {
	h.ignoresRanges.Store(true)
	h.rangesWarning.Do(func() {
		h.log.Warn(h.name + " does not serve ranges, so each shard is read from its start; " +
			"reads out of order will be slow unless the shards fit the disk cache")
	})
}
