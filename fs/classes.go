package fs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/labelmap"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/textfile"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// labels reads a label map, but parses it only if the index has no classes from it.
func (c Config) labels() (index.Labels, error) {
	l := index.Labels{Source: c.Label, Main: c.Main}
	if c.Label != "" {
		if err := index.CheckLabelSource(c.Label); err != nil {
			return l, fmt.Errorf("--label %s: %w", c.Label, err)
		}
	}
	path, ok := strings.CutPrefix(c.Label, "map:")
	if !ok {
		return l, nil
	}
	if IsURL(path) {
		return l, errors.New("a label map must be a file; download it first")
	}
	text, err := textfile.Read(path)
	if err != nil {
		return l, fmt.Errorf("label map %s: %w", path, err)
	}
	l.MapVersion = xxh3.HashString(text)
	l.Map = func() (map[string]string, error) {
		rows, err := labelmap.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("label map %s: %w", path, err)
		}
		return rows, nil
	}
	return l, nil
}

// showsClasses decides whether the mount has classes/. Where it has none that the
// user may expect, it says why.
func (d *dataset) showsClasses(cfg MountConfig) (bool, error) {
	l, err := d.index.Labelling()
	if err != nil {
		return false, err
	}
	lack := fmt.Sprintf("%d of %d samples have no label (%s)", l.Unlabelled, l.Labelled+l.Unlabelled, strings.Join(l.Examples, "; "))
	var why string
	switch splits := d.set.SweptSplits(); {
	case len(splits) > 1:
		why = "the shards are of several splits, which classes/ would merge, so it is left out; mount one of them: " + describeSplits(splits)
	case l.Outdated:
		why = "the portable index is from before labels were kept, so there is no classes/; run shardfs index again, or give --label cls"
	case l.Labelled+l.Unlabelled == 0 && cfg.Label != "":
		return false, fmt.Errorf("--label %s: the shards have no samples", cfg.Label)
	case l.Labelled == 0 && cfg.Label != "":
		return false, fmt.Errorf("--label %s: %s; choose another source", cfg.Label, lack)
	case l.Labelled == 0 && cfg.View == view.Classes:
		why = "no sample has a label in a .cls member, so there is no classes/; name a source with --label"
	case l.Labelled == 0:
		return false, nil
	case l.Unlabelled > 0 && cfg.Label == "":
		why = lack + ", so there is no classes/; to show the others there, give --label cls --drop-unlabelled"
	case l.Unlabelled > 0 && !cfg.DropUnlabelled:
		return false, fmt.Errorf("--label %s: %s; label them, or leave them out of classes/ with --drop-unlabelled", cfg.Label, lack)
	case l.Unlabelled > 0:
		l.Warnings = append(l.Warnings, lack+" and are left out of classes/")
	}
	switch {
	case why != "" && cfg.View == view.Classes:
		return false, errors.New(why)
	case cfg.View != "" && cfg.View != view.Classes:
		return false, nil
	case why != "":
		cfg.Log.Warn(why)
		return false, nil
	}
	if first, other := d.twoSplits(); other != "" {
		l.Warnings = append(l.Warnings, fmt.Sprintf("%s and %s are of different splits, and classes/ merges them; if that is not meant, mount one split", first, other))
	}
	for _, warning := range l.Warnings {
		cfg.Log.Warn(warning)
	}
	return true, nil
}

// twoSplits returns the names of two shards of different splits, if there are any.
func (d *dataset) twoSplits() (first, other string) {
	for _, s := range d.shards {
		switch split := index.SplitOf(s.Name); {
		case split == "":
		case first == "":
			first = s.Name
		case split != index.SplitOf(first):
			return first, s.Name
		}
	}
	return "", ""
}

func describeSplits(splits []shardset.Split) string {
	parts := make([]string, len(splits))
	for i, s := range splits {
		parts[i] = fmt.Sprintf("'%s' for %s", strings.ReplaceAll(s.Pattern, "'", `'\''`), s.Name)
	}
	return strings.Join(parts, ", ")
}
