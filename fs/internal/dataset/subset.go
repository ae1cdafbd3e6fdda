package dataset

import (
	"context"
	"fmt"
	"path/filepath"

	"shardfs/cache"
	"shardfs/fs/internal/labelmap"
	"shardfs/fs/internal/scratch"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/textfile"
	"shardfs/index"
)

// A Scope says which part of the shards a mount shows. The zero Scope is all their samples.
type Scope struct {
	// Include and Exclude are as for index.Index.Subset.
	Include, Exclude *index.KeyList

	// ForExtraction is as in index.Config.
	ForExtraction bool
}

// ReadKeyList returns nil for an empty path.
func ReadKeyList(path string) (*index.KeyList, error) {
	if path == "" {
		return nil, nil
	}
	list := &index.KeyList{Name: "key list " + path}
	if shardset.IsURL(path) {
		return nil, fmt.Errorf("%s: it must be a file; download it first", list.Name)
	}
	// Its positions would fit other samples, where the keys are numbers too.
	if isPlanOfPositions, _ := filepath.Match("*-of-*.idx", filepath.Base(path)); isPlanOfPositions {
		return nil, fmt.Errorf("%s: an .idx plan holds positions, not keys; use the .txt plan of the same name", list.Name)
	}
	text, err := textfile.Read(path)
	if err == nil {
		list.Readings, list.Fallbacks, err = labelmap.KeyColumns(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", list.Name, err)
	}
	return list, nil
}

// narrow replaces the dataset's index by that of the scope's samples.
func (d *Dataset) narrow(ctx context.Context, scope Scope) error {
	if scope.Include == nil && scope.Exclude == nil {
		return nil
	}
	whole := d.Index
	subset, err := whole.Subset(ctx, scope.Include, scope.Exclude)
	if err != nil {
		return err
	}
	defer whole.Close()
	d.Index = subset
	d.Source.Config.Log.Info(fmt.Sprintf("the subset has %d of %d samples", subset.Total().Samples, whole.Total().Samples))
	d.warnOfLostClasses(whole)
	return nil
}

func (d *Dataset) warnOfLostClasses(whole *index.Index) {
	all, _ := whole.Classes() // an error shows when they are read
	kept, _ := d.Index.Classes()
	if 0 < len(kept) && len(kept) < len(all) {
		d.Source.Config.Log.Warn(fmt.Sprintf("the subset has only %d of the %d classes, "+
			"so ImageFolder numbers them otherwise than in the whole dataset", len(kept), len(all)))
	}
}

// usedSpans tells the cache which parts of each shard the members of a subset lie in. The caller
// calls free when it has closed the reader.
func (d *Dataset) usedSpans(layouts []cache.Layout) (free func(), err error) {
	spans := 0
	for shard := range layouts {
		if err := d.Index.UsedRanges(shard, func(_, _ int64) { spans++ }); err != nil {
			return nil, err
		}
	}
	room, free, err := scratch.Make[cache.UsedSpan](d.Source.Config.CacheDir, spans)
	if err != nil {
		return nil, err
	}
	for shard := range layouts {
		used := room[:0]
		err := d.Index.UsedRanges(shard, func(start, end int64) { used = append(used, cache.UsedSpan{Start: start, End: end}) })
		if err != nil {
			free()
			return nil, err
		}
		layouts[shard].Used = &used
		room = room[len(used):]
	}
	return free, nil
}
