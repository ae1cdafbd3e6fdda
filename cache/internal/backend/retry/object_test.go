package retry

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/mem"
)

const timeout = time.Minute

// A fixture is one opened object in a fake store.
type fixture struct {
	*Object
	t     *testing.T
	store *mem.Store
	data  []byte
	log   bytes.Buffer
}

// withObject runs a test on a fake clock.
func withObject(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, store: mem.New(), data: make([]byte, 300_000)}
		_, _ = rand.NewChaCha8([32]byte{}).Read(f.data)
		f.store.Put("a", f.data)
		host := NewHost("host", timeout, slog.New(slog.NewTextHandler(&f.log, nil)))
		stored := f.store.Object(backend.URL{Path: "/a"})
		info, err := host.Stat(t.Context(), stored)
		if err != nil {
			t.Fatal(err)
		}
		f.Object = host.Object(stored, info, new(backend.Counters))
		test(t, f)
	})
}

// read fails the test if it gets a wrong byte.
func (f *fixture) read(ctx context.Context, off, end int64) error {
	r := f.Range(ctx, off, end, timeout)
	defer r.Close()
	got, err := io.ReadAll(r)
	if !bytes.HasPrefix(f.data[off:end], got) || err == nil && int64(len(got)) != end-off {
		f.t.Errorf("the %d bytes read from %d to %d are wrong", len(got), off, end)
	}
	return err
}

func (f *fixture) reads() int { return len(f.store.Requests(mem.Read)) }

func TestOneFaultCostsOneRequestAndNoByteTwice(t *testing.T) {
	for _, fault := range []mem.Fault{
		{Err: mem.ErrUnavailable}, {Err: mem.ErrReset}, {Err: io.EOF}, {Stall: true},
		{After: 100_000, Err: mem.ErrReset}, {After: 100_000, Stall: true},
	} {
		withObject(t, func(t *testing.T, f *fixture) {
			f.store.Inject(fault)
			err := f.read(t.Context(), 0, f.Size())
			if err != nil || f.reads() != 2 || f.counters.Requests.Load() != 2 || f.counters.Retries.Load() != 1 {
				t.Errorf("%+v: %d requests, %d retries: %v", fault, f.reads(), f.counters.Retries.Load(), err)
			}
			if f.store.Bytes() != f.Size() {
				t.Errorf("%+v: %d bytes were sent", fault, f.store.Bytes())
			}
		})
	}
}

func TestRangesAreRightUnderRandomFaults(t *testing.T) {
	for seed := range uint64(40) {
		withObject(t, func(t *testing.T, f *fixture) {
			f.store.SetOptions(mem.Options{NoRanges: seed%4 == 0, Latency: 10 * time.Millisecond})
			dice := rand.New(rand.NewPCG(seed, 1))
			f.store.Intercept(func(mem.Request) mem.Fault {
				after := dice.Int64N(2) * dice.Int64N(50_000)
				faults := [8]mem.Fault{{After: after, Err: mem.ErrReset}, {After: after, Stall: true}, {Delay: time.Second}}
				return faults[dice.IntN(len(faults))]
			})
			rng := rand.New(rand.NewPCG(seed, 2))
			for range 20 {
				off := rng.Int64N(f.Size())
				if err := f.read(t.Context(), off, off+1+rng.Int64N(f.Size()-off)); err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
			}
		})
	}
}

func TestAReplacedObjectIsNeverSplicedIn(t *testing.T) {
	withObject(t, func(t *testing.T, f *fixture) {
		f.store.Inject(mem.Fault{After: 10_000, Stall: true})
		time.AfterFunc(time.Millisecond, func() { f.store.Put("a", make([]byte, f.Size())) })
		if err := f.read(t.Context(), 0, f.Size()); !errors.Is(err, backend.ErrChanged) {
			t.Errorf("got %v, want ErrChanged", err)
		}
	})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	withObject(t, func(t *testing.T, f *fixture) {
		f.store.Inject(mem.Fault{Err: &backend.Refusal{Err: errors.New("slow down"), Retryable: true, RetryAfter: 20 * time.Second}})
		start := time.Now()
		err := f.read(t.Context(), 0, 1)
		if err != nil || time.Since(start) < 20*time.Second || f.reads() != 2 {
			t.Errorf("%d requests in %v: %v", f.reads(), time.Since(start), err)
		}
		if !strings.Contains(f.log.String(), "host: slow down; trying again for up to 1m0s ([Config.Timeout])") {
			t.Errorf("the log is %q", &f.log)
		}
	})
}

func TestAHostThatIgnoresRangesIsNoticedAndForgiven(t *testing.T) {
	withObject(t, func(t *testing.T, f *fixture) {
		for _, noRanges := range []bool{true, false, true} {
			f.store.SetOptions(mem.Options{NoRanges: noRanges})
			if err := f.read(t.Context(), 200_000, 200_010); err != nil || f.Seeks() == noRanges {
				t.Errorf("NoRanges is %v and Seeks is %v: %v", noRanges, f.Seeks(), err)
			}
		}
		if strings.Count(f.log.String(), "does not serve ranges") != 1 {
			t.Errorf("the log is %q, want one warning", &f.log)
		}
	})
}

