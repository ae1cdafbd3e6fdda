package plan

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func lines(p Plan) (samples []int64) {
	for sample := range p.Samples(0, p.Lines) {
		samples = append(samples, sample)
	}
	return samples
}

// These results are a promise. If this test fails, the code is wrong.
func TestPlansNeverChange(t *testing.T) {
	small := Dataset{Samples: 10, SampleSize: 1000, Window: 1 << 20, Tail: Pad}.Epoch(0, 0, 3)
	if got := fmt.Sprint(lines(small.Rank(0)), lines(small.Rank(1)), lines(small.Rank(2))); got != "[6 5 3 4] [1 8 5 7] [9 2 0 8]" {
		t.Errorf("got %s", got)
	}
	for want, c := range map[string]struct {
		Dataset
		seed, epoch uint64
		world, rank int64
	}{
		"6a7d7f1685ca74d5": {Dataset{1_281_167, SampleSize(1_281_167, 2_562_334, 146e9), 256 << 20, Pad}, 42, 7, 8, 3},
		"8986948fa03a086e": {Dataset{60_000, 2500, 7 << 20, Drop}, 1, 2, 7, 6},
		"5566f91e7bc887c5": {Dataset{5000, 1 << 30, 256 << 20, Exact}, math.MaxUint64, math.MaxUint64, 3, 0},
		"81a37c6a3fab893a": {Dataset{5e9, 50_000, 256 << 20, Exact}, 3, 1, MaxWorld, MaxWorld - 1},
	} {
		e := c.Epoch(c.seed, c.epoch, c.world)
		if got := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, lines(e.Rank(c.rank))))); got != want {
			t.Errorf("%+v: got %s, want %s", c, got, want)
		}
	}
}

func TestEverySampleComesOnce(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		d := Dataset{rng.Int64N(1 << rng.IntN(13)), 1 + rng.Int64N(1<<rng.IntN(22)), 1 << (10 + rng.IntN(20)), []Tail{Pad, Drop, Exact}[rng.IntN(3)]}
		world := 1 + rng.Int64N(1<<rng.IntN(8))
		e := d.Epoch(rng.Uint64(), rng.Uint64N(9), world)
		seen, total, lengths := map[int64]bool{}, int64(0), []int64(nil)
		for rank := range world {
			p := e.Rank(rank)
			total, lengths = total+p.Lines, append(lengths, p.Lines)
			for line := int64(0); line < p.Lines; {
				w := p.WindowAt(line)
				onLine := map[int64]int64{}
				for first, n := range w.Runs {
					for i := range n {
						onLine[w.Line(int64(len(onLine)))] = first + i
					}
				}
				if size := w.End - w.Start; size < min(p.Lines, minBlocks*e.block) || size > max(d.Window/d.SampleSize, 2*minBlocks) {
					t.Fatalf("%+v, world %d: a window of %d samples in blocks of %d", d, world, size, e.block)
				}
				for ; line < w.End; line++ {
					sample := p.Sample(line)
					found, at, ok := e.Find(sample)
					if seen[sample] = true; !ok || found.Sample(at) != sample || onLine[line] != sample || sample >= d.Samples {
						t.Fatalf("%+v, world %d: line %d of rank %d", d, world, line, rank)
					}
				}
			}
		}
		over, uneven := d.Samples%world, slices.Max(lengths)-slices.Min(lengths)
		want := map[Tail][3]int64{
			Pad: {d.Samples, d.Samples + (world-over)%world, 0}, Drop: {d.Samples - over, d.Samples - over, 0}, Exact: {d.Samples, d.Samples, min(over, 1)},
		}[d.Tail]
		if got := [3]int64{int64(len(seen)), total, uneven}; got != want {
			t.Fatalf("%+v, world %d: samples, lines and unevenness are %v, want %v", d, world, got, want)
		}
	}
}

func TestEachEpochDropsOtherSamples(t *testing.T) {
	d := Dataset{Samples: 30, SampleSize: 1, Window: 1 << 20, Tail: Drop}
	dropped := map[string]bool{}
	for epoch := range uint64(d.Samples) {
		e, left := d.Epoch(5, epoch, 29), ""
		for sample := range d.Samples {
			if _, _, ok := e.Find(sample); !ok {
				left += fmt.Sprint(sample, " ")
			}
		}
		dropped[left] = true
	}
	if len(dropped) != int(d.Samples) {
		t.Errorf("%d epochs dropped only %d sets", d.Samples, len(dropped))
	}
}

func TestTheLastRanksAreMixedAsWellAsTheFirst(t *testing.T) {
	for _, tail := range []Tail{Pad, Drop, Exact} {
		e := Dataset{1_281_167, 115_000, 256 << 20, tail}.Epoch(1, 2, 2048)
		for rank := range int64(2048) {
			classes := map[int64]bool{}
			for _, sample := range lines(e.Rank(rank)) {
				classes[sample/1282] = true
			}
			if len(classes) < 50 {
				t.Fatalf("with %s, rank %d sees %d of 1,000 classes", tail, rank, len(classes))
			}
		}
	}
}

func TestAllOrdersAreAboutEquallyLikely(t *testing.T) {
	const orders, each = 24, 500
	counts, chi := map[[4]int64]float64{}, 0.0
	for key := range uint64(orders * each) {
		s := newShuffle(derive(0, key), 4)
		counts[[4]int64{s.forward(0), s.forward(1), s.forward(2), s.forward(3)}]++
	}
	for _, n := range counts {
		chi += (n - each) * (n - each) / each
	}
	if len(counts) != orders || chi > 50 { // one in a thousand, at 23 degrees of freedom
		t.Errorf("%d orders, and a chi-squared of %v", len(counts), chi)
	}
}
