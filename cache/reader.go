package cache

import (
	"context"
	"io"

	"shardfs/cache/internal/codec"
)

// Files is a fixed list of files, each at the version it had when it was opened. They can
// be scanned, to find the shards in them. NewReader then serves reads of those shards.
type Files struct{ c *Cache }

// OpenFiles fixes the version of the file at each location. ctx is for this call only.
func OpenFiles(ctx context.Context, storage *Storage, locations []Location, cfg Config) (*Files, error) {
	c, err := Open(ctx, storage, locations, cfg)
	if err != nil {
		return nil, err
	}
	return &Files{c}, nil
}

// Size returns the size of file i.
func (f *Files) Size(i int) int64 { return f.c.Size(i) }

// Version identifies the content of file i at its location. It holds no secret.
func (f *Files) Version(i int) string { return f.c.Version(i) }

// Pins returns the version of each file, or of each of its parts.
func (f *Files) Pins() []Pin { return f.c.Pins() }

// Remote reports whether file i is fetched across a network into the caches.
func (f *Files) Remote(i int) bool { return f.c.Remote(i) }

// Scan opens a part of file i for one pass from front to back.
func (f *Files) Scan(ctx context.Context, i int, span Span) (Scanner, error) {
	return f.c.ScanSpan(ctx, i, span)
}

// Skim opens file i for a few small reads that lie far apart.
func (f *Files) Skim(ctx context.Context, i int) (Scanner, error) { return f.c.Skim(ctx, i) }

// Close releases the files. Their scanners and their Reader must have been closed.
func (f *Files) Close() { f.c.Close() }

// Decoders decodes compressed shards for scans, within one bound on their memory.
type Decoders struct{ budget *codec.Budget }

// NewDecoders takes the bound that Config.Memory gives.
func NewDecoders(memory int64) *Decoders {
	if memory == 0 {
		memory = DefaultMemory()
	}
	return &Decoders{codec.NewBudget(decodingMemory(memory))}
}

// Decode returns nil if the size bytes of r are not gzip, zlib or zstd.
func (d *Decoders) Decode(ctx context.Context, r io.ReaderAt, size int64) (Decoder, error) {
	s, err := codec.NewScan(ctx, r, size, d.budget)
	if s == nil {
		return nil, err
	}
	return s, nil
}

// Close frees the memory of idle decoders.
func (d *Decoders) Close() { d.budget.Trim() }

// A Reader serves reads of shards, and fetches ahead of them. Stats, Fit, Seeks, Preload,
// ReadCached, Streaming, Filling, Interrupt, Memory and Overhead are as those of Cache.
type Reader struct{ *Cache }

// NewReader returns a reader of the shards that layouts finds in files. No scan of the
// files may be open or follow.
func NewReader(files *Files, layouts []Layout) (*Reader, error) {
	if err := files.c.Arrange(layouts); err != nil {
		return nil, err
	}
	return &Reader{files.c}, nil
}

// Read fills p, or fails. ctx ends a wait for a remote source.
func (r *Reader) Read(ctx context.Context, request Request, p []byte) error {
	request.ctx = ctx
	return r.Cache.Read(request, p)
}

// Close stops all background work. It must come before the files are closed.
func (r *Reader) Close() {
	r.cancel()
	if r.prefetch != nil {
		r.prefetch.running.Wait()
	}
}

type (
	// A Schedule fetches ahead of a reader whose order is known.
	Schedule = Route
	// A Batch is some samples of a schedule.
	Batch = Leg
)

// NewSchedule returns a schedule, which must be closed before the reader is.
func (r *Reader) NewSchedule() *Schedule { return r.NewRoute() }

// ScheduleRoom is RouteRoom.
func (r *Reader) ScheduleRoom() (bytes, samples int64) { return r.RouteRoom() }

// ExpectSchedules is MayBeRouted.
func (r *Reader) ExpectSchedules() { r.MayBeRouted() }
