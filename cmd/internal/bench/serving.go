package bench

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"
)

// Serving answers requests in micro-batches. A request is one small read, and a batch
// is answered after one step of its worker's accelerator.
type Serving struct {
	Workers, BatchSize, Requests, ReadSize int64
	Match                                  string
	HotFiles, HotRequests                  float64 // shares of all
	Rate                                   float64 // requests a second; 0 for as many as are answered
	HourlyPrice                            float64
	StepTime                               time.Duration
}

type request struct {
	name    string
	hot     bool
	place   float64       // in its file, from 0 to 1
	arrives time.Duration // if there is a rate
}

func (v *Serving) threads() int64 { return v.Workers }

func (v *Serving) run(ctx context.Context, s *session) error {
	files, err := s.findFiles(ctx, v.Match)
	if err != nil {
		return err
	}
	q := &queue{waiting: v.draw(s, files), most: int(v.BatchSize)}
	if err := s.dropCachesIfAsked(); err != nil {
		return err
	}
	p := s.newPhase("serving", v.Workers)
	q.opened = time.Now()
	err = p.together(ctx, func(ctx context.Context, w *worker) error {
		for batch := q.take(ctx); len(batch) > 0; batch = q.take(ctx) {
			if err := v.answer(ctx, p, w, batch, q.opened); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	batches := p.tally("batch")
	f := figures{
		"cold_start_seconds": batches.firstDone,
		"utilisation_share":  batches.calls * v.StepTime.Seconds() / float64(v.Workers) / p.spent.Seconds(),
	}.count(p, "requests", batches.items).count(p, "bytes", batches.bytes)
	if v.HourlyPrice > 0 {
		f["cost_per_million_requests"] = v.HourlyPrice / 3600 / f["requests_per_second"] * 1e6
	}
	return p.finish(f)
}

// draw makes up the requests. A hot file is always read at the same place.
func (v *Serving) draw(s *session, files []string) []request {
	rng := s.random(0)
	files = shuffled(files, rng)
	hot := int(math.Ceil(v.HotFiles * float64(len(files))))
	requests := make([]request, v.Requests)
	now := 0.0
	for i := range requests {
		r := &requests[i]
		r.hot = hot == len(files) || hot > 0 && rng.Float64() < v.HotRequests
		if r.hot {
			n := rng.IntN(hot)
			r.name = files[n]
			r.place = float64(n) / float64(hot)
		} else {
			r.name = files[hot+rng.IntN(len(files)-hot)]
			r.place = rng.Float64()
		}
		gap := rng.ExpFloat64() // drawn in any case, so that a rate changes no other choice
		if v.Rate > 0 {
			r.arrives = time.Duration(now * float64(time.Second))
			now += gap / v.Rate
		}
	}
	return requests
}

func (v *Serving) answer(ctx context.Context, p *phase, w *worker, batch []request, opened time.Time) error {
	taken := time.Now()
	var bytes int64
	for _, r := range batch {
		began := time.Now()
		var got int64
		err := withFile(p.path(r.name), func(fd int, size int64) (err error) {
			off := int64(r.place*float64(size/v.ReadSize)) * v.ReadSize
			want := min(v.ReadSize, size)
			got, err = w.read(ctx, fd, off, want)
			if err == nil && got < want {
				err = errShort(off+got, size)
			}
			return err
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		operation := "cold_read"
		if r.hot {
			operation = "hot_read"
		}
		w.note(operation, began, 1, got, r.name)
		bytes += got
	}
	w.note("fetch", taken, int64(len(batch)), bytes, "")
	sleepUntil(ctx, time.Now().Add(v.StepTime))
	w.note("batch", taken, int64(len(batch)), bytes, "")
	for _, r := range batch {
		// A stall must count for all the requests that it kept waiting.
		arrived := taken
		if v.Rate > 0 {
			arrived = opened.Add(r.arrives)
		}
		w.note("request", arrived, 1, 0, r.name)
	}
	return nil
}

type queue struct {
	mu      sync.Mutex
	opened  time.Time
	waiting []request
	most    int
}

// take waits for a request, and returns it with others that have arrived.
func (q *queue) take(ctx context.Context) (batch []request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil
	}
	sleepUntil(ctx, q.opened.Add(q.waiting[0].arrives))
	n := 0
	now := time.Since(q.opened)
	for n < min(q.most, len(q.waiting)) && q.waiting[n].arrives <= now && ctx.Err() == nil {
		n++
	}
	batch, q.waiting = q.waiting[:n], q.waiting[n:]
	return batch
}
