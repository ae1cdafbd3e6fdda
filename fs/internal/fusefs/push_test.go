package fusefs

import (
	"testing"
	"testing/synctest"

	"shardfs/index"
)

func TestAMemberIsPushedOnlyWhileTheKernelLacksIt(t *testing.T) {
	g := newGiven()
	for n := range index.Node(200) {
		g.add(n)
	}
	for n := index.Node(0); n < 200; n += 3 {
		g.forget(n)
	}
	for n := range index.Node(200) {
		pushed := g.begin(n)
		if g.end(n); pushed != (n%3 == 0) || g.begin(n) {
			t.Fatalf("node %d: pushed is %t, or it is pushed twice", n, pushed)
		}
	}
	for n := range index.Node(200) {
		g.forget(n)
	}
	if len(g.bits) > 0 {
		t.Errorf("%d words are kept for forgotten members", len(g.bits))
	}
}

func TestASecondReaderWaitsForThePushUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, second := newGiven(), make(chan bool, 1)
		g.begin(1)
		g.begin(2)
		go func() { second <- g.begin(1) }()
		g.end(2)
		if synctest.Wait(); len(second) > 0 {
			t.Error("it does not wait")
		}
		if g.end(1); <-second {
			t.Error("it pushes the member again")
		}
	})
}

func TestReadersOfOneMemberLeaveWorkersFreeForReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGiven()
		g.begin(1)
		answered := make(chan bool, maxWorkers)
		for range maxWorkers {
			go func() { answered <- g.begin(1) }()
		}
		synctest.Wait()
		waiting := maxWorkers - len(answered)
		if waiting >= maxPushes {
			t.Errorf("%d workers wait for one push", waiting)
		}
		g.end(1)
	})
}

func TestPushesLeaveWorkersFreeForReads(t *testing.T) {
	g, n := newGiven(), index.Node(0)
	for n < maxWorkers && g.begin(n) {
		n++
	}
	if n > maxWorkers/2 {
		t.Errorf("%d pushes are under way", n)
	}
	if g.end(0); !g.begin(n) {
		t.Error("a member that was turned away counts as pushed")
	}
}
