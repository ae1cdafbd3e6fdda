package epochs

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/plan"
	"shardfs/index"
)

// A fakeTracker lists the epochs in the order that they were watched and unwatched.
type fakeTracker struct{ watched, unwatched []uint64 }

func (f *fakeTracker) Watch(o order.Order) {
	f.watched = append(f.watched, o.(*watchedEpoch).record.ID.Epoch)
}

func (f *fakeTracker) Unwatch(o order.Order) {
	f.unwatched = append(f.unwatched, o.(*watchedEpoch).record.ID.Epoch)
}

func TestAnEpochAsAnOrderIsItsPlansEndToEnd(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		tail := []plan.Tail{plan.Pad, plan.Drop, plan.Exact}[rng.IntN(3)]
		d := plan.Dataset{Samples: rng.Int64N(1 << rng.IntN(11)), SampleSize: 1000, Window: 1 << 16, Tail: tail}
		world := 1 + rng.Int64N(1<<rng.IntN(6))
		e := &watchedEpoch{plans: d.Epoch(rng.Uint64(), 3, world)}
		var position int64
		for rank := range world {
			p := e.plans.Rank(rank)
			want := order.Range{Start: position, End: position + p.Lines}
			for sample := range p.Samples(0, p.Lines) {
				got, window := e.Around(position)
				found, ok := e.Position(sample)
				inWindow := want.Start <= window.Start && window.Start <= position && position < window.End &&
					window.End <= want.End
				if e.Sample(position) != sample || !ok || e.Sample(found) != sample || got != want || !inWindow {
					t.Fatalf("%+v, rank %d of %d: position %d is wrong", d, rank, world, position)
				}
				position++
			}
		}
		fixture.Equal(t, e.Len(), position)
	}
}

func TestAPlanReadsTheSameFromAnyOffset(t *testing.T) {
	const samples = largeWindow + 100
	shards := fixture.InMemory(t, fixture.Labelled(0, samples))
	bareName := func(out []byte, s *index.Sample) []byte { return append(out, s.Path...) }
	rng := rand.New(rand.NewPCG(1, 0))
	for _, window := range []int64{1 << 20, 1 << 30} { // the second is rendered from a cached text
		e := New(Config{Index: shards.Index, Tracker: &fakeTracker{}, Sets: []Set{{Labelled: true}}, Window: window, Tail: plan.Pad})
		f, err := e.Open(0, 1, 2, "0-of-1.tsv", bareName)
		fixture.Check(t, err)
		var want strings.Builder
		for sample := range f.plan.Samples(0, samples) {
			fmt.Fprintf(&want, "%06d.jpg\t%d\n", sample, sample%2)
		}
		fixture.Equal(t, f.Size(), want.Len())
		for range 30 {
			off := rng.IntN(want.Len() + 1)
			p := make([]byte, rng.IntN(50_000))
			n, err := f.Read(p, int64(off))
			if err != nil || string(p[:n]) != want.String()[off:min(off+len(p), want.Len())] {
				t.Fatalf("%d bytes at %d are wrong: %v", len(p), off, err)
			}
		}
	}
}

func TestNamesThatAreNoPlans(t *testing.T) {
	var log fixture.Log
	e := New(Config{Index: fixture.InMemory(t, fixture.Tar("a.x")).Index, Log: log.Logger(), Sets: []Set{{}}})
	for _, name := range []string{"README", "1-of-1.txt", "0-of-0.txt", "0-of-9999999.txt", "0-of-1.tsv", "0-of-1.idx"} {
		_, err := e.Open(0, 0, 0, name, nil)
		fixture.Equal(t, err, ErrNoPlan)
	}
	fixture.Equal(t, strings.Count(log.String(), "those need classes/"), 1)
}

func TestTheNextServerWatchesTheSameEpochs(t *testing.T) {
	file, err := keep.NewFile("test")
	fixture.Check(t, err)
	defer file.Close()
	d := plan.Dataset{Samples: 10, SampleSize: 1, Window: 1, Tail: plan.Pad}
	start := func(tracker Tracker) *watchList {
		kept, err := keep.Open(file)
		fixture.Check(t, err)
		return newWatchList(tracker, []plannedSet{{dataset: func() (plan.Dataset, error) { return d, nil }}}, kept)
	}
	first := start(&fakeTracker{})
	for _, epoch := range []uint64{1, 2, 3, 1} {
		first.open(d, epochID{0, 0, epoch, 1})
	}
	var tracker fakeTracker
	second := start(&tracker)
	fixture.Equal(t, tracker.watched, "[2 3 1]")
	for seed := range uint64(maxWatched - 1) {
		second.open(d, epochID{0, seed, 9, 1})
	}
	fixture.Equal(t, tracker.unwatched, "[2 3]")
}
