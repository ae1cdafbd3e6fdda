package prefetch

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/policy"
)

const (
	memberSize = 64 << 10
	members    = 8192
	chunks     = members * memberSize / extent.ChunkSize
	latency    = 100 * time.Millisecond
)

// fakeStore records what it is asked for. Each fetch takes latency.
type fakeStore struct {
	mu                            sync.Mutex
	ahead, filled, got, abandoned []extent.Extent
	running, peak                 int
	full, scheduled               bool
	shuffles                      int
	onFill                        func(extent.Extent) (retry bool, err error)
}

func (s *fakeStore) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *fakeStore) fetch(list *[]extent.Extent, x extent.Extent) {
	s.with(func() {
		*list = append(*list, x)
		s.running++
		s.peak = max(s.peak, s.running)
	})
	time.Sleep(latency)
	s.with(func() { s.running-- })
}

func (s *fakeStore) Fill(x extent.Extent) (retry bool, err error) {
	s.fetch(&s.filled, x)
	if s.onFill != nil {
		s.with(func() { retry, err = s.onFill(x) })
	}
	return retry, err
}

func (s *fakeStore) HasRoomFor(extent.Coalesced) (ok bool) {
	s.with(func() { ok = !s.full })
	return ok
}

func (s *fakeStore) Abandon(r extent.Coalesced) {
	s.with(func() { s.abandoned = append(s.abandoned, r.Extent) })
}

func (s *fakeStore) ReadAhead(x extent.Extent) { s.fetch(&s.ahead, x) }
func (s *fakeStore) PrepareFetch(r extent.Coalesced) func() {
	return func() { s.fetch(&s.got, r.Extent) }
}
func (s *fakeStore) WantsFill() bool      { return true }
func (s *fakeStore) ScheduleRoom() int64  { return 64 << 20 }
func (s *fakeStore) SetScheduled(is bool) { s.with(func() { s.scheduled = is }) }

// count waits until nothing more happens now, and returns the length of one of the store's lists.
func (s *fakeStore) count(list *[]extent.Extent) (n int) {
	synctest.Wait()
	s.with(func() { n = len(*list) })
	return n
}

func inBubble(t *testing.T, test func(*testing.T, *Prefetcher, *fakeStore)) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeStore{}
		space := extent.NewAddressSpace([]int64{members * memberSize}, []int{0})
		p := Start(Config{
			Store: s, Content: space, Stored: space, Window: 16 << 20, MaxAhead: 4, MaxFill: 2, LongRun: 100 * memberSize,
			Fetched: func() int64 { return 0 }, Retries: func() int64 { return 0 },
			OnShuffle: func() { s.with(func() { s.shuffles++ }) },
		})
		defer p.Close()
		test(t, p, s)
	})
}

func member(i int) extent.Extent { return extent.Extent{Off: int64(i) * memberSize, Size: memberSize} }

func read(p *Prefetcher, i int) policy.Advice {
	advice, _ := p.Observe(Read{Extent: member(i), MemberEnd: member(i).End()})
	return advice
}

func shuffled() []int { return rand.New(rand.NewPCG(1, 2)).Perm(members) }

func TestSequentialReadsAreReadAheadOfOnceAndWithinTheLimit(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		for i := range members {
			read(p, i)
			time.Sleep(2 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		var bytes int64
		for _, x := range s.ahead[:s.count(&s.ahead)] {
			bytes += x.Size
		}
		if bytes < (members-16)*memberSize || bytes > members*memberSize || s.peak != 4 || s.filled != nil {
			t.Errorf("%d bytes were read ahead, %d at once, and %d chunks filled", bytes, s.peak, len(s.filled))
		}
		if p.Pattern() != policy.InOrder || !p.Streaming() {
			t.Errorf("pattern %v, streaming %v", p.Pattern(), p.Streaming())
		}
	})
}

func TestAReadThatFindsThePolicyBusyIsSeenByTheNext(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		p.content.mu.Lock()
		for i := range 100 {
			read(p, i)
		}
		p.content.mu.Unlock()
		if advice := read(p, 100); advice.Pattern != policy.InOrder || s.count(&s.ahead) == 0 {
			t.Errorf("advice %+v", advice)
		}
	})
}

