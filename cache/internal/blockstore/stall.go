package blockstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// stallCheck is how often a read or a fetch looks whether an outage is holding it up.
const stallCheck = 100 * time.Millisecond

var errInOutage = errors.New("the source is in an outage")

type decodingKey struct{}

// trackStall returns a context for work that reads a file, and a function that reports whether
// an outage is holding that work up. That is so throughout an outage, except while the work
// is decoding: the compressed bytes may all be cached.
func trackStall(ctx context.Context, file *File) (_ context.Context, isStalled func() bool) {
	decoding := new(atomic.Bool)
	isStalled = func() bool { return !decoding.Load() && file.Outage() != nil }
	return context.WithValue(ctx, decodingKey{}, decoding), isStalled
}

// setDecoding tells trackStall whether the work is decoding, or waiting for its file.
func setDecoding(ctx context.Context, isDecoding bool) {
	decoding, ok := ctx.Value(decodingKey{}).(*atomic.Bool)
	if ok {
		decoding.Store(isDecoding)
	}
}

// cancelWhen cancels ctx with errInOutage once a condition holds, but not before delay has passed.
func cancelWhen(ctx context.Context, cancel context.CancelCauseFunc, condition func() bool, delay time.Duration) (stop func()) {
	var stopped atomic.Bool
	var timer *time.Timer
	timer = time.AfterFunc(time.Hour, func() {
		switch {
		case stopped.Load() || ctx.Err() != nil:
		case condition():
			cancel(errInOutage)
		default:
			timer.Reset(stallCheck)
		}
	})
	timer.Reset(max(delay, stallCheck)) // only now may the function use timer
	return func() {
		stopped.Store(true)
		timer.Stop()
	}
}
