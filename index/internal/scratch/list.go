package scratch

import (
	"iter"
	"math/bits"
)

// The first two blocks of a list have 1<<firstBlockBits items, and each later one twice as many
// as the one before, up to 1<<lastBlockBits.
const (
	firstBlockBits = 4
	lastBlockBits  = 16
)

// A List is a sequence that grows at its end. Its items never move.
type List[T any] struct {
	arena  *Arena
	blocks [][]T
	length int
}

// NewList returns an empty list.
func NewList[T any](a *Arena) *List[T] { return &List[T]{arena: a} }

// Len returns the number of items.
func (l *List[T]) Len() int { return l.length }

// locate returns the block that holds item i, and the item's place there.
func locate(i int) (block, place int) {
	const growingBlocks = lastBlockBits - firstBlockBits
	if i >= 1<<lastBlockBits {
		return growingBlocks + i>>lastBlockBits, i & (1<<lastBlockBits - 1)
	}
	block = bits.Len(uint(i) >> firstBlockBits)
	if block == 0 {
		return 0, i
	}
	return block, i - 1<<(firstBlockBits+block-1)
}

// At returns item i.
func (l *List[T]) At(i int) *T {
	block, place := locate(i)
	return &l.blocks[block][place]
}

// room returns the unused part of the last block. It adds a block if that is full.
func (l *List[T]) room() []T {
	block, place := locate(l.length)
	if block == len(l.blocks) {
		size := min(max(l.length, 1<<firstBlockBits), 1<<lastBlockBits)
		l.blocks = append(l.blocks, Make[T](l.arena, size))
	}
	return l.blocks[block][place:]
}

// Append adds an item, and returns it.
func (l *List[T]) Append(item T) *T {
	added := &l.room()[0]
	*added = item
	l.length++
	return added
}

// AppendText adds the bytes of a string to a list.
func AppendText(l *List[byte], text string) {
	for text != "" {
		n := copy(l.room(), text)
		l.length += n
		text = text[n:]
	}
}

// Parts returns slices that hold all the items, in order.
func (l *List[T]) Parts() [][]T {
	parts := make([][]T, len(l.blocks))
	left := l.length
	for i, block := range l.blocks {
		parts[i] = block[:min(left, len(block))]
		left -= len(parts[i])
	}
	return parts
}

// All yields the items with their numbers.
func (l *List[T]) All() iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		for i := range l.length {
			if !yield(i, l.At(i)) {
				return
			}
		}
	}
}
