package predict

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/filelist"
	"shardfs/fs/internal/order/guess"
	"shardfs/fs/internal/order/shuffle"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

const files = 3000

// A world is a predictor with fakes around it. Its readers always wait for storage.
type world struct {
	*Predictor
	t      *testing.T
	sorted []index.Node
	log    fixture.Log

	fakesMu  sync.Mutex
	observer func(order.Read)
	watched  []order.Order
	started  []*fakeSearch
	ended    map[int]bool // threads
}

func (w *world) with(f func()) {
	w.fakesMu.Lock()
	defer w.fakesMu.Unlock()
	f()
}

func (w *world) SetObserver(f func(order.Read)) { w.observer = f }
func (w *world) Watch(o order.Order)            { w.with(func() { w.watched = append(w.watched, o) }) }

func (w *world) Forget(o order.Order) {
	w.with(func() { w.watched = slices.DeleteFunc(w.watched, func(other order.Order) bool { return other == o }) })
}

type fakeSearch struct {
	problem             guess.Problem
	done                chan struct{}
	match               *guess.Match
	isPaused, isStopped bool
}

func (s *fakeSearch) Done() <-chan struct{} { return s.done }
func (s *fakeSearch) SetPaused(is bool)     { s.isPaused = is }
func (s *fakeSearch) Stop()                 { s.isStopped = true }

func (s *fakeSearch) Result() (guess.Match, bool, error) {
	if s.match == nil {
		return guess.Match{}, false, nil
	}
	return *s.match, true, nil
}

func inWorld(t *testing.T, fitsCaches bool, test func(*testing.T, *world)) {
	var names []string
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(files) {
		names = append(names, fmt.Sprintf("%04d.jpg", i))
	}
	shards := fixture.InMemory(t, fixture.Tar(names...))
	tree, err := view.New(view.Config{Index: shards.Index, Shards: shards.Shards, Splits: []string{"train"}, Cache: shards})
	fixture.Check(t, err)
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, ended: map[int]bool{}}
		for _, name := range slices.Sorted(slices.Values(names)) {
			a, _ := tree.Lookup(index.FilesRoot(), name)
			w.sorted = append(w.sorted, a.Node)
		}
		began := time.Now()
		w.Predictor = start(Config{
			Index: shards.Index, Tracker: w, Log: w.log.Logger(), FitsCaches: fitsCaches,
			Catalog:     filelist.New(filelist.Config{Index: shards.Index, Shards: 1, Tree: tree, Views: []index.Node{index.FilesRoot()}}),
			Waited:      func() time.Duration { return time.Since(began) },
			CachedShare: func() float64 { return 0 },
			PlansInUse:  func() bool { return false },
		}, system{startSearch: w.startFake, jobOf: w.jobOf})
		defer w.Close()
		test(t, w)
	})
}

func (w *world) startFake(p guess.Problem) (search, error) {
	s := &fakeSearch{problem: p, done: make(chan struct{})}
	w.with(func() { w.started = append(w.started, s) })
	return s, nil
}

func (w *world) jobOf(thread int) (pid int, ok bool) {
	w.with(func() { ok = !w.ended[thread] })
	return 1, ok
}

// read has a thread read some indexes of the sorted list. A tracker would take a few reads more to see an order.
func (w *world) read(thread int, indexes []uint32) {
	for _, i := range indexes {
		read := order.Read{Thread: thread, Member: w.sorted[i]}
		w.with(func() {
			if len(w.watched) > 0 {
				read.Order = w.watched[len(w.watched)-1]
				read.Position, _ = read.Order.Position(int64(i))
			}
		})
		w.observer(read)
		time.Sleep(20 * time.Millisecond)
		synctest.Wait()
	}
}

func (w *world) description() string {
	text, _ := w.Describe()
	return text
}

func torchShuffle(seed uint32) []uint32 {
	indexes := make([]uint32, files)
	shuffle.Shuffle{Algorithm: shuffle.Torch, Seed: seed}.Permute(indexes)
	return indexes
}

func rankOf(indexes []uint32, rank, ranks int) (own []uint32) {
	for i := rank; i < len(indexes); i += ranks {
		own = append(own, indexes[i])
	}
	return own
}

const unlikelySeed = 0x9e3779b9

