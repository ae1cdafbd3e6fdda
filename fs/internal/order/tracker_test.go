package order

import (
	"errors"
	"iter"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/fixture"
	"shardfs/index"
)

const (
	samples    = 20_000
	sampleSize = 100_000
	window     = 250
)

// A shuffle is an order that is dealt evenly to some ranks.
type shuffle struct {
	world     *world
	noWindows bool
	samples   []int
	positions map[int64]int64
	rankLen   int64
}

func (w *world) newShuffle(seed uint64, ranks int64) *shuffle {
	s := &shuffle{world: w, samples: rand.New(rand.NewPCG(seed, 0)).Perm(samples), positions: map[int64]int64{}, rankLen: samples / ranks}
	for position, sample := range s.samples {
		s.positions[int64(sample)] = int64(position)
	}
	return s
}

func (s *shuffle) Samples() Samples                    { return s.world }
func (s *shuffle) Len() int64                          { return samples }
func (s *shuffle) Sample(position int64) int64         { return int64(s.samples[position]) }
func (s *shuffle) Position(sample int64) (int64, bool) { return s.positions[sample], true }

func (s *shuffle) Around(position int64) (rank, w Range) {
	around := func(size int64) Range { return Range{position / size * size, position/size*size + size} }
	if s.noWindows {
		return around(s.rankLen), Range{}
	}
	return around(s.rankLen), around(window)
}

// A world stands in for the index and the cache. A member's node is its sample's number plus one.
type world struct {
	*Tracker
	room      int64
	damage    error
	expected  map[int64]int // how many open batches have each sample
	schedules int           // that are open
	added     int           // samples
	skipped   int
	overdue   int
	shortages int
}

func (w *world) Len() int64                           { return samples }
func (w *world) Number(n index.Node) (int64, bool)    { return int64(n) - 1, n <= samples }
func (w *world) ExpectSchedules()                     {}
func (w *world) ScheduleRoom() (bytes, samples int64) { return w.room, 1 << 20 }

func (w *world) Visit(samples iter.Seq[int64], visit func([]cache.Expected)) error {
	if w.damage != nil {
		return w.damage
	}
	for sample := range samples {
		visit([]cache.Expected{{Span: cache.Span{Start: sample * sampleSize, End: (sample + 1) * sampleSize}}})
	}
	return nil
}

func (w *world) NewSchedule() Schedule {
	w.schedules++
	return fakeSchedule{w}
}

type fakeSchedule struct{ *world }

func (s fakeSchedule) Skip(samples []cache.Expected) { s.skipped += len(samples) }

func (s fakeSchedule) Close() { s.schedules-- }

func (s fakeSchedule) AddOverdue(samples []cache.Expected) Batch {
	s.overdue++
	return s.Add(samples)
}

func (s fakeSchedule) Add(samples []cache.Expected) Batch {
	b := fakeBatch{s.world, samples}
	b.count(1)
	s.added += len(samples)
	return b
}

type fakeBatch struct {
	*world
	samples []cache.Expected
}

func (b fakeBatch) End() { b.count(-1) }

func (b fakeBatch) count(more int) {
	for _, e := range b.samples {
		sample := e.Span.Start / sampleSize
		b.expected[sample] += more
		if b.expected[sample] == 0 {
			delete(b.expected, sample)
		}
	}
}

func withTracker(t *testing.T, room int64, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{room: room, expected: map[int64]int{}}
		w.Tracker = NewTracker(Config{Prefetcher: w, OnShortage: func(_, _ int64) { w.shortages++ }})
		defer func() {
			w.Close()
			if w.schedules != 0 || len(w.expected) != 0 {
				t.Errorf("%d schedules and %d samples are left after Close", w.schedules, len(w.expected))
			}
		}()
		test(t, w)
	})
}

// read reads some positions of an order, and returns how many of them were not expected.
func (w *world) read(o Order, start, end int64) (missed int) {
	for position := start; position < end; position++ {
		if w.expected[o.Sample(position)] == 0 {
			missed++
		}
		w.Reading(7, index.Node(o.Sample(position)+1))
		time.Sleep(2 * time.Millisecond)
		synctest.Wait()
	}
	return missed
}

func TestAReaderIsFoundWhereverItStartsInAnyWatchedOrder(t *testing.T) {
	for seed := range uint64(8) {
		withTracker(t, 1<<30, func(t *testing.T, w *world) {
			orders := []Order{w.newShuffle(1, 4), w.newShuffle(2, 4), w.newShuffle(3, 4)}
			for _, o := range orders {
				w.Watch(o)
			}
			start := rand.New(rand.NewPCG(seed, 1)).Int64N(3000)
			fixture.Equal(t, w.read(orders[seed%3], start, start+1500), minEvidence+1)
			if w.schedules != 1 || len(w.expected) > staleAfter+3*window || w.shortages > 0 {
				t.Errorf("%d schedules hold %d samples, with %d shortages", w.schedules, len(w.expected), w.shortages)
			}
		})
	}
}

