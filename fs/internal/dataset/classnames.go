package dataset

// This file decides whether numbered labels go by name. They do if the user gives names, or if
// the classes.json files beside the shards disagree on what the numbers mean.

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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

	// Disagreeing has the lists that disagree, and ByShard the place there of each shard's
	// list, by the shard's name. They win over Given.
	Disagreeing []classnames.List
	ByShard     map[string]int

	// Disagreement gives an example of how they do.
	Disagreement string

	// Unlisted names the shards that have no list, if others have one.
	Unlisted string
}

func (n ClassNames) listFor(shardName string) []string {
	if place, listed := n.ByShard[shardName]; listed {
		return n.Disagreeing[place]
	}
	return n.Given
}

// applyTo leaves the labels as they are if there are no names.
func (n ClassNames) applyTo(l index.Labels) index.Labels {
	if n.Given != nil || n.Disagreeing != nil {
		l.Names = n.listFor
		l.NamesVersion = xxh3.HashString(fmt.Sprintf("%q %q %v", n.Given, n.Disagreeing, n.ByShard))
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

// listDirs returns the directories whose classes.json may be about a shard, the likeliest first:
// its own, those above that as far as the shared one, and that of a symlink's target.
func (s *Source) listDirs(shard cache.Location) []cache.Location {
	dirs := []cache.Location{shard.Dir()}
	for dir := shard.Dir(); len(dir.Path()) > len(s.Set.Dir.Path()); {
		dir = dir.Dir()
		dirs = append(dirs, dir)
	}
	if !shard.IsLocal() {
		return dirs
	}
	if _, notLink := os.Readlink(shard.Path()); notLink == nil {
		target, _ := filepath.EvalSymlinks(shard.Path()) // a broken link is reported when it is opened
		dirs = append(dirs, cache.Local(cmp.Or(target, shard.Path())).Dir())
	}
	return dirs
}

// classLists is the classes.json files that are about some shards.
type classLists struct {
	lists    []classnames.List
	at       []cache.Location
	byShard  map[string]int // a place in both
	unlisted []string       // the shards that have none
}

func (s *Source) findClassLists() (found classLists, err error) {
	dirs := map[string]cache.Location{}
	for _, shard := range s.Set.Shards {
		for _, dir := range s.listDirs(shard.Location) {
			dirs[dir.String()] = dir
		}
	}
	if len(dirs) == 1 && s.Config.ClassNames == "" {
		return found, nil // there is nothing to compare
	}
	inParallel(dirs, func(dir cache.Location) { s.sidecars.classesIn(dir) })
	places := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(dirs)) {
		at := dirs[name].Join(classnames.FileName)
		file := s.sidecars.classesIn(dirs[name])
		switch {
		case file.failed != nil:
			return found, fmt.Errorf("%s: %w", at, file.failed)
		case file.invalid != nil:
			s.Config.Log.Warn(fmt.Sprintf("%s is ignored, so its labels are taken to mean what the others do: %v", at, file.invalid))
		}
	}
	found.byShard = map[string]int{}
	for _, shard := range s.Set.Shards {
		candidates := s.listDirs(shard.Location)
		i := slices.IndexFunc(candidates, func(dir cache.Location) bool { return s.sidecars.classesIn(dir).content != nil })
		if i < 0 {
			found.unlisted = append(found.unlisted, shard.Name)
			continue
		}
		dir := candidates[i]
		if _, known := places[dir.String()]; !known {
			places[dir.String()] = len(found.lists)
			list, _ := classnames.Distinct(s.sidecars.classesIn(dir).content)
			found.lists = append(found.lists, list)
			found.at = append(found.at, dir.Join(classnames.FileName))
		}
		found.byShard[shard.Name] = places[dir.String()]
	}
	return found, nil
}

// chooseClassNames compares the lists beside the shards with each other, and with the one that the user has given, if any.
func (s *Source) chooseClassNames(given classnames.List) (ClassNames, error) {
	names := ClassNames{Given: given}
	if !s.labelsAreStored() {
		return names, nil
	}
	found, err := s.findClassLists()
	if err != nil {
		return names, err
	}
	var numbering classnames.Numbering
	for i, list := range found.lists {
		names.Disagreement = cmp.Or(names.Disagreement, numbering.Add(found.at[i].String(), list))
	}
	if len(found.lists) > 0 && len(found.unlisted) > 0 {
		names.Unlisted = found.unlisted[0] + andMore(len(found.unlisted)-1)
	}
	if names.Disagreement == "" {
		return names, found.checkAgreeWith(given, s.Config.ClassNames)
	}
	names.Disagreeing = found.lists
	names.ByShard = found.byShard
	isNumber := func(name string) bool { return name != "" && strings.Trim(name, "0123456789") == "" }
	if names.Unlisted != "" && given == nil && slices.ContainsFunc(slices.Concat(found.lists...), isNumber) {
		return names, fmt.Errorf("classes must go by name (%s) and some are named by numbers, so the labels of %s would be mixed up with them; "+
			"put a %s beside it, or give [Config.ClassNames]", names.Disagreement, names.Unlisted, classnames.FileName)
	}
	return names, nil
}

// checkAgreeWith allows a given list to have other names for the classes, but not other numbers for the same names.
func (c classLists) checkAgreeWith(given classnames.List, givenPath string) error {
	for i, list := range c.lists {
		name, inGiven, inOwn := classnames.Renumbered(given, list)
		if name != "" {
			return fmt.Errorf("class names %s: %q is label %d there, but %d in %s, which describes the shards; give that list instead",
				givenPath, name, inGiven, inOwn, c.at[i])
		}
	}
	return nil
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
			return remoteSidecar(s, l, 0, func(r *watchedReader, size int64, _ string) (classnames.List, error) {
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
	case s.ClassNames.Disagreeing != nil:
		text := fmt.Sprintf("the directories number their classes differently (%s), so classes go by name, and the .cls members do not match",
			s.ClassNames.Disagreement)
		if s.ClassNames.Unlisted != "" && s.ClassNames.Given == nil {
			text += fmt.Sprintf("; %s has no %s, and keeps its numbers", s.ClassNames.Unlisted, classnames.FileName)
		}
		s.Config.Log.Warn(text)
	case s.ClassNames.Given != nil:
		d.warnOfRenumbering()
	case s.ClassNames.Unlisted != "":
		s.Config.Log.Warn(fmt.Sprintf("%s has no %s, as other shards do, so its labels are taken to mean what theirs do; put its own list beside it",
			s.ClassNames.Unlisted, classnames.FileName))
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
	if len(dirs) == len(given)-1 {
		d.Source.Config.Log.Warn(fmt.Sprintf("class names %s: no sample has the last name, %q; if %q is a heading, remove it, or every name is off by one",
			d.Source.Config.ClassNames, given[len(given)-1], given[0]))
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
