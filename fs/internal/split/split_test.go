package split

import (
	"math/rand/v2"
	"slices"
	"testing"

	"shardfs/fs/internal/fixture"
	"shardfs/index"
)

type visited struct {
	main     index.Node
	position int64
}

func run(first, length int64) func(func(int64, int64) bool) {
	return func(yield func(int64, int64) bool) { yield(first, length) }
}

func TestASplitHasTheSamplesOfItsShards(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var archives [][]byte
		var shards []int
		for i := range 6 {
			archives = append(archives, fixture.Labelled(100*i, 1+rng.IntN(40)))
			if rng.IntN(4) == 0 {
				archives[i] = fixture.Tar("README")
			}
			if rng.IntN(2) == 0 {
				shards = append(shards, i)
			}
		}
		all := fixture.InMemory(t, archives...).Index.Samples(true)
		s, err := New("val", all, shards)
		fixture.Check(t, err)

		var want []visited
		var positions []int64
		fixture.Check(t, all.Visit(run(0, all.Len()), 0, func(sample *index.Sample) {
			number, ok := s.Number(sample.Main)
			fixture.Equal(t, ok, slices.Contains(shards, sample.Shard))
			if ok {
				fixture.Equal(t, number, len(want))
				want = append(want, visited{sample.Main, sample.Position})
				positions = append(positions, sample.Position)
			}
		}))
		fixture.Equal(t, s.Len(), len(want))

		first := rng.Int64N(s.Len() + 1)
		var got []visited
		fixture.Check(t, s.Visit(run(first, s.Len()-first), 0, func(sample *index.Sample) {
			got = append(got, visited{sample.Main, sample.Position})
		}))
		fixture.Equal(t, got, want[first:])

		inSplit, err := s.Positions()
		fixture.Check(t, err)
		slices.Sort(positions)
		for rank, position := range positions {
			fixture.Equal(t, inSplit(position), rank)
		}
	}
}
