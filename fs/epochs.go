package fs

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/epochs"
	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// DefaultShuffleWindow is a MountConfig's ShuffleWindow unless that is set.
const DefaultShuffleWindow = 256 << 20

// EpochTails lists what MountConfig.EpochTail accepts.
func EpochTails() []string { return []string{string(plan.Pad), string(plan.Drop), string(plan.Exact)} }

// newEpochs returns nil if the mount is to have no plans.
func (d *dataset) newEpochs(cfg MountConfig, classes bool) *epochs.Epochs {
	if cfg.View != "" || d.sweptSplits() != nil {
		return nil
	}
	return epochs.New(epochs.Config{
		Index: d.index, Cache: d.cache, Log: cfg.Log, Labelled: classes, Window: cfg.ShuffleWindow, Tail: plan.Tail(cfg.EpochTail),
	})
}

// fingerprint covers the samples, their labels, and every setting that plans depend on. Those
// that are as by default add nothing, so that it outlasts the coming of new ones.
func (d *dataset) fingerprint(cfg MountConfig, classes bool) string {
	digest := d.index.Total().Digest
	cover := func(differs bool, setting ...any) {
		if differs {
			digest = xxh3.HashStringSeed(fmt.Sprintln(setting...), digest)
		}
	}
	cover(cfg.ShuffleWindow != DefaultShuffleWindow, "window", cfg.ShuffleWindow)
	cover(cfg.EpochTail != string(plan.Pad), "tail", cfg.EpochTail)
	cover(cfg.LastDot, "last dot")
	cover(len(cfg.Main) > 0 && !slices.Equal(cfg.Main, index.DefaultMain()), "main", cfg.Main)
	cover(classes, "labels", d.index.LabelDigest())
	return fmt.Sprintf("%016x", digest)
}
