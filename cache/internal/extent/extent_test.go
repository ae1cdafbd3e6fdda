package extent

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestChunksCoverEachByteOfARangeOnce(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		sizes := make([]int64, 1+rng.IntN(6))
		for i := range sizes {
			sizes[i] = []int64{0, 1, BlockSize, 3*ChunkSize + 17}[rng.IntN(4)]
		}
		order := rng.Perm(len(sizes))[:1+rng.IntN(len(sizes))]
		space := NewAddressSpace(sizes, append(order, order...))
		start := rng.Int64N(space.End() + 1)
		end := start + rng.Int64N(space.End()-start+1)

		var want, got int64
		for _, source := range order {
			base := space.Position(source, 0)
			want += max(min(end, base+sizes[source])-max(start, base), 0)
		}
		next := start
		for chunk := range space.Chunks(start, end) {
			position := space.Position(chunk.Source, chunk.Off)
			if position < next || position+chunk.Size > end || !space.Chunk(chunk.Source, chunk.Off).Contains(chunk) {
				t.Fatalf("seed %d: %+v is out of order, past the end, or in two chunks", seed, chunk)
			}
			next = position + chunk.Size
			got += chunk.Size
		}
		if got != want {
			t.Fatalf("seed %d: %d bytes were covered, want %d", seed, got, want)
		}
	}
}

func TestSourcesOutsideASpaceLieBeyondItsEnd(t *testing.T) {
	space := NewAddressSpace([]int64{10, BlockSize + 1, 7}, []int{2, 0})
	got := []int64{space.Position(2, 0), space.Position(0, 0), space.Position(1, 0), space.End(), space.Bytes()}
	if want := []int64{0, BlockSize, 2 * BlockSize, 2 * BlockSize, 17}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCoalesceJoinsNeighboursAndLeavesOutOverlaps(t *testing.T) {
	ranges := Coalesce([]Extent{
		{1, 0, 100},
		{0, 100 + MaxGap, 50},
		{0, 0, 100},
		{0, 50, 20},
		{0, 1 << 20, ChunkSize - 10},
		{0, 1<<20 + ChunkSize, 100},
	})
	want := []Coalesced{
		{Extent{0, 0, 150 + MaxGap}, []Extent{{0, 0, 100}, {0, 100 + MaxGap, 50}}, 1},
		{Extent{0, 1 << 20, ChunkSize - 10}, []Extent{{0, 1 << 20, ChunkSize - 10}}, 4},
		{Extent{0, 1<<20 + ChunkSize, 100}, []Extent{{0, 1<<20 + ChunkSize, 100}}, 5},
		{Extent{1, 0, 100}, []Extent{{1, 0, 100}}, 0},
	}
	same := func(a, b Coalesced) bool {
		return a.Extent == b.Extent && a.FirstUse == b.FirstUse && slices.Equal(a.Samples, b.Samples)
	}
	if !slices.EqualFunc(ranges, want, same) {
		t.Errorf("got  %v\nwant %v", ranges, want)
	}
}

func TestNoTwoChunksShareANumber(t *testing.T) {
	space := NewAddressSpace([]int64{1, 1, ChunkSize, ChunkSize + 1}, []int{2, 1, 3})
	got := []int64{space.ChunkNumber(2, 0), space.ChunkNumber(1, 0), space.ChunkNumber(3, 0), space.ChunkNumber(3, ChunkSize), space.ChunkNumber(0, 0)}
	if !slices.Equal(got, []int64{0, 1, 2, 3, 4}) {
		t.Errorf("got %v", got)
	}
}
