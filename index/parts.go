package index

import (
	"context"

	"shardfs/index/internal/build"
)

// A Part is a file that holds the scans of some shards. Of N parts, part K has the shards K, K+N and so on.
type Part struct {
	Path string

	// Job tells the part from every other, of any shards and settings.
	Job string

	// Stamps has a text for each of its shards. That must change with the shard, and be the same on every machine.
	Stamps []string
}

// WritePart scans cfg.Shards, which are those of the part, and writes the part whole or not at all.
func WritePart(ctx context.Context, cfg Config, part Part) (Summary, error) {
	total, err := build.WritePart(ctx, cfg.buildConfig(), cfg.buildOptions(), build.Part(part))
	return Summary(total), err
}
