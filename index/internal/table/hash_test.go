package table

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAStoredHashTableYieldsEveryValue(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	for n := range uint64(50) {
		h := NewHash(n)
		hashOf := map[uint64]uint64{}
		for range n {
			value := r.Uint64()&valueMask | 1
			hashOf[value] = r.Uint64() &^ 0xffff_ffff_fff0 // few enough to collide
			h.Add(hashOf[value], value)
		}
		var b Builder
		b.Hash(h)
		var stored Table
		Open(b.Finish()).Tables(&stored)
		for value, hash := range hashOf {
			found := h.Find(hash, func(v uint64) bool { return v == value })
			if found != value || !slices.Contains(slices.Collect(stored.Candidates(hash)), value) {
				t.Fatalf("%#x is lost among %d values", value, n)
			}
		}
	}
}

func TestAnOverfullHashTableIsDamageAndNoEndlessLoop(t *testing.T) {
	h := NewHash(3)
	damage := Guard(func() {
		for i := range uint64(10) {
			h.Add(i, 1)
		}
	})
	if damage == nil {
		t.Error("it took all values")
	}
}

func TestGuardLetsOtherPanicsThrough(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
	}()
	_ = Guard(func() { panic("a bug") })
}
