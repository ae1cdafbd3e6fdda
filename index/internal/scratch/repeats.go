package scratch

import "iter"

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
	newest := make(map[uint64]uint64, min(r.count, bucketSpan)) // item numbers by hash
	for _, bucket := range r.byHash.lists {
		clear(newest)
		for _, item := range bucket.All() {
			if before, repeats := newest[item.hash]; repeats {
				earlier.Set(item.number, before+1)
				found = true
			}
			newest[item.hash] = item.number
		}
	}
	if !found {
		return Earlier{}
	}
	return Earlier{earlier.Array()}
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
