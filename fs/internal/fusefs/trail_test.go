package fusefs

import (
	"testing"

	"shardfs/index"
)

func TestATrailGivesUpItsOldestAndStaysBounded(t *testing.T) {
	var tr trail
	next := index.Node(0)
	for n := range index.Node(1000) {
		tr.add(stretch{node: n, size: 1<<20 - 4<<10})
		if s, ok := tr.overdue(); ok != (n >= trailLength>>20) || ok && s.node != next {
			t.Fatalf("after %d: got %+v, %v", n, s, ok)
		} else if ok {
			next++
		}
	}
	for range 1 << 20 {
		tr.add(stretch{size: 1})
	}
	if len(tr.served) > 1<<15 {
		t.Errorf("it holds %d stretches while nothing is dropped", len(tr.served))
	}
}
