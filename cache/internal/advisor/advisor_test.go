package advisor

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/policy"
)

const chunks = 200

// fakePages records chunks by number.
type fakePages struct {
	cold            bool
	warmed, dropped []int64
}

func (p *fakePages) Warm(_ int, off, _ int64) bool {
	p.warmed = append(p.warmed, off/extent.ChunkSize)
	return p.cold
}

func (p *fakePages) Drop(_ int, off, _ int64) { p.dropped = append(p.dropped, off/extent.ChunkSize) }

func start(t *testing.T, pages *fakePages, availableChunks int64) *Advisor {
	a := New(Config{
		Space: extent.NewAddressSpace([]int64{chunks * extent.ChunkSize}, []int{0}),
		Pages: pages, Backing: meter.Source, Available: func() int64 { return availableChunks * extent.ChunkSize },
	})
	t.Cleanup(a.Close)
	return a
}

func TestAChunkIsWarmedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pages := &fakePages{cold: true}
		a := start(t, pages, 2*chunks)
		var m meter.Meter
		read := func() {
			trace := m.Trace(meter.PageCache)
			a.BeforeRead(extent.Extent{Off: extent.ChunkSize - 5, Size: 10}, policy.Advice{Pattern: policy.Shuffled}, &trace)
			trace.End()
		}
		read()
		read()
		time.Sleep(warmTicks*tickPeriod + time.Second)
		read()
		if !slices.Equal(pages.warmed, []int64{0, 1, 0, 1}) || m.Reads(meter.Source) != 2 {
			t.Errorf("warmed %v, and %d reads were cold", pages.warmed, m.Reads(meter.Source))
		}
	})
}

func TestNothingIsWarmedThatWouldGoUnread(t *testing.T) {
	pages := &fakePages{}
	start(t, pages, chunks).BeforeRead(extent.Extent{Size: 10}, policy.Advice{Pattern: policy.Shuffled}, nil)
	roomy := start(t, pages, 2*chunks)
	roomy.BeforeRead(extent.Extent{Size: 10}, policy.Advice{Pattern: policy.Stray}, nil)
	roomy.NoteWritten(extent.Extent{Size: 10})
	roomy.WarmForShuffle(extent.Extent{Size: 10})
	if pages.warmed != nil {
		t.Errorf("warmed %v", pages.warmed)
	}
}

func TestWhatIsDroppedBehindASequentialReader(t *testing.T) {
	for name, c := range map[string]struct {
		available int64
		cold      bool
		readSize  int64
		wantDrops bool
	}{
		"the shards do not fit":              {chunks, false, 10, true},
		"the members are cached as files":    {2 * chunks, true, extent.ChunkSize, true},
		"most members were skipped":          {2 * chunks, true, 10, false},
		"someone else had cached the chunks": {2 * chunks, false, extent.ChunkSize, false},
	} {
		pages := &fakePages{cold: c.cold}
		a := start(t, pages, c.available)
		for i := range int64(chunks) {
			a.BeforeRead(extent.Extent{Off: i * extent.ChunkSize, Size: c.readSize}, policy.Advice{Sequential: true}, nil)
		}
		var want int64
		if c.wantDrops {
			want = chunks - 6*a.Window()/extent.ChunkSize
		}
		if int64(len(pages.dropped)) != want || want > 0 && pages.dropped[0] != 0 {
			t.Errorf("%s: dropped %v, want the first %d", name, pages.dropped, want)
		}
	}
}
