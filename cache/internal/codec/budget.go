package codec

import (
	"context"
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
	spares []*zstd.Decoder
}

const (
	// decoderSize is what a decoder takes beside its window.
	decoderSize = 1 << 20

	// Only one spare decoder may have more than smallWindow.
	maxSpares   = 3
	smallWindow = 4 << 20
)

// NewBudget returns a budget of size bytes.
func NewBudget(size int64) *Budget { return &Budget{size: size, free: semaphore.NewWeighted(size)} }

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

func (b *Budget) take(ctx context.Context, window int64) (l *lease, err error) {
	l = &lease{budget: b, window: window}
	if !b.free.TryAcquire(l.weight()) {
		b.waiting.Add(1)
		defer b.waiting.Add(-1)
		if b.Reclaim != nil {
			b.Reclaim()
		}
		if err := b.free.Acquire(ctx, l.weight()); err != nil {
			return nil, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := len(b.spares) - 1; n >= 0 {
		l.zstd, b.spares[n], b.spares = b.spares[n], nil, b.spares[:n]
		return l, nil
	}
	// With a concurrency of 1 it starts no goroutine, and needs no Close.
	l.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		panic(err) // the options are constant
	}
	return l, nil
}

func (l *lease) end() {
	if l == nil {
		return
	}
	b := l.budget
	_ = l.zstd.Reset(nil) // it fails only after Close
	b.mu.Lock()
	if len(b.spares) == 0 || len(b.spares) < maxSpares && l.window <= smallWindow {
		b.spares = append(b.spares, l.zstd)
	}
	b.mu.Unlock()
	b.free.Release(l.weight())
}
