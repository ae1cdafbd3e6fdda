package scratch

import "github.com/zeebo/xxh3"

// A Key is a name within a numbered scope, such as a directory.
type Key struct {
	Scope uint64
	Name  string
}

// Hash is for Repeats.
func (k Key) Hash() uint64 { return xxh3.HashStringSeed(k.Name, k.Scope) }

// A Map is a hash table that numbers its keys in the order that they were added. Its slots are
// used in random order, so it slows down once they no longer fit in memory.
type Map[V any] struct {
	arena   *Arena
	entries *List[mapEntry[V]]

	// A slot holds the top bits of a hash, and below them the number of an entry plus 1.
	slots []uint64
}

type mapEntry[V any] struct {
	key   Key
	value V
}

const numberMask = 1<<40 - 1

// NewMap returns an empty map.
func NewMap[V any](a *Arena) *Map[V] {
	return &Map[V]{arena: a, entries: NewList[mapEntry[V]](a), slots: Make[uint64](a, 16)}
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.entries.Len() }

// At returns the key with a number, and its value.
func (m *Map[V]) At(number int) (Key, *V) {
	e := m.entries.At(number)
	return e.key, &e.value
}

// Number returns the number of a key, or -1.
func (m *Map[V]) Number(key Key) int { return int(*m.slotOf(key, key.Hash())&numberMask) - 1 }

// Has reports whether a key has been added.
func (m *Map[V]) Has(key Key) bool { return m.Number(key) >= 0 }

// Get returns the value of a key, or nil.
func (m *Map[V]) Get(key Key) *V {
	number := m.Number(key)
	if number < 0 {
		return nil
	}
	return &m.entries.At(number).value
}

// Add returns the value of a key. If the key is new, it copies it and gives it the zero value.
func (m *Map[V]) Add(key Key) (value *V, isNew bool) {
	hash := key.Hash()
	slot := m.slotOf(key, hash)
	if *slot != 0 {
		return &m.entries.At(int(*slot&numberMask) - 1).value, false
	}
	key.Name = m.arena.String(key.Name)
	e := m.entries.Append(mapEntry[V]{key: key})
	*slot = hash&^numberMask | uint64(m.Len())
	if m.Len() > len(m.slots)/4*3 {
		m.grow()
	}
	return &e.value, true
}

// slotOf returns the slot that holds a key, or else the empty one that would.
func (m *Map[V]) slotOf(key Key, hash uint64) *uint64 {
	for i := hash; ; i++ {
		slot := &m.slots[i&uint64(len(m.slots)-1)]
		if *slot == 0 || (*slot^hash)&^numberMask == 0 && m.entries.At(int(*slot&numberMask)-1).key == key {
			return slot
		}
	}
}

func (m *Map[V]) grow() {
	m.slots = Make[uint64](m.arena, 2*len(m.slots))
	for number, e := range m.entries.All() {
		hash := e.key.Hash()
		*m.slotOf(e.key, hash) = hash&^numberMask | uint64(number+1)
	}
}
