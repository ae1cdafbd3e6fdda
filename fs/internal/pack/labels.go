package pack

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"shardfs/fs/internal/classnames"
	"shardfs/fs/internal/osutil"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// label numbers the directories at the top as ImageFolder does, or by a list, and gives each
// sample the number of its own.
func (set *sampleSet) label(src *source, cfg Config) error {
	samples := set.groups[:set.samples]
	top := ""
	if src.listed {
		top = classRoot(samples)
	}
	classOf := func(g group) string {
		class, _, inside := strings.Cut(g.files[0].name[len(top):], "/")
		if !inside {
			return ""
		}
		return class
	}
	var outside, several, imageless, empty, hidden, unlisted tally
	filled := map[string]bool{}
	for _, g := range samples {
		if classOf(g) == "" {
			outside.add(src.show(g.files[0].path))
			continue
		}
		filled[classOf(g)] = true
		images := 0
		for _, f := range g.files {
			if extensionOf(f.name) == "cls" {
				return fmt.Errorf("%s is a label already; pack without [PackConfig.Label], or remove the .cls files",
					src.show(f.path))
			}
			if index.IsImage(f.name) {
				images++
				if images == 2 {
					several.add(src.show(f.path))
				}
			}
		}
		if images == 0 {
			imageless.add(src.show(g.files[0].path))
		}
	}
	if len(filled) == 0 {
		return fmt.Errorf("[PackConfig.Label] dir: no sample lies in a directory below %s; "+
			"name the directory that holds those of the classes", src.root)
	}
	if outside.count > 0 && !cfg.DropUnlabelled {
		return fmt.Errorf("[PackConfig.Label] dir: %s; move such files, or leave them out with [PackConfig.DropUnlabelled]",
			outside.describe("sample lies in no class's directory", "samples lie in no class's directory"))
	}
	names := slices.Collect(maps.Keys(filled))
	for _, dir := range src.topDirs {
		switch {
		case filled[dir]:
		case !index.InSample(dir + "/a.b"):
			hidden.add(src.show(dir))
		default:
			empty.add(src.show(dir))
			names = append(names, dir)
		}
	}
	if src.listed {
		entries, _ := os.ReadDir(src.show(top)) // they serve only a warning
		for _, e := range entries {
			if !filled[e.Name()] && osutil.IsDir(src.show(top+e.Name())) {
				unlisted.add(src.show(top + e.Name()))
			}
		}
	}
	for _, i := range index.SortedAsPython(names) {
		set.classes = append(set.classes, names[i])
	}
	if cfg.ClassNames != "" {
		var err error
		set.classes, err = listedClasses(cfg.ClassNames, filled)
		if err != nil {
			return err
		}
		empty, hidden, unlisted = tally{}, tally{}, tally{} // they cannot shift a number now
	}
	numbers := map[string]int32{}
	for number, name := range set.classes {
		numbers[name] = int32(number)
	}
	for i := range samples {
		samples[i].class = numbers[classOf(samples[i])]
	}
	set.groups = slices.DeleteFunc(set.groups, func(g group) bool { return g.isSample && classOf(g) == "" })
	set.samples -= outside.count

	outside.warn(cfg.Log, "sample in no class's directory", "samples in no class's directory", " left out")
	empty.warn(cfg.Log, "class has no samples", "classes have no samples", "; each has its number all the same")
	hidden.warn(cfg.Log, "hidden directory is no class", "hidden directories are no classes",
		"; ImageFolder would count one, and give the others other numbers")
	unlisted.warn(cfg.Log, "directory beside the classes has no listed file", "directories beside the classes have no listed file",
		"; ImageFolder would count one, so compare "+classesName+" with that of the other splits")
	if 2*imageless.count < set.samples {
		imageless.warn(cfg.Log, "sample has no image", "samples have no image",
			"; ImageFolder would pass over such files, but they are packed and labelled")
	}
	several.warn(cfg.Log, "sample has several images", "samples have several images",
		"; ImageFolder would take each for a sample, and classes/ shows only one")
	if !slices.ContainsFunc(names, func(name string) bool { return index.SplitOf(name) == "" }) {
		cfg.Log.Warn(fmt.Sprintf("the classes are %s, which look like splits; pack each of those on its own",
			strings.Join(set.classes, ", ")))
	}
	return nil
}

// listedClasses reads a list of class names, which must have every directory that has samples.
func listedClasses(path string, dirs map[string]bool) ([]string, error) {
	list, err := classnames.Read(path)
	if err != nil {
		return nil, err
	}
	if _, repeated := classnames.Distinct(list); repeated != "" {
		return nil, fmt.Errorf("class names %s: %q is listed twice, so its number is unclear", path, repeated)
	}
	if gap := slices.Index(list, ""); gap >= 0 {
		return nil, fmt.Errorf("class names %s: label %d has no name; give it any that no directory has", path, gap)
	}
	missing := maps.Clone(dirs)
	for _, name := range list {
		delete(missing, name)
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("class names %s: it lacks %d of the directories (first: %q); add them at its end",
			path, len(missing), slices.Min(slices.Collect(maps.Keys(missing))))
	}
	return list, nil
}

// classRoot returns the directory that ImageFolder would be given for the files of a list.
func classRoot(samples []group) string {
	names := make([]string, len(samples))
	for i, g := range samples {
		names[i] = g.files[0].name
	}
	shared := shardset.SharedDir(names)
	if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name[len(shared):], "/") }) {
		shared, _ = path.Split(strings.TrimSuffix(shared, "/")) // they are all of one class
	}
	return shared
}
