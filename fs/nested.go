package fs

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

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
		Shards: outers, Open: func(ctx context.Context, i int) (index.Reader, error) { return d.files.Skim(ctx, files[i].File) },
		CacheDir: d.cfg.indexDir(), Log: d.cfg.Log, Progress: d.cfg.Progress,
	}
	listing, err := d.openIndex(ctx, cfg)
	if err != nil {
		return fmt.Errorf("[Config.Nested]: %w", err)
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
		if d.problems != nil && listing.Summary(i).Unfinished {
			d.problems(Problem{Shard: outer.Name, Kind: index.NoEndMarker, Message: "shard " + outer.Location + ": it has no proper end marker, so it may be cut; copy it again"})
		}
		members, err := listing.Placed(i)
		if err == nil {
			members, err = d.innerShards(outer, members)
		}
		if err == nil {
			indexed := d.indexes.nested(d.set.Shards[d.layouts[i].File].Location)
			err = d.checkNoneGone(indexed, members, listing.Summary(i).Unfinished)
		}
		if err != nil {
			return fmt.Errorf("[Config.Nested]: shard %s: %w", outer.Location, err)
		}
		for _, m := range members {
			at := "/" + outer.Stem + "/" + m.Path
			inners[at], paths = inner{i, m}, append(paths, at)
		}
	}
	for _, s := range d.set.Shards {
		if slices.Contains(d.skipped, s.Name) {
			paths = append(paths, "/"+s.Stem+"/0.tar") // the others keep their names
		}
	}
	named, err := shardset.NamePaths(paths)
	if err != nil {
		return err
	}
	outers, files, d.shards, d.layouts = d.shards, d.layouts, nil, nil
	for _, s := range named {
		in, ok := inners[s.Location.Path()]
		if !ok {
			continue
		}
		outer, file := outers[in.outer], files[in.outer].File
		d.layouts = append(d.layouts, cache.Layout{File: file, Span: cache.Span{Start: in.Offset, End: in.Offset + in.Size}})
		d.shards = append(d.shards, index.Shard{
			Name: s.Name, Stem: s.Stem, Size: in.Size, Location: outer.Location + "/" + in.Path, Version: outer.Version,
			Remote: d.files.Remote(file), Outer: outer.Name, Offset: in.Offset, FirstPart: outer.FirstPart,
		})
	}
	return nil
}

// innerShards picks the members that a search of a directory would.
func (d *dataset) innerShards(outer index.Shard, members []index.Placed) (shards []index.Placed, err error) {
	var others []string
	for _, m := range members {
		switch {
		case strings.HasPrefix(path.Base(m.Path), "._"): // macOS adds one for each file
		case shardset.IsShardName(m.Path) && !shardset.HasHiddenPart(m.Path):
			shards = append(shards, m)
		default:
			others = append(others, m.Path)
		}
	}
	if len(shards) == 0 {
		return nil, fmt.Errorf("none of its %d files ends in .tar or the like; mount it without [Config.Nested]", len(members))
	}
	if len(others) > 0 {
		d.cfg.Log.Warn(fmt.Sprintf("%d of the files in %s are hidden or not named as shards are (first: %q), and are left out",
			len(others), outer.Name, others[0]))
	}
	return shards, nil
}

// checkNoneGone compares an outer tar with the shards that the portable index has
// in it. Indexing again is how one is removed on purpose, from a tar that is whole.
func (d *dataset) checkNoneGone(indexed []string, found []index.Placed, mayBeCut bool) error {
	present := map[string]int{}
	for _, m := range found {
		present[path.Base(m.Path)]++
	}
	for _, name := range indexed {
		if present[path.Base(name)]--; present[path.Base(name)] >= 0 {
			continue
		}
		err := fmt.Errorf("shard %s is missing from its tar, though the portable index lists it; copy that tar again", name)
		switch {
		case d.cfg.SkipDamaged:
			d.skip(name, missingShard, err)
		case d.reindexing && !mayBeCut:
			d.cfg.Log.Warn(fmt.Sprintf("the portable index listed %s, which is gone", name))
		default:
			return err
		}
	}
	return nil
}
