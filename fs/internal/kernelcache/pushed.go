package kernelcache

import (
	"slices"
	"sync"
	"sync/atomic"

	"shardfs/index"
)

// A pushedSet holds the members whose data the kernel has been given since it last forgot
// them, and keeps two pushes of one member from crossing. It is a hint: if the kernel has
// evicted the data, it asks again.
//
// Every read adds to the set, so it is split into stripes with a lock each. A stripe needs its
// lock because a second reader of a member has to wait for the push that is under way.
type pushedSet struct {
	stripes [1 << stripeBits]stripe

	busy    atomic.Int64 // callers that push, or wait for a push
	maxBusy int64
}

const stripeBits = 8

type stripe struct {
	mu      sync.Mutex
	bits    map[index.Node]uint64 // 64 neighbouring nodes to a word
	pushing []index.Node
	ended   sync.Cond // some push has
}

func newPushedSet(maxPushes int) *pushedSet {
	set := &pushedSet{maxBusy: int64(maxPushes)}
	for i := range set.stripes {
		s := &set.stripes[i]
		s.bits = map[index.Node]uint64{}
		s.ended.L = &s.mu
	}
	return set
}

// lock returns the stripe of a node, locked.
func (set *pushedSet) lock(n index.Node) *stripe {
	const golden = 0x9e3779b97f4a7c15 // spreads shards and rows alike over the top bits
	s := &set.stripes[uint64(n/64)*golden>>(64-stripeBits)]
	s.mu.Lock()
	return s
}

func bit(n index.Node) uint64 { return 1 << (n % 64) }

func (set *pushedSet) add(n index.Node) {
	s := set.lock(n)
	defer s.mu.Unlock()
	s.bits[n/64] |= bit(n)
}

func (set *pushedSet) remove(n index.Node) {
	s := set.lock(n)
	defer s.mu.Unlock()
	word := s.bits[n/64] &^ bit(n)
	if word == 0 {
		delete(s.bits, n/64)
	} else {
		s.bits[n/64] = word
	}
}

// begin reports whether the caller is to push n, and then to call end. If a push of n is
// under way, it waits for that, so that the caller's own read finds the data cached.
func (set *pushedSet) begin(n index.Node) bool {
	s := set.lock(n)
	defer s.mu.Unlock()
	for slices.Contains(s.pushing, n) {
		if !set.admit() {
			return false
		}
		s.ended.Wait()
		set.busy.Add(-1)
	}
	if s.bits[n/64]&bit(n) != 0 || !set.admit() {
		return false
	}
	s.bits[n/64] |= bit(n)
	s.pushing = append(s.pushing, n)
	return true
}

// admit counts one more busy caller, unless there are too many.
func (set *pushedSet) admit() bool {
	if set.busy.Add(1) > set.maxBusy {
		set.busy.Add(-1)
		return false
	}
	return true
}

func (set *pushedSet) end(n index.Node) {
	s := set.lock(n)
	defer s.mu.Unlock()
	s.pushing = slices.DeleteFunc(s.pushing, func(other index.Node) bool { return other == n })
	set.busy.Add(-1)
	s.ended.Broadcast()
}
