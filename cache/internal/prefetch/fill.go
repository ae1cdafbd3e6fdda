package prefetch

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/extent"
)

type fillStore interface {
	// WantsFill reports whether a shuffle is better served by a fill than by exact reads.
	WantsFill() bool

	// Fill brings a chunk into the caches, if they have room to keep it. It returns retry if
	// that may work later: another mount is fetching the chunk, say, or the source is failing.
	Fill(chunk extent.Extent) (retry bool, err error)
}

const (
	// fillIdleTime is how long a fill goes on after the last shuffled read.
	fillIdleTime = 5 * time.Second

	// fillRetryPause comes before another pass over the chunks, if some had to be left.
	fillRetryPause = time.Second

	// wakeEvery is how many bytes of shuffled reads wake the filler once.
	wakeEvery = 64 << 10
)

// A filler streams all shards into the caches while the reads are shuffled. One large request
// then takes the place of many small ones.
type filler struct {
	scheduler *scheduler
	cfg       Config

	readsToIgnore atomic.Int64
	shuffledBytes atomic.Int64
	wake          chan struct{} // a shuffled read has happened

	oneAtATime sync.Mutex // held for a whole fill
	running    atomic.Bool
	progress   atomic.Int64
}

func startFiller(s *scheduler, cfg Config) *filler {
	f := &filler{scheduler: s, cfg: cfg, wake: make(chan struct{}, 1)}
	s.spawn(f.fillEachEpoch)
	return f
}

// noteShuffled takes the size of a shuffled read.
func (f *filler) noteShuffled(size int64) {
	if !f.cfg.Store.WantsFill() {
		return
	}
	if f.readsToIgnore.Load() > 0 {
		f.readsToIgnore.Add(-1)
		return
	}
	after := f.shuffledBytes.Add(size)
	before := after - size
	if before == 0 || before/wakeEvery != after/wakeEvery {
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
}

// awaitShuffle reports false if the scheduler stops first.
func (f *filler) awaitShuffle() bool {
	select {
	case <-f.wake:
		return true
	case <-f.scheduler.ctx.Done():
		return false
	}
}

// fillEachEpoch fills when a shuffle begins, and again each time that a dataset's worth has
// been read, in case some of it has been evicted.
func (f *filler) fillEachEpoch() {
	onShuffle := sync.OnceFunc(f.cfg.OnShuffle)
	var nextFillAt int64 // in shuffled bytes
	for f.awaitShuffle() {
		onShuffle()
		if f.shuffledBytes.Load() < nextFillAt {
			sleep(f.scheduler.ctx, 10*time.Millisecond) // or a fast shuffle would wake us all the time
			continue
		}
		nextFillAt = f.shuffledBytes.Load() + f.cfg.Content.End()
		f.oneAtATime.Lock()
		_ = f.fill(f.pauseWhenIdle()) // the reads will meet the same error
		f.oneAtATime.Unlock()
	}
}

// pauseWhenIdle returns a function that blocks while the shuffled reads have stopped.
func (f *filler) pauseWhenIdle() func() {
	lastRead := time.Now()
	return func() {
		if len(f.wake) == 0 && time.Since(lastRead) < fillIdleTime {
			return
		}
		f.running.Store(false)
		f.awaitShuffle()
		f.running.Store(true)
		lastRead = time.Now()
	}
}

func (f *filler) preload(done func(error)) {
	// The lock is taken here, since a shuffle's fill would hold it for as long as its readers pause.
	f.oneAtATime.Lock()
	f.scheduler.spawn(func() {
		defer f.oneAtATime.Unlock()
		err := f.fill(func() {})
		if f.scheduler.ctx.Err() == nil {
			done(err)
		}
	})
}

// fill passes over all chunks until none is left to retry, and calls beforeChunk before each.
// It returns the first error that a retry would not cure.
func (f *filler) fill(beforeChunk func()) error {
	f.running.Store(true)
	defer f.running.Store(false)
	throttle := newThrottle(f.cfg.MaxFill)
	var firstErr error
	for {
		retry, err := f.pass(throttle, beforeChunk)
		firstErr = cmp.Or(firstErr, err)
		if !retry || !sleep(f.scheduler.ctx, fillRetryPause) {
			return firstErr
		}
	}
}

func (f *filler) pass(throttle *throttle, beforeChunk func()) (retry bool, firstErr error) {
	var mu sync.Mutex // guards the results
	var fetches sync.WaitGroup
	fetch := func(chunk extent.Extent) {
		defer fetches.Done()
		again, err := f.cfg.Store.Fill(chunk)
		mu.Lock()
		defer mu.Unlock()
		retry = retry || again
		firstErr = cmp.Or(firstErr, err)
	}

	var passed int64
	for chunk := range f.cfg.Content.Chunks(0, f.cfg.Content.End()) {
		beforeChunk()
		f.scheduler.setLimit(fill, throttle.limitAt(time.Now(), f.cfg.Fetched()))
		started := f.scheduler.submit(f.scheduler.ctx, fill, func() func() {
			fetches.Add(1)
			return func() { fetch(chunk) }
		})
		if !started {
			break
		}
		passed += chunk.Size
		f.progress.Store(max(f.progress.Load(), passed))
	}
	fetches.Wait()
	return retry, firstErr
}
