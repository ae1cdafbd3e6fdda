// Package plan is the algorithm of epoch plans: which sample is on which line of
// which rank's plan. It knows samples only by their numbers, and stores nothing for any of
// them: it computes the sample of a line, or the line of a sample. It renders no text.
//
// Training runs resume by these results on later releases, so they must never change.
// docs/epochs-reference.md states the algorithm, and golden tests pin it.
package plan

import (
	"iter"
	"math/bits"
)

// A Tail says what happens when the ranks do not divide the samples evenly.
type Tail string

// The tails.
const (
	Pad   Tail = "pad"   // the ranks that are one short repeat a sample
	Drop  Tail = "drop"  // the samples that are over are left out
	Exact Tail = "exact" // ranks differ by one
)

// MaxWorld is the most ranks that there may be.
const MaxWorld = 1 << 20

const (
	// A window has at least minBlocks blocks, and more if they would otherwise exceed
	// maxBlock, at which reads are about as fast as a stream.
	minBlocks = 64
	maxBlock  = 1 << 20

	// memberCost stands for a member's headers and padding. Their true size depends
	// on who wrote the shard, and a plan must not.
	memberCost = 1 << 10
)

// A Dataset is all that plans depend on, besides their own numbers.
type Dataset struct {
	Samples    int64
	SampleSize int64 // from SampleSize
	Window     int64 // in bytes
	Tail       Tail
}

// SampleSize returns the size that samples count as, given their members and the bytes in those.
func SampleSize(samples, members, bytes int64) int64 {
	return max((bytes+members*memberCost)/max(samples, 1), 1)
}

// An Epoch is the plans of all ranks of a world. It lays the samples out in a
// sequence of shuffled blocks, of which each rank takes one stretch.
type Epoch struct {
	samples, world int64
	tail           Tail
	key            uint64

	windows int64 // of each rank
	block   int64 // samples in one
	blocks  shuffle
	phase   int64 // the sample that the first block starts at
}

