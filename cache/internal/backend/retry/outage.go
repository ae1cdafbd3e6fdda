package retry

import (
	"context"
	"sync"
	"time"

	"shardfs/cache/internal/backend"
)

// outageAfter is how long the requests for an object must fail before that counts as
// an outage. A single fault is over sooner.
const outageAfter = 250 * time.Millisecond

// An Outage starts when a request for an object fails or stalls. It ends when a request for that
// object succeeds, or fails in a way that no retry can cure.
type Outage struct {
	// Since is when the first of the failed requests was made.
	Since time.Time

	object  *Object
	noticed time.Time
	ended   chan struct{}

	mu        sync.Mutex
	latest    fault
	offset    int64 // that the latest failed request asked for
	watchers  int
	stopProbe func()
}

// Outage returns the outage that the object is in, or nil.
func (o *Object) Outage() *Outage {
	outage := o.outage.Load()
	if outage == nil || time.Since(outage.noticed) < outageAfter {
		return nil
	}
	return outage
}

// OutageError returns the ErrOutage of a read that has waited since the given time. It
// returns nil unless the object, or the latest request to its host, is failing.
func (o *Object) OutageError(since time.Time) error {
	outage := o.outage.Load()
	if outage == nil {
		outage = o.host.failing.Load()
	}
	if outage == nil {
		return nil
	}
	outage.mu.Lock()
	defer outage.mu.Unlock()
	return gaveUp(since, outage.latest.cause)
}

// Watch keeps asking the server for the object until stop is called, and returns a channel
// that is closed when the outage ends. All watchers share one series of one-byte requests.
func (o *Outage) Watch() (ended <-chan struct{}, stop func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.watchers++
	if o.watchers == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		o.stopProbe = cancel
		go o.probe(ctx, o.offset, o.latest.notBefore)
	}
	return o.ended, o.unwatch
}

func (o *Outage) unwatch() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.watchers--
	if o.watchers == 0 {
		o.stopProbe()
	}
}

// probe has no deadline, since each watcher has its own.
func (o *Outage) probe(ctx context.Context, offset int64, notBefore time.Time) {
	const forever = 100 * 365 * 24 * time.Hour
	if err := backend.Sleep(ctx, time.Until(notBefore)); err != nil {
		return
	}
	s := &stream{object: o.object, ctx: ctx, pos: offset, end: offset + 1, patience: forever, hasRequested: true}
	// connect ends the outage. If it fails, the watchers' own reads will report the error.
	response, _ := s.connect(o.Since, nil)
	response.close()
}

// recordFault records that a request for an offset, first made at the given time, is failing.
func (o *Object) recordFault(offset int64, since time.Time, f fault) {
	outage := o.outage.Load()
	for outage == nil {
		begun := &Outage{Since: since, object: o, noticed: time.Now(), ended: make(chan struct{}), latest: f, offset: offset}
		o.outage.CompareAndSwap(nil, begun)
		outage = o.outage.Load()
	}
	o.host.failing.Store(outage)
	outage.mu.Lock()
	defer outage.mu.Unlock()
	outage.latest = f
	outage.offset = offset
}

func (o *Object) endOutage() {
	o.host.failing.Store(nil)
	outage := o.outage.Swap(nil)
	if outage != nil {
		close(outage.ended)
	}
}
