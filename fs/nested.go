package fs

import (
	"context"
	"fmt"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// unnest replaces each shard with the shards that it holds. The outer tars get a
// cached index of their own, made from their headers alone.
func (d *dataset) unnest(ctx context.Context) error {
	outers, files := d.shards, d.layouts
	for i := range outers {
		outers[i].Remote = false
	}
	cfg := index.Config{
		Shards: outers, Open: func(ctx context.Context, i int) (index.Reader, error) { return d.cache.Skim(ctx, files[i].File) },
		CacheDir: d.cfg.indexDir(), Log: d.cfg.Log, Progress: d.cfg.Progress,
	}
	listing, err := d.openIndex(ctx, cfg)
	if err != nil {
		return fmt.Errorf("--nested needs a plain tar of shards: %w", err)
	}
	defer listing.Close()
	for _, warning := range listing.EndWarnings() {
		d.cfg.Log.Warn(warning)
	}

	type inner struct {
		outer int
		index.Placed
	}
	inners, paths := map[string]inner{}, []string(nil)
	for i, outer := range d.shards {
		members, err := listing.Placed(i)
		if err == nil {
			members, err = d.innerShards(outer, members)
		}
		if err != nil {
			return fmt.Errorf("--nested needs a plain tar of shards: shard %s: %w", outer.Location, err)
		}
		for _, m := range members {
			path := "/" + outer.Stem + "/" + m.Path
			inners[path], paths = inner{i, m}, append(paths, path)
		}
	}
	named, err := shardset.NamePaths(paths)
	if err != nil {
		return err
	}
	outers, files, d.shards, d.layouts = d.shards, d.layouts, nil, nil
	for _, s := range named {
		in := inners[s.Location.Path()]
		outer, file := outers[in.outer], files[in.outer].File
		d.layouts = append(d.layouts, cache.Layout{File: file, Span: cache.Span{Start: in.Offset, End: in.Offset + in.Size}})
		d.shards = append(d.shards, index.Shard{
			Name: s.Name, Stem: s.Stem, Size: in.Size, Location: outer.Location + "/" + in.Path, Version: outer.Version,
			Remote: d.cache.Remote(file), Outer: outer.Name, Offset: in.Offset,
		})
	}
	return nil
}

// innerShards picks the members that a search of a directory would.
func (d *dataset) innerShards(outer index.Shard, members []index.Placed) (shards []index.Placed, err error) {
	var others []string
	for _, m := range members {
		switch {
		case shardset.HasHiddenPart(m.Path):
		case shardset.IsShardName(m.Path):
			shards = append(shards, m)
		default:
			others = append(others, m.Path)
		}
	}
	if len(shards) == 0 {
		return nil, fmt.Errorf("none of its %d files ends in .tar or the like; mount it without --nested", len(members))
	}
	if len(others) > 0 {
		d.cfg.Log.Warn(fmt.Sprintf("%d of the files in %s are not named as shards are (first: %q), and are left out",
			len(others), outer.Name, others[0]))
	}
	return shards, nil
}
