package dataset

// This file decides whether numbered labels go by name. They do if the user gives names, or if
// the classes.json files beside the shards disagree on what the numbers mean.

import (
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"shardfs/cache"
	"shardfs/fs/internal/classnames"
	"shardfs/fs/internal/osutil"
	"shardfs/fs/internal/textfile"
	"shardfs/index"
)

// ClassNames is the names that a dataset's labels get. gob can store it.
type ClassNames struct {
	Given classnames.List

	// ByDir has the lists that disagree, by the directory in their shards' names. They win over Given.
	ByDir map[string]classnames.List

	// Disagreement gives an example of how they do.
	Disagreement string
}

func (n ClassNames) listFor(shardName string) []string {
	if list := n.ByDir[path.Dir(shardName)]; list != nil {
		return list
	}
	return n.Given
}

// applyTo leaves the labels as they are if there are no names.
func (n ClassNames) applyTo(l index.Labels) index.Labels {
	if n.Given != nil || n.ByDir != nil {
		l.Names = n.listFor
		l.NamesVersion = xxh3.HashString(fmt.Sprintf("%q %q", n.Given, n.ByDir))
	}
	return l
}

func readGivenNames(cfg Config) (classnames.List, error) {
	if cfg.ClassNames == "" {
		return nil, nil
	}
	list, err := classnames.Read(cfg.ClassNames)
	if err != nil {
		return nil, err
	}
	list, repeated := classnames.Distinct(list)
	if repeated != "" {
		cfg.Log.Warn(fmt.Sprintf("class names %s: several labels are named %q, so the later ones get ~ and their number", cfg.ClassNames, repeated))
	}
	return list, nil
}

// labelsAreStored reports whether the labels are those that a classes.json is about.
func (s *Source) labelsAreStored() bool { return s.Config.Label == "" || s.Config.Label == "cls" }

// shardDirs returns the directories that hold shards, by what the shards' names call them.
func (s *Source) shardDirs() map[string]cache.Location {
	dirs := map[string]cache.Location{}
	for _, shard := range s.Set.Shards {
		dirs[path.Dir(shard.Name)] = shard.Location.Dir()
	}
	return dirs
}

// compareClassLists returns the lists beside the shards if they disagree.
func (s *Source) compareClassLists() (names ClassNames, err error) {
	dirs := s.shardDirs()
	if len(dirs) < 2 || !s.labelsAreStored() {
		return names, nil
	}
	inParallel(dirs, func(dir cache.Location) { s.sidecars.classesIn(dir) })
	lists := map[string]classnames.List{}
	var numbering classnames.Numbering
	for _, name := range slices.Sorted(maps.Keys(dirs)) {
		at := dirs[name].Join(classnames.FileName)
		file := s.sidecars.classesIn(dirs[name])
		switch {
		case file.failed != nil:
			return names, fmt.Errorf("%s: %w", at, file.failed)
		case file.invalid != nil:
			s.Config.Log.Warn(fmt.Sprintf("%s is ignored, so its labels are taken to mean what the others do: %v", at, file.invalid))
		case file.content != nil:
			lists[name], _ = classnames.Distinct(file.content)
			if names.Disagreement == "" {
				names.Disagreement = numbering.Add(at.String(), lists[name])
			}
		}
	}
	if names.Disagreement != "" {
		names.ByDir = lists
	}
	return names, nil
}

func (s *loader) classesIn(dir cache.Location) sidecar[classnames.List] {
	l := dir.Join(classnames.FileName)
	parse := func(text string, err error) (classnames.List, error) {
		if err != nil {
			return nil, err
		}
		return classnames.Parse(text)
	}
	return loadOnce(s, s.classes, l, func() sidecar[classnames.List] {
		switch {
		case !l.IsLocal():
			return remoteSidecar(s, l, 0, func(r io.Reader, size int64, _ string) (classnames.List, error) {
				return parse(textfile.ReadFrom(r, size))
			})
		case !osutil.IsFile(l.Path()):
			return sidecar[classnames.List]{}
		}
		return localSidecar(parse(textfile.Read(l.Path())))
	})
}

// explainClassNames is for a classes/ that is shown.
func (d *Dataset) explainClassNames() {
	s := d.Source
	switch {
	case s.ClassNames.ByDir != nil:
		text := "the directories number their classes differently (%s), so classes go by name, and the .cls members do not match"
		if unlisted := len(s.shardDirs()) - len(s.ClassNames.ByDir); unlisted > 0 && s.ClassNames.Given == nil {
			text += fmt.Sprintf("; %d directories have no %s, and keep their numbers", unlisted, classnames.FileName)
		}
		s.Config.Log.Warn(fmt.Sprintf(text, s.ClassNames.Disagreement))
	case s.ClassNames.Given != nil:
		d.warnOfRenumbering()
	case s.labelsAreStored():
		d.suggestClassNames()
	}
}

// warnOfRenumbering warns if ImageFolder, which numbers the directories in sorted order, would not give a class its label.
func (d *Dataset) warnOfRenumbering() {
	classes, _ := d.Index.Classes() // an error shows when they are read
	dirs := make([]string, len(classes))
	for i, class := range classes {
		dirs[i] = class.Name
	}
	given := d.Source.ClassNames.Given
	for number, i := range index.SortedAsPython(dirs) {
		if number < len(given) && index.ClassDir(given[number]) == dirs[i] {
			continue
		}
		label := dirs[i]
		if listed := slices.IndexFunc(given, func(name string) bool { return index.ClassDir(name) == dirs[i] }); listed >= 0 {
			label = strconv.Itoa(listed)
		}
		d.Source.Config.Log.Warn(fmt.Sprintf("ImageFolder and epoch plans number the classes that have samples in sorted order, "+
			"so their numbers differ from the labels: %q has the label %s, and gets %d", dirs[i], label, number))
		return
	}
}

func (d *Dataset) suggestClassNames() {
	dir := d.Source.Set.Shards[0].Location.Dir()
	if d.Source.sidecars.classesIn(dir).content == nil {
		return
	}
	file := dir.Join(classnames.FileName)
	if file.IsLocal() {
		d.Source.Config.Log.Info(fmt.Sprintf("the classes are numbered; to name them, mount with [Config.ClassNames] %s", osutil.ShellQuote(file.Path())))
	} else {
		d.Source.Config.Log.Info(fmt.Sprintf("the classes are numbered; to name them, download %s and give it as [Config.ClassNames]", file))
	}
}
