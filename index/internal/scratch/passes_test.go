package scratch

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestRepeatsYieldsEveryEarlierItemWithTheHash(t *testing.T) {
	for _, n := range []uint64{0, 1, 1000, 3 * bucketSpan} {
		arena := New(t.TempDir())
		rng := rand.New(rand.NewPCG(n, 0))
		repeats := NewRepeats(arena, n)
		want := make([][]uint64, n)
		seen := map[uint64][]uint64{}
		for item := range n {
			if rng.IntN(10) == 0 {
				repeats.Skip()
				continue
			}
			hash := Key{Scope: rng.Uint64N(n)}.Hash()
			repeats.Add(hash)
			want[item] = seen[hash]
			seen[hash] = append([]uint64{item}, seen[hash]...)
		}
		earlier := repeats.Find()
		for item := range n {
			if got := slices.Collect(earlier.Than(item)); !slices.Equal(got, want[item]) {
				t.Fatalf("item %d of %d repeats %v, not %v", item, n, got, want[item])
			}
		}
		if earlier.Any() != (n > 1) {
			t.Errorf("%d items repeat: %v", n, earlier.Any())
		}
		arena.Close()
	}
}

func TestASorterMergesItsRuns(t *testing.T) {
	arena := New(t.TempDir())
	defer arena.Close()
	rng := rand.New(rand.NewPCG(2, 0))
	sorter := NewSorter(arena, strings.Compare)
	var keys []Key
	for _, i := range rng.Perm(3*runLength + 5) {
		keys = append(keys, Key{uint64(i % 3), fmt.Sprint(i)})
		sorter.Add(keys[len(keys)-1])
	}
	runtime.GC()
	var got []Key
	for number := range sorter.Sorted() {
		got = append(got, keys[number])
	}
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name)) })
	if !slices.Equal(got, keys) {
		t.Error("the keys are out of order")
	}
}

func TestTextIsSplitOverBlocksAndJoinedAgain(t *testing.T) {
	arena := New(t.TempDir())
	defer arena.Close()
	list := NewList[byte](arena)
	var want []byte
	for i := range 2000 {
		text := strings.Repeat(fmt.Sprint(i), i%100)
		AppendText(list, text)
		want = append(want, text...)
	}
	if !slices.Equal(slices.Concat(list.Parts()...), want) {
		t.Error("the text has changed")
	}
}
