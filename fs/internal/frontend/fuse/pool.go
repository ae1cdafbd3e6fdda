package fuse

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxWorkers bounds the requests that are served at once, and so their buffers.
	maxWorkers = 128

	// maxParked workers are kept for the next burst. The rest end, and free their buffers.
	maxParked = 8

	// A request is slow if it takes longer than any that is served from memory.
	slowRequest = 300 * time.Microsecond

	// stallCheck is how long all workers may be stuck before one is added.
	stallCheck = 2 * time.Millisecond

	// Pressure measures how many recent requests were slow. Each slow one adds slowCost, and each
	// fast one takes off 1. A worker that is merely preempted now and then stays below highPressure.
	slowCost     = 16
	highPressure = 3 * slowCost
	maxPressure  = 16 * slowCost
)

// A workerPool decides how many workers there are. While requests are served from
// memory, one for each core is best: a busy worker finds the next request
// waiting, where an idle one would have to be woken for it. While requests wait
// for storage, there is always one more worker than there are requests.
//
// A request uses only the atomic fields. The mutex is taken when the number of workers
// changes, where it keeps that number exact, so a steady load from memory never takes it.
type workerPool struct {
	cores   int32
	work    func()
	created time.Time

	active   atomic.Int32 // workers that are neither parked nor ended; changed under mu
	waiting  atomic.Int32 // workers that wait for a request
	starting atomic.Int32 // added, but not yet running; any more would only queue for a core
	pressure atomic.Int32
	finished atomic.Bool // some request has finished since the watchdog was armed
	armed    atomic.Bool
	watchdog *time.Timer

	mu      sync.Mutex    // held to start, park, wake or stop workers
	parked  int           // workers that wait on unpark
	unpark  chan struct{} // buffered, as a worker counts as parked before it listens
	stopped chan struct{}
	running sync.WaitGroup
}

// newWorkerPool returns a pool with no workers yet. Each runs work, which calls ready,
// begin and finish for every request.
func newWorkerPool(cores int, work func()) *workerPool {
	p := &workerPool{cores: int32(cores), work: work, created: time.Now()}
	p.unpark = make(chan struct{}, maxWorkers)
	p.stopped = make(chan struct{})
	p.watchdog = time.AfterFunc(time.Hour, p.checkStall)
	return p
}

// add wakes a parked worker, or starts a new one.
func (p *workerPool) add() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isStopped() || p.active.Load() == maxWorkers {
		return
	}
	p.active.Add(1)
	p.starting.Add(1)
	if p.parked > 0 {
		p.parked--
		p.unpark <- struct{}{}
		return
	}
	p.running.Go(func() {
		p.starting.Add(-1)
		p.work()
	})
}

// startFailed is called by a worker that cannot start. The watchdog then tries another.
func (p *workerPool) startFailed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active.Add(-1)
	p.arm()
}

// ready is called before a worker waits for a request. It parks a worker that is
// not needed, and reports false to one that is to end.
func (p *workerPool) ready() bool {
	if p.hasTooMany() && !p.park() {
		return false
	}
	p.waiting.Add(1)
	return true
}

func (p *workerPool) hasTooMany() bool {
	spare := int32(0)
	if p.pressure.Load() >= highPressure {
		spare = p.cores
	}
	return p.active.Load() > p.cores && p.waiting.Load() > spare
}

// park blocks a worker until it is needed again, or returns false if it is to end.
func (p *workerPool) park() bool {
	p.mu.Lock()
	// Workers that finish together all see too many, though only some are to go.
	if !p.hasTooMany() {
		p.mu.Unlock()
		return true
	}
	p.active.Add(-1)
	if p.parked == maxParked {
		p.mu.Unlock()
		return false
	}
	p.parked++
	p.mu.Unlock()

	select {
	case <-p.unpark:
		p.starting.Add(-1)
		return true
	case <-p.stopped:
		return false
	}
}

// begin is called when a worker has a request. If no other is left to take the next, it may add one.
func (p *workerPool) begin() time.Duration {
	if p.waiting.Add(-1) == 0 {
		if p.starting.Load() == 0 && (p.active.Load() < p.cores || p.pressure.Load() >= highPressure) {
			p.add()
		}
		p.arm()
	}
	return time.Since(p.created)
}

// finish returns how long the request took.
func (p *workerPool) finish(began time.Duration) time.Duration {
	took := time.Since(p.created) - began
	if !p.finished.Load() {
		p.finished.Store(true)
	}
	// Updates that race lose a step, which does no harm.
	pressure := p.pressure.Load()
	if took > slowRequest {
		p.pressure.Store(min(pressure+slowCost, maxPressure))
	} else if pressure > 0 {
		p.pressure.Store(pressure - 1)
	}
	return took
}

// arm starts the watchdog, unless that is running.
func (p *workerPool) arm() {
	if !p.armed.Load() && !p.armed.Swap(true) {
		p.finished.Store(false)
		p.watchdog.Reset(stallCheck)
	}
}

// checkStall is the watchdog. While all workers are busy, it adds one whenever no request has
// finished for stallCheck.
func (p *workerPool) checkStall() {
	stalled := !p.finished.Load()
	p.armed.Store(false)
	if p.isStopped() || p.waiting.Load() > 0 {
		return
	}
	if stalled {
		p.pressure.Store(max(p.pressure.Load(), highPressure+slowCost))
		p.add()
	}
	p.arm()
}

// stop ends the parked workers, and lets no new one start.
func (p *workerPool) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isStopped() {
		close(p.stopped)
	}
}

func (p *workerPool) isStopped() bool {
	select {
	case <-p.stopped:
		return true
	default:
		return false
	}
}

// wait returns when all workers have ended.
func (p *workerPool) wait() {
	<-p.stopped
	p.running.Wait()
	p.watchdog.Stop()
}
