package fs

import (
	"context"

	"shardfs/cache"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

func readRequest(e index.Extent, off int64) cache.Request {
	return cache.Request{
		Shard: e.Shard, Offset: off, Member: cache.Span{Start: e.Start, End: e.End}, Sample: cache.Span{Start: e.SampleStart, End: e.SampleEnd},
		Checked: e.Checked, Again: e.Again, Stored: e.Stored,
	}
}

func (d *dataset) read(e index.Extent, p []byte, off int64, w *view.Waiting) error {
	r := readRequest(e, off)
	r.Waiter = w.Waiter
	r.Resumes = w.Resumes
	return d.cache.Read(w.Context, r, p)
}

func (d *dataset) tryRead(e index.Extent, p []byte, off int64) error {
	r := readRequest(e, off)
	r.Optional = true
	return d.cache.Read(context.Background(), r, p)
}

func (d *dataset) readCached(e index.Extent, p []byte, off int64) error {
	return d.cache.ReadCached(e.Shard, p, off)
}
