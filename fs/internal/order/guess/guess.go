// Package guess finds the shuffle that explains some reads. It sees only numbers: the length
// of a list, and the indexes in it that each thread has read. It does not know what a list holds.
//
// There are three levels of effort. Likely and Quick take milliseconds, and a fraction of a
// second. A Search (search.go) tries every seed of PyTorch, in a process of its own.
package guess

import (
	"iter"
	"math"
	"slices"

	"shardfs/fs/internal/order/shuffle"
)

// A Trace is consecutive reads of one thread, as indexes into a list of the given length.
// Reads that the kernel served from its cache are missing.
type Trace struct {
	Len   uint32
	Reads []uint32
}

// A Guess is a shuffle, and what is known of how its seed came about.
type Guess struct {
	shuffle.Shuffle
	Origin Origin
}

// An Origin says that a shuffle's seed was an output of PyTorch's global generator, as that of
// a DataLoader with shuffle=True is. The seed of the next epoch is then a later output.
type Origin struct {
	Known  bool
	Seed   uint32 // that was given to torch.manual_seed
	Offset uint64 // how many outputs came before
}

// A Match is a guess that explains the trace with the given number.
type Match struct {
	Guess
	Trace int
}

// A Problem is some traces of which any one is to be explained.
type Problem struct {
	Traces []Trace

	// Earlier are the guesses that have explained earlier epochs.
	Earlier []Guess

	// CachedShare is at most how much of the dataset the kernel had cached when the traces began.
	CachedShare float64

	// ScratchDir is for package scratch.
	ScratchDir string
}

// The evidence that a match needs, in bits. A wrong guess gets n bits with a chance of 2^-n at
// most. Quick makes about 2^17 guesses, and a Search 2^32.
const (
	quickBits  = 36
	searchBits = 50
)

// maxWorld is the most ranks that a job is taken to have.
const maxWorld = 1 << 16

// unknown stands for a position that has not been worked out.
const unknown = -1

// Stride takes the positions that a thread's reads have in some order of n items. If the thread
// is following that order, it returns how far apart the items of its rank lie. That is the world
// size for a DistributedSampler, and otherwise 1.
func Stride(positions []int64, n uint32) (stride int64, ok bool) {
	stride, bits := bestStride(positions, n)
	return stride, bits >= quickBits
}

func bestStride(positions []int64, n uint32) (stride int64, bits float64) {
	for i := 1; i < len(positions); i++ {
		step := positions[i] - positions[i-1]
		if positions[i-1] == unknown || step <= 0 || step > maxWorld || step == stride {
			continue
		}
		if evidence := evidenceFor(step, positions, n); evidence > bits {
			stride = step
			bits = evidence
		}
	}
	return stride, bits
}

// evidenceFor returns log2 of how much likelier the positions are for a thread that follows the
// order with a stride, than for one that reads at random.
//
// A thread that follows mostly moves by one stride. It moves by several when the kernel had the
// files in between, and at the end of a batch. One time in eight it may go anywhere.
func evidenceFor(stride int64, positions []int64, n uint32) float64 {
	const goesAnywhere = -3
	bits := -2*math.Log2(float64(stride)) - 1 // a large stride is itself unlikely
	for i := 1; i < len(positions); i++ {
		step := positions[i] - positions[i-1]
		switch {
		case positions[i-1] == unknown || step <= 0 || step%stride != 0:
			bits += goesAnywhere
		case step == stride:
			bits += math.Log2(float64(n)) - 0.5
		default:
			bits += max(math.Log2(float64(n))-2*math.Log2(float64(step/stride))-2, goesAnywhere)
		}
	}
	return bits
}

// favouriteSeeds are those that scripts use most, the most common first.
var favouriteSeeds = []uint32{
	42, 0, 1, 1234, 123, 1337, 3407, 12345, 2, 3, 7, 100, 666, 777, 999, 1000, 1111, 2020, 2021, 2022, 2023, 2024, 2025, 2026,
}

// seedsBelow yields the favourite seeds, and then all others below a limit.
func seedsBelow(limit uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for _, seed := range favouriteSeeds {
			if !yield(seed) {
				return
			}
		}
		for seed := range limit {
			if !slices.Contains(favouriteSeeds, seed) && !yield(seed) {
				return
			}
		}
	}
}
