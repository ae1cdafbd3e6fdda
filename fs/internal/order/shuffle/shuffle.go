// Package shuffle reproduces the shuffles of PyTorch, NumPy and Python, given their seeds.
// It guesses no seed itself.
package shuffle

import (
	"math"
	"math/bits"

	"shardfs/fs/internal/order/mt"
)

// MaxLen is the longest list that can be shuffled. torch.randperm has another algorithm for longer ones.
const MaxLen = math.MaxUint32/20 - 1

// An Algorithm is a library's way of shuffling.
type Algorithm uint8

// The algorithms.
const (
	None        Algorithm = iota // the list's own order
	Torch                        // torch.randperm on the CPU
	Python                       // random.shuffle
	NumPyLegacy                  // numpy.random.shuffle and permutation, and RandomState's
	NumPy                        // those of numpy.random.default_rng
)

// A Shuffle is one permutation of lists of any length.
type Shuffle struct {
	Algorithm Algorithm
	Seed      uint32

	// Skip is how many outputs PyTorch's generator has given before. It is only for Torch.
	Skip uint64

	// Round is how many shuffles the generator has made before. If InPlace is set, each was of the
	// previous one's result, and otherwise of the original list. These are for the other algorithms.
	Round   uint32
	InPlace bool
}

// Permute sets order[i] to the index in the list of the item that comes at position i.
func (s Shuffle) Permute(order []uint32) {
	reset(order)
	switch s.Algorithm {
	case None:
	case Torch:
		source := mt.New(s.Seed)
		source.Skip(s.Skip)
		shuffleForwards(order, &source)
	default:
		upTo := s.boundedGenerator()
		for round := range s.Round + 1 {
			if round > 0 && !s.InPlace {
				reset(order)
			}
			shuffleBackwards(order, upTo)
		}
	}
}

func reset(order []uint32) {
	for i := range order {
		order[i] = uint32(i)
	}
}

// TorchSwap returns the index that step i of torch.randperm(n) swaps with i, given that
// step's output of the generator. Unless an earlier step has moved it, that is also the
// item at position i.
func TorchSwap(output, i, n uint32) uint32 { return i + output%(n-i) }

// shuffleForwards is the Fisher-Yates shuffle that settles the first position first.
func shuffleForwards(order []uint32, source *mt.Source) {
	for i := range len(order) - 1 {
		j := TorchSwap(source.Uint32(), uint32(i), uint32(len(order)))
		order[i], order[j] = order[j], order[i]
	}
}

// shuffleBackwards is the Fisher-Yates shuffle that settles the last position first.
func shuffleBackwards(order []uint32, upTo func(uint32) uint32) {
	for i := len(order) - 1; i > 0; i-- {
		j := upTo(uint32(i))
		order[i], order[j] = order[j], order[i]
	}
}

// boundedGenerator returns a function that draws a number from 0 to limit, both included.
// All three libraries draw again until a number is in range. Python takes an output's high
// bits, and NumPy its low ones.
func (s Shuffle) boundedGenerator() func(limit uint32) uint32 {
	if s.Algorithm == Python {
		source := mt.NewPython(s.Seed)
		return func(limit uint32) uint32 {
			for {
				if n := source.Uint32() >> bits.LeadingZeros32(limit+1); n <= limit {
					return n
				}
			}
		}
	}
	next := new(mt.New(s.Seed)).Uint32
	if s.Algorithm == NumPy {
		next = newPCG(s.Seed).uint32
	}
	return func(limit uint32) uint32 {
		mask := uint32(math.MaxUint32) >> bits.LeadingZeros32(limit)
		for {
			if n := next() & mask; n <= limit {
				return n
			}
		}
	}
}
