package disk

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

// roomFor returns a bound that holds n full segments.
func roomFor(n int64) int64 { return n * charge(segment{size: segmentSize}.fileSize()) }

// mount opens a tier for one shard of four segments.
func mount(t *testing.T, dir string, shard Shard, bound int64) *Tier {
	t.Helper()
	shard.Size = 4 * segmentSize
	tier, err := Open(Config{Dir: dir, Label: shard.ID, Shards: []Shard{shard}, Bound: bound, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return tier
}

// fill writes the first page of each of n segments, and returns how many were stored.
func fill(tier *Tier, n int64) (stored int) {
	for i := range n {
		if tier.Write(0, i*segmentSize, make([]byte, pageSize)) {
			stored++
		}
	}
	return stored
}

func labels(t *testing.T, dir string) (all string) {
	t.Helper()
	datasets, _, err := List(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range datasets {
		all += d.Label
	}
	return all
}

func TestReadsTakeNoLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tier := mount(t, t.TempDir(), Shard{ID: "a"}, roomFor(1))
		defer tier.Close()
		fill(tier, 2)
		tier.reserving.Lock()
		defer tier.reserving.Unlock()
		tier.counting.Lock()
		defer tier.counting.Unlock()

		p := make([]byte, 10)
		tier.Drop(0, 0, pageSize)
		tier.Expect(0, 0, pageSize)
		tier.Warm(0, 0, pageSize)
		if tier.Read(0, p, 0) != len(p) || tier.ReadUnchecked(0, p, 0) != len(p) || !tier.Has(0, 0, 10) || !tier.Admits(0, 0) {
			t.Error("a stored page is a miss")
		}
		if tier.Admits(0, segmentSize) {
			t.Error("a full tier admits another segment")
		}
	})
}

func TestTheOldestDatasetIsEvictedAndNeverALiveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		bound := roomFor(3) + roomFor(1)/2
		for _, id := range []string{"a", "b"} {
			tier := mount(t, dir, Shard{ID: id}, bound)
			fill(tier, 1)
			tier.Close()
			time.Sleep(time.Hour)
		}
		live := mount(t, dir, Shard{ID: "c"}, bound)
		defer live.Close()
		if fill(live, 2) != 2 || labels(t, dir) != "cb" {
			t.Errorf("the cache holds %q, want c and b", labels(t, dir))
		}
		other := mount(t, dir, Shard{ID: "d"}, bound)
		defer other.Close()
		if fill(other, 4) != 1 || !live.Has(0, 0, 1) || !live.Has(0, segmentSize, 1) {
			t.Error("a second live mount must get the room of b, and no more")
		}
	})
}

func TestALowerBoundTrimsTheDirectory(t *testing.T) {
	dir := t.TempDir()
	first := mount(t, dir, Shard{ID: "a"}, roomFor(4))
	fill(first, 4)
	first.Close()
	second := mount(t, dir, Shard{ID: "a"}, roomFor(1))
	defer second.Close()
	if !second.Has(0, 0, 1) || second.Has(0, segmentSize, 1) || second.Held() == 0 {
		t.Error("the first segment alone must be left")
	}
}

func TestALiveTierSurvivesClearingAndRemoval(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	tier := mount(t, dir, Shard{ID: "a"}, -1)
	defer tier.Close()
	fill(tier, 1)
	held, err := Clear(dir)
	if err != nil || held == 0 || tier.Has(0, 0, 1) || fill(tier, 1) != 1 {
		t.Errorf("%d bytes were cleared: %v", held, err)
	}
	err = os.RemoveAll(dir)
	if err != nil || labels(t, dir) != "" || fill(tier, 1) != 1 || labels(t, dir) != "a" {
		t.Errorf("the directory was not set up again: %v", err)
	}
}

func TestAFleetingShardLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	tier := mount(t, dir, Shard{ID: "a", Fleeting: true}, roomFor(1))
	fill(tier, 1)
	tier.Close()
	if labels(t, dir) != "" {
		t.Error("it is still listed")
	}
}

func TestOneMountAtATimeClaimsARange(t *testing.T) {
	dir := t.TempDir()
	first := mount(t, dir, Shard{ID: "a"}, roomFor(1))
	defer first.Close()
	second := mount(t, dir, Shard{ID: "a"}, roomFor(1))
	defer second.Yield()
	fill(first, 1)
	release, _ := first.LockRange(0, 0, 100)
	_, whileClaimed := second.LockRange(0, 50, 100)
	release()
	release, afterwards := second.LockRange(0, 50, 100)
	if whileClaimed || !afterwards {
		t.Fatalf("the second claim gives %v, and then %v", whileClaimed, afterwards)
	}
	release()
}

func TestALedgerThatStaysLockedCostsOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		tier := mount(t, dir, Shard{ID: "a"}, roomFor(4))
		defer tier.Close()
		held, err := lockLedger(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer held.unlock()
		start := time.Now()
		if fill(tier, 4) != 0 || time.Since(start) != ledgerPatience {
			t.Errorf("four writes took %v", time.Since(start))
		}
		if _, err := lockLedger(dir, 0); !errors.Is(err, errBusy) {
			t.Errorf("got %v, want errBusy", err)
		}
	})
}
