package index

import (
	"path"
	"strings"

	"shardfs/index/internal/classes"
	"shardfs/index/internal/labels"
	"shardfs/index/internal/loaders"
	"shardfs/index/internal/tree"
	"shardfs/index/internal/warning"
)

// A Class is one directory of the classes tree.
type Class struct {
	Name    string `json:"name"`
	Samples int64  `json:"samples"`
}

// Classes lists them in the order that they first come up.
func (x *Index) Classes() ([]Class, error) {
	return query(x, func(t *tree.Tree) []Class {
		tables := t.ClassTables()
		all := make([]Class, tables.Len())
		for class := range tables.Len() {
			first, end := tables.Files(class)
			all[class] = Class{strings.Clone(tables.Name(class)), int64(end - first)}
		}
		return all
	})
}

// ClassDir returns the name of the directory of a class whose label is not a number.
func ClassDir(label string) string { return classes.DirName(label) }

// LabelDigest covers which members the classes tree shows, and in which class.
func (x *Index) LabelDigest() uint64 { return x.trees.File().Classes.Digest }

// A Labelling says how many samples the classes tree holds.
type Labelling struct {
	Labelled, Unlabelled int64
	Examples             []string // of samples without a label
	Flawed               bool     // some have a label that cannot be used

	// NotImages counts the files that ImageFolder would skip for their extension.
	NotImages     int64
	FirstNotImage string

	// Warnings are of use only if the tree is shown.
	Warnings []string

	// Outdated is set if samples have .cls members that a portable index of format
	// version 1 has no record of.
	Outdated bool
}

// Labelling describes the classes tree.
func (x *Index) Labelling() (Labelling, error) {
	return query(x, func(t *tree.Tree) Labelling {
		l := Labelling{
			Unlabelled:    t.Total.Samples,
			Examples:      t.Classes.Examples,
			Flawed:        t.Warnings.Has(warning.UnusableLabel),
			NotImages:     int64(t.Warnings[warning.NotImage].Count),
			FirstNotImage: t.Warnings[warning.NotImage].Example,
			Warnings:      t.AllWarnings().Messages(warning.Kind.IsAboutClasses),
			Outdated:      x.cfg.Labels.Source == "" && t.HasUnreadLabels(),
		}
		if t.Classes.Blob.Size > 0 {
			l.Unlabelled = int64(t.Classes.Unlabelled)
			l.Labelled = t.Total.Samples - l.Unlabelled
		}
		return l
	})
}

// SplitOf returns train, validation or test if a whole name says so, as Train,
// valset and test2017 do, or else "".
func SplitOf(name string) string { return labels.SplitOf(name) }

// IsImage reports whether torchvision's ImageFolder takes a file of this name.
func IsImage(name string) bool { return loaders.IsImage(name) }

// SortedAsPython returns the indexes of file names in the order that Python sorts
// them: by code point, with a byte that is not UTF-8 as a surrogate.
func SortedAsPython(names []string) []int { return loaders.SortedAsPython(names) }

// TypesOf returns the file types of a lower-case extension. If two members of one sample share a
// type, they may be separate samples that a dot in their names has merged. The extensions jpg and
// v2.jpg share one, and so do v1.jpg and v2.png, but jpg and seg.png do not.
func TypesOf(extension string) []string {
	ending := path.Ext("." + extension)
	if len(ending) <= len(extension) && IsImage(ending) {
		return []string{ending, "an image with a dot"}
	}
	return []string{ending}
}