func TestAFillFollowsTheShuffleAndPausesWithIt(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		order := shuffled()
		for _, i := range order[:200] {
			read(p, i)
		}
		time.Sleep(time.Hour)
		paused := s.count(&s.filled)
		if running, _ := p.FillProgress(); running || paused == 0 || paused >= chunks {
			t.Fatalf("%d of %d chunks were filled for readers that have stopped", paused, chunks)
		}
		for _, i := range order[200:] {
			read(p, i)
			time.Sleep(10 * time.Millisecond)
		}
		_, progress := p.FillProgress()
		if n := s.count(&s.filled); n != chunks || progress != members*memberSize || s.peak != 2 || s.shuffles != 1 {
			t.Errorf("%d chunks, progress %d, %d at once, %d warnings", n, progress, s.peak, s.shuffles)
		}
		for _, i := range order {
			read(p, i)
			time.Sleep(10 * time.Millisecond)
		}
		if n := s.count(&s.filled); n != 2*chunks {
			t.Errorf("%d chunks after two epochs", n)
		}
	})
}

func TestAFillCanBeDelayed(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		p.DelayFill(200)
		for n, i := range shuffled()[:400] {
			read(p, i)
			if n == 199 && s.count(&s.filled) > 0 {
				t.Error("a fill has started early")
			}
		}
		if s.count(&s.filled) == 0 {
			t.Error("no fill has started")
		}
	})
}

func TestStreamingLoadersStartNoFill(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		for _, i := range shuffled() {
			p.Observe(Read{Extent: member(i), MemberEnd: member(i).End(), Stored: true})
		}
		if s.count(&s.filled) > 0 {
			t.Error("a fill has started")
		}
	})
}

func TestPreloadRetriesWhatMayPassAndReportsTheRest(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		broken := errors.New("broken")
		retries := 2
		s.onFill = func(x extent.Extent) (bool, error) {
			if x.Off == 0 {
				retries--
				return retries >= 0, nil
			}
			return false, broken
		}
		done := make(chan error)
		p.Preload(func(err error) { done <- err })
		if err := <-done; !errors.Is(err, broken) || len(s.filled) != 3*chunks {
			t.Errorf("got %v after %d fetches", err, len(s.filled))
		}
	})
}

func TestAScheduleIsFetchedInTheOrderOfUseAndWhenThereIsRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		s.full = true
		schedule := p.NewSchedule()
		huge := extent.Extent{Off: 1 << 28, Size: 32 << 20}
		batch := schedule.Add([]extent.Extent{member(90), member(11), huge, member(70), member(10), member(50), member(30), member(20)})
		time.Sleep(time.Minute)
		if s.count(&s.got) != 0 || !s.scheduled {
			t.Fatalf("fetched %v without room", s.got)
		}
		if read(p, 20).Pattern != policy.Planned || read(p, 21).Pattern == policy.Planned || s.count(&s.got) != 1 {
			t.Fatalf("a read should fetch its own range at once; fetched %v", s.got)
		}

		p.scheduler.setLimit(scheduled, 1)
		s.with(func() { s.full = false })
		time.Sleep(time.Minute)
		pair := extent.Extent{Off: member(10).Off, Size: 2 * memberSize}
		want := []extent.Extent{member(20), member(90), pair, member(70), member(50), member(30)}
		if s.count(&s.got); !slices.Equal(s.got, want) {
			t.Errorf("fetched %v\nwant    %v", s.got, want)
		}
		batch.End()
		schedule.Close()
		if len(s.abandoned) != len(want) || s.scheduled || read(p, 90).Pattern == policy.Planned {
			t.Errorf("the batch lives on; abandoned %v", s.abandoned)
		}
	})
}

func TestAnOverdueBatchDoesNotWaitForEarlierOnes(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, s *fakeStore) {
		schedule := p.NewSchedule()
		defer schedule.Close()
		var many []extent.Extent
		for i := range 1000 {
			many = append(many, member(2*i))
		}
		defer schedule.Add(many).End()
		synctest.Wait()
		defer schedule.AddOverdue([]extent.Extent{member(5000)}).End()
		time.Sleep(latency * 3 / 2)
		if s.count(&s.got); !slices.Contains(s.got, member(5000)) {
			t.Errorf("fetched %v", s.got)
		}
	})
}

func TestWhereSchedulesAreExpectedAShuffleTakesMoreProof(t *testing.T) {
	inBubble(t, func(t *testing.T, p *Prefetcher, _ *fakeStore) {
		p.ExpectSchedules()
		first := slices.IndexFunc(shuffled(), func(i int) bool { return read(p, i).Pattern == policy.Shuffled })
		if first < shuffleProof || first > shuffleProof+100 {
			t.Errorf("read %d was the first to count as shuffled", first)
		}
	})
}
