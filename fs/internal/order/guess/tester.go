package guess

import (
	"shardfs/fs/internal/order/mt"
	"shardfs/fs/internal/order/shuffle"
	"shardfs/fs/internal/scratch"
)

// A tester tests shuffles against the traces of a problem that have one length. It is for one goroutine.
type tester struct {
	n          uint32
	minBits    float64
	scratchDir string

	traces  []int      // their numbers in the problem
	reads   [][]uint32 // of each of those
	wasRead indexSet

	positions map[uint32]int64 // of the reads, in the shuffle that is being tested
	buffer    []int64
}

// newTesters returns a tester for each length that the problem's traces have.
func newTesters(p Problem, minBits float64) (testers []*tester) {
	byLen := map[uint32]*tester{}
	for i, trace := range p.Traces {
		t := byLen[trace.Len]
		if t == nil {
			t = &tester{n: trace.Len, minBits: minBits, scratchDir: p.ScratchDir, positions: map[uint32]int64{}}
			byLen[trace.Len] = t
			testers = append(testers, t)
		}
		t.traces = append(t.traces, i)
		t.reads = append(t.reads, trace.Reads)
		for _, index := range trace.Reads {
			t.wasRead.add(index)
		}
	}
	return testers
}

// An indexSet is a small set of list indexes. Most lookups end at its filter, which stays in the CPU's cache.
type indexSet struct {
	filter [1 << 10]uint64 // a bit for each value of an index's low 16 bits
	exact  map[uint32]bool
}

func (s *indexSet) add(index uint32) {
	if s.exact == nil {
		s.exact = map[uint32]bool{}
	}
	s.filter[uint16(index)/64] |= 1 << (index % 64)
	s.exact[index] = true
}

func (s *indexSet) has(index uint32) bool {
	return s.filter[uint16(index)/64]&(1<<(index%64)) != 0 && s.exact[index]
}

// unshuffled tests the list's own order.
func (t *tester) unshuffled() (Match, bool) {
	clear(t.positions)
	for index := range t.wasRead.exact {
		t.positions[index] = int64(index)
	}
	return t.judge(Guess{})
}

// start tests the first positions of a shuffle by PyTorch, whose generator is about to make it.
// The rest of the shuffle is not computed, so this finds only traces from the start of an epoch.
//
// It takes the item at each position to be the one that the step swaps in. That is wrong if an
// earlier step has moved the item, which is rare near the start, and only costs evidence.
func (t *tester) start(g Guess, source mt.Source, positions uint32) (Match, bool) {
	clear(t.positions)
	for i := range min(positions, t.n-1) {
		index := shuffle.TorchSwap(source.Uint32(), i, t.n)
		if t.wasRead.has(index) {
			if _, seen := t.positions[index]; !seen {
				t.positions[index] = int64(i)
			}
		}
	}
	return t.judge(g)
}

// whole computes each shuffle in full, so it finds traces from any part of an epoch. It stops once
// it has shuffled a budget of items.
func (t *tester) whole(guesses func(yield func(Guess) bool), budget int64) (Match, bool) {
	order, free, err := scratch.Make[uint32](t.scratchDir, int(t.n))
	if err != nil {
		return Match{}, false
	}
	defer free()
	for g := range guesses {
		g.Permute(order)
		clear(t.positions)
		for position, index := range order {
			if t.wasRead.has(index) {
				t.positions[index] = int64(position)
			}
		}
		if match, ok := t.judge(g); ok {
			return match, true
		}
		budget -= int64(t.n)
		if budget <= 0 {
			break
		}
	}
	return Match{}, false
}

// judge returns the trace that t.positions explain best, if they explain any.
func (t *tester) judge(g Guess) (best Match, ok bool) {
	if len(t.positions) < 2 {
		return Match{}, false
	}
	bestBits := t.minBits
	for i, reads := range t.reads {
		_, bits := bestStride(t.positionsOf(reads), t.n)
		if bits > bestBits {
			best = Match{g, t.traces[i]}
			bestBits = bits
			ok = true
		}
	}
	return best, ok
}

// positionsOf leaves out the reads after the last whose position is known, since they may lie
// beyond the positions that were tested.
func (t *tester) positionsOf(reads []uint32) []int64 {
	positions := t.buffer[:0]
	known := 0
	for _, index := range reads {
		position, ok := t.positions[index]
		if ok {
			known = len(positions) + 1
		} else {
			position = unknown
		}
		positions = append(positions, position)
	}
	t.buffer = positions
	return positions[:known]
}
