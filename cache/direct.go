package cache

import (
	"context"
	"time"

	"shardfs/cache/internal/advisor"
	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/policy"
)

// direct is the read path for local plain shards. It reads through the kernel's page cache,
// and holds nothing itself.
type direct struct {
	files   localFiles
	pages   *advisor.Advisor
	meter   *meter.Meter
	chooser advisor.Chooser
}

type localFiles []blockstore.File

func (f localFiles) Warm(file int, off, n int64) bool { return f[file].Local.Warm(off, n) }
func (f localFiles) Drop(file int, off, n int64)      { f[file].Local.Drop(off, n) }

func newDirect(files localFiles, space *extent.AddressSpace, m *meter.Meter) *direct {
	pages := advisor.New(advisor.Config{Space: space, Pages: files, Backing: meter.Source, Available: AvailableMemory})
	return &direct{files: files, pages: pages, meter: m}
}

// Read ignores its context: a filesystem waits in the kernel, where nothing can end the wait.
func (d *direct) Read(_ context.Context, r blockstore.Request, p []byte) error {
	trace := d.meter.Trace(meter.PageCache)
	defer trace.End()
	file := d.files[r.Source].Local
	d.chooser.NoteSize(r.Size)
	method := advisor.Long
	if r.Advice.Pattern == policy.Shuffled && !r.Advice.Sequential {
		method = d.chooser.Choose()
	}
	if method == advisor.Long {
		d.pages.BeforeRead(r.Extent, r.Advice, &trace)
		return file.ReadOrNotify(p, r.Off, r.Checked, func() { trace.Wait(meter.Source) })
	}

	began := time.Now()
	foundCold := false
	var err error
	if method == advisor.Uncached {
		trace.Wait(meter.Source)
		err = file.ReadUncached(p, r.Off, r.Checked)
	} else {
		err = file.ReadOrNotify(p, r.Off, r.Checked, func() {
			foundCold = true
			trace.Wait(meter.Source)
		})
	}
	d.chooser.NoteResult(r.Size, time.Since(began), foundCold)
	return err
}

func (d *direct) ReadAhead(chunk extent.Extent) { d.pages.WarmAhead(chunk) }

// Fill warms all or nothing, because the kernel would evict a part before the shuffle came to it.
func (d *direct) Fill(chunk extent.Extent) (retry bool, err error) {
	if d.pages.Fits() {
		d.pages.WarmForShuffle(chunk)
	}
	return false, nil
}

func (d *direct) PrepareFetch(r extent.Coalesced) (fetch func()) {
	return func() { d.files[r.Source].Local.Expect(r.Off, r.Size) }
}

// Limits lets a fill ask for few chunks at a time, since readers queue behind them.
func (d *direct) Limits() (window int64, maxAhead, maxFill int) { return d.pages.Window(), 4, 4 }

func (d *direct) WantsFill() bool { return d.chooser.PrefersLong() }

func (d *direct) Room() int64         { return AvailableMemory() / 2 }
func (d *direct) ScheduleRoom() int64 { return d.Room() }
func (d *direct) Close()              { d.pages.Close() }

// The kernel manages the room and does the fetching, so these have nothing to do.

func (d *direct) ReadCached(int, []byte, int64) int { return 0 }
func (d *direct) HasRoomFor(extent.Coalesced) bool  { return true }
func (d *direct) Abandon(extent.Coalesced)          {}
func (d *direct) SetScheduled(bool)                 {}
func (d *direct) Interrupt()                        {}
func (d *direct) Usage() blockstore.Usage           { return blockstore.Usage{} }
func (d *direct) IsFilling() bool                   { return false }