func TestARanksWholeEpochIsPredictedFromItsFirstReads(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w *world) {
		own := rankOf(torchShuffle(7), 9, 64)
		w.read(1, own[:30])
		fixture.Mentions(t, w.description(), "following DistributedSampler, seed 7, rank 9 of 64")
		o := w.watched[0]
		first, _ := o.Position(int64(own[0]))
		for i, want := range own {
			fixture.Equal(t, o.Sample(first+int64(i)), want)
		}
		fixture.Equal(t, len(w.started), 0)
	})
}

func TestASearchRunsOnlyWhileItsReadersDo(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w *world) {
		indexes := torchShuffle(unlikelySeed)
		w.read(1, indexes[:60])
		fixture.Mentions(t, w.description(), "searching")
		s := w.started[0]
		time.Sleep(2 * pauseAfter)
		synctest.Wait()
		fixture.Equal(t, s.isPaused, true)
		w.read(1, indexes[60:130])
		fixture.Equal(t, s.isPaused, false)
		w.with(func() { w.ended[1] = true })
		time.Sleep(2 * time.Second)
		synctest.Wait()
		fixture.Equal(t, s.isStopped, true)
	})
}

func TestWhatASearchFindsIsFollowed(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w *world) {
		indexes := torchShuffle(unlikelySeed)
		w.read(1, indexes[:60])
		s := w.started[0]
		trace := slices.IndexFunc(s.problem.Traces, func(t guess.Trace) bool { return t.Reads[0] == indexes[0] })
		s.match = &guess.Match{Guess: guess.Guess{Shuffle: shuffle.Shuffle{Algorithm: shuffle.Torch, Seed: unlikelySeed}}, Trace: trace}
		close(s.done)
		w.read(1, indexes[60:200])
		fixture.Mentions(t, w.log.String(), fmt.Sprint("following shuffle=True, which drew the seed ", unlikelySeed))
	})
}

func TestAJobThatNoSeedExplainsIsSearchedForOnlyTwice(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w *world) {
		for epoch := range 4 {
			before := len(w.started)
			w.read(1+epoch, torchShuffle(unlikelySeed + uint32(epoch))[:60])
			if len(w.started) > before {
				close(w.started[before].done)
			}
			time.Sleep(time.Second)
			synctest.Wait()
		}
		fixture.Equal(t, len(w.started), 2)
		fixture.Mentions(t, w.description(), "cannot work out a loader's order", "epoch plan")
	})
}

func TestNoSearchRunsForADatasetThatFits(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w *world) {
		w.read(1, torchShuffle(unlikelySeed)[:60])
		fixture.Equal(t, len(w.started), 0)
		fixture.Mentions(t, w.description(), "fits the caches")
	})
}

func TestEveryDealingHasEachItemAtThePositionThatItGives(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w *world) {
		w.read(1, torchShuffle(1)[:30])
		whole := w.watched[0].(*dealtOrder)
		for _, how := range []dealing{{1, 1}, {7, 1}, {3, 64}, {2 * files, 1}} {
			o := newDealtOrder(whole.dataset, whole.permutation, how)
			for sample := range int64(files) {
				position, _ := o.Position(sample)
				if position >= o.Len() || o.Sample(position) != sample {
					t.Fatalf("%+v: sample %d is not at position %d", how, sample, position)
				}
			}
		}
	})
}

func TestRanksAreNamedInRuns(t *testing.T) {
	fixture.Equal(t, describeRanks([]int64{0, 1, 2, 3, 8, 10, 11}), "ranks 0 to 3, 8, 10 to 11")
}

func TestOnlyBatchesThatNoWorkerReadsAreLeftToOtherMachines(t *testing.T) {
	const size, period = 20, 4
	for workers, want := range map[int]bool{1: true, period: false} {
		inWorld(t, false, func(t *testing.T, w *world) {
			indexes := torchShuffle(1)
			for batch := range 6 * period {
				if batch%period < workers {
					w.read(1+batch%period, indexes[batch*size:][:size])
				}
			}
			time.Sleep(2 * threadTimeout)
			synctest.Wait()
			w.read(9, indexes[:size])
			fixture.Equal(t, strings.Contains(w.description(), "batches of 20"), want)
		})
	}
}
