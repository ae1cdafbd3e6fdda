package dataset

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// An innerShard is a tar inside another.
type innerShard struct {
	index.Placed
	outer index.Shard
	file  int
}

// listNested returns the shards that lie inside the files.
func listNested(ctx context.Context, files *Files, indexes *Indexes, policy Policy) (List, error) {
	log := files.source.Config.Log
	x, outers, err := indexOuterTars(ctx, files, policy.Skips)
	if err != nil {
		return List{}, fmt.Errorf("[Config.Nested]: %w", err)
	}
	defer x.Close()
	for _, warning := range x.EndWarnings() {
		log.Warn(warning)
	}
	var inners []innerShard
	for i, outer := range outers.Shards {
		mayBeCut := x.Summary(i).Unfinished
		if mayBeCut {
			policy.UnfinishedTar(outer)
		}
		members, err := x.Placed(i)
		if err == nil {
			members, err = pickShards(outer, members, log)
		}
		if err == nil {
			err = checkNoneGone(indexes.Nested(files.LocationOf(outers, i)), members, mayBeCut, policy)
		}
		if err != nil {
			return List{}, fmt.Errorf("[Config.Nested]: shard %s: %w", outer.Location, err)
		}
		for _, m := range members {
			inners = append(inners, innerShard{m, outer, outers.layouts[i].File})
		}
	}
	return nameNested(files, inners, policy.Skips.names)
}

// indexOuterTars indexes the files from their headers alone. That index is cached like any other.
func indexOuterTars(ctx context.Context, files *Files, skips *SkipList) (*index.Index, List, error) {
	cfg := files.source.Config
	outers := List{Shards: slices.Clone(files.opened.Shards), layouts: files.opened.layouts}
	for i := range outers.Shards {
		outers.Shards[i].Remote = false // reading only the headers is cheap
	}
	return openIndex(ctx, outers, index.Config{
		Shards: outers.Shards,
		Open: func(ctx context.Context, i int) (index.Reader, error) {
			return files.files.Skim(ctx, outers.layouts[i].File)
		},
		CacheDir: IndexDir(cfg.CacheDir),
		Log:      cfg.Log,
		Progress: cfg.Progress,
	}, skips)
}

// nameNested orders and names the inner shards as if each outer tar were a directory.
func nameNested(files *Files, inners []innerShard, skipped []string) (List, error) {
	byPath := map[string]innerShard{}
	var paths []string
	for _, in := range inners {
		at := "/" + in.outer.Stem + "/" + in.Path
		byPath[at] = in
		paths = append(paths, at)
	}
	// A skipped tar still counts as a directory, so that skipping it renames no other shard.
	for _, s := range files.source.Set.Shards {
		if slices.Contains(skipped, s.Name) {
			paths = append(paths, "/"+s.Stem+"/0.tar")
		}
	}
	named, err := shardset.NamePaths(paths)
	if err != nil {
		return List{}, err
	}
	var list List
	for _, s := range named {
		in, ok := byPath[s.Location.Path()]
		if !ok {
			continue
		}
		shard := index.Shard{
			Name: s.Name, Stem: s.Stem, Size: in.Size,
			Location: in.outer.Location + "/" + in.Path, Version: in.outer.Version, Remote: files.files.Remote(in.file),
			Outer: in.outer.Name, Offset: in.Offset, FirstPart: in.outer.FirstPart,
		}
		list.add(shard, Place{File: in.file, Span: cache.Span{Start: in.Offset, End: in.Offset + in.Size}})
	}
	return list, nil
}

// pickShards returns the members of an outer tar that a search of a directory would take for shards.
func pickShards(outer index.Shard, members []index.Placed, log *slog.Logger) (shards []index.Placed, err error) {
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
		log.Warn(fmt.Sprintf("%d of the files in %s are hidden or not named as shards are (first: %q), and are left out",
			len(others), outer.Name, others[0]))
	}
	return shards, nil
}

// checkNoneGone compares the shards found in an outer tar with those that the portable index has in it.
func checkNoneGone(indexed []string, found []index.Placed, mayBeCut bool, policy Policy) error {
	present := map[string]int{}
	for _, m := range found {
		present[path.Base(m.Path)]++
	}
	for _, name := range indexed {
		if present[path.Base(name)] > 0 {
			present[path.Base(name)]--
			continue
		}
		gone := fmt.Errorf("shard %s is missing from its tar, though the portable index lists it; copy that tar again", name)
		if policy.Skips.allows(Missing) {
			policy.Skips.add(name, Missing, gone)
			continue
		}
		if err := policy.GoneFromTar(name, mayBeCut, gone); err != nil {
			return err
		}
	}
	return nil
}
