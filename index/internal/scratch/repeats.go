package scratch

import (
	"iter"
	"math/bits"
)

// Repeats finds the items of a sequence that have the hash of an earlier item. Items are numbered
// from 0, in the order that they are added.
type Repeats struct {
	arena     *Arena
	positions uint64
	count     uint64
	byHash    Buckets[hashedItem]
}

type hashedItem struct{ hash, number uint64 }

// NewRepeats starts a sequence of roughly n items.
func NewRepeats(a *Arena, n uint64) *Repeats {
	return &Repeats{arena: a, positions: n + 1, byHash: NewBuckets[hashedItem](a, n+1)}
}

// Add appends an item.
func (r *Repeats) Add(hash uint64) {
	r.byHash.Add(hash%r.positions, hashedItem{hash, r.count})
	r.count++
}

// Skip appends an item that is like no other.
func (r *Repeats) Skip() { r.count++ }

// Find ends the sequence.
func (r *Repeats) Find() Earlier {
	earlier := NewScatter[uint64](r.arena, r.count)
	found := false
	var newest newestByHash
	for _, bucket := range r.byHash.lists {
		newest.reset(min(bucket.Len(), 2*bucketSpan)) // a fuller bucket has many repeats
		for _, item := range bucket.All() {
			if before := newest.swap(*item); before != 0 {
				earlier.Set(item.number, before)
				found = true
			}
		}
	}
	if !found {
		return Earlier{}
	}
	return Earlier{earlier.Array()}
}

// newestByHash is a hash table of items, whose numbers count from 1. It is much faster than a map.
type newestByHash struct {
	slots []hashedItem // their number is a power of 2
	used  int
}

// reset empties the table, and makes room for n hashes.
func (t *newestByHash) reset(n int) {
	size := 4 << bits.Len(uint(n+n/2)/4)
	if size > len(t.slots) {
		t.slots = make([]hashedItem, size)
	} else {
		clear(t.slots)
	}
	t.used = 0
}

// swap stores an item, and returns 1 plus the number of the one that had its hash, or 0.
func (t *newestByHash) swap(item hashedItem) uint64 {
	if 4*t.used >= 3*len(t.slots) {
		t.grow()
	}
	slot := t.slotOf(item.hash)
	before := slot.number
	*slot = hashedItem{item.hash, item.number + 1}
	if before == 0 {
		t.used++
	}
	return before
}

func (t *newestByHash) slotOf(hash uint64) *hashedItem {
	for i := hash >> 32; ; i++ { // the bucket depends more on the low bits
		slot := &t.slots[i&uint64(len(t.slots)-1)]
		if slot.number == 0 || slot.hash == hash {
			return slot
		}
	}
}

func (t *newestByHash) grow() {
	old := t.slots
	t.slots = make([]hashedItem, 2*len(old))
	for _, item := range old {
		if item.number != 0 {
			*t.slotOf(item.hash) = item
		}
	}
}

// Earlier is what Repeats has found.
type Earlier struct {
	previous []uint64 // for each item, 1 plus the number of the last one before it with its hash, or 0
}

// Any reports whether some hash repeats.
func (e Earlier) Any() bool { return e.previous != nil }

// Than yields the earlier items that have the hash of an item, the nearest first.
// Different things may share a hash, so the caller must compare them.
func (e Earlier) Than(item uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for e.previous != nil && e.previous[item] != 0 {
			item = e.previous[item] - 1
			if !yield(item) {
				return
			}
		}
	}
}
