package kernelcache

import (
	"testing"
	"testing/synctest"

	"shardfs/index"
)

const maxPushes, maxWorkers = 32, 128

func TestAMemberIsPushedOnlyWhileTheKernelLacksIt(t *testing.T) {
	g := newPushedSet(maxPushes)
	for n := range index.Node(200) {
		g.add(n)
	}
	for n := index.Node(0); n < 200; n += 3 {
		g.remove(n)
	}
	for n := range index.Node(200) {
		pushed := g.begin(n)
		if pushed {
			g.end(n)
		}
		if pushed != (n%3 == 0) || g.begin(n) {
			t.Fatalf("node %d: pushed is %t, or it is pushed twice", n, pushed)
		}
	}
	for n := range index.Node(200) {
		g.remove(n)
	}
	for i := range g.stripes {
		if len(g.stripes[i].bits) > 0 {
			t.Error("words are kept for forgotten members")
		}
	}
}

func TestASecondReaderWaitsForThePushUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, second := newPushedSet(maxPushes), make(chan bool, 1)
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
		g := newPushedSet(maxPushes)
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
	g, n := newPushedSet(maxPushes), index.Node(0)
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
