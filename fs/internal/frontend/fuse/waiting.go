package fuse

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"shardfs/cache"
)

// A request that needs remote storage waits in one of two ways.
//
// While the storage works, it waits in a slot: it keeps its worker and its buffers. When
// no slot is free, or the storage is in an outage, the cache defers the read instead. The
// request then keeps only a copy of its message and a goroutine, and is served again later.
// So however many readers wait, there are workers for the requests that need no storage.

const (
	// waitSlots and maxPushes together leave a quarter of the workers free.
	waitSlots = maxWorkers / 2

	// maxRemoteBackground is how many read-ahead requests the kernel may have unanswered in
	// a mount of remote shards. It holds back any more, even those of cached files.
	maxRemoteBackground = 4096

	// readerCheck is how often the readers of waiting requests are looked at.
	readerCheck = 200 * time.Millisecond
)

var (
	// errReaderEnded ends the wait of a request that nobody wants any more.
	errReaderEnded = errors.New("the reader has been killed")

	errStopped = errors.New("the mount has ended")
)

// A waiter is a request that waits for storage, in a slot or deferred.
type waiter struct {
	thread int // of the reader; 0 if it is in a PID namespace that we cannot see
	since  time.Time
	ctx    context.Context
	cancel context.CancelCauseFunc

	inOutage atomic.Bool
}

// waiters holds the requests that wait for storage, and ends those of killed readers.
//
// The kernel keeps a killed reader alive until its request is answered. It would tell us of
// a signal with FUSE_INTERRUPT, but only of the first, and not whether that is fatal. So
// the readers are polled. A cached read never comes here.
type waiters struct {
	slots chan struct{}
	state func(thread int) threadState

	mu      sync.Mutex
	all     map[*waiter]struct{}
	stopped bool
	added   chan struct{} // wakes watch
}

func newWaiters(state func(thread int) threadState) *waiters {
	return &waiters{slots: make(chan struct{}, waitSlots), state: state, all: map[*waiter]struct{}{}, added: make(chan struct{}, 1)}
}

func (ws *waiters) add(ctx context.Context, cancel context.CancelCauseFunc, thread int) *waiter {
	w := &waiter{thread: thread, since: time.Now(), ctx: ctx, cancel: cancel}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.stopped {
		w.cancel(errStopped)
	}
	ws.all[w] = struct{}{}
	select {
	case ws.added <- struct{}{}:
	default:
	}
	return w
}

func (ws *waiters) remove(w *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.all, w)
}

// tryTakeSlot never overtakes a request that is waiting in takeSlot.
func (ws *waiters) tryTakeSlot() bool {
	select {
	case ws.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

// takeSlot reports false if the request has been cancelled.
func (ws *waiters) takeSlot(w *waiter) bool {
	if w.ctx.Err() != nil {
		return false
	}
	select {
	case ws.slots <- struct{}{}:
		return true
	case <-w.ctx.Done():
		return false
	}
}

func (ws *waiters) releaseSlot() { <-ws.slots }

// watch cancels the requests of killed readers until stop is closed, and then all others.
func (ws *waiters) watch(stop <-chan struct{}) {
	defer ws.cancelAll()
	for {
		select {
		case <-ws.added:
		case <-stop:
			return
		}
		for pause := readerCheck; ws.count() > 0; {
			select {
			case <-time.After(pause):
			case <-stop:
				return
			}
			began := time.Now()
			ws.cancelUnwanted()
			// Thousands of readers take a while to look at.
			pause = min(max(readerCheck, 20*time.Since(began)), time.Second)
		}
	}
}

func (ws *waiters) count() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.all)
}

// cancelUnwanted cancels the requests of killed readers. That fails no other reader: one that
// was waiting for the same pages finds them unread, and sends a request of its own.
func (ws *waiters) cancelUnwanted() {
	var slow []*waiter
	ws.mu.Lock()
	for w := range ws.all {
		if w.thread != 0 && time.Since(w.since) >= readerCheck {
			slow = append(slow, w)
		}
	}
	ws.mu.Unlock()
	for _, w := range slow {
		state := ws.state(w.thread)
		// Read-ahead outlives its reader, who may have asked for it on behalf of others. It
		// is dropped only in an outage, where a later reader would inherit its deadline.
		if state == threadDying || state == threadGone && w.inOutage.Load() {
			w.cancel(errReaderEnded)
		}
	}
}

func (ws *waiters) cancelAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.stopped = true
	for w := range ws.all {
		w.cancel(errStopped)
	}
}

// MayWait makes the worker the cache.Waiter of the request that the worker is serving.
func (w *worker) MayWait() bool {
	if w.waiter == nil {
		w.waiter = w.waiters.add(w.ctx, w.cancel, int(at[gofuse.InHeader](w.in).Pid))
	}
	if !w.hasSlot {
		w.hasSlot = w.waiters.tryTakeSlot()
	}
	return w.hasSlot
}

// endWait is called after a request that has needed remote storage. It gives up the
// worker's slot, and hands a deferred request to a goroutine.
func (w *worker) endWait(request []byte) {
	if w.hasSlot {
		w.waiters.releaseSlot()
	}
	if w.deferred == nil {
		w.waiters.remove(w.waiter)
	} else {
		r := deferredRequest{message: slices.Clone(request), waiter: w.waiter, until: w.deferred}
		s := w.server
		s.resuming.Go(func() { s.resume(r) })
	}
	w.waiter = nil
	w.hasSlot = false
	w.deferred = nil
	w.resumes = nil
	w.renewContext()
}

// renewContext gives the worker a new context. Requests share one until one of them waits and
// takes it along, so that a cached read allocates none.
func (w *worker) renewContext() {
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
}

type deferredRequest struct {
	message []byte
	waiter  *waiter
	until   deferral
}

// A deferral is a *cache.Deferred, or the scan of a shard.
type deferral interface{ Wait(ctx context.Context) }

// resume waits until a request is worth another attempt, and serves it in a slot.
func (s *server) resume(r deferredRequest) {
	read, isRead := r.until.(*cache.Deferred)
	r.waiter.inOutage.Store(isRead && read.InOutage())
	r.until.Wait(r.waiter.ctx)
	if !s.waiters.takeSlot(r.waiter) {
		s.abandon(r, context.Cause(r.waiter.ctx))
		return
	}
	w, err := s.borrowWorker()
	if err != nil {
		s.waiters.releaseSlot()
		s.abandon(r, err)
		return
	}
	defer s.returnWorker(w)
	w.waiter = r.waiter
	w.ctx = r.waiter.ctx
	w.hasSlot = true
	w.resumes = read
	request := w.load(r.message)
	size, status := w.dispatch(request)
	w.finish(request, size, status, time.Since(r.waiter.since))
}

// abandon answers a deferred request with an error.
func (s *server) abandon(r deferredRequest, cause error) {
	s.waiters.remove(r.waiter)
	s.replyError(at[gofuse.InHeader](r.message).Unique, s.adapter.fail(cause))
}

// borrowWorker returns a worker that is not in the pool. The caller must have a slot.
func (s *server) borrowWorker() (*worker, error) {
	select {
	case w := <-s.spareWorkers:
		return w, nil
	default:
		return newWorker(s)
	}
}

func (s *server) returnWorker(w *worker) {
	select {
	case s.spareWorkers <- w:
	default:
		w.close()
	}
}

// closeSpareWorkers is called when no request is left.
func (s *server) closeSpareWorkers() {
	close(s.spareWorkers)
	for w := range s.spareWorkers {
		w.close()
	}
}
