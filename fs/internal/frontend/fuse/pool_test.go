package fuse

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// All time in these tests passes on synctest's clock, which also fails a test
// that leaves a worker behind.

const testCores = 2

// A kernel queues requests for a pool, as the connection does.
type kernel struct {
	pool     *workerPool
	requests chan func()
	workers  atomic.Int32 // parked ones too
	serving  atomic.Int32
}

func withPool(t *testing.T, test func(*testing.T, *kernel)) {
	synctest.Test(t, func(t *testing.T) {
		k := &kernel{requests: make(chan func(), 10_000)}
		k.pool = newWorkerPool(testCores, k.work)
		k.pool.add()
		defer k.pool.wait()
		defer close(k.requests)
		test(t, k)
	})
}

func (k *kernel) work() {
	k.workers.Add(1)
	defer k.workers.Add(-1)
	for k.pool.ready() {
		serve, ok := <-k.requests
		if !ok {
			k.pool.stop()
			return
		}
		began := k.pool.begin()
		k.serving.Add(1)
		serve()
		k.serving.Add(-1)
		k.pool.finish(began)
	}
}

// send queues n requests and lets time pass.
func (k *kernel) send(n int, serve func(), wait time.Duration) {
	for range n {
		k.requests <- serve
	}
	time.Sleep(wait)
	synctest.Wait()
}

func fromMemory()  { time.Sleep(10 * time.Microsecond) }
func fromStorage() { time.Sleep(20 * time.Millisecond) }

func TestFastRequestsGetOneWorkerForEachCore(t *testing.T) {
	withPool(t, func(t *testing.T, k *kernel) {
		k.send(2000, fromMemory, time.Second)
		if workers := k.workers.Load(); workers != testCores || len(k.requests) > 0 {
			t.Errorf("%d workers, %d requests left", workers, len(k.requests))
		}
	})
}

func TestSlowRequestsAreServedSideBySideAndThenThePoolShrinks(t *testing.T) {
	withPool(t, func(t *testing.T, k *kernel) {
		for round := range 3 {
			k.send(40, fromStorage, 15*time.Millisecond)
			if serving := k.serving.Load(); serving != 40 {
				t.Errorf("round %d: %d of 40 requests are being served", round, serving)
			}
			time.Sleep(time.Second)
			for range 1000 {
				k.send(1, fromMemory, time.Millisecond)
			}
			if active := k.pool.active.Load(); active > testCores {
				t.Errorf("round %d: %d workers stay active for fast requests", round, active)
			}
			if workers := k.workers.Load(); workers != testCores+maxParked {
				t.Errorf("round %d: %d workers are left, want %d", round, workers, testCores+maxParked)
			}
		}
	})
}

func TestWorkersThatFinishTogetherLeaveAWholePool(t *testing.T) {
	withPool(t, func(t *testing.T, k *kernel) {
		for round := range 500 {
			release := make(chan struct{})
			k.send(40, func() { <-release }, 50*time.Millisecond)
			close(release)
			for range maxPressure + 2*testCores {
				k.send(1, func() {}, 0)
			}
			if active, workers := k.pool.active.Load(), k.workers.Load(); active != testCores || workers != testCores+maxParked {
				t.Fatalf("round %d: %d of %d workers are active, want %d of %d", round, active, workers, testCores, testCores+maxParked)
			}
		}
	})
}

func TestStuckRequestsHoldUpNoOthersUntilThePoolIsFull(t *testing.T) {
	withPool(t, func(t *testing.T, k *kernel) {
		release := make(chan struct{})
		stuck := func() { <-release }
		k.send(maxWorkers-1, stuck, 0)
		k.send(10, fromMemory, time.Second)
		if len(k.requests) > 0 {
			t.Errorf("%d requests wait behind the stuck ones", len(k.requests))
		}
		k.send(maxWorkers, stuck, time.Second)
		if serving := k.serving.Load(); serving != maxWorkers {
			t.Errorf("%d requests are being served, want %d", serving, maxWorkers)
		}
		close(release)
		if synctest.Wait(); len(k.requests) > 0 {
			t.Errorf("%d requests are never served", len(k.requests))
		}
	})
}

func TestNoWorkerIsStartedWhileOneWaitsForACore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newWorkerPool(testCores, func() {})
		defer p.wait()
		defer p.stop()
		p.pressure.Store(maxPressure)
		p.starting.Store(1)
		for range 10 {
			p.ready()
			p.finish(p.begin())
		}
		if started := p.active.Load(); started != 0 {
			t.Errorf("%d more were started", started)
		}
	})
}
