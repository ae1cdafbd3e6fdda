package index

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"shardfs/index/internal/build"
	"shardfs/index/internal/subset"
	"shardfs/index/internal/tree"
)

// A KeyList names samples, in the ways that the rows of a label map may.
type KeyList struct {
	Name string // for messages

	// Readings are the ways to take the list, the likeliest first. The one that fits the most samples counts.
	Readings []iter.Seq[string]

	// Fallbacks take only the first cell of each line. They count, with a notice, if no reading fits any sample.
	Fallbacks []iter.Seq[string]
}

// Subset returns the index of the samples that include names and exclude does not. Either may be
// nil. It scans nothing. The result does not depend on x, which may be closed first.
func (x *Index) Subset(ctx context.Context, include, exclude *KeyList) (*Index, error) {
	whole := x.trees.File()
	selection := subset.All(whole)
	var err error
	if include != nil {
		selection, err = x.match(ctx, include, true)
		if err != nil {
			return nil, err
		}
	}
	if exclude != nil {
		excluded, err := x.match(ctx, exclude, false)
		if err != nil {
			return nil, err
		}
		selection.Remove(excluded)
	}
	if selection.Len() == 0 {
		return nil, errors.New("the subset is empty: every sample is excluded")
	}
	cfg := x.cfg
	cfg.Selection = selection
	cfg.Labels.DirDepth = int(whole.Classes.DirDepth)
	f, err := build.Subset(ctx, cfg, x.trees.File())
	if err != nil {
		return nil, err
	}
	return newIndex(cfg, build.Result{File: f, Borrowed: x.borrowed}), nil
}

// IsSubset reports whether the index came from Subset.
func (x *Index) IsSubset() bool { return x.cfg.Selection != nil }

// bestMatch returns the match of the reading that fits the most samples.
func (x *Index) bestMatch(ctx context.Context, readings []iter.Seq[string]) (subset.Match, error) {
	best := subset.Match{Selection: subset.None(x.trees.File())}
	for _, keys := range readings {
		var found subset.Match
		var err error
		damage := x.trees.Do(func(t *tree.Tree) {
			found, err = subset.Find(ctx, t.File, keys, x.cfg.Labels.MainExtensions(), x.cfg.CacheDir)
		})
		if err := errors.Join(damage, err); err != nil {
			return best, err
		}
		if best.Keys == 0 || found.Len() > best.Len() {
			best = found
		}
		if best.Keys > 0 && best.Unmatched == 0 {
			break
		}
	}
	return best, nil
}

// match returns the samples that a list fits, and warns of the keys that fit none.
func (x *Index) match(ctx context.Context, list *KeyList, mustFit bool) (*subset.Selection, error) {
	best, err := x.bestMatch(ctx, list.Readings)
	if err == nil && best.Len() == 0 && len(list.Fallbacks) > 0 {
		best, err = x.bestMatch(ctx, list.Fallbacks)
		if best.Len() > 0 {
			x.cfg.Log.Info(list.Name + ` has several columns and no header, so only its first column counts; to choose one, name it "key"`)
		}
	}
	if err != nil {
		return nil, err
	}
	switch {
	case best.Ambiguity != nil:
		return nil, fmt.Errorf("%s: %w", list.Name, best.Ambiguity)
	case mustFit && best.Keys == 0:
		return nil, fmt.Errorf("the subset is empty: %s has no keys", list.Name)
	case mustFit && best.Len() == 0:
		return nil, fmt.Errorf("the subset is empty: no line of %s fits a sample (first: %.200q)%s", list.Name, best.FirstUnmatched, x.exampleKey())
	case best.Unmatched > 0:
		x.cfg.Log.Warn(fmt.Sprintf("%s: %d of its %d distinct keys fit no sample (first: %.200q)", list.Name, best.Unmatched, best.Keys, best.FirstUnmatched))
	}
	return best.Selection, nil
}

// exampleKey returns the end of a message, which shows what a key looks like.
func (x *Index) exampleKey() (text string) {
	first := func(yield func(int64, int64) bool) { yield(0, min(x.Total().Samples, 1)) }
	_ = x.Samples(false).Visit(first, WithPath, func(s *Sample) { // the message can do without it
		text = fmt.Sprintf("; a line must be a key or a member's path, such as %q", s.Path)
	})
	return text
}
