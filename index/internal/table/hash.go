package table

import "iter"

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

// A Hash is a hash table in memory.
type Hash struct {
	slots []uint64 // the tag in the top byte, and the value below it
	used  int
}

// NewHash returns a table that is three quarters full once it has n values.
func NewHash(n uint64) *Hash { return &Hash{slots: make([]uint64, n+n/3+1)} }

// Find returns the first value with the given hash that match accepts, or 0.
func (h *Hash) Find(hash uint64, match func(value uint64) bool) uint64 {
	for i := hash % uint64(len(h.slots)); h.slots[i] != 0; i = h.after(i) {
		slot := h.slots[i]
		if slot>>tagShift == hash>>tagShift && match(slot&valueMask) {
			return slot & valueMask
		}
	}
	return 0
}

// Add stores a value. It panics with Damage rather than fill the last slot, which ends searches.
func (h *Hash) Add(hash, value uint64) {
	h.used++
	Require(h.used < len(h.slots), "it has more names than it says")
	i := hash % uint64(len(h.slots))
	for h.slots[i] != 0 {
		i = h.after(i)
	}
	h.slots[i] = hash&^valueMask | value
}

func (h *Hash) after(i uint64) uint64 {
	if i+1 == uint64(len(h.slots)) {
		return 0
	}
	return i + 1
}

// Hash appends a hash table.
func (b *Builder) Hash(h *Hash) {
	b.Table(len(h.slots), slotColumns, func(i int, row []uint64) {
		row[colTag] = h.slots[i] >> tagShift
		row[colValueHigh] = h.slots[i] & valueMask >> 32
		row[colValueLow] = uint64(uint32(h.slots[i]))
	})
}
