package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Loader reads a file for each sample as PyTorch's DataLoader does: workers take the
// batches in turn, each a few ahead, and an accelerator takes them in order.
type Loader struct {
	Workers, Prefetch, BatchSize, Epochs int64
	MaxSamples                           int64 // in an epoch; 0 for all
	Order                                Order
	Match, Plan                          string
	StepTime                             time.Duration
	NoIoctl                              bool
}

func (l *Loader) threads() int64 { return l.Workers + 1 }

func (l *Loader) run(ctx context.Context, s *session) error {
	files, err := l.prepare(ctx, s)
	if err != nil {
		return err
	}
	return l.epochs(ctx, s, files, nil)
}

// prepare finds the files, unless plans name them.
func (l *Loader) prepare(ctx context.Context, s *session) (files []string, err error) {
	if l.Order != Planned {
		files, err = s.findFiles(ctx, l.Match)
		if err != nil {
			return nil, err
		}
	}
	return files, s.dropCachesIfAsked()
}

// epochs runs all epochs. If checkpoints is set, it also reports the share of each in which one was being written.
func (l *Loader) epochs(ctx context.Context, s *session, files []string, checkpoints *stopwatch) error {
	for epoch := range l.Epochs {
		p := s.newPhase(fmt.Sprint("epoch ", epoch+1), 1+l.Workers)
		names, err := l.order(p, files, epoch)
		if err != nil {
			return err
		}
		if l.MaxSamples > 0 {
			names = names[:min(int64(len(names)), l.MaxSamples)]
		}
		before := checkpoints.read()
		if err := l.epoch(ctx, p, slices.Collect(slices.Chunk(names, int(l.BatchSize)))); err != nil {
			return err
		}
		overlap := checkpoints.read() - before
		reads, waits := p.tally("read"), p.tally("wait")
		waited := waits.seconds + p.tally("plan").seconds
		f := figures{"first_batch_seconds": waits.firstDone, "accelerator_wait_share": waited / p.spent.Seconds()}
		if checkpoints != nil {
			f["beside_checkpoints_share"] = min(overlap.Seconds()/p.spent.Seconds(), 1)
		}
		if err := p.finish(f.count(p, "samples", reads.items).count(p, "bytes", reads.bytes)); err != nil {
			return err
		}
	}
	return nil
}

// epoch runs one epoch. Worker 0 simulates the accelerator, and also loads if it is the only worker.
func (l *Loader) epoch(ctx context.Context, p *phase, batches [][]string) error {
	loaded := make([]chan time.Time, l.Workers)
	for i := range loaded {
		loaded[i] = make(chan time.Time, l.Prefetch-1) // a worker that waits to send holds one more
	}
	return p.together(ctx, func(ctx context.Context, w *worker) error {
		if w.id == 0 {
			return l.train(ctx, p, w, batches, loaded)
		}
		for i := w.id - 1; i < len(batches) && ctx.Err() == nil; i += len(loaded) {
			if err := l.load(ctx, p, w, batches[i]); err != nil {
				return err
			}
			select {
			case loaded[w.id-1] <- time.Now():
			case <-ctx.Done():
			}
		}
		return nil
	})
}

// train simulates the accelerator. It computes when each step ends and does not measure it, so a
// thread that wakes late adds nothing to a step.
func (l *Loader) train(ctx context.Context, p *phase, w *worker, batches [][]string, loaded []chan time.Time) error {
	free := p.resumed
	for i := 0; i < len(batches) && ctx.Err() == nil; i++ {
		var ready time.Time
		if len(loaded) > 0 {
			select {
			case ready = <-loaded[i%len(loaded)]:
			case <-ctx.Done():
			}
		} else {
			if err := l.load(ctx, p, w, batches[i]); err != nil {
				return err
			}
			ready = time.Now()
		}
		wait := max(ready.Sub(free), 0)
		w.noteSpan("wait", free, wait, int64(len(batches[i])), 0, "")
		free = free.Add(wait + l.StepTime)
		sleepUntil(ctx, free)
	}
	return nil
}

func (l *Loader) load(ctx context.Context, p *phase, w *worker, batch []string) error {
	batchBegan := time.Now()
	var bytes int64
	for _, name := range batch {
		began := time.Now()
		var got int64
		err := withFile(p.path(name), func(fd int, size int64) (err error) {
			if !l.NoIoctl {
				_, _ = unix.IoctlGetTermios(fd, unix.TCGETS) // no file is a terminal
			}
			// As Python does, it reads on until it is told of the end.
			got, err = w.read(ctx, fd, 0, size+1)
			if err == nil && got != size {
				err = errShort(got, size)
			}
			return err
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		w.note("read", began, 1, got, name)
		bytes += got
	}
	w.note("batch", batchBegan, int64(len(batch)), bytes, "")
	return nil
}
