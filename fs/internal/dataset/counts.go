package dataset

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// Counts is how many samples each shard has according to sizes.json, by the shard's printed
// location. They are only compared with what a scan finds. A mount shows the true counts.
type Counts map[string]StatedCount

// A StatedCount is what one sizes.json says of one shard.
type StatedCount struct {
	Samples int64
	By      cache.Location
}

// A Census answers questions about the files of a set. Its maps are keyed by printed location.
type Census struct {
	source      *Source
	dirs        map[string]cache.Location // the directories whose sidecars may list the files
	searched    map[string]bool           // the directories from which every shard was asked for
	holdsShards map[string]bool
	inSet       map[string]bool
	baseNames   map[string]bool
}

// TakeCensus looks only at the set, and not at the storage.
func (s *Source) TakeCensus() Census {
	c := Census{
		source:      s,
		dirs:        map[string]cache.Location{s.Set.Dir.String(): s.Set.Dir},
		searched:    map[string]bool{},
		holdsShards: map[string]bool{},
		inSet:       map[string]bool{},
		baseNames:   map[string]bool{},
	}
	for _, file := range s.Set.Shards {
		dir := file.Location.Dir()
		c.dirs[dir.String()] = dir
		c.holdsShards[dir.String()] = true
		c.inSet[file.Location.String()] = true
		c.baseNames[path.Base(file.Name)] = true
	}
	for _, dir := range s.Set.Searched {
		c.dirs[dir.String()] = dir
		c.searched[dir.String()] = true
	}
	return c
}

// IsLeftOut reports whether a local file exists, but is not in the set.
func (c Census) IsLeftOut(l cache.Location) bool {
	if c.inSet[l.String()] || !l.IsLocal() {
		return false
	}
	_, err := os.Stat(l.Path())
	return err == nil
}

// isKnown reports whether a file exists, as far as that can be told without a request.
func (c Census) isKnown(l cache.Location) bool { return c.inSet[l.String()] || c.IsLeftOut(l) }

// Exists reports whether a file exists. It asks a server only if no listing would have shown the file.
func (c Census) Exists(l cache.Location) bool {
	if l.IsLocal() || c.searched[l.Dir().String()] {
		return c.isKnown(l)
	}
	return c.source.sidecars.exists(l)
}

// ReadCounts reads each sizes.json. It also checks that no shard which a sidecar lists is
// missing from a searched directory.
func ReadCounts(src *Source, policy Policy) (Counts, error) {
	c := src.TakeCensus()
	inParallel(c.dirs, func(dir cache.Location) {
		src.sidecars.sizesIn(dir)
		if c.searched[dir.String()] {
			src.sidecars.indexIn(dir)
		}
	})
	counts := Counts{}
	for _, key := range slices.Sorted(maps.Keys(c.dirs)) {
		err := c.readSizes(c.dirs[key], counts, policy)
		if err == nil && c.searched[key] {
			err = c.checkIndexed(c.dirs[key], policy)
		}
		if err != nil {
			return nil, err
		}
	}
	return counts, nil
}

// readSizes adds a directory's sizes.json to counts.
func (c Census) readSizes(dir cache.Location, counts Counts, policy Policy) error {
	at := dir.Join(shardset.SizesName)
	sizes := c.source.sidecars.sizesIn(dir)
	if sizes.failed != nil {
		return fmt.Errorf("%s: %w", at, sizes.failed)
	}
	if sizes.invalid != nil {
		policy.InvalidSizes(InvalidFile{at, sizes.invalid})
	}
	var missing []string
	for name, samples := range sizes.content {
		// Some writers list shards by where they once were, and some list those of
		// subdirectories by base name alone.
		listed := dir.Join(name)
		base := path.Base(name)
		isInSubdirectory := name == base && c.baseNames[base] && !c.holdsShards[dir.String()]
		switch {
		case c.inSet[listed.String()]:
			counts[listed.String()] = StatedCount{samples, at}
		case path.IsAbs(name) && c.inSet[dir.Join(base).String()]:
			counts[dir.Join(base).String()] = StatedCount{samples, at}
		case c.searched[dir.String()] && shardset.IsShardName(name) && !isInSubdirectory && !c.isKnown(listed):
			missing = append(missing, name)
		}
	}
	return c.source.skipMissing(dir, at, missing, policy.Skips)
}

// checkIndexed looks for the shards that a directory's portable index lists.
func (c Census) checkIndexed(dir cache.Location, policy Policy) error {
	at := dir.Join(shardset.IndexName)
	portable := c.source.sidecars.indexIn(dir)
	if portable.failed != nil {
		return fmt.Errorf("index %s: %w", at, portable.failed)
	}
	if portable.content == nil {
		return nil
	}
	gone := slices.DeleteFunc(portable.content.Names(), func(name string) bool { return c.isKnown(dir.Join(name)) })
	if len(gone) == 0 {
		return nil
	}
	return policy.GoneFromDir(at, gone, func() error { return c.source.skipMissing(dir, at, gone, policy.Skips) })
}

// judgeOf returns the index.Config.Judge of a list.
func (c Counts) judgeOf(list List) func(int, index.Summary) error {
	return func(i int, found index.Summary) error { return c[list.Shards[i].Location].checkNotCut(found) }
}

// checkNotCut fails for a shard that has no end marker and fewer samples than are stated.
func (stated StatedCount) checkNotCut(found index.Summary) error {
	if found.Unfinished && found.Samples < stated.Samples {
		return fmt.Errorf("it is cut short: it has %d samples and no end marker, and %s says %d; copy the shard again",
			found.Samples, stated.By, stated.Samples)
	}
	return nil
}

func (d *Dataset) warnOfWrongCounts(counts Counts) {
	var wrong int
	var text string
	for i, shard := range d.Shards {
		stated, ok := counts[shard.Location]
		found := d.Index.Summary(i).Samples
		if !ok || stated.Samples == found {
			continue
		}
		wrong++
		if wrong == 1 {
			text = fmt.Sprintf("%s says that %s has %d samples, but it has %d", stated.By, shard.Name, stated.Samples, found)
		}
	}
	if wrong > 1 {
		text += fmt.Sprintf(" (%d more shards disagree)", wrong-1)
	}
	if wrong > 0 {
		d.Source.Config.Log.Warn(text + "; the mount shows the true counts")
	}
}
