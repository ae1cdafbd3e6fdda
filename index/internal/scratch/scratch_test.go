package scratch

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
)

func TestAMapActsLikeGosOwnAndStaysOffTheHeap(t *testing.T) {
	for _, dir := range []string{t.TempDir(), "/nowhere"} {
		arena := New(dir)
		rng := rand.New(rand.NewPCG(1, 0))
		got, want := NewMap[int](arena), map[Key]int{}
		for i := range 200_000 {
			key := Key{rng.Uint64N(3), fmt.Sprint(rng.IntN(100_000))}
			_, known := want[key]
			if (got.Get(key) != nil) != known {
				t.Fatalf("%v is known: %v", key, known)
			}
			value, isNew := got.Add(key)
			if isNew == known || *value != want[key] {
				t.Fatalf("%v: %d, new: %v", key, *value, isNew)
			}
			*value, want[key] = i, i
		}
		runtime.GC()
		for number := range len(want) {
			if key, value := got.At(number); want[key] != *value || got.Number(key) != number {
				t.Fatalf("entry %d is %v: %d", number, key, *value)
			}
		}
		if arena.heapBytes > heapShare {
			t.Errorf("%d bytes are on the heap", arena.heapBytes)
		}
		arena.Close()
	}
}

func TestTheItemsOfAListNeverMove(t *testing.T) {
	arena := New(t.TempDir())
	defer arena.Close()
	list := NewList[int](arena)
	var items []*int
	for i := range 300_000 {
		items = append(items, list.Append(i))
	}
	for i, item := range list.All() {
		if item != items[i] || *item != i {
			t.Fatalf("item %d is %d", i, *item)
		}
	}
}
