package guess

import (
	"iter"
	"slices"

	"shardfs/fs/internal/order/mt"
	"shardfs/fs/internal/order/shuffle"
)

// A strategy tests some family of shuffles.
type strategy func(*tester) (Match, bool)

func firstMatch(p Problem, minBits float64, strategies ...strategy) (Match, bool) {
	testers := newTesters(p, minBits)
	for _, try := range strategies {
		for _, t := range testers {
			if match, ok := try(t); ok {
				return match, true
			}
		}
	}
	return Match{}, false
}

// How many positions from the start of an epoch are tested. Rank r of w reads positions r, r+w,
// r+2w and so on, so about five times the world size are needed.
const (
	fewPositions  = 624 // as many as one refill of the generator gives
	somePositions = 8 << 10
	manyPositions = 256 << 10
)

// Likely tries no shuffle, the epochs that follow the earlier ones, and PyTorch's most common seeds.
func Likely(p Problem) (Match, bool) {
	strategies := []strategy{(*tester).unshuffled}
	for _, earlier := range p.Earlier {
		strategies = append(strategies, nextEpoch(earlier))
	}
	return firstMatch(p, quickBits, append(strategies, torchSeeds(seedsBelow(256), fewPositions))...)
}

// Quick tries more small seeds, and the shuffles of NumPy and Python.
func Quick(p Problem) (Match, bool) {
	return firstMatch(p, quickBits,
		smallSeeds(16, 4<<20),
		torchSeeds(seedsBelow(256), somePositions),
		torchSeeds(seedsBelow(10_000), fewPositions),
		globalSeeds(p, seedsBelow(128), 0, 1024),
		smallSeeds(256, 24<<20),
	)
}

// loaderSkip is how many outputs a DataLoader draws from its generator, as its workers' seed,
// before its sampler shuffles with the same generator.
const loaderSkip = 2

// torchSeeds tests the start of the first shuffle that each seed gives. That is what a
// DistributedSampler reads, with its seed plus its epoch, and a DataLoader with a generator.
func torchSeeds(seeds iter.Seq[uint32], positions uint32) strategy {
	return func(t *tester) (Match, bool) {
		for seed := range seeds {
			if match, ok := t.startAfterSkips(seed, mt.New(seed), 0, 2, positions); ok {
				return match, true
			}
		}
		return Match{}, false
	}
}

// startAfterSkips tests the shuffle that a source is about to make, and those that it would
// make after DataLoaders have drawn from it. skipped is how many outputs it has given.
func (t *tester) startAfterSkips(seed uint32, source mt.Source, skipped uint64, variants int, positions uint32) (Match, bool) {
	for range variants {
		g := Guess{Shuffle: shuffle.Shuffle{Algorithm: shuffle.Torch, Seed: seed, Skip: skipped}}
		if match, ok := t.start(g, source, positions); ok {
			return match, true
		}
		source.Skip(loaderSkip)
		skipped += loaderSkip
	}
	return Match{}, false
}

// smallSeeds tests whole shuffles of every library, as far as a budget of items goes.
func smallSeeds(limit uint32, budget int64) strategy {
	guesses := func(yield func(Guess) bool) {
		for seed := range seedsBelow(limit) {
			for _, a := range []shuffle.Algorithm{shuffle.Python, shuffle.NumPyLegacy, shuffle.NumPy, shuffle.Torch} {
				if !yield(Guess{Shuffle: shuffle.Shuffle{Algorithm: a, Seed: seed}}) {
					return
				}
			}
		}
	}
	return func(t *tester) (Match, bool) { return t.whole(guesses, budget) }
}

// nextEpoch tests an earlier shuffle itself, as after a restart, and those that a job makes after it.
func nextEpoch(earlier Guess) strategy {
	return func(t *tester) (Match, bool) {
		switch earlier.Algorithm {
		case shuffle.None:
			return Match{}, false
		case shuffle.Torch:
			if match, ok := t.afterTorch(earlier); ok {
				return match, true
			}
			return t.whole(slices.Values([]Guess{earlier}), 0)
		}
		newSeed, nextRound, nextInPlace := earlier, earlier, earlier
		newSeed.Seed++
		nextRound.Round++
		nextInPlace.Round++
		nextInPlace.InPlace = true
		return t.whole(slices.Values([]Guess{newSeed, nextRound, nextInPlace, earlier}), 4*int64(t.n))
	}
}

func (t *tester) afterTorch(earlier Guess) (Match, bool) {
	if earlier.Origin.Known {
		// Between two epochs, the global generator gives a few outputs for each loader, and for each batch at most.
		next := globalSeeds(Problem{CachedShare: 1}, slices.Values([]uint32{earlier.Origin.Seed}), earlier.Origin.Offset+1, 64<<10)
		if match, ok := next(t); ok {
			return match, true
		}
	}
	if earlier.Skip == 0 {
		laterSeeds := slices.Values([]uint32{earlier.Seed + 1, earlier.Seed + 2})
		if match, ok := torchSeeds(laterSeeds, manyPositions)(t); ok {
			return match, true
		}
	}
	// A shuffle takes n-1 outputs. A RandomSampler that is read to its end makes a second one, and drops it.
	source := mt.New(earlier.Seed)
	source.Skip(earlier.Skip)
	skipped := earlier.Skip
	for range 2 {
		source.Skip(uint64(t.n - 1))
		skipped += uint64(t.n - 1)
		if match, ok := t.startAfterSkips(earlier.Seed, source, skipped, 4, manyPositions); ok {
			return match, true
		}
	}
	return Match{}, false
}
