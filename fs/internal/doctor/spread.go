package doctor

import (
	"maps"
	"math"
	"math/bits"
	"slices"
)

// A Spread describes some numbers. The median and the edges between buckets are right
// to within 1 part in 128.
type Spread struct {
	Min     int64    `json:"min"`
	Median  int64    `json:"median"`
	Mean    int64    `json:"mean"`
	Max     int64    `json:"max"`
	Buckets []Bucket `json:"buckets"`
}

// A Bucket counts the numbers from From to To.
type Bucket struct {
	From  int64 `json:"from"`
	To    int64 `json:"to"`
	Count int64 `json:"count"`
}

const maxBuckets = 5

// A tally takes any count of numbers in bounded memory, by their leading bits.
type tally struct {
	cells      map[int64]*Bucket
	count, sum int64
}

func (t *tally) add(n int64) {
	drop := max(bits.Len64(uint64(n))-8, 0)
	cell := t.cells[n>>drop<<drop]
	if cell == nil {
		if cell = (&Bucket{From: n, To: n}); t.cells == nil {
			t.cells = map[int64]*Bucket{}
		}
		t.cells[n>>drop<<drop] = cell
	}
	*cell = Bucket{min(cell.From, n), max(cell.To, n), cell.Count + 1}
	t.count, t.sum = t.count+1, t.sum+n
}

// spread makes buckets of equal ratios, and leaves out those that are empty.
func (t *tally) spread() Spread {
	s := Spread{Buckets: []Bucket{}}
	if t.count == 0 {
		return s
	}
	keys := slices.Sorted(maps.Keys(t.cells))
	s.Min, s.Mean, s.Max = t.cells[keys[0]].From, t.sum/t.count, t.cells[keys[len(keys)-1]].To
	low := float64(max(s.Min, 1))
	width := max(math.Log(float64(max(s.Max, 1))/low)/maxBuckets, 0.05) // narrower ones would look alike
	seen, last := int64(0), -1
	for _, key := range keys {
		cell := *t.cells[key]
		if seen < (t.count+1)/2 {
			s.Median = cell.From + (cell.To-cell.From)/2
		}
		seen += cell.Count
		if n := min(int(math.Log(float64(max(cell.From, 1))/low)/width), maxBuckets-1); n != last {
			s.Buckets, last = append(s.Buckets, cell), n
		} else {
			b := &s.Buckets[len(s.Buckets)-1]
			b.To, b.Count = cell.To, b.Count+cell.Count
		}
	}
	return s
}
