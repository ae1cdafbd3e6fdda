package cache

import (
	"iter"
	"sort"

	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

// A lane lays some sources end to end, each from a block boundary, which gives
// the positions that a policy works with.
type lane struct {
	sources []source.Source
	order   []int
	bytes   int64 // in those sources
	end     int64

	// bases has every source's position. Those that are not in the lane lie
	// beyond its end.
	bases []int64
}

// newLane takes each source where it first comes in order.
func newLane(sources []source.Source, order []int) *lane {
	l := &lane{sources: sources, bases: make([]int64, len(sources))}
	placed, next := make([]bool, len(sources)), int64(0)
	place := func(i int) bool {
		if placed[i] {
			return false
		}
		placed[i], l.bases[i] = true, next
		next += (sources[i].Size() + blockSize - 1) / blockSize * blockSize
		return true
	}
	for _, i := range order {
		if place(i) {
			l.order, l.bytes, l.end = append(l.order, i), l.bytes+sources[i].Size(), next
		}
	}
	for i := range sources {
		place(i)
	}
	return l
}

// pieces cuts a range of positions at the ends of sources and at multiples of
// pieceSize within them.
func (l *lane) pieces(r policy.Range) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		after := sort.Search(len(l.order), func(n int) bool { return l.bases[l.order[n]] > r.Start })
		for _, i := range l.order[max(after-1, 0):] {
			if l.bases[i] >= r.End {
				return
			}
			start := max(r.Start-l.bases[i], 0)
			for p := range (piece{i, start, min(r.End-l.bases[i], l.sources[i].Size()) - start}).cut(pieceSize) {
				if !yield(p) {
					return
				}
			}
		}
	}
}
