package build

// This file makes the index of a subset from that of the whole dataset.

import (
	"context"
	"fmt"

	"shardfs/index/internal/file"
	"shardfs/index/internal/scan"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/table"
)

// Subset returns an index of cfg.Selection: a cached one, or else one that is cut from the whole.
func Subset(ctx context.Context, cfg Config, whole *file.File) (*file.File, error) {
	b := newBuilder(cfg, Options{})
	for i := range b.plans {
		version := cfg.Selection.Version(i, whole.Shards[i].Section.ID)
		b.plans[i] = shardPlan{version: version, reusable: reusableSection{file: whole, row: i, isWhole: true}}
	}
	cached := b.store.Load(b.key)
	if cached == nil {
		return b.write(ctx)
	}
	if b.isDescribedBy(cached, func(i int) bool { return cached.Shards[i].Version == b.plans[i].version }) {
		return cached, nil
	}
	cached.Close()
	return b.write(ctx)
}

// cutToSubset replaces the whole section of shard i by that of its selected samples.
func (b *builder) cutToSubset(arena *scratch.Arena, result *scan.Result, i int) error {
	info := &result.Info
	damage := table.Guard(func() {
		result.Data, info.Section.ID, info.Counts = result.Section().Subset(arena, b.Selection.Choice(i))
	})
	if damage != nil {
		return fmt.Errorf("its index is damaged: %w", damage)
	}
	info.Section.Size = uint64(len(result.Data))
	info.Version = b.plans[i].version
	return nil
}
