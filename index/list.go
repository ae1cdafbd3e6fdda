package index

import (
	"context"

	"shardfs/index/internal/labels"
	"shardfs/index/internal/listing"
)

// A Listed is a member as List gives it.
type Listed struct {
	Shard int // its number in Config.Shards

	// Path is the member's below its shard's root. Key is empty if it is in no sample, and Label if its sample has none.
	Path, Key, Label string

	// Offset is where its data starts in the shard's content, or -1 for a symlink that leads to no file.
	Offset, Size int64

	// Early says that the shard is still being scanned, so that damage further on is not known yet.
	// IsVerbatim says that the shard's file has the member's bytes at Offset as they are.
	Early, IsVerbatim bool
}

// ListOptions says what List is to give.
type ListOptions struct {
	// Match, if set, is a pattern as for path.Match. It is tried on the path and the key,
	// each with and without its directories.
	Match string

	// Labels asks for labels, which are known only after a shard's scan.
	Labels bool
}

// NeedsAllShards reports whether List can give these labels only if it is given the whole dataset at once.
func (l Labels) NeedsAllShards() bool {
	return labels.Config{Settings: labels.Settings(l)}.NeedsAllShards()
}

// ErrStopAfterScan is for the yield of List. It ends the listing as any error does, but lets a scan that is under way finish.
var ErrStopAfterScan = listing.ErrStopAfterScan

// List calls yield for the members of cfg.Shards in order, until that fails. It scans a shard only if
// no index has it, and then yields members as it meets them. A finished scan is kept, as by OpenShard.
func List(ctx context.Context, cfg Config, opts ListOptions, yield func(Listed) error) error {
	return listing.Request{
		Config: cfg.buildConfig(), Options: cfg.buildOptions(), Match: listing.Pattern(opts.Match), Labels: opts.Labels,
		Yield: func(m listing.Member) error { return yield(Listed(m)) },
	}.Run(ctx)
}
