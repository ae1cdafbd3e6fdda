// Package browse reads a dataset without a mount: it lists its members, copies one, or opens all as an io/fs.FS.
package browse

import (
	"context"
	"errors"
	"io/fs"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/index"
)

// maxBatch bounds the shards that are opened at a time. The first batch has one, so that the first line comes at once.
const maxBatch = 256

// openRoster reads nothing twice, so it keeps no shard data on disk. The caller closes the roster's source.
func openRoster(ctx context.Context, cfg dataset.Config) (*dataset.Roster, error) {
	cfg.Cache = cache.Config{Memory: min(64<<20, cache.DefaultMemory())}
	src, err := dataset.ResolveOnDemand(ctx, cfg)
	if err != nil {
		return nil, err
	}
	roster, err := dataset.NewRoster(ctx, src)
	if err != nil {
		src.Close()
		return nil, err
	}
	roster.WarnOfGaps()
	return roster, nil
}

// List calls yield for the members in order, each with the name of its shard, until that fails.
func List(ctx context.Context, cfg dataset.Config, opts index.ListOptions, yield func(shard string, m index.Listed) error) error {
	roster, err := openRoster(ctx, cfg)
	if err != nil {
		return err
	}
	defer roster.Source.Close()
	return list(ctx, roster, roster.All(), opts, func(in *dataset.Selection, m index.Listed) error {
		return yield(in.Shards[m.Shard].Name, m)
	})
}

// A yieldFunc takes a member, whose Shard counts within a selection.
type yieldFunc func(in *dataset.Selection, m index.Listed) error

func list(ctx context.Context, roster *dataset.Roster, shards []int, opts index.ListOptions, yield yieldFunc) error {
	size := 1
	if opts.Labels && roster.Source.LabelsNeedAllShards() {
		size = len(shards)
	}
	for ; len(shards) > 0; size = min(4*size, maxBatch) {
		batch := shards[:min(size, len(shards))]
		shards = shards[len(batch):]
		if err := listBatch(ctx, roster, batch, opts, yield); err != nil {
			return err
		}
	}
	return nil
}

func listBatch(ctx context.Context, roster *dataset.Roster, batch []int, opts index.ListOptions, yield yieldFunc) error {
	selection, err := roster.Select(ctx, batch, dataset.Opening{})
	if errors.Is(err, fs.ErrNotExist) && len(batch) > 1 && !opts.Labels { // the shards before the missing one come first
		half := len(batch) / 2
		if err := listBatch(ctx, roster, batch[:half], opts, yield); err != nil {
			return err
		}
		return listBatch(ctx, roster, batch[half:], opts, yield)
	}
	if err != nil {
		return err
	}
	defer selection.Files.Close()
	cfg, err := selection.IndexConfig()
	if err != nil {
		return err
	}
	cfg.ForExtraction = true // a link to nothing is worth listing
	return index.List(ctx, cfg, opts, func(m index.Listed) error { return yield(selection, m) })
}
