package fs

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/epochs"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// DefaultShuffleWindow is a MountConfig's ShuffleWindow unless that is set.
const DefaultShuffleWindow = 256 << 20

// EpochTails lists what MountConfig.EpochTail accepts.
func EpochTails() []string { return []string{string(plan.Pad), string(plan.Drop), string(plan.Exact)} }

func (m *Mount) newEpochs(kept *keep.Store) *epochs.Epochs {
	return epochs.New(epochs.Config{
		Index: m.dataset.index, Cache: m.dataset.cache, Log: m.cfg.Log, Kept: kept,
		Labelled: m.shown.Classes, Window: m.cfg.ShuffleWindow, Tail: plan.Tail(m.cfg.EpochTail),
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
