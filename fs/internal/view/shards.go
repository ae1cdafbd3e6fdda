package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"shardfs/fs/internal/jsontext"
	"shardfs/index"
)

// A shardEntry is a shard as the sidecars of one directory know it.
type shardEntry struct {
	name          string // from that directory
	split         string
	size, samples int64
	widsSamples   int64 // -1 if wids cannot read it
}

// sizes returns the sizes.json at the root.
func (t *Tree) sizes() ([]byte, error) {
	counts := make([]shardEntry, len(t.cfg.Shards))
	for i, s := range t.cfg.Shards {
		counts[i] = shardEntry{name: s.Name, samples: t.cfg.Index.Summary(i).Samples}
	}
	return sizesJSON(counts), nil
}

// addShards makes the tree of the shards themselves. Each directory has the
// sidecars that streaming loaders want, for all shards in or below it.
func (t *Tree) addShards() index.Node {
	top := t.addPaths(nameOf, index.ShardFile)
	below := map[index.Node][]int32{}
	depth := map[index.Node]int{} // the length of each directory's path
	for i, shard := range t.cfg.Shards {
		dir := top
		at := 0
		for name := range strings.SplitSeq(shard.Name, "/") {
			below[dir] = append(below[dir], int32(i))
			depth[dir] = at
			dir = t.own[dir].children[name]
			at += len(name) + 1
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(below)) {
		t.addSidecars(dir, below[dir], depth[dir])
	}
	return top
}

// describeShards leaves out the first depth bytes of each name.
func (t *Tree) describeShards(shards []int32, depth int) (all []shardEntry, err error) {
	all = make([]shardEntry, len(shards))
	for n := 0; n < len(all) && err == nil; n++ {
		i := int(shards[n])
		s := t.cfg.Shards[i]
		all[n] = shardEntry{name: s.Name[depth:], split: t.cfg.Splits[i], size: s.Size}
		all[n].samples, err = t.cfg.Index.Streamed(i)
		if err == nil {
			all[n].widsSamples, err = t.cfg.Index.WidsSamples(i)
		}
	}
	return all, err
}

func (t *Tree) addSidecars(dir index.Node, shards []int32, depth int) {
	splits := slices.DeleteFunc([]string{"train", "validation", "test", "other"}, func(split string) bool {
		return !slices.ContainsFunc(shards, func(i int32) bool { return t.cfg.Splits[i] == split })
	})
	describe := sync.OnceValues(func() ([]shardEntry, error) { return t.describeShards(shards, depth) })
	add := func(name string, write func([]shardEntry) []byte, split string) {
		if t.own[dir].child(name) == 0 { // a shard of the same name wins
			t.link(dir, name, t.add(&ownNode{content: sync.OnceValues(func() ([]byte, error) {
				all, err := describe()
				return write(inSplit(all, split)), err
			})}))
		}
	}
	add("sizes.json", sizesJSON, "")
	add("_info.json", func(all []shardEntry) []byte { return infoJSON(all, splits) }, "")
	// These two cannot tell splits apart, and must not offer validation data for training.
	add("__len__", func(shards []shardEntry) []byte { return fmt.Appendln(nil, total(shards)) }, splits[0])
	add("shardindex.json", shardIndexJSON, splits[0])
	for _, split := range splits[1:] {
		add("shardindex-"+split+".json", shardIndexJSON, split)
	}
}

// inSplit returns the shards of one split, or all of them for "".
func inSplit(all []shardEntry, split string) []shardEntry {
	return slices.DeleteFunc(slices.Clone(all), func(s shardEntry) bool { return split != "" && s.split != split })
}

func total(shards []shardEntry) (samples int64) {
	for _, s := range shards {
		samples += s.samples
	}
	return samples
}

// infoJSON renders _info.json, which timm reads.
func infoJSON(all []shardEntry, splits []string) []byte {
	appendName := func(out []byte, s shardEntry) []byte { return jsontext.AppendString(out, s.name) }
	appendSamples := func(out []byte, s shardEntry) []byte { return fmt.Append(out, s.samples) }
	out := jsontext.AppendJoined([]byte(`{"splits": {`), splits, ",", func(out []byte, split string) []byte {
		shards := inSplit(all, split)
		out = fmt.Appendf(out, "\n  %q: {\"name\": %q, \"num_samples\": %d,\n    \"filenames\": [", split, split, total(shards))
		out = jsontext.AppendJoined(out, shards, ", ", appendName)
		out = append(out, "],\n    \"shard_lengths\": ["...)
		out = jsontext.AppendJoined(out, shards, ", ", appendSamples)
		return append(out, "]}"...)
	})
	return append(out, "\n}}\n"...)
}

// shardIndexJSON renders shardindex.json, for wids. It names the shards that wids cannot read in a field of
// their own, which wids ignores.
func shardIndexJSON(shards []shardEntry) []byte {
	var readable, leftOut []shardEntry
	for _, s := range shards {
		if s.widsSamples < 0 {
			leftOut = append(leftOut, s)
		} else {
			readable = append(readable, s)
		}
	}
	out := []byte(`{"__kind__": "wids-shard-index-v1", "wids_version": 1, "shardlist": [`)
	out = jsontext.AppendJoined(out, readable, ",", func(out []byte, s shardEntry) []byte {
		out = jsontext.AppendString(append(out, "\n  {\"url\": "...), s.name)
		return fmt.Appendf(out, `, "nsamples": %d, "filesize": %d}`, s.widsSamples, s.size)
	})
	if len(leftOut) > 0 {
		out = append(out, "\n], \"left_out\": ["...)
		out = jsontext.AppendJoined(out, leftOut, ",", func(out []byte, s shardEntry) []byte {
			return jsontext.AppendString(append(out, "\n  "...), s.name)
		})
	}
	return append(out, "\n]}\n"...)
}

// sizesJSON maps each shard's name to its samples, in shard order.
func sizesJSON(shards []shardEntry) []byte {
	return jsontext.Object(shards, func(s shardEntry) (string, []byte) { return s.name, fmt.Append(nil, s.samples) })
}
