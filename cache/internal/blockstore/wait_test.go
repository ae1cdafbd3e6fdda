package blockstore

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/backend/mem"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/source"
)

func (f *fixture) beginOutage() { f.backend.Intercept(mem.Always(mem.Fault{Err: mem.ErrUnavailable})) }

// readDeferring reads as a front end does, and returns how often the read was deferred.
func (f *fixture) readDeferring(r Request) (deferrals int, err error) {
	r.Waiter = waiter(true)
	for ; ; deferrals++ {
		err := f.try(f.t.Context(), r)
		deferred, ok := errors.AsType[*Deferred](err)
		if !ok {
			return deferrals, err
		}
		deferred.Wait(f.t.Context())
		r.Resumes = deferred
	}
}

func TestADeferredReadOutlastsAnOutage(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.beginOutage()
		time.AfterFunc(timeout/2, func() { f.backend.Intercept(nil) })
		deferrals, err := f.readDeferring(f.request(0, sequential))
		if err != nil || deferrals == 0 || f.meter.Reads(meter.Source)+f.meter.Reads(meter.Memory) != 1 {
			t.Errorf("got %v after %d deferrals, and it was not counted once", err, deferrals)
		}
	})
}

func TestAStoreThatIsSlowToAnswerIsStillRead(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.backend.Inject(mem.Fault{Delay: 1200 * time.Millisecond}) // long enough to pass for an outage
		if _, err := f.readDeferring(f.request(0, sequential)); err != nil {
			t.Error(err)
		}
	})
}

func TestManyReadsWaitOneTimeoutAndARepeatDoesNotWait(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.beginOutage()
		began := time.Now()
		var readers sync.WaitGroup
		for i := range 200 {
			readers.Go(func() {
				for attempt := range 2 {
					_, err := f.readDeferring(f.request(i, shuffled))
					if took := time.Since(began); !errors.Is(err, source.ErrOutage) || took < timeout || took > timeout+time.Second {
						t.Errorf("attempt %d got %v after %v", attempt, err, took)
					}
				}
			})
		}
		readers.Wait()
		f.backend.Intercept(nil)
		f.read(f.request(0, shuffled))
	})
}

func TestAWaiterIsAskedOnlyOnAMiss(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		r := f.request(0, sequential)
		r.Waiter = waiter(false)
		deferred, ok := errors.AsType[*Deferred](f.try(t.Context(), r))
		if !ok || deferred.InOutage() || deferred.advice != sequential {
			t.Fatalf("got %+v", deferred)
		}
		f.wantFetched(0, 0)
		f.read(f.request(0, sequential))
		f.read(r)
	})
}

func TestACachedSampleDoesNotWaitForThePrefetchOfItsBlock(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		r := f.request(1, shuffled)
		r.Size = 100
		f.read(r)
		f.beginOutage()
		var prefetch sync.WaitGroup
		prefetch.Go(func() { f.ReadAhead(f.space.Block(0, 0)) })
		synctest.Wait()
		began := time.Now()
		f.read(r)
		if took := time.Since(began); took > 0 {
			t.Errorf("it took %v", took)
		}
		prefetch.Wait()
	})
}

func TestAFetchOutlivesTheReadThatStartedIt(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.backend.Inject(mem.Fault{Delay: 300 * time.Millisecond})
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if err := f.try(ctx, f.request(0, sequential)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		f.read(f.request(0, sequential))
		f.wantFetched(1, blockSize)
	})
}

func TestAnOptionalReadGivesUpSoon(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.beginOutage()
		r := f.request(0, shuffled)
		r.Optional = true
		for _, want := range []time.Duration{optionalTimeout, 0} { // the second read knows of the outage
			began := time.Now()
			if err := f.try(t.Context(), r); !errors.Is(err, errSlow) || time.Since(began) != want {
				t.Errorf("got %v after %v", err, time.Since(began))
			}
		}
	})
}

func TestInterruptEndsEveryWait(t *testing.T) {
	setup{}.run(t, func(t *testing.T, f *fixture) {
		f.beginOutage()
		time.AfterFunc(time.Second, f.Interrupt)
		began := time.Now()
		if err := f.try(t.Context(), f.request(0, sequential)); !errors.Is(err, context.Canceled) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
