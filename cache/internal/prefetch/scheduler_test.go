package prefetch

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachKindKeepsToItsLimitWhateverIsCancelled(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			limits := [kinds]int{1, 3, 8}
			s := newScheduler(limits)
			defer s.stop()
			rng := rand.New(rand.NewPCG(seed, 0))
			var running [kinds]atomic.Int64
			var submitted, finished atomic.Int64
			var submitters sync.WaitGroup
			for range 300 {
				k := kind(rng.IntN(int(kinds)))
				takes := time.Duration(rng.IntN(5)) * time.Millisecond
				ctx, cancel := context.WithTimeout(s.ctx, time.Duration(rng.IntN(40))*time.Millisecond)
				fetch := func() {
					if n := running[k].Add(1); n > int64(limits[k]) {
						t.Errorf("seed %d: %d fetches of kind %d", seed, n, k)
					}
					time.Sleep(takes)
					running[k].Add(-1)
					finished.Add(1)
				}
				submitters.Go(func() {
					defer cancel()
					if s.submit(ctx, k, func() func() { return fetch }) {
						submitted.Add(1)
					}
				})
			}
			submitters.Wait()
			s.running.Wait()
			for k, q := range s.queues {
				if q.active != 0 || len(q.waiting) != 0 {
					t.Errorf("seed %d: kind %d is left with %+v", seed, k, q)
				}
			}
			if n := submitted.Load(); n != finished.Load() || n == 0 || n == 300 {
				t.Errorf("seed %d: %d of 300 were submitted, and %d ran", seed, n, finished.Load())
			}
		})
	}
}

func TestTheBacklogKeepsEachWritersOrderAndDropsOnlyWhenFull(t *testing.T) {
	var b backlog
	for i := range backlogSize + 10 {
		b.push(observation{memberEnd: int64(i)})
	}
	for i := range backlogSize + 1 {
		o, ok := b.pop()
		if ok != (i < backlogSize) || ok && o.memberEnd != int64(i) {
			t.Fatalf("pop %d gave %v, %v", i, o, ok)
		}
	}

	const writers = 4
	var writing atomic.Int64
	writing.Store(writers)
	for w := range int64(writers) {
		go func() {
			defer writing.Add(-1)
			for i := range int64(20000) {
				o := observation{memberEnd: w}
				o.read.Start = i + 1
				b.push(o)
			}
		}()
	}
	var latest [writers]int64
	for writing.Load() > 0 {
		if o, ok := b.pop(); ok {
			if o.read.Start <= latest[o.memberEnd] {
				t.Fatalf("writer %d: %d came after %d", o.memberEnd, o.read.Start, latest[o.memberEnd])
			}
			latest[o.memberEnd] = o.read.Start
		}
	}
}
