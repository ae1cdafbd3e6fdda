package scratch

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
)

// runLength is how many items a Sorter sorts in memory at a time.
const runLength = 1 << 16

// A Sorter sorts keys by scope and then by name, with a merge sort. Keys are numbered
// from 0, in the order that they are added.
type Sorter struct {
	arena        *Arena
	compareNames func(a, b string) int
	count        uint64
	unsorted     []numberedKey
	runs         [][]numberedKey // each is sorted, and none is empty
}

type numberedKey struct {
	Key
	number uint64
}

// NewSorter returns an empty sorter.
func NewSorter(a *Arena, compareNames func(a, b string) int) *Sorter {
	return &Sorter{arena: a, compareNames: compareNames}
}

func (s *Sorter) compare(a, b numberedKey) int {
	if a.Scope != b.Scope {
		return cmp.Compare(a.Scope, b.Scope)
	}
	return s.compareNames(a.Name, b.Name)
}

// Add adds a key.
func (s *Sorter) Add(key Key) {
	s.unsorted = append(s.unsorted, numberedKey{key, s.count})
	s.count++
	if len(s.unsorted) == runLength {
		s.endRun()
	}
}

func (s *Sorter) endRun() {
	if len(s.unsorted) == 0 {
		return
	}
	slices.SortFunc(s.unsorted, s.compare)
	run := Make[numberedKey](s.arena, len(s.unsorted))
	for i, key := range s.unsorted {
		key.Name = s.arena.String(key.Name)
		run[i] = key
	}
	s.runs = append(s.runs, run)
	s.unsorted = s.unsorted[:0]
}

// Sorted yields the numbers of the keys in sorted order. It empties the sorter.
func (s *Sorter) Sorted() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		s.endRun()
		runs := runHeap{s}
		heap.Init(runs)
		for len(s.runs) > 0 && yield(s.runs[0][0].number) {
			s.runs[0] = s.runs[0][1:]
			if len(s.runs[0]) == 0 {
				heap.Pop(runs)
			} else {
				heap.Fix(runs, 0)
			}
		}
	}
}

// A runHeap orders a sorter's runs by their first keys.
type runHeap struct{ *Sorter }

func (h runHeap) Len() int           { return len(h.runs) }
func (h runHeap) Less(i, j int) bool { return h.compare(h.runs[i][0], h.runs[j][0]) < 0 }
func (h runHeap) Swap(i, j int)      { h.runs[i], h.runs[j] = h.runs[j], h.runs[i] }
func (h runHeap) Push(run any)       { h.runs = append(h.runs, run.([]numberedKey)) }

func (h runHeap) Pop() any {
	last := h.runs[len(h.runs)-1]
	h.runs = h.runs[:len(h.runs)-1]
	return last
}
