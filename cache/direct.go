package cache

import (
	"context"

	"shardfs/cache/internal/advisor"
	"shardfs/cache/internal/blockstore"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/meter"
)

// direct is the read path for local plain shards. It reads through the kernel's page cache,
// and holds nothing itself.
type direct struct {
	files localFiles
	pages *advisor.Advisor
	meter *meter.Meter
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
	d.pages.BeforeRead(r.Extent, r.Advice, &trace)
	return d.files[r.Source].Local.ReadOrNotify(p, r.Off, r.Checked, func() { trace.Wait(meter.Source) })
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

// Limits lets a fill ask for one chunk at a time, so that readers never queue behind more.
func (d *direct) Limits() (window int64, maxAhead, maxFill int) { return d.pages.Window(), 4, 1 }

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
