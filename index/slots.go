package index

import (
	"iter"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/table"
)

// Names are found through hash tables with linear probing. A slot holds no
// name, only where to find one, and eight bits of its hash to spare most looks.
const (
	colTag = iota
	colShard
	colRef
	slotColumns
)

// A place is a ref together with its shard.
type place uint64

func makePlace(shard int, r ref) place { return place(shard)<<32 | place(r) }
func (p place) shard() int             { return int(p >> 32) }
func (p place) ref() ref               { return ref(p) }

func slotHash(dir uint64, name string, sample bool) uint64 {
	seed := dir << 1
	if sample {
		seed |= 1
	}
	return xxh3.HashStringSeed(name, seed)
}

func tagOf(hash uint64) uint64 { return hash >> 56 }

// candidates yields the places in a stored table that may have the given hash.
func candidates(slots *table.Table, hash uint64) iter.Seq[place] {
	return func(yield func(place) bool) {
		n := slots.Len()
		for step := range n {
			row := slots.Row((hash%n + step) % n)
			r := ref(row.Get(colRef))
			if r == 0 || row.Get(colTag) == tagOf(hash) && !yield(makePlace(int(row.Get(colShard)), r)) {
				return
			}
		}
	}
}

// slotSet is a table being built: a tag in the top byte, over a place.
type slotSet []uint64

// newSlotSet has room for n entries, and is then three quarters full.
func newSlotSet(n uint64) slotSet { return make(slotSet, n+n/3+1) }

// find returns the first place with the given hash that match accepts, or zero.
func (s slotSet) find(hash uint64, match func(place) bool) place {
	for i := hash % uint64(len(s)); s[i] != 0; i = s.after(i) {
		if at := place(s[i] << 8 >> 8); tagOf(s[i]) == tagOf(hash) && match(at) {
			return at
		}
	}
	return 0
}

func (s slotSet) add(hash uint64, at place) {
	i := hash % uint64(len(s))
	for s[i] != 0 {
		i = s.after(i)
	}
	s[i] = tagOf(hash)<<56 | uint64(at)
}

func (s slotSet) after(i uint64) uint64 {
	if i+1 == uint64(len(s)) {
		return 0
	}
	return i + 1
}

func (s slotSet) write(b *table.Builder) {
	b.Table(len(s), slotColumns, func(i int, row []uint64) {
		at := place(s[i] << 8 >> 8)
		row[colTag], row[colShard], row[colRef] = tagOf(s[i]), uint64(at.shard()), uint64(at.ref())
	})
}
