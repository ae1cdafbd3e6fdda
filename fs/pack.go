package fs

import (
	"context"

	"shardfs/fs/internal/pack"
)

type (
	// PackConfig says what to pack, and how.
	PackConfig = pack.Config

	// A PackReport describes a dataset that has been packed.
	PackReport = pack.Report
)

// Pack writes loose files as shards with their sidecars, or finishes doing so.
func Pack(ctx context.Context, cfg PackConfig) (PackReport, error) { return pack.Run(ctx, cfg) }

// CheckPackName reports whether text can be PackConfig.Name.
func CheckPackName(text string) error { return pack.CheckName(text) }
