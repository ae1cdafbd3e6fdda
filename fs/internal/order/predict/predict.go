// Package predict works out the order of a loader that knows nothing of shardfs, and has the
// tracker follow it. A prediction is only a hint about what to fetch. It never decides which
// bytes a name gives.
//
// Such an order is a list of files (package filelist) under a shuffle (package shuffle). The
// predictor keeps each thread's first reads that follow no known order (threads.go). While readers
// wait for storage, it tries the cheap guesses of package guess on those (recognise.go). If they
// fail and the dataset does not fit the caches, it runs a search of all seeds (search.go).
package predict

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/filelist"
	"shardfs/index"
)

// A Tracker is the part of order.Tracker that a predictor uses.
type Tracker interface {
	SetObserver(func(order.Read))
	Watch(order.Order)
	Forget(order.Order)
}

// Config is what a predictor needs.
type Config struct {
	Index   *index.Index
	Catalog *filelist.Catalog
	Tracker Tracker
	Log     *slog.Logger
	Kept    *keep.Store // remembers the predictions across a restart

	// Waited returns for how long, in all, some read has waited for storage.
	Waited func() time.Duration

	// CachedShare returns at most how much of the dataset the kernel has cached.
	CachedShare func() float64

	// PlansInUse reports whether some epoch plan has been opened.
	PlansInUse func() bool

	// FitsCaches says that the caches will soon hold the whole dataset, so that no search pays.
	FitsCaches bool

	// ScratchDir is for package scratch.
	ScratchDir string
}

// A Predictor watches the readers of one mount. It is safe for concurrent use.
type Predictor struct {
	cfg     Config
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	wake    chan struct{}

	// mu is taken for every read, by the tracker's goroutine. It is never held for long, nor
	// while the tracker is called.
	mu          sync.Mutex
	threads     map[int]*thread
	predictions []*prediction // the one that was made or confirmed last is at the end
	isPredicted bool          // the latest read that followed an order followed a predicted one
	problem     problem

	// Only the predictor's goroutine uses the rest.
	waits    waitWatch
	restEnds time.Time // no list is looked for before this
	searches searches
}

// New starts a predictor, which must be closed before the tracker is.
func New(cfg Config) *Predictor { return start(cfg, realSystem) }

func start(cfg Config, sys system) *Predictor {
	p := &Predictor{cfg: cfg, wake: make(chan struct{}, 1), threads: map[int]*thread{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.searches = searches{system: sys, spent: map[int]int{}}
	p.waits = waitWatch{waited: cfg.Waited, at: time.Now(), total: cfg.Waited()}
	p.recall()
	cfg.Tracker.SetObserver(p.observe)
	p.running.Go(p.run)
	return p
}

// Close ends all prediction.
func (p *Predictor) Close() {
	p.cfg.Tracker.SetObserver(nil)
	p.stop()
	p.running.Wait()
	p.searches.stop()
	for len(p.predictions) > 0 {
		p.release(p.predictions[0])
	}
}

func (p *Predictor) observe(read order.Read) {
	if read.Member.IsShardFile() {
		return
	}
	sample, inSample := p.cfg.Index.Samples(false).Number(read.Member)
	if !inSample {
		sample = -1
	}
	now := time.Now()

	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.threads[read.Thread]
	if t == nil {
		if len(p.threads) == maxThreads {
			// Most of them have read one file and ended.
			maps.DeleteFunc(p.threads, func(_ int, t *thread) bool { return t.dueAt == minSamples && t.samples < minSamples })
		}
		if len(p.threads) == maxThreads {
			return
		}
		t = &thread{id: read.Thread, dueAt: minSamples}
		p.threads[read.Thread] = t
	}
	t.note(read, sample, now)
	hasNews := p.notePredicted(t, read, now)
	if hasNews || t.isDue() || t.start != nil {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// stepPause is the least time between two looks at the threads.
const stepPause = 10 * time.Millisecond

func (p *Predictor) run() {
	tick := time.Tick(time.Second)
	for {
		select {
		case <-p.wake:
		case <-tick:
		case <-p.searches.done():
			p.endSearch()
		case <-p.ctx.Done():
			return
		}
		p.step()
		select {
		case <-time.After(stepPause):
		case <-p.ctx.Done():
		}
	}
}

func (p *Predictor) step() {
	p.mu.Lock()
	maps.DeleteFunc(p.threads, func(_ int, t *thread) bool { return time.Since(t.lastRead) > threadTimeout })
	isIdle := len(p.threads) == 0
	p.mu.Unlock()

	areWaiting := !isIdle && p.waits.areWaiting()
	if areWaiting {
		p.recognise()
	}
	p.steerSearch(areWaiting)
	p.dealByBatches()
	p.logNews()
}

// A waitWatch tells whether readers are waiting for storage.
type waitWatch struct {
	waited func() time.Duration

	at          time.Time // of the latest look
	total       time.Duration
	lastWaiting time.Time
}

// areWaiting reports whether some read waited for a tenth of the time between two recent looks.
func (w *waitWatch) areWaiting() bool {
	now := time.Now()
	total := w.waited()
	if total > w.total && total-w.total >= now.Sub(w.at)/10 {
		w.lastWaiting = now
	}
	w.at = now
	w.total = total
	return now.Sub(w.lastWaiting) < 2*time.Second
}
