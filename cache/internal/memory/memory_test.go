package memory

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"shardfs/cache/internal/extent"
)

// newTier has room for blocks blocks, half of them in staging.
func newTier(t *testing.T, blocks int64) *Tier {
	tier, err := New(blocks * extent.BlockSize)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tier.Close)
	return tier
}

func block(i int) extent.Extent {
	return extent.Extent{Off: int64(i) * extent.BlockSize, Size: extent.BlockSize}
}

// put stores one byte for block i. The tier goes by the extent's size.
func put(t *testing.T, tier *Tier, i int, by User, r Retention) {
	t.Helper()
	e, isNew := tier.Claim(block(i), by)
	if !isNew || !tier.Publish(e, []byte{byte(i)}) {
		t.Fatalf("block %d could not be stored", i)
	}
	tier.Settle(e, r)
}

func TestReadersShareOneFetchAndItsError(t *testing.T) {
	tier := newTier(t, 8)
	e, _ := tier.Claim(block(0), Prefetcher)
	if other, isNew := tier.Claim(block(0), Reader); other != e || isNew || tier.Peek(block(0)) != nil {
		t.Fatal("a second claim got its own entry, or bytes")
	}
	broken := errors.New("broken")
	tier.Fail(e, broken)
	<-e.Done()
	if _, err := e.Result(); !errors.Is(err, broken) || tier.Publish(e, []byte{1}) {
		t.Errorf("got %v, or a late fetch was taken", err)
	}
	if tier.Find(block(0), Reader) != nil || tier.Bytes() != 0 {
		t.Error("the failed entry stayed")
	}
}

func TestFetchesInProgressAreNeverEvicted(t *testing.T) {
	tier := newTier(t, 8)
	for i := range 4 {
		tier.Claim(block(i), Prefetcher)
	}
	if e, _ := tier.Claim(block(4), Reader); e != nil {
		t.Error("a fifth block was admitted")
	}
}

func TestWhatHasBeenReadIsEvictedBeforeWhatHasNot(t *testing.T) {
	for name, markRead := range map[string]func(*Tier, extent.Extent){
		"found":  func(tier *Tier, x extent.Extent) { tier.Find(x, Reader) },
		"marked": (*Tier).MarkRead,
	} {
		tier := newTier(t, 8)
		for i := range 4 {
			put(t, tier, i, Prefetcher, Stage)
		}
		markRead(tier, block(3))
		markRead(tier, block(2))
		put(t, tier, 4, Prefetcher, Stage)
		for i, want := range []bool{true, true, true, false, true} {
			if got := tier.Peek(block(i)) != nil; got != want {
				t.Errorf("%s: block %d held: %v", name, i, got)
			}
		}
	}
}

func TestRetentionSaysWhereABlockGoes(t *testing.T) {
	tier := newTier(t, 8)
	put(t, tier, 0, Reader, Discard)
	if tier.Peek(block(0)) != nil {
		t.Error("a discarded block stayed")
	}
	put(t, tier, 1, Reader, Keep)
	for i := 2; i < 10; i++ {
		put(t, tier, i, Reader, Stage)
	}
	if tier.Peek(block(1)) == nil || tier.Peek(block(2)) != nil {
		t.Error("staging should hand on only the block that is to be kept")
	}
	for _, i := range []int{1, 9} {
		tier.Forget(block(i))
		if tier.Peek(block(i)) != nil {
			t.Errorf("block %d was not forgotten", i)
		}
	}
}

func TestExpandedStagingTakesRistrettosRoom(t *testing.T) {
	tier := newTier(t, 64)
	for i := range 40 {
		put(t, tier, i, Reader, Keep)
	}
	wanted := tier.ExpandedPrefetchRoom()
	if tier.HasRoomToPrefetch(wanted) || tier.Peek(block(0)) == nil {
		t.Fatal("staging is large already, or ristretto is empty")
	}
	tier.ExpandStaging(true)
	if !tier.HasRoomToPrefetch(wanted) || tier.Peek(block(0)) != nil {
		t.Error("ristretto kept its room")
	}
	tier.ExpandStaging(false)
	if tier.HasRoomToPrefetch(wanted) {
		t.Error("staging kept its room")
	}
}

func TestRandomUseStaysWithinTheBoundAndGivesTheRightBytes(t *testing.T) {
	const blocks = 16
	tier := newTier(t, blocks)
	var users sync.WaitGroup
	for seed := range uint64(8) {
		users.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range 3000 {
				i := rng.IntN(60)
				e, isNew := tier.Claim(block(i), User(1+rng.IntN(2)))
				switch {
				case e == nil:
				case isNew && rng.IntN(10) == 0:
					tier.Fail(e, errors.New("broken"))
				case isNew:
					tier.Publish(e, []byte{byte(i)})
					tier.Settle(e, Retention(rng.IntN(3)))
				case rng.IntN(20) == 0:
					tier.Forget(block(i))
				}
				i = rng.IntN(60)
				if data := tier.Peek(block(i)); data != nil && data[0] != byte(i) {
					t.Errorf("block %d has the bytes of %d", i, data[0])
				}
				if held := tier.Bytes(); held > blocks*extent.BlockSize || held < 0 {
					t.Errorf("%d bytes are held", held)
				}
			}
		})
	}
	users.Wait()
	tier.lock()
	defer tier.mu.Unlock()
	if tier.stagingBytes != tier.read.bytes+tier.unread.bytes {
		t.Errorf("staging has %d bytes, and its lists %d and %d", tier.stagingBytes, tier.read.bytes, tier.unread.bytes)
	}
}

func TestAnEntryThatWasPrefetchedAgainCanStillBeGivenUp(t *testing.T) {
	tier := newTier(t, 8)
	put(t, tier, 0, Reader, Stage)
	tier.Find(block(0), Prefetcher)
	tier.MarkRead(block(0))
	if !tier.HasRoomToPrefetch(tier.prefetchRoom(false)) {
		t.Error("it still counts as unread")
	}
}

func TestBytesThatAreForgottenBeforeTheySettleDoNotStay(t *testing.T) {
	tier := newTier(t, 8)
	e, _ := tier.Claim(block(0), Reader)
	tier.Publish(e, []byte{0})
	tier.Forget(block(0))
	tier.Settle(e, Keep)
	if tier.Peek(block(0)) != nil {
		t.Error("they stayed")
	}
}
