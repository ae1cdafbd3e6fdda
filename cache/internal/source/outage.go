package source

import (
	"context"
	"sync"
	"time"
)

// outageAfter is how long the requests for an object must fail before that counts as
// an outage. A single fault is over sooner.
const outageAfter = 250 * time.Millisecond

// An Outage is a period in which every request for one object fails or stalls. It ends
// with the first answer that is not a passing fault.
type Outage struct {
	// Since is when the first of the failed requests was made.
	Since time.Time

	object  *object
	noticed time.Time
	ended   chan struct{}

	mu        sync.Mutex
	latest    fault
	offset    int64 // that the latest failed request asked for
	watchers  int
	stopProbe func()
}

// A fault is one failed or stalled attempt at a request.
type fault struct {
	cause     error
	notBefore time.Time // from the server's Retry-After
}

func (o *object) Outage() *Outage {
	outage := o.outage()
	if outage == nil || time.Since(outage.noticed) < outageAfter {
		return nil
	}
	return outage
}

func (o *object) GiveUp(since time.Time) error {
	outage := o.outage()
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
	if sleep(ctx, time.Until(notBefore)) != nil {
		return
	}
	s := &stream{object: o.object, ctx: ctx, pos: offset, end: offset + 1, patience: forever, begun: true}
	reply, _ := s.connect(o.Since, nil) // it ends the outage; the watchers' own reads meet any error
	reply.release()
}

func (o *object) outage() *Outage {
	found, _ := o.host.outages.Load(o)
	outage, _ := found.(*Outage)
	return outage
}

// noteFault records that a request for an offset, made at the given time, is failing.
func (o *object) noteFault(offset int64, since time.Time, f fault) {
	begun := &Outage{Since: since, object: o, noticed: time.Now(), ended: make(chan struct{}), latest: f, offset: offset}
	found, _ := o.host.outages.LoadOrStore(o, begun)
	outage := found.(*Outage)
	o.host.failing.Store(outage)
	outage.mu.Lock()
	defer outage.mu.Unlock()
	outage.latest = f
	outage.offset = offset
}

// noteAnswer records that a request has succeeded, or has failed for good.
func (o *object) noteAnswer() {
	o.host.failing.Store(nil)
	found, ok := o.host.outages.LoadAndDelete(o)
	if ok {
		close(found.(*Outage).ended)
	}
}

type noRetriesKey struct{}

// WithoutRetries returns a context whose reads give up, with ErrOutage, as soon as one
// request fails or stalls.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, noRetriesKey{}, true)
}

func mayRetry(ctx context.Context) bool { return ctx.Value(noRetriesKey{}) == nil }
