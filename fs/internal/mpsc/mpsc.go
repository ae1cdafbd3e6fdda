// Package mpsc is a bounded queue with many producers and a single consumer. It takes no
// lock and never blocks, so it can be fed from the path of a read. It does not wake the consumer.
package mpsc

import "sync/atomic"

// A Queue is a ring of slots. A producer claims the slot at the tail, and then fills it.
type Queue[T any] struct {
	slots []slot[T]
	head  atomic.Int64 // how many values have been popped
	tail  atomic.Int64 // how many slots have been claimed
}

type slot[T any] struct {
	filled atomic.Bool
	value  T
}

// New returns a queue with room for size values.
func New[T any](size int) *Queue[T] { return &Queue[T]{slots: make([]slot[T], size)} }

// Push adds a value, or reports false if the queue is full.
func (q *Queue[T]) Push(value T) bool {
	size := int64(len(q.slots))
	for {
		tail := q.tail.Load()
		if tail-q.head.Load() >= size {
			return false
		}
		if q.tail.CompareAndSwap(tail, tail+1) {
			s := &q.slots[tail%size]
			s.value = value
			s.filled.Store(true)
			return true
		}
	}
}

// Pop removes the oldest value. It reports false if there is none, or if the Push of that
// value has not finished. Only one goroutine may call it at a time.
func (q *Queue[T]) Pop() (value T, ok bool) {
	s := &q.slots[q.head.Load()%int64(len(q.slots))]
	if !s.filled.Load() {
		return value, false
	}
	value = s.value
	s.filled.Store(false)
	q.head.Add(1)
	return value, true
}
