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

// A tally is a histogram in bounded memory. Numbers with the same leading 8 bits share a cell.
type tally struct {
	cells      map[int64]*Bucket
	count, sum int64
}

func (t *tally) add(n int64) {
	drop := max(bits.Len64(uint64(n))-8, 0)
	key := n >> drop << drop
	if t.cells == nil {
		t.cells = map[int64]*Bucket{}
	}
	cell := t.cells[key]
	if cell == nil {
		cell = &Bucket{From: n, To: n}
		t.cells[key] = cell
	}
	*cell = Bucket{min(cell.From, n), max(cell.To, n), cell.Count + 1}
	t.count++
	t.sum += n
}

// spread makes buckets of equal ratios, and leaves out those that are empty.
func (t *tally) spread() Spread {
	s := Spread{Buckets: []Bucket{}}
	if t.count == 0 {
		return s
	}
	keys := slices.Sorted(maps.Keys(t.cells))
	s.Min = t.cells[keys[0]].From
	s.Mean = t.sum / t.count
	s.Max = t.cells[keys[len(keys)-1]].To
	low := float64(max(s.Min, 1))
	width := max(math.Log(float64(max(s.Max, 1))/low)/maxBuckets, 0.05) // narrower ones would look alike
	seen := int64(0)
	last := -1
	for _, key := range keys {
		cell := *t.cells[key]
		if seen < (t.count+1)/2 {
			s.Median = cell.From + (cell.To-cell.From)/2
		}
		seen += cell.Count
		n := min(int(math.Log(float64(max(cell.From, 1))/low)/width), maxBuckets-1)
		if n != last {
			s.Buckets = append(s.Buckets, cell)
			last = n
		} else {
			b := &s.Buckets[len(s.Buckets)-1]
			b.To = cell.To
			b.Count += cell.Count
		}
	}
	return s
}
