package scratch

import "iter"

// bucketSpan is how many positions share a bucket. Their part of an array fits a processor's cache.
const bucketSpan = 1 << 16

// Buckets collects items that each concern one position of a large array, and
// hands them back so that those of nearby positions come together.
type Buckets[T any] struct{ lists []*List[T] }

// NewBuckets returns empty buckets for the positions from 0 to below n.
func NewBuckets[T any](a *Arena, n uint64) Buckets[T] {
	lists := make([]*List[T], n/bucketSpan+1)
	for i := range lists {
		lists[i] = NewList[T](a)
	}
	return Buckets[T]{lists}
}

// Add adds an item.
func (b Buckets[T]) Add(position uint64, item T) { b.lists[position/bucketSpan].Append(item) }

// All yields the items. Those of one position keep the order in which they were added.
func (b Buckets[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, list := range b.lists {
			for _, item := range list.All() {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// A Scatter fills an array whose values come in any order.
type Scatter[T any] struct {
	arena   *Arena
	length  uint64
	pending Buckets[placed[T]]
}

type placed[T any] struct {
	position uint64
	value    T
}

// NewScatter starts an array of n zero values.
func NewScatter[T any](a *Arena, n uint64) *Scatter[T] {
	return &Scatter[T]{a, n, NewBuckets[placed[T]](a, n)}
}

// Set gives a position its value.
func (s *Scatter[T]) Set(position uint64, value T) {
	s.pending.Add(position, placed[T]{position, value})
}

// Array returns the array.
func (s *Scatter[T]) Array() []T {
	array := Make[T](s.arena, int(s.length))
	for p := range s.pending.All() {
		array[p.position] = p.value
	}
	return array
}