func TestEachRankGetsAScheduleThatEndsWithIt(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 40)
		w.Watch(o)
		missed := 0
		for i := range o.rankLen {
			missed += w.read(o, i, i+1) + w.read(o, 5*o.rankLen+i, 5*o.rankLen+i+1)
		}
		fixture.Equal(t, []int{missed, w.schedules, w.expected[o.Sample(o.rankLen)]}, []int{2 * (minEvidence + 1), 2, 0})
	})
}

func TestReadsInAnOrderThatIsNotWatchedFetchNothing(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		unwatched := w.newShuffle(2, 1)
		w.Watch(w.newShuffle(1, 1))
		w.Watch(unwatched)
		w.Unwatch(unwatched)
		w.read(unwatched, 0, 3000)
		fixture.Equal(t, w.schedules, 0)
	})
}

func TestAWorkerThatLagsIsCaughtUp(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 1)
		w.Watch(o)
		w.read(o, 1000, 1020)
		fixture.Equal(t, []int{w.read(o, 760, 900), w.overdue, w.schedules}, []int{minEvidence + 1, 1, 1})
	})
}

func TestASilentReaderIsDropped(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 1)
		w.Watch(o)
		w.read(o, 0, 20)
		time.Sleep(2 * readerTimeout)
		synctest.Wait()
		fixture.Equal(t, w.schedules, 0)

		w.read(o, 20, 40)
		w.read(w.newShuffle(2, 1), 0, 10*staleAfter)
		fixture.Equal(t, w.schedules, 0)
	})
}

func TestWindowsThatDoNotFitAreFetchedInPartsWithOneWarning(t *testing.T) {
	withTracker(t, window/5*sampleSize, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 1)
		w.Watch(o)
		fixture.Equal(t, []int{w.read(o, 0, 200), w.shortages}, []int{minEvidence + 1, 1})
		if len(w.expected) > 200+window/2 {
			t.Errorf("%d samples have been scheduled", len(w.expected))
		}
	})
}

func TestPrefetchingGoesOnAfterAFaultOfTheIndex(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 1)
		w.Watch(o)
		w.damage = errors.New("the index is damaged")
		fixture.Equal(t, w.read(o, 0, 50), 50)
		w.damage = nil
		fixture.Equal(t, w.read(o, 50, 100), 1)
	})
}

func TestAFloodOfReadsNeitherBlocksNorAllocates(t *testing.T) {
	tracker := &Tracker{}
	withTracker(t, 1<<30, func(_ *testing.T, w *world) { tracker.reads = w.reads })
	tracker.wake = make(chan struct{}, 1)
	tracker.watching.Store(true)
	fixture.Equal(t, testing.AllocsPerRun(3*queueSize, func() { tracker.Reading(0, 1) }), 0)
}

func TestReadsFromBeforeAnOrderWasWatchedCountTowardsIt(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 1)
		var seen []Read
		w.SetObserver(func(read Read) { seen = append(seen, read) })
		w.read(o, 0, 20)
		w.Watch(o)
		fixture.Equal(t, w.read(o, 20, 40), 1)
		if first, last := seen[0], seen[39]; first.Order != nil || first.Thread != 7 || last.Order != o || last.Position != 39 {
			t.Errorf("the observer saw %v first, and position %d last", first, last.Position)
		}
		w.Forget(o)
		fixture.Equal(t, []int{w.schedules, len(w.expected), w.read(o, 40, 60)}, []int{0, 0, 20})
	})
}

func TestAnOrderWithoutWindowsIsFetchedOnlyALittleAheadAndHasNoShortage(t *testing.T) {
	for _, room := range []int64{1 << 40, 20 * sampleSize} {
		withTracker(t, room, func(t *testing.T, w *world) {
			o := w.newShuffle(1, 1)
			o.noWindows = true
			w.Watch(o)
			fixture.Equal(t, w.read(o, 0, 50), minEvidence+1)
			if len(w.expected) > 2*minBatch || w.shortages > 0 {
				t.Errorf("%d samples are expected, with %d shortages", len(w.expected), w.shortages)
			}
		})
	}
}

func TestAGuessOfWhichOnlyStretchesAreReadCostsABoundedAmount(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 1)
		o.noWindows = true
		w.Watch(o)
		reads := 0
		for start := int64(0); start < samples; start += 500 {
			w.read(o, start, start+10)
			reads += 10
		}
		if w.added > freeSamples+samplesPerRead*reads+minBatch {
			t.Errorf("%d samples were scheduled for %d reads", w.added, reads)
		}
	})
}

func TestAReaderIsFollowedAlthoughTheKernelHasMostOfItsFiles(t *testing.T) {
	withTracker(t, 1<<30, func(t *testing.T, w *world) {
		o := w.newShuffle(1, 1)
		o.noWindows = true
		w.Watch(o)
		w.read(o, 0, 20)
		missed, cached := 0, 0
		for position := int64(22); position < samples; position += 3 {
			missed += w.read(o, position, position+1)
			cached += 2
		}
		fixture.Equal(t, []int{missed, w.skipped}, []int{0, cached})
	})
}
