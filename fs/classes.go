package fs

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/epochs"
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
			return l, fmt.Errorf("[Config.Label] %s: %w", c.Label, err)
		}
	}
	file, ok := strings.CutPrefix(c.Label, "map:")
	if !ok {
		return l, nil
	}
	if IsURL(file) {
		return l, errors.New("a label map must be a file; download it first")
	}
	text, err := textfile.Read(file)
	if err != nil {
		return l, fmt.Errorf("label map %s: %w", file, err)
	}
	l.MapVersion, l.Map = xxh3.HashString(text), func() (map[string]string, error) {
		rows, err := labelmap.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("label map %s: %w", file, err)
		}
		return rows, nil
	}
	return l, nil
}

// labelsAsOf reads a map only to repair an index, which then checks that it gives the same classes.
func (c Config) labelsAsOf(mapVersion uint64) index.Labels {
	return index.Labels{Source: c.Label, Main: c.Main, MapVersion: mapVersion, Map: func() (map[string]string, error) {
		l, err := c.labels()
		if err != nil {
			return nil, err
		}
		return l.Map()
	}}
}

func absoluteLabel(source string) string {
	if file, ok := strings.CutPrefix(source, "map:"); ok {
		if path, err := filepath.Abs(file); err == nil {
			return "map:" + path
		}
	}
	return source
}

// showsClasses decides whether the mount has classes/. Where it has none that the
// user may expect, it says why.
func (d *dataset) showsClasses(cfg MountConfig) (bool, error) {
	l, err := d.index.Labelling()
	if err != nil {
		return false, err
	}
	lack := describeLack(l)
	var why string
	switch splits := d.sweptSplits(); {
	case len(splits) > 1:
		why = "the shards are of several splits, which classes/ and epochs/ would merge, so they are left out; mount one of them: " + describeSplits(splits)
	case l.Outdated:
		why = "the portable index is from before labels were kept, so there is no classes/; run shardfs index again, or give [Config.Label] cls"
	case l.Labelled+l.Unlabelled == 0 && cfg.Label != "":
		return false, fmt.Errorf("[Config.Label] %s: the shards have no samples", cfg.Label)
	case l.Labelled == 0 && d.labels.Map != nil:
		return false, fmt.Errorf("[Config.Label] %s: %s; a row must start with such a path, or with its key", cfg.Label, lack)
	case l.Labelled == 0 && cfg.Label != "":
		return false, fmt.Errorf("[Config.Label] %s: %s; choose another source", cfg.Label, lack)
	case l.Labelled == 0 && l.Flawed:
		why = lack + ", so there is no classes/"
	case l.Labelled == 0 && cfg.View == view.Classes:
		why = "no sample has a label in a .cls member, so there is no classes/; name a source with [Config.Label]"
	case l.Labelled == 0:
		return false, nil
	case l.Unlabelled > 0 && cfg.Label == "":
		why = lack + ", so there is no classes/; to show the others there, give [Config.Label] cls [MountConfig.DropUnlabelled]"
	case l.Unlabelled > 0 && !cfg.DropUnlabelled:
		return false, fmt.Errorf("[Config.Label] %s: %s; label them, or leave them out of classes/ with [MountConfig.DropUnlabelled]", cfg.Label, lack)
	case l.Unlabelled > 0:
		l.Warnings = append(l.Warnings, lack+" and are left out of classes/ and epochs/")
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
	if splits := d.splits(); shardset.AreMixed(splits) {
		l.Warnings = append(l.Warnings, fmt.Sprintf("the shards are of several splits (%s), and classes/ merges them; if that is not meant, mount one",
			strings.Join(slices.Compact(slices.Sorted(slices.Values(splits))), ", ")))
	}
	if 0 < l.NotImages && l.NotImages < l.Labelled { // with no images at all, nobody expects ImageFolder to work
		l.Warnings = append(l.Warnings, epochs.NotImages(l))
	}
	for _, warning := range l.Warnings {
		cfg.Log.Warn(warning)
	}
	return true, nil
}

func (d *dataset) sweptSplits() []shardset.Split {
	return d.set.SweptSplits(d.cfg.Label == "shard" && !d.cfg.Nested)
}

// splits returns the split of each shard.
func (d *dataset) splits() []string {
	names := make([]string, len(d.shards))
	for i, s := range d.shards {
		names[i] = s.Name
	}
	return shardset.Splits(d.set.Dir.Path(), names, d.cfg.Label == "shard")
}

func describeLack(l index.Labelling) string {
	return fmt.Sprintf("%d of %d samples have no label (%s)", l.Unlabelled, l.Labelled+l.Unlabelled, strings.Join(l.Examples, "; "))
}

func describeSplits(splits []shardset.Split) string {
	parts := make([]string, len(splits))
	for i, s := range splits {
		parts[i] = fmt.Sprintf("'%s' for %s", strings.ReplaceAll(s.Pattern, "'", `'\''`), s.Name)
	}
	return strings.Join(parts, ", ")
}
