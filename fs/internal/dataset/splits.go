package dataset

import (
	"fmt"
	"slices"
	"strings"

	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/split"
)

// A Split is the samples of one split's shards, and those among them that have a label.
type Split struct{ All, Labelled *split.Split }

// DivideIntoSplits returns nothing unless the shards are of several splits.
func (d *Dataset) DivideIntoSplits() (splits []Split, err error) {
	splitOf := d.Splits()
	if !shardset.AreMixed(splitOf) {
		return nil, nil
	}
	for _, name := range split.Names() {
		var shards []int
		for i, long := range splitOf {
			if strings.HasPrefix(long, name) { // val is short for validation
				shards = append(shards, i)
			}
		}
		var s Split
		s.All, err = split.New(name, d.Index.Samples(false), shards)
		if err == nil {
			s.Labelled, err = split.New(name, d.Index.Samples(true), shards)
		}
		if err != nil {
			return nil, err
		}
		if s.All.Len() > 0 {
			splits = append(splits, s)
		}
	}
	return splits, nil
}

// HasLabels reports whether some sample of the split has a label.
func (s Split) HasLabels() bool { return s.Labelled.Len() > 0 }

// whyNoSplits returns "" if there is a splits/. A split with no labels at all, as test sets often
// are, is only left out of it.
func (d *Dataset) whyNoSplits(splits []Split, dropUnlabelled bool) string {
	cfg := d.Source.Config
	labelled := slices.DeleteFunc(slices.Clone(splits), func(s Split) bool { return !s.HasLabels() })
	switch {
	case len(splits) == 0:
		return "the shards' names show only one split; use classes/, or put train and val into their names"
	case len(labelled) == 0:
		return "no sample has a label; name a source with [Config.Label]"
	case cfg.Label == "shard":
		return "with [Config.Label] shard, each split's shards are classes of their own"
	}
	for _, s := range labelled {
		lacking := s.All.Len() - s.Labelled.Len()
		if lacking > 0 && (cfg.Label == "" || !dropUnlabelled) {
			return fmt.Sprintf("%d of the %d samples of %s have no label; to leave them out, give [Config.Label] and [MountConfig.DropUnlabelled]",
				lacking, s.All.Len(), s.All.Name)
		}
	}
	return ""
}
