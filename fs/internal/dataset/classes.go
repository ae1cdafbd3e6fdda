package dataset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"shardfs/fs/internal/order/epochs"
	"shardfs/fs/internal/osutil"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/split"
	"shardfs/index"
)

// A ClassNeed says how much a command needs classes/ and splits/.
type ClassNeed int

// The needs. With every one, a Config.Label that does not work is an error.
const (
	ClassesIfAny    ClassNeed = iota // their absence may get a warning
	ClassesRequired                  // the absence of classes/ is an error
	SplitsRequired                   // that of splits/ is
	ClassesUnused                    // another view is mounted alone
)

// ClassViews says which of the views that go by labels there are.
type ClassViews struct{ Classes, Splits bool }

// SplitDirs returns the directories of splits/.
func (v ClassViews) SplitDirs(splits []Split) (dirs []*split.Split) {
	for _, each := range splits {
		if v.Splits && each.HasLabels() {
			dirs = append(dirs, each.Labelled)
		}
	}
	return dirs
}

// ChooseClassViews decides whether there is a classes/ and a splits/. Where one is missing that
// the user may expect, it says why. dropUnlabelled is as in fs.MountConfig.
func (d *Dataset) ChooseClassViews(need ClassNeed, dropUnlabelled bool) (views ClassViews, err error) {
	l, err := d.Index.Labelling()
	if err != nil {
		return views, err
	}
	splits, err := d.DivideIntoSplits()
	if err != nil {
		return views, err
	}
	whyNoSplits := d.whyNoSplits(splits, dropUnlabelled)
	if whyNoSplits != "" && need == SplitsRequired {
		return views, errors.New("there is no splits/: " + whyNoSplits)
	}
	views.Splits = whyNoSplits == "" && (need == ClassesIfAny || need == SplitsRequired)
	if need != SplitsRequired {
		views.Classes, err = d.showsClasses(l, need, dropUnlabelled, whyNoSplits)
	}
	if err != nil || views == (ClassViews{}) {
		return ClassViews{}, err
	}
	d.warnOfClasses(l, views)
	d.explainClassNames()
	return views, nil
}

func (d *Dataset) showsClasses(l index.Labelling, need ClassNeed, dropUnlabelled bool, whyNoSplits string) (bool, error) {
	cfg := d.Source.Config
	lack := DescribeUnlabelled(l)
	splits := d.Source.SweptSplits()
	var whyNot string
	switch {
	case len(splits) > 1 && whyNoSplits == "":
		whyNot = "the shards are of several splits, which classes/ would merge, so it is left out; " +
			"use splits/, or mount one of them: " + DescribeSplits(splits)
	case len(splits) > 1:
		whyNot = "the shards are of several splits, which classes/ would merge, so it is left out; " +
			"mount one of them: " + DescribeSplits(splits) + "; there is no splits/: " + whyNoSplits
	case l.Outdated:
		whyNot = "the portable index is from before labels were kept, so there is no classes/; " +
			"run shardfs index again, or give [Config.Label] cls"
	case l.Labelled+l.Unlabelled == 0 && cfg.Label != "":
		return false, fmt.Errorf("[Config.Label] %s: the shards have no samples", cfg.Label)
	case l.Labelled == 0 && d.Source.labels.Map != nil:
		return false, fmt.Errorf("[Config.Label] %s: %s; a row must start with such a path, or with its key", cfg.Label, lack)
	case l.Labelled == 0 && cfg.Label != "":
		return false, fmt.Errorf("[Config.Label] %s: %s; choose another source", cfg.Label, lack)
	case l.Labelled == 0 && l.Flawed:
		whyNot = lack + ", so there is no classes/"
	case l.Labelled == 0 && (need == ClassesRequired || cfg.ClassNames != ""):
		whyNot = "no sample has a label in a .cls member, so there is no classes/; name a source with [Config.Label]"
	case l.Labelled == 0:
		return false, nil
	case l.Unlabelled > 0 && cfg.Label == "":
		whyNot = lack + ", so there is no classes/; to show the others there, give [Config.Label] cls [MountConfig.DropUnlabelled]"
	case l.Unlabelled > 0 && !dropUnlabelled:
		return false, fmt.Errorf("[Config.Label] %s: %s; "+
			"label them, or leave them out of classes/ with [MountConfig.DropUnlabelled]",
			cfg.Label, lack)
	}
	switch {
	case need == ClassesUnused:
		return false, nil
	case whyNot != "" && need == ClassesRequired:
		return false, errors.New(whyNot)
	case whyNot != "":
		cfg.Log.Warn(whyNot)
		return false, nil
	}
	return true, nil
}

// warnOfClasses warns of what may surprise in the views that are shown.
func (d *Dataset) warnOfClasses(l index.Labelling, views ClassViews) {
	log := d.Source.Config.Log
	for _, warning := range l.Warnings {
		log.Warn(warning)
	}
	switch {
	case l.Unlabelled > 0 && views.Classes:
		log.Warn(DescribeUnlabelled(l) + " and are left out of classes/ and epochs/")
	case l.Unlabelled > 0:
		log.Warn(DescribeUnlabelled(l) + " and are left out of splits/")
	}
	splits := d.Splits()
	if views.Classes && shardset.AreMixed(splits) {
		splits = slices.Sorted(slices.Values(splits))
		log.Warn(fmt.Sprintf("the shards are of several splits (%s), and classes/ merges them; if that is not meant, use splits/ or mount one",
			strings.Join(slices.Compact(splits), ", ")))
	}
	if 0 < l.NotImages && l.NotImages < l.Labelled { // with no images at all, nobody expects ImageFolder to work
		log.Warn(epochs.DescribeNotImages(l))
	}
}

// SweptSplits is that of shardset.Set: the splits that one directory or prefix has turned out to hold.
func (s *Source) SweptSplits() []shardset.Split {
	return s.Set.SweptSplits(s.Config.Label == "shard" && !s.Config.Nested)
}

// Splits returns the split of each shard. The caller must not change it.
func (d *Dataset) Splits() []string {
	d.findSplits.Do(func() {
		names := make([]string, len(d.Shards))
		for i, s := range d.Shards {
			names[i] = s.Name
		}
		d.splits = shardset.Splits(d.Source.Set.Dir.Path(), names, d.Source.Config.Label == "shard")
	})
	return d.splits
}

// DescribeUnlabelled says how many samples have no label, with examples.
func DescribeUnlabelled(l index.Labelling) string {
	return fmt.Sprintf("%d of %d samples have no label (%s)", l.Unlabelled, l.Labelled+l.Unlabelled, strings.Join(l.Examples, "; "))
}

// DescribeSplits gives the pattern that mounts each split, quoted for a shell.
func DescribeSplits(splits []shardset.Split) string {
	parts := make([]string, len(splits))
	for i, s := range splits {
		parts[i] = fmt.Sprintf("%s for %s", osutil.ShellQuote(s.Pattern), s.Name)
	}
	return strings.Join(parts, ", ")
}
