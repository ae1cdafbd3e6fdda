package bench

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Mixed lists a tree, and then loads it while checkpoints are written elsewhere.
type Mixed struct {
	Listing       Listing
	Loader        Loader
	Checkpoint    Checkpoint
	CheckpointDir string
	Interval      time.Duration // between one checkpoint's end and the next one's start
}

func (m *Mixed) threads() int64 { return m.Loader.threads() + m.Checkpoint.threads() }

func (m *Mixed) run(ctx context.Context, s *session) (err error) {
	k, err := m.Checkpoint.open(s, m.CheckpointDir, math.MaxInt64)
	if err != nil {
		return err
	}
	defer func() { err = k.close(err) }()
	m.Listing.Workers = max(m.Loader.Workers, 1)
	if err := m.Listing.run(ctx, s); err != nil {
		return err
	}
	files, err := m.Loader.prepare(ctx, s)
	if err != nil {
		return err
	}
	var saving stopwatch
	group, ctx := errgroup.WithContext(ctx)
	loading, loaded := context.WithCancel(ctx)
	group.Go(func() error {
		defer loaded()
		return m.Loader.epochs(ctx, s, files, &saving)
	})
	group.Go(func() error {
		for { // one that has begun is finished
			if err := saving.time(func() error { return k.save(ctx) }); err != nil {
				return err
			}
			if err := k.retain(ctx); err != nil {
				return err
			}
			sleepUntil(loading, time.Now().Add(m.Interval))
			if loading.Err() != nil {
				return nil
			}
		}
	})
	return group.Wait()
}

// A stopwatch can be read while it runs. A nil one reads 0.
type stopwatch struct {
	mu      sync.Mutex
	earlier time.Duration
	since   time.Time // zero while it stands
}

func (s *stopwatch) time(do func() error) error {
	s.mu.Lock()
	s.since = time.Now()
	s.mu.Unlock()
	err := do()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.earlier += time.Since(s.since)
	s.since = time.Time{}
	return err
}

func (s *stopwatch) read() time.Duration {
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since.IsZero() {
		return s.earlier
	}
	return s.earlier + time.Since(s.since)
}
