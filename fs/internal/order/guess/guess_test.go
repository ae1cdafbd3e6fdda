package guess

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/order/mt"
	"shardfs/fs/internal/order/shuffle"
)

const n = 20_011

func torch(seed uint32, skip uint64) shuffle.Shuffle {
	return shuffle.Shuffle{Algorithm: shuffle.Torch, Seed: seed, Skip: skip}
}

// A reader says which positions of a shuffle a thread reads.
type reader struct {
	first, stride, count int
	cached               []int // the reads that the daemon does not see, by their number
}

var firstWorker = reader{stride: 1, count: 16}

func (r reader) trace(s shuffle.Shuffle) Trace {
	order := make([]uint32, n)
	s.Permute(order)
	trace := Trace{Len: n}
	for i := range r.count {
		if !slices.Contains(r.cached, i) {
			trace.Reads = append(trace.Reads, order[r.first+i*r.stride])
		}
	}
	return trace
}

func randomTrace(rng *rand.Rand, length uint32) Trace {
	trace := Trace{Len: length}
	for range 24 {
		trace.Reads = append(trace.Reads, rng.Uint32N(length))
	}
	return trace
}

// among puts a trace second, between two that nothing explains.
func among(trace Trace) []Trace {
	rng := rand.New(rand.NewPCG(1, 1))
	return []Trace{randomTrace(rng, n+5), trace, randomTrace(rng, n)}
}

func globalOutput(seed uint32, offset uint64) Guess {
	source := mt.New(seed)
	source.Skip(offset)
	return Guess{torch(source.Uint32(), 0), Origin{true, seed, offset}}
}

func TestWhatTheCheapGuessesFind(t *testing.T) {
	for name, c := range map[string]struct {
		find func(Problem) (Match, bool)
		want Guess
		by   reader
	}{
		"no shuffle":              {Likely, Guess{}, reader{first: 5000, stride: 1, count: 5}},
		"no shuffle, 8 ranks":     {Likely, Guess{}, reader{first: 3, stride: 8, count: 6}},
		"rank 9 of 64":            {Likely, Guess{Shuffle: torch(7, 0)}, reader{first: 9, stride: 64, count: 8}},
		"a generator":             {Likely, Guess{Shuffle: torch(42, 2)}, firstWorker},
		"cached first reads":      {Likely, Guess{Shuffle: torch(0, 0)}, reader{stride: 4, count: 12, cached: []int{0, 1, 3, 6, 7}}},
		"rank 700 of 1024":        {Quick, Guess{Shuffle: torch(200, 0)}, reader{first: 700, stride: 1024, count: 12}},
		"a job resumed late":      {Quick, Guess{Shuffle: torch(3407+290, 0)}, reader{first: 1, stride: 8, count: 12}},
		"the middle of an epoch":  {Quick, Guess{Shuffle: torch(3, 0)}, reader{first: 15_000, stride: 8, count: 12}},
		"torch.manual_seed":       {Quick, globalOutput(5, 3), firstWorker},
		"random.shuffle":          {Quick, Guess{Shuffle: shuffle.Shuffle{Algorithm: shuffle.Python, Seed: 99}}, firstWorker},
		"numpy.random.seed":       {Quick, Guess{Shuffle: shuffle.Shuffle{Algorithm: shuffle.NumPyLegacy, Seed: 1234}}, firstWorker},
		"numpy's newer generator": {Quick, Guess{Shuffle: shuffle.Shuffle{Algorithm: shuffle.NumPy}}, firstWorker},
	} {
		match, ok := c.find(Problem{Traces: among(c.by.trace(c.want.Shuffle))})
		if !ok || match != (Match{c.want, 1}) {
			t.Errorf("%s: got %+v, %v", name, match, ok)
		}
	}
}

func TestAnEpochLeadsToTheNext(t *testing.T) {
	const large = 3_000_000_000
	python := func(seed, round uint32, inPlace bool) Guess {
		return Guess{Shuffle: shuffle.Shuffle{Algorithm: shuffle.Python, Seed: seed, Round: round, InPlace: inPlace}}
	}
	for name, c := range map[string][2]Guess{
		"set_epoch":            {{Shuffle: torch(large, 0)}, {Shuffle: torch(large+1, 0)}},
		"a generator":          {{Shuffle: torch(large, 2)}, {Shuffle: torch(large, 2+2*(n-1)+2)}},
		"persistent workers":   {{Shuffle: torch(large, 2)}, {Shuffle: torch(large, 2+2*(n-1))}},
		"an epoch cut short":   {{Shuffle: torch(large, 2)}, {Shuffle: torch(large, 2+(n-1)+2)}},
		"the global generator": {globalOutput(large, 500_000), globalOutput(large, 530_000)},
		"a new seed":           {python(large, 0, false), python(large+1, 0, false)},
		"a new permutation":    {python(large, 2, false), python(large, 3, false)},
		"a shuffle in place":   {python(large, 0, false), python(large, 1, true)},
	} {
		match, ok := Likely(Problem{Traces: among(firstWorker.trace(c[1].Shuffle)), Earlier: c[:1]})
		if !ok || match.Guess != c[1] {
			t.Errorf("%s: got %+v, %v", name, match, ok)
		}
		midEpoch := reader{first: n - 100, stride: 2, count: 10}
		if match, ok := Likely(Problem{Traces: among(midEpoch.trace(c[1].Shuffle)), Earlier: c[1:]}); !ok || match.Shuffle != c[1].Shuffle {
			t.Errorf("%s, after a restart: got %+v, %v", name, match, ok)
		}
	}
}

func TestRandomReadsMatchNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, length := range []uint32{2, 40, 1000} {
		var p Problem
		for range 4 {
			p.Traces = append(p.Traces, randomTrace(rng, length))
		}
		for _, find := range []func(Problem) (Match, bool){Likely, Quick} {
			if match, ok := find(p); ok {
				t.Errorf("%d items: got %+v", length, match)
			}
		}
	}
}

func TestStrideIsTheWorldSizeWhateverIsSkipped(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		world := 1 + rng.Int64N(64)
		batch := 4 + rng.Int64N(60)
		var positions []int64
		for i := int64(0); len(positions) < 24; i++ {
			if rng.IntN(4) > 0 {
				positions = append(positions, (i/batch*4*batch+i%batch)*world+world-1) // one of four workers
			}
		}
		if stride, ok := Stride(positions, 1_000_000); !ok || stride != world {
			t.Fatalf("seed %d: got %d, %v for a world of %d", seed, stride, ok, world)
		}
	}
}

func TestEveryKernelSievesOutTheSeed(t *testing.T) {
	const seed = 4_000_000_000
	for _, kernel := range mt.Kernels() {
		for _, c := range []struct {
			cached      []int
			cachedShare float64
		}{{nil, 0}, {[]int{0, 1, 3, 4}, 0.3}} {
			trace := reader{stride: 1, count: 16, cached: c.cached}.trace(torch(seed, 0))
			trace.Reads = slices.Insert(trace.Reads, 0, 0) // the script has looked at dataset[0]
			s := newSieve(kernel, newTesters(Problem{Traces: among(trace)}, searchBits), c.cachedShare)
			if match, ok := s.seedRange(seed-300_000, 300_001); !ok || match.Seed != seed || match.Trace != 1 {
				t.Errorf("%s, %v cached: got %+v, %v", kernel.Name, c.cached, match, ok)
			}
		}
	}
}

func TestTheTasksBeforeTheFullSearch(t *testing.T) {
	first := globalOutput(1234, 1_000_000)
	first.Origin = Origin{}
	for name, c := range map[string]struct {
		want  Guess
		tasks []task
	}{
		"a seed's origin": {globalOutput(1234, 1_000_004), afterSeedOf(first)[3:4]},
		"a restored generator": {
			Guess{Shuffle: torch(0, 50*2*n+2)},
			[]task{func(s *searcher) (Match, bool) { return s.try(resumedGenerators([]uint32{0}, 1<<22)) }},
		},
	} {
		p := Problem{Traces: among(firstWorker.trace(c.want.Shuffle))}
		if match, ok := runTasks(p, slices.Values(c.tasks), mt.Kernels()[0], 2, func() {}); !ok || match.Guess != c.want {
			t.Errorf("%s: got %+v, %v", name, match, ok)
		}
	}
}

func TestASearchRunsInAnIdleChildThatCanBePaused(t *testing.T) {
	s, err := StartSearch(Problem{Traces: among(randomTrace(rand.New(rand.NewPCG(3, 3)), n))})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Stop()
	eventually(t, "a thread is idle", func() bool {
		tasks, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", s.process.Pid))
		return slices.ContainsFunc(tasks, func(path string) bool {
			thread, _ := strconv.Atoi(filepath.Base(path))
			attr, err := unix.SchedGetAttr(thread, 0)
			return err == nil && attr.Policy == unix.SCHED_IDLE
		})
	})
	s.SetPaused(true)
	eventually(t, "it has stopped", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.process.Pid))
		return strings.Contains(string(stat), ") T ")
	})
	s.Stop()
	if _, found, err := s.Result(); found || err == nil {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestASearchReturnsItsMatch(t *testing.T) {
	want := globalOutput(99_999, 70_000)
	s, err := StartSearch(Problem{Traces: among(firstWorker.trace(want.Shuffle)), Earlier: []Guess{globalOutput(99_999, 0)}})
	if err != nil {
		t.Fatal(err)
	}
	<-s.Done()
	if match, found, err := s.Result(); !found || err != nil || match != (Match{want, 1}) {
		t.Errorf("got %+v, %v, %v", match, found, err)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

// BenchmarkFullSearch gives the time for each seed. make bench runs it with -cpu 1,2.
func BenchmarkFullSearch(b *testing.B) {
	rng := rand.New(rand.NewPCG(4, 4))
	var p Problem
	for range 4 {
		p.Traces = append(p.Traces, randomTrace(rng, 1_281_167))
	}
	for _, kernel := range mt.Kernels() {
		b.Run(kernel.Name, func(b *testing.B) {
			const perTask = 100 * mt.BatchSize
			tasks := func(yield func(task) bool) {
				for first := 0; first < b.N; first += perTask {
					yield(func(s *searcher) (Match, bool) { return s.sieve.seedRange(uint32(first), perTask) })
				}
			}
			runTasks(p, tasks, kernel, runtime.GOMAXPROCS(0), func() {})
		})
	}
}
