package guess

import (
	"iter"
	"math"
	"math/bits"
	"slices"

	"shardfs/fs/internal/order/mt"
	"shardfs/fs/internal/order/shuffle"
)

// A sieve tests very many seeds of PyTorch, a batch at a time. It finds a shuffle only if some
// trace starts with one of its first few items, as that of a loader's first worker does.
//
// Each step passes few seeds on to the next, which costs more:
//
//  1. One of the seed's first items must be among a trace's first reads.
//  2. The read after that must be among the seed's next items.
//  3. The tester must find enough evidence.
//
// It is for one goroutine.
type sieve struct {
	first, second *mt.Seeder // for steps 1 and 2
	targets       []sieveTarget

	// positions is how many first items step 1 looks at.
	positions int

	passed  mt.Batch // step 1
	nPassed int
}

// A sieveTarget is the traces of one length.
type sieveTarget struct {
	*tester
	firstReads indexSet
	following  map[uint32][]uint32 // the reads that came after each of those
	divisors   []divisor           // n, n-1, and so on
}

// firstReads is how many of a trace's reads may be its epoch's first. A script may look at a sample or two beforehand.
const firstReads = 3

func newSieve(kernel mt.Kernel, testers []*tester, cachedShare float64) *sieve {
	s := &sieve{first: mt.NewSeeder(kernel), second: mt.NewSeeder(kernel), positions: positionsToSieve(cachedShare)}
	for _, t := range testers {
		if t.n <= mt.MaxOutputs {
			continue
		}
		target := sieveTarget{tester: t, following: map[uint32][]uint32{}}
		for _, reads := range t.reads {
			for i := range min(firstReads, len(reads)-1) {
				target.firstReads.add(reads[i])
				target.following[reads[i]] = append(target.following[reads[i]], reads[i+1])
			}
		}
		for i := range uint32(mt.MaxOutputs) {
			target.divisors = append(target.divisors, newDivisor(t.n-i))
		}
		s.targets = append(s.targets, target)
	}
	return s
}

// positionsToSieve returns how many items it takes until the chance is 2% that the kernel had all of them cached.
func positionsToSieve(cachedShare float64) int {
	const most = 8
	positions := 1
	for positions < most && math.Pow(cachedShare, float64(positions)) > 0.02 {
		positions++
	}
	return positions
}

// A divisor takes remainders with two multiplications, which is several times faster than dividing.
type divisor struct{ value, inverse uint64 }

func newDivisor(d uint32) divisor { return divisor{uint64(d), math.MaxUint64/uint64(d) + 1} }

func (d divisor) remainder(x uint32) uint32 {
	high, _ := bits.Mul64(d.inverse*uint64(x), d.value)
	return uint32(high)
}

// add may keep some seeds for later, so the last call must be followed by flush.
func (s *sieve) add(seeds *mt.Batch) (Match, bool) {
	for position, outputs := range s.first.FirstOutputs(seeds, s.positions) {
		for i := range s.targets {
			target := &s.targets[i]
			divisor := target.divisors[position]
			for lane, output := range &outputs {
				if !target.firstReads.has(uint32(position) + divisor.remainder(output)) {
					continue
				}
				if match, ok := s.pass(seeds[lane]); ok {
					return match, true
				}
			}
		}
	}
	return Match{}, false
}

func (s *sieve) pass(seed uint32) (Match, bool) {
	s.passed[s.nPassed] = seed
	s.nPassed++
	if s.nPassed < mt.BatchSize {
		return Match{}, false
	}
	return s.flush()
}

// flush takes the seeds that have passed step 1 through the other steps.
func (s *sieve) flush() (Match, bool) {
	const lookAhead = 8 // items after the first, of which the kernel may have had some
	seeds := s.passed[:s.nPassed]
	s.nPassed = 0
	outputs := s.second.FirstOutputs(&s.passed, s.positions+lookAhead)
	items := make([]uint32, len(outputs))
	for i := range s.targets {
		target := &s.targets[i]
		for lane, seed := range seeds {
			for position := range items {
				items[position] = uint32(position) + target.divisors[position].remainder(outputs[position][lane])
			}
			if !target.hasPair(items, s.positions) {
				continue
			}
			g := Guess{Shuffle: shuffle.Shuffle{Algorithm: shuffle.Torch, Seed: seed}}
			if match, ok := target.start(g, mt.New(seed), fewPositions); ok {
				return match, true
			}
		}
	}
	return Match{}, false
}

// hasPair reports whether one of the first items is a trace's first read, and a later item the read after that.
func (t *sieveTarget) hasPair(items []uint32, first int) bool {
	for i, item := range items[:first] {
		if !t.firstReads.has(item) {
			continue
		}
		for _, next := range t.following[item] {
			if slices.Contains(items[i+1:], next) {
				return true
			}
		}
	}
	return false
}

// seedRange tests count seeds from first on.
func (s *sieve) seedRange(first uint32, count uint64) (Match, bool) {
	var seeds mt.Batch
	for done := uint64(0); done < count; done += mt.BatchSize {
		for lane := range seeds {
			seeds[lane] = first + uint32(done) + uint32(lane)
		}
		if match, ok := s.add(&seeds); ok {
			return match, true
		}
	}
	return s.flush()
}

// globalOutputs tests as seeds count outputs of a global generator, after those that it skips.
func (s *sieve) globalOutputs(globalSeed uint32, skip, count uint64) (match Match, ok bool) {
	source := mt.New(globalSeed)
	source.Skip(skip)
	start := source
	var seeds mt.Batch
	for done := uint64(0); done < count && !ok; done += mt.BatchSize {
		for lane := range seeds {
			seeds[lane] = source.Uint32()
		}
		match, ok = s.add(&seeds)
	}
	if !ok {
		match, ok = s.flush()
	}
	if ok {
		offset, _ := findOutput(start, match.Seed, count+mt.BatchSize)
		match.Origin = Origin{Known: true, Seed: globalSeed, Offset: skip + offset}
	}
	return match, ok
}

// findOutput returns how many outputs of a source come before the wanted one, if that is among the first count.
func findOutput(source mt.Source, wanted uint32, count uint64) (offset uint64, ok bool) {
	for offset := range count {
		if source.Uint32() == wanted {
			return offset, true
		}
	}
	return 0, false
}

// globalSeeds tests the shuffles of a DataLoader with shuffle=True after torch.manual_seed.
func globalSeeds(p Problem, seeds iter.Seq[uint32], skip, count uint64) strategy {
	return func(t *tester) (Match, bool) {
		s := newSieve(mt.Kernels()[0], []*tester{t}, p.CachedShare)
		for seed := range seeds {
			if match, ok := s.globalOutputs(seed, skip, count); ok {
				return match, true
			}
		}
		return Match{}, false
	}
}
