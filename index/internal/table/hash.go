package table

import (
	"iter"

	"shardfs/index/internal/scratch"
)

// A hash table uses linear probing, and stores no keys. A slot holds a value that tells the
// caller where to find the key, and a tag: the top byte of the key's hash, which rules out
// most other keys. A value has 56 bits, of which the low 32 must not all be zero.
const (
	colTag = iota
	colValueHigh
	colValueLow
	slotColumns

	tagShift  = 56
	valueMask = 1<<tagShift - 1
)

// Candidates yields the values in a stored hash table whose keys may have the given hash.
func (t *Table) Candidates(hash uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if t.rowSize == 0 {
			return // all slots are alike, and at least one is empty
		}
		for step := range t.rows {
			row := t.Row((hash%t.rows + step) % t.rows)
			low := row.Get(colValueLow)
			if low == 0 {
				return
			}
			if row.Get(colTag) == hash>>tagShift && !yield(row.Get(colValueHigh)<<32|low) {
				return
			}
		}
	}
}

// A Hash collects the values of a hash table.
type Hash struct {
	arena       *scratch.Arena
	slots, used uint64
	values      scratch.Buckets[hashedValue]
}

type hashedValue struct{ hash, value uint64 }

// NewHash returns a table that is three quarters full once it has n values.
func NewHash(arena *scratch.Arena, n uint64) *Hash {
	slots := n + n/3 + 1
	return &Hash{arena: arena, slots: slots, values: scratch.NewBuckets[hashedValue](arena, slots)}
}

// Add stores a value. It panics with Damage rather than fill the last slot, which ends searches.
func (h *Hash) Add(hash, value uint64) {
	h.used++
	Require(h.used < h.slots, "it has more names than it says")
	h.values.Add(hash%h.slots, hashedValue{hash, value})
}

// Hash appends a hash table.
func (b *Builder) Hash(h *Hash) {
	slots := scratch.Make[uint64](h.arena, int(h.slots)) // the tag in the top byte, and the value below it
	for v := range h.values.All() {
		i := v.hash % h.slots
		for slots[i] != 0 {
			i++
			if i == h.slots {
				i = 0
			}
		}
		slots[i] = v.hash&^valueMask | v.value
	}
	b.Table(len(slots), slotColumns, func(i int, row []uint64) {
		row[colTag] = slots[i] >> tagShift
		row[colValueHigh] = slots[i] & valueMask >> 32
		row[colValueLow] = uint64(uint32(slots[i]))
	})
}
