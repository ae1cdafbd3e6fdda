package policy

import (
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	mib    = 1 << 20
	budget = 64 * mib

	// The dataset is 4,096 members of 100 KiB, a header apart: six budgets.
	members    = 4096
	memberSize = 100 << 10
	stride     = memberSize + 512
	size       = members * stride
)

// A read is a range of the member that ends at memberEnd.
type read struct {
	Range
	memberEnd int64
}

func member(i int) read {
	end := int64(i+1) * stride
	return read{Range{end - memberSize, end}, end}
}

func inOrder(from, to, step int) (trace []read) {
	for i := from; i < to; i += step {
		trace = append(trace, member(i))
	}
	return trace
}

// together interleaves the readers' traces, one read from each in turn.
func together(readers ...[]read) (trace []read) {
	for i := range len(readers[0]) {
		for _, reads := range readers {
			trace = append(trace, reads[i])
		}
	}
	return trace
}

// batches deals the members out as a DataLoader does.
func batches(workers, batch int) []read {
	readers := make([][]read, workers)
	for i := range members {
		readers[i/batch%workers] = append(readers[i/batch%workers], member(i))
	}
	return together(readers...)
}

// streams gives each reader a part of the dataset to itself.
func streams(n int) []read {
	return together(slices.Collect(slices.Chunk(inOrder(0, members, 1), members/n))...)
}

func shuffled(seed uint64) (trace []read) {
	for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(members) {
		trace = append(trace, member(i))
	}
	return trace
}

// An outcome is what following the advice on a trace would have come to.
type outcome struct {
	pattern  Pattern // at the end
	foreseen float64 // the share of reads that had been advised
	advised  int64   // bytes, repeats included
	peak     int64   // the most bytes that were advised and not yet read
	end      int64   // of the furthest advice
}

// replay starts with nothing fetched, as when the data is too large to stay cached.
func replay(t *testing.T, p *Policy, trace []read) (o outcome) {
	t.Helper()
	const fetched, consumed = 1, 2
	var state [members]int // of the stretch of each member
	var pending int64
	for _, r := range trace {
		i := r.Start / stride
		if state[i] == fetched {
			o.foreseen += 1 / float64(len(trace))
			pending -= stride
		}
		state[i] = consumed
		a := p.Observe(r.Range, r.memberEnd)
		if o.pattern = a.Pattern; a.Ahead.Empty() {
			continue
		}
		if a.Ahead.Start < r.End || a.Ahead.End > size || !a.Sequential {
			t.Fatalf("the advice on %+v is %+v", r, a)
		}
		for i := a.Ahead.Start / stride; i*stride < a.Ahead.End; i++ {
			if state[i] == 0 {
				state[i], pending = fetched, pending+stride
			}
		}
		o.advised, o.peak, o.end = o.advised+a.Ahead.End-a.Ahead.Start, max(o.peak, pending), max(o.end, a.Ahead.End)
	}
	return o
}

func TestReadsInOrderAreForeseenInEveryEpoch(t *testing.T) {
	for name, trace := range map[string][]read{
		"one reader":                  inOrder(0, members, 1),
		"one that skips members":      inOrder(0, members, 3),
		"4 workers, batches of 64":    batches(4, 64),
		"4 workers, batches of 256":   batches(4, 256),
		"8 workers, batches of 16":    batches(8, 16),
		"4 workers, batches of 1":     batches(4, 1),
		"4 readers with a shard each": streams(4),
	} {
		t.Run(name, func(t *testing.T) {
			p := New(size, budget)
			for epoch := range 3 {
				if o := replay(t, p, trace); o.pattern != InOrder || o.foreseen < 0.85 || o.advised > 3*size {
					t.Errorf("epoch %d: %+v", epoch, o)
				}
			}
		})
	}
}

func TestWindowsKeepToAboutTheBudget(t *testing.T) {
	for _, budget := range []int64{16 * mib, 64 * mib} {
		for name, trace := range map[string][]read{
			"one reader": streams(1), "4 readers": streams(4), "16 readers": streams(16), "4 workers": batches(4, 64),
		} {
			if o := replay(t, New(size, budget), trace); o.peak > 2*budget || o.peak < budget/2 {
				t.Errorf("%s: %d MiB are ahead at the peak, on a budget of %d MiB", name, o.peak/mib, budget/mib)
			}
		}
	}
}

// Positions run through all shards, so the end of one is only the end of a member
// and a gap: the end marker and its padding.
func TestTheWindowCrossesIntoTheNextShardBeforeThisOneEnds(t *testing.T) {
	p, next := New(size, budget), member(502)
	if o := replay(t, p, inOrder(0, 490, 1)); o.end < next.End {
		t.Errorf("ten members before the end: %+v", o)
	}
	replay(t, p, inOrder(490, 500, 1))
	if a := p.Observe(next.Range, next.memberEnd); !a.Sequential {
		t.Errorf("the run ends with its shard: %+v", a)
	}
}

func TestAShuffleIsToldAndNotReadAhead(t *testing.T) {
	var samples []read
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(members / 2) {
		samples = append(samples, member(2*i), member(2*i+1))
	}
	for name, c := range map[string]struct{ before, trace []read }{
		"of members":            {nil, shuffled(1)},
		"of samples":            {nil, samples},
		"after a pass in order": {streams(1), shuffled(2)},
	} {
		p := New(size, budget)
		replay(t, p, c.before)
		if o := replay(t, p, c.trace); o.pattern != Shuffled || o.advised > size/20 {
			t.Errorf("%s: %+v", name, o)
		}
	}
}

func TestReadingInOrderAfterAShuffleIsForeseen(t *testing.T) {
	p := New(size, budget)
	replay(t, p, shuffled(3))
	if o := replay(t, p, streams(1)); o.pattern != InOrder || o.foreseen < 0.95 {
		t.Errorf("%+v", o)
	}
}

func TestAFewStrayReadsFetchNothingMore(t *testing.T) {
	for name, trace := range map[string][]read{"far apart": shuffled(4)[:20], "side by side": inOrder(10, 13, 1)} {
		if o := replay(t, New(size, budget), trace); o.pattern != Stray || o.advised != 0 {
			t.Errorf("%s: %+v", name, o)
		}
	}
}

func TestOneLargeMemberIsReadAheadToItsEndAndNoFurther(t *testing.T) {
	const end = 300 * stride
	var trace []read
	for at := int64(0); at < end; at += stride {
		trace = append(trace, read{Range{at, at + stride}, end})
	}
	if o := replay(t, New(size, budget), trace); o.foreseen < 0.9 || o.end != end || o.advised > end {
		t.Errorf("the whole member: %+v", o)
	}
	if o := replay(t, New(size, budget), trace[:1]); o.advised != 0 {
		t.Errorf("a look at its start: %+v", o)
	}
}
