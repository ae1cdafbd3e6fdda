package table

import (
	"math/rand/v2"
	"slices"
	"testing"

	"shardfs/index/internal/scratch"
)

func TestAStoredHashTableYieldsEveryValue(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	for n := range uint64(50) {
		h := NewHash(scratch.New(""), n)
		hashOf := map[uint64]uint64{}
		for range n {
			value := r.Uint64()&valueMask | 1
			hashOf[value] = r.Uint64() &^ 0xffff_ffff_fff0 // few enough to collide
			h.Add(hashOf[value], value)
		}
		var b Builder
		b.Hash(h)
		var stored Table
		Open(b.Finish(scratch.New(""))).Tables(&stored)
		for value, hash := range hashOf {
			if !slices.Contains(slices.Collect(stored.Candidates(hash)), value) {
				t.Fatalf("%#x is lost among %d values", value, n)
			}
		}
	}
}

func TestAnOverfullHashTableIsDamageAndNoEndlessLoop(t *testing.T) {
	h := NewHash(scratch.New(""), 3)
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
