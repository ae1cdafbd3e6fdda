package kernelcache

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

const (
	smallDir, largeDir index.Node = 1, 2
	largeEntries                  = 3000
	tinyMember         index.Node = 12
)

// A fake is the tree, the cache and the kernel. Its members are the nodes from 10 to 14.
type fake struct {
	*Policies
	streaming, filling atomic.Bool
	arrived            atomic.Uint64 // members below this are cached
	unknown            index.Node    // a member that the kernel never learns of
	hasNames           bool          // the kernel answers listings from its cache

	mu     sync.Mutex
	events []string
}

func newFake() *fake {
	f := &fake{}
	f.arrived.Store(100)
	f.Policies = New(Config{Tree: fakeTree{}, Pattern: f, Kernel: f, Prime: true, MaxPushes: 4})
	return f
}

func (f *fake) note(event ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, fmt.Sprint(event...))
}

// take returns what the kernel has been sent since the last call.
func (f *fake) take() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	events := f.events
	f.events = nil
	return events
}

func (f *fake) Streaming() bool          { return f.streaming.Load() }
func (f *fake) Filling() bool            { return f.filling.Load() }
func (f *fake) Knows(n index.Node) bool  { return n != f.unknown }
func (f *fake) Buffer() []byte           { return nil }
func (f *fake) Send(n index.Node, _ int) { f.note("send:", n) }

func (f *fake) Invalidate(r Range) {
	f.hasNames = false
	f.note("invalidate:", r.Node)
}

func (f *fake) List(_ string, offset uint64) {
	f.note("list:", offset)
	if !f.hasNames {
		entries := min(1000, largeEntries-offset)
		f.Listed(largeDir, offset, offset+entries, int(entries))
	}
}

func (f *fake) TryRead(_ context.Context, n index.Node, p []byte, off int64) (int, error) {
	return f.ReadCached(n, p, off)
}

func (f *fake) ReadCached(n index.Node, _ []byte, _ int64) (int, error) {
	if uint64(n) >= f.arrived.Load() {
		return 0, errors.New("it has not arrived")
	}
	return pageSize, nil
}

type fakeTree struct{}

func (fakeTree) Path(index.Node) (string, error) { return "/dir", nil }

func (fakeTree) Stat(n index.Node) (view.Attr, error) {
	if n == tinyMember {
		return view.Attr{}, nil
	}
	return view.Attr{Attr: index.Attr{Size: pageSize}}, nil
}

func (fakeTree) List(dir index.Node, _ uint64, yield func(string, view.Attr, uint64) bool) error {
	for range map[index.Node]int{smallDir: minEntries - 1, largeDir: largeEntries}[dir] {
		if !yield("", view.Attr{}, 0) {
			break
		}
	}
	return nil
}

func (fakeTree) Members() iter.Seq[index.Node] {
	return slices.Values([]index.Node{10, 11, 12, 13, 14})
}

func (f *fake) lookUp(dir index.Node, times int) {
	for range times {
		synctest.Wait()
		f.LookedUp(dir)
	}
	synctest.Wait()
}

func TestLookupsPaceThePrimingOfALargeDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		go f.Prime(t.Context(), f)
		f.lookUp(largeDir, strayLookups)
		fixture.Equal(t, []any{f.take(), f.WantsEntries(0), f.WantsEntries(1000)}, "[[] true false]")
		f.lookUp(smallDir, 10*lookupsPerStep)
		fixture.Equal(t, []any{f.take(), f.WantsEntries(1000)}, "[[] true]")
		f.lookUp(largeDir, lookupsPerStep)
		fixture.Equal(t, f.take(), "[list:0]")
		f.lookUp(largeDir, 10*lookupsPerStep)
		fixture.Equal(t, f.take(), "[list:1000 list:2000 list:3000]")
	})
}

func TestAListingThatTheKernelHasCachedIsInvalidatedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.hasNames = true
		f.filling.Store(true) // so that the first lookup is enough
		go f.Prime(t.Context(), f)
		f.lookUp(largeDir, 1)
		fixture.Equal(t, f.take(), "[list:0 invalidate:2 list:0]")
	})
}

func TestMembersArePushedAsAFillBringsThemIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		f.arrived.Store(11)
		f.unknown = 13
		f.Reading(11)
		go f.PushDuringFills(t.Context(), f, f)
		time.Sleep(time.Second)
		fixture.Equal(t, f.take(), "[]")

		f.filling.Store(true)
		f.Served(Range{Node: 11, Size: 1})
		time.Sleep(time.Second)
		fixture.Equal(t, f.take(), "[send:10]")

		// 11 has been read, 12 is tiny, and the kernel never learns of 13.
		f.arrived.Store(100)
		time.Sleep(inodePatience + time.Second)
		fixture.Equal(t, f.take(), "[send:14]")
	})
}

func TestAMemberIsPushedAgainOnlyOnceItIsForgotten(t *testing.T) {
	f := newFake()
	push := func(n index.Node) bool { return f.Push(t.Context(), n, f, f) }
	fixture.Equal(t, []bool{push(10), push(10), push(100)}, "[true false false]")
	f.Forgotten(10)
	fixture.Equal(t, push(10), true)
}

func TestOnlyAStreamIsEvictedAndTheOldestFirst(t *testing.T) {
	f := newFake()
	serve := func(count index.Node) {
		for n := range count {
			f.Reading(n)
			f.Served(Range{Node: n, Size: 1<<20 - pageSize})
			f.Evict()
		}
	}
	serve(1000)
	fixture.Equal(t, f.take(), "[]")
	f.streaming.Store(true)
	serve(evictLag>>20 + 2)
	fixture.Equal(t, f.take(), "[invalidate:0 invalidate:1]")
	fixture.Equal(t, []bool{f.Push(t.Context(), 1, f, f), f.Push(t.Context(), 2, f, f)}, "[true false]")
}

func TestTheEvictQueueStaysBoundedWhileNothingIsEvicted(t *testing.T) {
	q := newEvictQueue()
	for range 1 << 20 {
		q.add(Range{Size: 1})
	}
	if q.bytes.Load() > maxQueued+2*pageSize {
		t.Errorf("it holds %d bytes", q.bytes.Load())
	}
}

// BenchmarkACachedRead makes the calls of one read. With -cpu 32 and -mutexprofile it shows their contention.
func BenchmarkACachedRead(b *testing.B) {
	f := newFake()
	var readers atomic.Uint64
	b.RunParallel(func(pb *testing.PB) {
		rng := rand.New(rand.NewPCG(readers.Add(1), 0))
		for pb.Next() {
			member := index.Node(rng.Uint64N(1 << 20))
			f.Reading(member)
			f.Served(Range{Node: member, Size: pageSize})
			f.Evict()
		}
	})
}
