package dataset

import (
	"context"
	"io"

	"shardfs/cache"
	"shardfs/index"
)

// Files is the files of a source, open for scans.
type Files struct {
	source   *Source
	files    *cache.Files
	decoders *cache.Decoders
	opened   List // each file that was not skipped, as one shard; only ListShards needs it
}

// A List is some shards, and where each lies in the files.
type List struct {
	Shards  []index.Shard
	layouts []Place
}

// A Place is where a shard lies in the files.
type Place struct {
	File int
	Span cache.Span
}

func (l *List) add(shard index.Shard, layout Place) {
	l.Shards = append(l.Shards, shard)
	l.layouts = append(l.layouts, layout)
}

// plainLayouts takes every shard for one that is plain and wholly used.
func (l *List) plainLayouts() []cache.Layout {
	layouts := make([]cache.Layout, len(l.layouts))
	for i, place := range l.layouts {
		layouts[i] = cache.Layout{File: place.File, Span: place.Span}
	}
	return layouts
}

// OpenFiles fixes the version of each file. It leaves out those that skips allows it to.
func OpenFiles(ctx context.Context, src *Source, skips *SkipList) (*Files, error) {
	skipped := map[int]bool{}
	skipAs := func(kind string) func(int, error) {
		if !skips.allows(kind) {
			return nil
		}
		return func(i int, err error) {
			skipped[i] = true
			skips.add(src.Set.Shards[i].Name, kind, err)
		}
	}
	cfg := src.cacheConfig()
	cfg.Missing = skipAs(Missing)
	cfg.Unreadable = skipAs(index.Unreadable)
	files, err := cache.OpenFiles(ctx, src.sidecars.storage, src.locations(), cfg)
	if err != nil {
		return nil, err
	}
	opened := List{make([]index.Shard, 0, len(src.Set.Shards)), make([]Place, 0, len(src.Set.Shards))}
	for i, s := range src.Set.Shards {
		if skipped[i] {
			continue
		}
		shard := index.Shard{
			Name: s.Name, Stem: s.Stem, Location: s.Location.String(),
			Size: files.Size(i), Version: files.Version(i), Remote: files.Remote(i),
			FirstPart: s.FirstPart(), NextPart: s.NextPart,
		}
		opened.add(shard, Place{File: i, Span: cache.Span{End: shard.Size}})
	}
	return &Files{source: src, files: files, decoders: cache.NewDecoders(cfg.Memory), opened: opened}, nil
}

// Close releases the files.
func (f *Files) Close() {
	f.decoders.Close()
	f.files.Close()
}

// ListShards returns the shards in the files: the files themselves, or with Config.Nested the tars inside them.
func ListShards(ctx context.Context, files *Files, indexes *Indexes, policy Policy) (List, error) {
	if !files.source.Config.Nested || len(files.opened.Shards) == 0 {
		return files.opened, nil
	}
	return listNested(ctx, files, indexes, policy)
}

// LocationOf returns the location of the file that holds shard i of a list.
func (f *Files) LocationOf(list List, i int) cache.Location {
	return f.source.Set.Shards[list.layouts[i].File].Location
}

// IndexConfig tells the index package how to scan a list of shards, and which portable indexes may stand in for that.
func (f *Files) IndexConfig(list List, indexes *Indexes) index.Config {
	cfg := f.source.Config
	return index.Config{
		Shards:   list.Shards,
		Listings: func(i int) []index.Listing { return indexes.listings(f.LocationOf(list, i)) },
		Open: func(ctx context.Context, i int) (index.Reader, error) {
			return f.files.Scan(ctx, list.layouts[i].File, list.layouts[i].Span)
		},
		Decode: func(ctx context.Context, r io.ReaderAt, size int64) (index.Decoder, error) {
			return f.decoders.Decode(ctx, r, size)
		},
		LastDot:  cfg.LastDot,
		Labels:   f.source.labels,
		CacheDir: IndexDir(cfg.CacheDir),
		Log:      cfg.Log,
		Progress: cfg.Progress,
	}
}
