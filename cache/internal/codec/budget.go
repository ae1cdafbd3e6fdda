package codec

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"
)

// A Budget bounds the memory of the zstd decoders that are open at once. One
// whose window exceeds it runs alone.
type Budget struct {
	size    int64
	free    *semaphore.Weighted
	waiting atomic.Int32

	// Reclaim, if set, is called before a wait. It should close idle readers.
	Reclaim func()

	mu     sync.Mutex
	spares []*lease        // ended, and kept for their decoders
	waits  context.Context // fail ends it, and with it the waits that have begun
	fail   context.CancelCauseFunc
}

const (
	// decoderSize is what a decoder takes beside its window.
	decoderSize = 1 << 20

	// Up to maxSpares decoders are kept for reuse, and one more whose window exceeds
	// smallWindow. The large one is never given a small frame: a large frame would then
	// find it taken, and allocate a second large window.
	maxSpares   = 3
	smallWindow = 4 << 20
)

// NewBudget returns a budget of size bytes.
func NewBudget(size int64) *Budget {
	b := &Budget{size: size, free: semaphore.NewWeighted(size)}
	b.waits, b.fail = context.WithCancelCause(context.Background())
	return b
}

// A waitError is why a reader got no decoder.
type waitError struct{ error }

func (e waitError) Unwrap() error { return e.error }

// FailWaits fails the readers that are waiting for a decoder. In an outage they would
// otherwise get one in turn, and each wait out a whole timeout with it.
func (b *Budget) FailWaits(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fail(waitError{cause})
	b.waits, b.fail = context.WithCancelCause(context.Background())
}

// Size returns the budget's bytes.
func (b *Budget) Size() int64 { return b.size }

// Short reports whether a reader is waiting for another to be closed.
func (b *Budget) Short() bool { return b.waiting.Load() > 0 }

// Trim lets go of the decoders that are kept for reuse.
func (b *Budget) Trim() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spares = nil
}

// A lease is a decoder and its part of a budget.
type lease struct {
	budget *Budget
	window int64
	zstd   *zstd.Decoder
}

func (l *lease) weight() int64 { return min(l.window+decoderSize, l.budget.size) }

func (l *lease) isLarge() bool { return l.window > smallWindow }

func (b *Budget) take(ctx context.Context, window int64) (l *lease, err error) {
	l = &lease{budget: b, window: window}
	if !b.free.TryAcquire(l.weight()) {
		if err := b.await(ctx, l.weight()); err != nil {
			return nil, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.spares, func(spare *lease) bool { return spare.isLarge() == l.isLarge() })
	if i >= 0 {
		l.zstd = b.spares[i].zstd
		b.spares = slices.Delete(b.spares, i, i+1)
		return l, nil
	}
	// With a concurrency of 1 it starts no goroutine, and needs no Close.
	l.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		panic(err) // the options are constant
	}
	return l, nil
}

func (b *Budget) await(ctx context.Context, weight int64) error {
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	b.mu.Lock()
	waits := b.waits
	b.mu.Unlock()
	if b.Reclaim != nil {
		b.Reclaim()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(waits, cancel)
	defer stop()
	err := b.free.Acquire(ctx, weight)
	if err == nil && waits.Err() != nil {
		b.free.Release(weight)
	}
	return cmp.Or(context.Cause(waits), err)
}

func (l *lease) end() {
	if l == nil {
		return
	}
	b := l.budget
	_ = l.zstd.Reset(nil) // it fails only after Close
	b.mu.Lock()
	keep := len(b.spares) < maxSpares
	if l.isLarge() {
		keep = !slices.ContainsFunc(b.spares, (*lease).isLarge)
	}
	if keep {
		b.spares = append(b.spares, l)
	}
	b.mu.Unlock()
	b.free.Release(l.weight())
}
