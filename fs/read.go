package fs

import (
	"shardfs/cache"
	"shardfs/index"
)

func (d *dataset) reader(optional bool) index.ReadFunc {
	return func(e index.Extent, p []byte, off int64) error {
		return d.cache.Read(cache.Request{
			Shard: e.Shard, Offset: off, Member: cache.Span{Start: e.Start, End: e.End}, Sample: cache.Span{Start: e.SampleStart, End: e.SampleEnd},
			Checked: e.Checked, Again: e.Again, Stored: e.Stored, Optional: optional,
		}, p)
	}
}

func (d *dataset) readCached(e index.Extent, p []byte, off int64) error {
	return d.cache.ReadCached(e.Shard, p, off)
}