func TestBodiesThatAlwaysBreakBeforeTheRangeAreGivenUpOn(t *testing.T) {
	withObject(t, func(t *testing.T, f *fixture) {
		f.store.SetOptions(mem.Options{NoRanges: true, Latency: time.Millisecond})
		f.store.Intercept(mem.Always(mem.Fault{After: 1000, Err: mem.ErrReset}))
		if err := f.read(t.Context(), 2000, 3000); !errors.Is(err, ErrOutage) {
			t.Errorf("got %v, want ErrOutage", err)
		}
	})
}

func TestWithoutRetriesTriesOnce(t *testing.T) {
	for _, fault := range []mem.Fault{{Err: mem.ErrUnavailable}, {Stall: true}} {
		withObject(t, func(t *testing.T, f *fixture) {
			f.store.Inject(fault)
			if err := f.read(WithoutRetries(t.Context()), 0, 1); !errors.Is(err, ErrOutage) || f.reads() != 1 {
				t.Errorf("%+v: %d requests: %v", fault, f.reads(), err)
			}
		})
	}
}

func TestAReadEndsWithItsContext(t *testing.T) {
	withObject(t, func(t *testing.T, f *fixture) {
		f.store.Intercept(mem.Always(mem.Fault{Stall: true}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := f.read(ctx, 0, 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWatchersShareOneProbeThatEndsTheOutage(t *testing.T) {
	withObject(t, func(t *testing.T, f *fixture) {
		f.store.Intercept(mem.Always(mem.Fault{Err: mem.ErrUnavailable}))
		start := time.Now()
		_ = f.read(WithoutRetries(t.Context()), 500, 600)
		if f.Outage() != nil {
			t.Error("a single fault counts as an outage at once")
		}
		time.Sleep(outageAfter)
		outage := f.Outage()
		if outage == nil || !outage.Since.Equal(start) {
			t.Fatalf("the outage is %v", outage)
		}
		neighbour := f.host.Object(f.stored, f.version, f.counters)
		if neighbour.Outage() != nil || !errors.Is(neighbour.OutageError(start), mem.ErrUnavailable) {
			t.Error("another object of the host must have no outage, but may give up")
		}

		var ended <-chan struct{}
		for range 100 {
			var stop func()
			ended, stop = outage.Watch()
			defer stop()
		}
		time.Sleep(10 * timeout)
		f.store.Intercept(nil)
		<-ended
		probes := f.store.Requests(mem.Read)[1:]
		if len(probes) > int(10*timeout/(maxBackoff/2)) || probes[0] != (mem.Request{Op: mem.Read, Name: "a", Off: 500, End: 501}) {
			t.Errorf("%d probes such as %+v", len(probes), probes[0])
		}
		if f.Outage() != nil || f.OutageError(start) != nil {
			t.Error("the outage outlasts an answer")
		}
	})
}

func TestTheProbeStopsWithItsLastWatcher(t *testing.T) {
	withObject(t, func(t *testing.T, f *fixture) {
		f.store.Intercept(mem.Always(mem.Fault{Err: mem.ErrReset}))
		_ = f.read(t.Context(), 0, 1)
		_, stop := f.Outage().Watch()
		synctest.Wait()
		stop()
		before := f.reads()
		time.Sleep(timeout)
		if f.reads() != before {
			t.Errorf("%d probes had no watcher", f.reads()-before)
		}
	})
}

func TestALargeObjectOfUnknownSizeIsMeasuredBeforeItIsHeld(t *testing.T) {
	for size, requests := range map[int]int{maxUnmeasured: 1, maxUnmeasured + 1: 2} {
		withObject(t, func(t *testing.T, f *fixture) {
			f.store.Put("a", make([]byte, size))
			data, err := f.host.ReadUnsized(t.Context(), f.stored)
			if err != nil || len(data) != size || f.reads() != requests {
				t.Errorf("%d of %d bytes in %d requests: %v", len(data), size, f.reads(), err)
			}
		})
	}
}

func TestAnObjectThatAnEarlierServerOpenedWaitsOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mem.New()
		store.Put("a", []byte("data"))
		object := store.Object(backend.URL{Path: "/a"})
		discard := slog.New(slog.DiscardHandler)
		info, err := NewHost("store", time.Minute, discard).Stat(t.Context(), object)
		if err != nil {
			t.Fatal(err)
		}
		store.Intercept(mem.Always(mem.Fault{Err: mem.ErrReset}))
		time.AfterFunc(30*time.Second, func() { store.Intercept(nil) })
		body := NewHost("store", time.Minute, discard).Object(object, info, new(backend.Counters)).Range(t.Context(), 0, 4, time.Minute)
		defer body.Close()
		if data, err := io.ReadAll(body); string(data) != "data" {
			t.Errorf("got %q, %v", data, err)
		}
	})
}
