package cache

import (
	"context"
	"io"
)

// A Cache is Files, Decoders and a Reader in one.
//
// Deprecated: Use [OpenFiles], [NewDecoders] and [NewReader].
type Cache struct {
	files    *Files
	decoders *Decoders
	reader   *Reader
}

// Route is the former name of Schedule.
//
// Deprecated: Use [Schedule].
type Route = Schedule

// Leg is the former name of Batch.
//
// Deprecated: Use [Batch].
type Leg = Batch

// Open returns a cache in which each file is one plain shard, until Arrange says otherwise.
//
// Deprecated: Use [OpenFiles].
func Open(ctx context.Context, storage *Storage, locations []Location, cfg Config) (*Cache, error) {
	files, err := OpenFiles(ctx, storage, locations, cfg)
	if err != nil {
		return nil, err
	}
	layouts := make([]Layout, len(locations))
	for i := range layouts {
		layouts[i] = Layout{File: i, Span: Span{End: files.Size(i)}}
	}
	reader, err := NewReader(files, layouts)
	if err != nil {
		files.Close()
		return nil, err
	}
	return &Cache{files: files, decoders: NewDecoders(cfg.Memory), reader: reader}, nil
}

// Arrange says which shards the files hold. It may be called once, before the first Read or
// Preload, and while no scan is open.
func (c *Cache) Arrange(layouts []Layout) error {
	c.decoders.Close()
	reader, err := NewReader(c.files, layouts)
	if err != nil {
		return err
	}
	c.reader.Close()
	c.reader = reader
	return nil
}

// Close stops all background work. No other call may be under way or follow.
func (c *Cache) Close() {
	c.reader.Close()
	c.files.Close()
}

// Size is [Files.Size].
func (c *Cache) Size(i int) int64 { return c.files.Size(i) }

// Version is [Files.Version].
func (c *Cache) Version(i int) string { return c.files.Version(i) }

// Pins is [Files.Pins].
func (c *Cache) Pins() []Pin { return c.files.Pins() }

// Remote is [Files.Remote].
func (c *Cache) Remote(i int) bool { return c.files.Remote(i) }

// Scan is [Files.Scan] of a whole file.
func (c *Cache) Scan(ctx context.Context, i int) (Scanner, error) {
	return c.files.Scan(ctx, i, Span{End: c.Size(i)})
}

// ScanSpan is [Files.Scan].
func (c *Cache) ScanSpan(ctx context.Context, i int, span Span) (Scanner, error) {
	return c.files.Scan(ctx, i, span)
}

// Skim is [Files.Skim].
func (c *Cache) Skim(ctx context.Context, i int) (Scanner, error) { return c.files.Skim(ctx, i) }

// Decode is [Decoders.Decode].
func (c *Cache) Decode(ctx context.Context, r io.ReaderAt, size int64) (Decoder, error) {
	return c.decoders.Decode(ctx, r, size)
}

// Read is [Reader.Read] without a context.
func (c *Cache) Read(r Request, p []byte) error { return c.reader.Read(context.Background(), r, p) }

// ReadCached is [Reader.ReadCached].
func (c *Cache) ReadCached(shard int, p []byte, off int64) error {
	return c.reader.ReadCached(shard, p, off)
}

// Preload is [Reader.Preload].
func (c *Cache) Preload() { c.reader.Preload() }

// Interrupt is [Reader.Interrupt].
func (c *Cache) Interrupt() { c.reader.Interrupt() }

// Seeks is [Reader.Seeks].
func (c *Cache) Seeks(i int) bool { return c.reader.Seeks(i) }

// Fit is [Reader.Fit].
func (c *Cache) Fit() (bytes, room int64) { return c.reader.Fit() }

// Streaming is [Reader.Streaming].
func (c *Cache) Streaming() bool { return c.reader.Streaming() }

// Filling is [Reader.Filling].
func (c *Cache) Filling() bool { return c.reader.Filling() }

// Memory is [Reader.Memory].
func (c *Cache) Memory() int64 { return c.reader.Memory() }

// Overhead is [Reader.Overhead].
func (c *Cache) Overhead() int64 { return c.reader.Overhead() }

// Stats is [Reader.Stats].
func (c *Cache) Stats() Stats { return c.reader.Stats() }

// NewRoute is [Reader.NewSchedule].
func (c *Cache) NewRoute() *Route { return c.reader.NewSchedule() }

// RouteRoom is [Reader.ScheduleRoom].
func (c *Cache) RouteRoom() (bytes, samples int64) { return c.reader.ScheduleRoom() }

// MayBeRouted is [Reader.ExpectSchedules].
func (c *Cache) MayBeRouted() { c.reader.ExpectSchedules() }
