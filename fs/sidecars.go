package fs

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/textfile"
	"shardfs/index"
)

// Files that stand beside shards say which shards there should be, and how many
// samples in each. They are only compared with what is found, never shown.

const sizesName = "sizes.json"

// A statedCount is a sizes.json's claim about one shard.
type statedCount struct {
	samples int64
	by      string
}

// readSidecars makes sure that no shard is missing from a searched directory,
// and returns the stated counts by shard location. While reindexing, what the
// old index lists gives only a warning: that is how a shard is removed on purpose.
func readSidecars(set *shardset.Set, log *slog.Logger, reindexing bool) (map[string]statedCount, error) {
	searched, dirs := map[string]bool{}, map[string]bool{set.Dir: true}
	for _, dir := range set.Searched {
		searched[dir], dirs[dir] = true, true
	}
	present, baseNames := map[string]bool{}, map[string]bool{}
	for _, s := range set.Shards {
		present[s.Location], baseNames[filepath.Base(s.Name)], dirs[filepath.Dir(s.Location)] = true, true, true
	}
	exists := func(location string) bool {
		_, err := os.Stat(location)
		return present[location] || err == nil
	}

	counts := map[string]statedCount{}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		path := filepath.Join(dir, sizesName)
		sizes, err := readSizes(path)
		if err != nil {
			log.Warn(fmt.Sprintf("%s is ignored: %v", path, err))
		}
		var missing []string
		for name, samples := range sizes {
			// Some writers list shards by where they were, or by base name alone.
			base := filepath.Base(name)
			switch location := filepath.Join(dir, name); {
			case present[location]:
				counts[location] = statedCount{samples, path}
			case filepath.IsAbs(name) && present[filepath.Join(dir, base)]:
				counts[filepath.Join(dir, base)] = statedCount{samples, path}
			case searched[dir] && shardset.IsShardName(name) && !exists(location) && (name != base || !baseNames[base] || holdsShards(set, dir)):
				missing = append(missing, name)
			}
		}
		if !searched[dir] {
			continue
		}
		if err := missingError(path, missing); err != nil {
			return nil, err
		}
		path = filepath.Join(dir, indexName)
		missing = slices.DeleteFunc(indexedNames(path), func(name string) bool { return exists(filepath.Join(dir, name)) })
		if err := missingError(path, missing); err != nil && !reindexing {
			return nil, err
		} else if err != nil {
			log.Warn(fmt.Sprintf("%s listed %d shards that are gone (first: %s)", path, len(missing), missing[0]))
		}
	}
	return counts, nil
}

func holdsShards(set *shardset.Set, dir string) bool {
	return slices.ContainsFunc(set.Shards, func(s shardset.Shard) bool { return filepath.Dir(s.Location) == dir })
}

func missingError(sidecar string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	others := ""
	if len(names) > 1 {
		others = fmt.Sprintf(" (and %d more)", len(names)-1)
	}
	return fmt.Errorf("shard %s%s is missing, though %s lists it; restore it, or name the rest with a glob such as '*.tar'",
		slices.Min(names), others, sidecar)
}

// readSizes returns nothing if there is no such file.
func readSizes(path string) (map[string]int64, error) {
	text, err := textfile.Read(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, cause(err)
	}
	var numbers map[string]json.Number // which also takes 1000.0 and "1000"
	if err := json.Unmarshal([]byte(text), &numbers); err != nil {
		return nil, errors.New("it is not a JSON object of shard names and sample counts")
	}
	sizes := make(map[string]int64, len(numbers))
	for name, number := range numbers {
		n, err := number.Float64()
		if err != nil {
			return nil, fmt.Errorf("the count of %s is not a number", name)
		}
		sizes[name] = int64(n)
	}
	return sizes, nil
}

// indexedNames returns nothing for an index that is absent or cannot be read.
func indexedNames(path string) []string {
	portable, err := index.OpenPortable(path)
	if err != nil {
		return nil
	}
	defer portable.Close()
	return portable.Names()
}

// compareCounts warns of stated counts that are wrong. A shard that has no end
// marker and fewer samples than stated has been cut, which is an error.
func (d *dataset) compareCounts(stated map[string]statedCount) error {
	wrong, first := 0, ""
	for i, shard := range d.shards {
		claim, ok := stated[shard.Location]
		found := d.index.Summary(i)
		if !ok || claim.samples == found.Samples {
			continue
		}
		if found.Unfinished && found.Samples < claim.samples {
			return fmt.Errorf("shard %s: it is cut short: it has %d samples and no end marker, and %s says %d; copy the shard again",
				shard.Location, found.Samples, claim.by, claim.samples)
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
	return nil
}