// Epoch returns the plans of one epoch. world is from 1 to MaxWorld.
func (d Dataset) Epoch(seed, epoch uint64, world int64) Epoch {
	e := Epoch{samples: d.Samples, world: world, tail: d.Tail, key: derive(derive(0, seed), epoch)}
	if d.Samples == 0 {
		return e
	}
	// Windows are made equal, because a short last one would mix badly.
	most := (d.Samples + world - 1) / world
	window := max(d.Window/d.SampleSize, minBlocks)
	e.windows = (most + window - 1) / window
	if d.Samples/world/e.windows < minBlocks {
		e.windows = max(d.Samples/world/minBlocks, 1)
	}
	e.block = max(min(d.Samples/world/e.windows/minBlocks, maxBlock/d.SampleSize), 1)

	// Drop leaves out the last positions. The very last is in no block, and each epoch
	// moves the phase by a step that brings every sample there before any again.
	e.blocks = newShuffle(e.key, (d.Samples-1)/e.block)
	n := uint64(d.Samples)
	step, _ := bits.Mul64(n, golden)
	for gcd(step, n) != 1 {
		step++
	}
	high, low := bits.Mul64(epoch, step)
	e.phase = int64((derive(0, seed)%n + bits.Rem64(high, low, n)) % n)
	return e
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// scale returns a*b/c without overflow, for a result that fits.
func scale(a, b, c int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	quotient, _ := bits.Div64(high, low, uint64(c))
	return int64(quotient)
}

// partOf returns which of several equal parts of total holds an offset.
func partOf(offset, total, parts int64) int64 {
	part := scale(offset, parts, total)
	for scale(part+1, total, parts) <= offset {
		part++
	}
	return part
}

// run returns the sample at a position of the sequence, and how many follow it in
// both the sequence and the dataset, itself included.
func (e *Epoch) run(position int64) (sample, length int64) {
	position %= e.samples
	length = e.samples - position
	block := position / e.block
	if block < e.blocks.size {
		length = e.block - position%e.block
		position = e.blocks.forward(block)*e.block + position%e.block
	}
	sample = (position + e.phase) % e.samples
	return sample, min(length, e.samples-sample)
}

// Find returns the rank and line that have a sample, unless it is dropped. Of a
// sample that is repeated it returns one.
func (e *Epoch) Find(sample int64) (p Plan, line int64, ok bool) {
	position := (sample - e.phase + e.samples) % e.samples
	block := position / e.block
	if block < e.blocks.size {
		position = e.blocks.back(block)*e.block + position%e.block
	}
	if position >= e.dealt() {
		return Plan{}, 0, false
	}
	p = e.Rank(e.rankAt(position))
	w := p.WindowAt(position - p.start)
	return p, w.Line(position - p.start - w.Start), true
}

// rankAt returns the rank whose stretch holds a position of the sequence.
func (e *Epoch) rankAt(position int64) int64 {
	// Where ranks outnumber samples, many start at one position.
	rank := min(scale(position+1, e.world, e.dealt()), e.world-1)
	for scale(rank, e.dealt(), e.world) > position {
		rank--
	}
	return rank
}

// Lines returns the lines of all plans together.
func (e *Epoch) Lines() int64 {
	last := e.Rank(e.world - 1)
	return last.Offset() + last.Lines
}

// PlanAt returns the plan that has a line, where lines count through all plans, rank by rank.
func (e *Epoch) PlanAt(line int64) Plan {
	if e.tail == Pad {
		return e.Rank(line / e.paddedLines())
	}
	return e.Rank(e.rankAt(line))
}

// Offset returns the lines in the plans of all lower ranks.
func (p Plan) Offset() int64 {
	if p.epoch.tail == Pad {
		return p.Rank * p.Lines
	}
	return p.start
}

func (e *Epoch) paddedLines() int64 { return (e.samples + e.world - 1) / e.world }

// dealt returns how many positions of the sequence go to the ranks.
func (e *Epoch) dealt() int64 {
	if e.tail == Drop {
		return e.samples - e.samples%e.world
	}
	return e.samples
}

// A Plan is one rank's lines.
type Plan struct {
	epoch *Epoch
	Rank  int64
	Lines int64
	start int64 // in the sequence
}

// Rank returns the plan of a rank, which must be below the world.
func (e *Epoch) Rank(rank int64) Plan {
	p := Plan{epoch: e, Rank: rank, start: scale(rank, e.dealt(), e.world)}
	p.Lines = scale(rank+1, e.dealt(), e.world) - p.start
	if e.tail == Pad {
		p.Lines = e.paddedLines()
	}
	return p
}

// A Window is the lines from Start up to End, which are a shuffle of the samples
// that lie there in the rank's stretch.
type Window struct {
	Start, End int64
	plan       Plan
	order      shuffle
}

// WindowAt returns the window that holds a line.
func (p Plan) WindowAt(line int64) Window {
	e := p.epoch
	n := partOf(line, p.Lines, e.windows)
	w := Window{Start: scale(n, p.Lines, e.windows), End: scale(n+1, p.Lines, e.windows), plan: p}
	w.order = newShuffle(derive(derive(derive(e.key, uint64(e.world)), uint64(p.Rank)), uint64(n)), w.End-w.Start)
	return w
}

// Sample returns the sample on a line.
func (p Plan) Sample(line int64) int64 {
	w := p.WindowAt(line)
	return w.sample(line)
}

func (w *Window) sample(line int64) int64 {
	sample, _ := w.plan.epoch.run(w.plan.start + w.Start + w.Pick(line))
	return sample
}

// Samples yields the samples on the lines from start up to end, each as a run of one.
func (p Plan) Samples(start, end int64) iter.Seq2[int64, int64] {
	return func(yield func(sample, length int64) bool) {
		var w Window
		for line := start; line < end; line++ {
			if line >= w.End {
				w = p.WindowAt(line)
			}
			if !yield(w.sample(line), 1) {
				return
			}
		}
	}
}

// Pick returns which of the window's samples, counted as Runs yields them, is on a line.
func (w *Window) Pick(line int64) int64 { return w.order.forward(line - w.Start) }

// Line is the inverse of Pick.
func (w *Window) Line(n int64) int64 { return w.Start + w.order.back(n) }

// Runs yields the window's samples before their shuffle, as the first and the
// length of each run of neighbours.
func (w Window) Runs(yield func(first, length int64) bool) {
	for at := w.Start; at < w.End; {
		first, length := w.plan.epoch.run(w.plan.start + at)
		length = min(length, w.End-at)
		at += length
		if !yield(first, length) {
			return
		}
	}
}
