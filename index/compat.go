package index

import (
	"path"
	"slices"
	"strings"

	"shardfs/index/internal/portable"
	"shardfs/index/internal/source"
)

// This file keeps released names working. Nothing in shardfs uses them.

// listingsOfPortable makes the deprecated Config.Portable the one listing of every shard.
func (cfg Config) listingsOfPortable() func(i int) []portable.Listing {
	if cfg.Portable == nil || len(cfg.Shards) == 0 {
		return func(int) []portable.Listing { return nil }
	}
	index := cfg.Portable.index
	prefix := namePrefix(index, cfg.Shards)
	return func(i int) []portable.Listing {
		name := prefix + (*source.Shard)(&cfg.Shards[i]).FileName()
		return []portable.Listing{{Index: index, Name: name, Replaced: cfg.Checksums}}
	}
}

// namePrefix returns what an index has before the shards' names. When only a subdirectory
// is mounted, the index knows the shards by longer names.
func namePrefix(index *portable.Index, shards []Shard) (prefix string) {
	isListed := func(s Shard) bool {
		_, ok := index.Find(prefix+(*source.Shard)(&s).FileName(), s.Offset)
		return ok
	}
	above := (*source.Shard)(&shards[0]).BaseDir()
	for above != "" && !slices.ContainsFunc(shards, isListed) {
		var dir string
		above, dir = path.Split(strings.TrimSuffix(above, "/"))
		prefix = dir + "/" + prefix
	}
	return prefix
}
