package guess

import (
	"context"
	"iter"
	"slices"
	"sync"

	"shardfs/fs/internal/order/mt"
	"shardfs/fs/internal/order/shuffle"
)

// A task is a part of a search that takes one core a few seconds at most.
type task func(*searcher) (Match, bool)

// A searcher is the state of one goroutine of a search.
type searcher struct {
	testers []*tester
	sieve   *sieve
}

func (s *searcher) try(strategy strategy) (Match, bool) {
	for _, t := range s.testers {
		if match, ok := strategy(t); ok {
			return match, true
		}
	}
	return Match{}, false
}

const (
	seedsPerTask = 1 << 22

	// modelOutputs is how many outputs of the global generator may come before a loader's seed.
	// Most go into a model's initial weights.
	modelOutputs = 1 << 27
)

// searchTasks yields the tasks of a search, those that are likelier for their cost first.
func searchTasks(p Problem) iter.Seq[task] {
	var tasks []task
	for _, earlier := range p.Earlier {
		tasks = append(tasks, afterSeedOf(earlier)...)
	}
	for _, s := range []strategy{
		torchSeeds(seedsBelow(4096), somePositions),
		torchSeeds(slices.Values(favouriteSeeds), manyPositions),
		smallSeeds(4096, 256<<20),
		resumedGenerators(favouriteSeeds[:4], 256<<20),
		globalSeeds(p, seedsBelow(4096), 0, 1024),
	} {
		tasks = append(tasks, func(searcher *searcher) (Match, bool) { return searcher.try(s) })
	}
	for i, seed := range favouriteSeeds {
		count := uint64(modelOutputs) >> min(1+i, 7)
		tasks = append(tasks, func(s *searcher) (Match, bool) { return s.sieve.globalOutputs(seed, 0, count) })
	}
	return func(yield func(task) bool) {
		for _, t := range tasks {
			if !yield(t) {
				return
			}
		}
		for first := uint64(0); first < 1<<32; first += seedsPerTask {
			if !yield(func(s *searcher) (Match, bool) { return s.sieve.seedRange(uint32(first), seedsPerTask) }) {
				return
			}
		}
	}
}

// afterSeedOf looks for the seed of an earlier shuffle among the outputs of the global generator,
// and tests the outputs after it.
func afterSeedOf(earlier Guess) (tasks []task) {
	if earlier.Origin.Known {
		origin := earlier.Origin
		return []task{func(s *searcher) (Match, bool) {
			return s.sieve.globalOutputs(origin.Seed, origin.Offset+1, modelOutputs)
		}}
	}
	if earlier.Algorithm != shuffle.Torch || earlier.Skip > 0 || IsChosen(earlier.Seed) {
		return nil
	}
	for _, globalSeed := range favouriteSeeds[:8] {
		tasks = append(tasks, func(s *searcher) (Match, bool) {
			offset, ok := findOutput(mt.New(globalSeed), earlier.Seed, 2*modelOutputs)
			if !ok {
				return Match{}, false
			}
			return s.sieve.globalOutputs(globalSeed, offset+1, 1<<20)
		})
	}
	return tasks
}

// IsChosen reports whether a seed is so small that a person has chosen it, and no generator.
func IsChosen(seed uint32) bool { return seed < 1<<16 }

// resumedGenerators tests the later epochs of a DataLoader with a generator, whose state a job
// has restored from a checkpoint. Each seed gets a budget of outputs.
func resumedGenerators(seeds []uint32, budget uint64) strategy {
	const maxEpochs = 1000
	return func(t *tester) (Match, bool) {
		perEpoch := 2*uint64(t.n-1) + loaderSkip
		for _, seed := range seeds {
			source := mt.New(seed)
			for skipped := perEpoch; skipped <= min(budget, maxEpochs*perEpoch); skipped += perEpoch {
				source.Skip(perEpoch)
				if match, ok := t.startAfterSkips(seed, source, skipped, 2, fewPositions); ok {
					return match, true
				}
			}
		}
		return Match{}, false
	}
}

// runTasks returns the first match that any of its goroutines finds. Each of those calls prepare first.
// It does not wait for the tasks that are still running.
func runTasks(p Problem, tasks iter.Seq[task], kernel mt.Kernel, goroutines int, prepare func()) (Match, bool) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	queue := make(chan task)
	go func() {
		defer close(queue)
		for t := range tasks {
			select {
			case queue <- t:
			case <-ctx.Done():
				return
			}
		}
	}()

	matches := make(chan Match, goroutines)
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() {
			prepare()
			s := &searcher{testers: newTesters(p, searchBits)}
			s.sieve = newSieve(kernel, s.testers, p.CachedShare)
			for t := range queue {
				if match, ok := t(s); ok {
					matches <- match
					return
				}
			}
		})
	}
	go func() {
		running.Wait()
		close(matches)
	}()
	match, ok := <-matches
	return match, ok
}
