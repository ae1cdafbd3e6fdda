package bench

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"shardfs/cmd/results"
)

// A phase gathers calls in memory, so that writing them does not disturb it.
type phase struct {
	*session
	name      string
	workers   []*worker
	first     time.Duration // when it began
	resumed   time.Time     // when its latest timed part began
	spent     time.Duration
	committed time.Duration // spent at the last commit
}

// A worker is one thread's share of a phase.
type worker struct {
	id        int
	origin    time.Time
	calls     []results.Call
	buf       []byte
	committed int // how many calls it had at the last commit
}

func (s *session) newPhase(name string, workers int64) *phase {
	p := &phase{session: s, name: name, workers: make([]*worker, workers)}
	for id := range p.workers {
		p.workers[id] = &worker{id: id, origin: s.began}
	}
	return p
}

// note records a call that has just ended.
func (w *worker) note(operation string, began time.Time, items, bytes int64, path string) {
	w.noteSpan(operation, began, time.Since(began), items, bytes, path)
}

func (w *worker) noteSpan(operation string, began time.Time, took time.Duration, items, bytes int64, path string) {
	w.calls = append(w.calls, results.Call{
		Operation: operation, Worker: w.id, Start: began.Sub(w.origin), Took: took, Items: items, Bytes: bytes, Path: path,
	})
}

// together runs all workers at once, until one fails. The time counts for the phase.
func (p *phase) together(ctx context.Context, work func(context.Context, *worker) error) error {
	return p.timed(func() error {
		group, running := errgroup.WithContext(ctx)
		for _, w := range p.workers {
			group.Go(func() error { return work(running, w) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return ctx.Err()
	})
}

// each shares some numbered jobs out among the workers.
func (p *phase) each(ctx context.Context, jobs int64, do func(ctx context.Context, w *worker, job int64) error) error {
	var taken atomic.Int64
	return p.together(ctx, func(ctx context.Context, w *worker) error {
		for job := taken.Add(1) - 1; job < jobs && ctx.Err() == nil; job = taken.Add(1) - 1 {
			if err := do(ctx, w, job); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *phase) timed(do func() error) error {
	p.resumed = time.Now()
	if p.spent == 0 {
		p.first = p.resumed.Sub(p.began)
	}
	defer func() { p.spent += time.Since(p.resumed) }()
	return do()
}

// commit marks the end of a whole piece of work, such as one checkpoint.
func (p *phase) commit() {
	p.committed = p.spent
	for _, w := range p.workers {
		w.committed = len(w.calls)
	}
}

// rollBack drops the time and the calls since the last commit.
func (p *phase) rollBack() {
	p.spent = p.committed
	for _, w := range p.workers {
		w.calls = w.calls[:w.committed]
	}
}

// A tally adds up the calls of one operation.
type tally struct {
	calls, items, bytes, seconds float64
	firstDone                    float64 // seconds from the start of the phase to the first that had items
}

func (p *phase) tally(operation string) tally {
	t := tally{firstDone: math.Inf(1)}
	for _, w := range p.workers {
		for _, c := range w.calls {
			if c.Operation != operation {
				continue
			}
			t.calls++
			t.items += float64(c.Items)
			t.bytes += float64(c.Bytes)
			t.seconds += c.Took.Seconds()
			if c.Items > 0 {
				t.firstDone = min(t.firstDone, (c.Start + c.Took - p.first).Seconds())
			}
		}
	}
	return t
}

// figures are named as results.Phase says.
type figures map[string]float64

// count adds a total and its rate.
func (f figures) count(p *phase, what string, n float64) figures {
	f[what] = n
	f[what+"_per_second"] = n / p.spent.Seconds()
	return f
}

func (p *phase) finish(f figures) error {
	f["seconds"] = p.spent.Seconds()
	calls := make([][]results.Call, len(p.workers))
	for i, w := range p.workers {
		calls[i] = w.calls
	}
	p.Log.Info(fmt.Sprintf("%s took %.2f s", p.name, p.spent.Seconds()))
	return p.out.Add(p.name, f, calls...)
}
