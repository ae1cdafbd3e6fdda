package fs

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// Sidecars state which shards there should be, and how many samples in each.
// That is only compared with what is found, never shown.

// A statedCount is a sizes.json's claim about one shard.
type statedCount struct {
	samples int64
	by      cache.Location
}

// A census is the shards that were found. Its keys are printed locations.
type census struct {
	dirs        map[string]cache.Location // in which sidecars may speak of them
	searched    map[string]bool
	holdsShards map[string]bool
	present     map[string]bool
	baseNames   map[string]bool
}

func takeCensus(set *shardset.Set) census {
	c := census{map[string]cache.Location{set.Dir.String(): set.Dir}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for _, s := range set.Shards {
		dir := s.Location.Dir()
		c.present[s.Location.String()], c.baseNames[path.Base(s.Name)] = true, true
		c.dirs[dir.String()], c.holdsShards[dir.String()] = dir, true
	}
	for _, dir := range set.Searched {
		c.dirs[dir.String()], c.searched[dir.String()] = dir, true
	}
	return c
}

func (c census) exists(l cache.Location) bool {
	if c.present[l.String()] || !l.IsLocal() {
		return c.present[l.String()]
	}
	_, err := os.Stat(l.Path())
	return err == nil
}

// readStatements makes sure that no shard is missing from a searched directory,
// and returns the stated counts by shard location.
func (d *dataset) readStatements() (map[string]statedCount, error) {
	c := takeCensus(d.set)
	var loading errgroup.Group
	loading.SetLimit(sidecarsAtOnce)
	for _, dir := range c.dirs {
		loading.Go(func() error {
			if d.sidecars.sizesIn(dir); c.searched[dir.String()] {
				d.sidecars.indexAt(dir.Join(shardset.IndexName))
			}
			return nil
		})
	}
	_ = loading.Wait() // errors are taken in order below
	counts := map[string]statedCount{}
	for _, key := range slices.Sorted(maps.Keys(c.dirs)) {
		err := d.readSizes(c, c.dirs[key], counts)
		if err == nil && c.searched[key] {
			err = d.checkIndexed(c, c.dirs[key])
		}
		if err != nil {
			return nil, err
		}
	}
	return counts, nil
}

func (d *dataset) readSizes(c census, dir cache.Location, counts map[string]statedCount) error {
	at, sizes := dir.Join(shardset.SizesName), d.sidecars.sizesIn(dir)
	if sizes.failed != nil {
		return fmt.Errorf("%s: %w", at, sizes.failed)
	}
	if sizes.invalid != nil && d.problems == nil {
		d.cfg.Log.Warn(fmt.Sprintf("%s is ignored: %v", at, sizes.invalid))
	}
	var missing []string
	for name, samples := range sizes.content {
		// Some writers list shards by where they were, or by base name alone.
		base := path.Base(name)
		switch listed := dir.Join(name); {
		case c.present[listed.String()]:
			counts[listed.String()] = statedCount{samples, at}
		case path.IsAbs(name) && c.present[dir.Join(base).String()]:
			counts[dir.Join(base).String()] = statedCount{samples, at}
		case c.searched[dir.String()] && shardset.IsShardName(name) && !c.exists(listed) &&
			(name != base || !c.baseNames[base] || c.holdsShards[dir.String()]):
			missing = append(missing, name)
		}
	}
	return d.missing(dir, at, missing)
}

// checkIndexed only warns while reindexing: that is how a shard is removed on purpose.
func (d *dataset) checkIndexed(c census, dir cache.Location) error {
	at := dir.Join(shardset.IndexName)
	portable := d.sidecars.indexAt(at)
	if portable.failed != nil {
		return fmt.Errorf("index %s: %w", at, portable.failed)
	}
	if portable.content == nil {
		return nil
	}
	missing := slices.DeleteFunc(portable.content.Names(), func(name string) bool { return c.exists(dir.Join(name)) })
	if d.reindexing && len(missing) > 0 {
		d.cfg.Log.Warn(fmt.Sprintf("%s listed %d shards that are gone (first: %s)", at, len(missing), missing[0]))
		return nil
	}
	return d.missing(dir, at, missing)
}

// missing takes the shards that a sidecar in dir lists, and that are not there.
func (d *dataset) missing(dir, sidecar cache.Location, names []string) error {
	if d.cfg.SkipDamaged {
		for _, name := range slices.Sorted(slices.Values(names)) {
			l := dir.Join(name)
			shown, _ := filepath.Rel(d.set.Dir.Path(), l.Path()) // both are absolute
			d.skip(shown, missingShard, fmt.Errorf("shard %s: it is missing, though %s lists it", l, sidecar))
		}
	}
	if len(names) == 0 || d.cfg.SkipDamaged {
		return nil
	}
	others := ""
	if len(names) > 1 {
		others = fmt.Sprintf(" (and %d more)", len(names)-1)
	}
	return fmt.Errorf("shard %s%s is missing, though %s lists it; restore it, or name the rest with a glob such as '*.tar'",
		slices.Min(names), others, sidecar)
}

// judge takes a shard that has no end marker and fewer samples than stated for cut.
func (claim statedCount) judge(found index.Summary) error {
	if found.Unfinished && found.Samples < claim.samples {
		return fmt.Errorf("it is cut short: it has %d samples and no end marker, and %s says %d; copy the shard again",
			found.Samples, claim.by, claim.samples)
	}
	return nil
}

// compareCounts warns of stated counts that are wrong.
func (d *dataset) compareCounts(stated map[string]statedCount) {
	wrong, first := 0, ""
	for i, shard := range d.shards {
		claim, ok := stated[shard.Location]
		found := d.index.Summary(i)
		if !ok || claim.samples == found.Samples {
			continue
		}
		if wrong++; wrong == 1 {
			first = fmt.Sprintf("%s says that %s has %d samples, but it has %d", claim.by, shard.Name, claim.samples, found.Samples)
		}
	}
	if wrong > 1 {
		first += fmt.Sprintf(" (%d more shards disagree)", wrong-1)
	}
	if wrong > 0 {
		d.cfg.Log.Warn(first + "; the mount shows the true counts")
	}
}
