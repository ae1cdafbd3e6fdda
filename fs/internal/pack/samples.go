package pack

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"shardfs/index"
)

// A group is the files of one sample, or one file that belongs to none.
type group struct {
	files    []file
	class    int32 // or unlabelled
	isSample bool
}

const unlabelled = -1

// A sampleSet is a source's files as they will be in the shards.
type sampleSet struct {
	groups  []group // the samples come first
	samples int
	classes []string
	renamed []*file
}

// keyOf returns a member's name up to the first dot of its last part, which must have one.
func keyOf(name string) string {
	base := strings.LastIndexByte(name, '/') + 1
	return name[:base+strings.IndexByte(name[base:], '.')]
}

func extensionOf(name string) string { return strings.ToLower(name[len(keyOf(name))+1:]) }

func gather(src *source, cfg Config) (*sampleSet, error) {
	if cfg.KeyDot == "last" {
		renameDotted(src.files)
	}
	set := groupByKey(src.files)
	if cfg.Exact {
		putDirectoriesLast(set.groups[set.samples:])
		return set, nil
	}
	if set.samples == 0 {
		return nil, fmt.Errorf("%s holds no samples: none of its %d files has an extension", cfg.Source, len(src.files))
	}
	if cfg.Label != "" || cfg.ClassNames != "" {
		if err := set.label(src, cfg); err != nil {
			return nil, err
		}
	}
	var others tally
	for _, g := range set.groups {
		if !g.isSample {
			others.add(src.show(g.files[0].path))
		}
		for i := range g.files {
			f := &g.files[i]
			if f.name != f.path {
				set.renamed = append(set.renamed, f)
			}
		}
	}
	if err := set.checkExtensions(src, cfg); err != nil {
		return nil, err
	}
	others.warn(cfg.Log, "file belongs to no sample", "files belong to no sample",
		", for want of an extension or under a top-level __name__; such files are packed last, and loaders pass over them")
	if len(set.renamed) > 0 {
		first := set.renamed[0]
		renamed := tally{len(set.renamed), fmt.Sprintf("%q to %q", first.path, first.name)}
		renamed.warn(cfg.Log, "file is renamed", "files are renamed",
			", so that every reader ends its key at the last dot; "+renamedName+" lists the names")
	}
	return set, nil
}

// renameDotted turns all but the last dot of each name into _, except that a.jpg.json stays
// with a.jpg. Where that would join two samples, the renamed one gets a number.
func renameDotted(files []file) {
	renamed := map[string]string{}
	taken := map[string]bool{}
	paths := make(map[string]bool, len(files))
	for _, f := range files {
		paths[f.path] = true
	}
	lastKey := func(f file) string {
		key := strings.TrimSuffix(f.path, path.Ext(f.path))
		for paths[key] && path.Ext(key) != "" {
			key = strings.TrimSuffix(key, path.Ext(key))
		}
		return key
	}
	for _, f := range files {
		if index.InSample(f.path) && keyOf(f.path) != lastKey(f) {
			renamed[lastKey(f)] = ""
		}
	}
	if len(renamed) == 0 {
		return
	}
	for _, f := range files {
		taken[lastKey(f)] = true
	}
	for _, key := range slices.Sorted(maps.Keys(renamed)) {
		dir, base := path.Split(key)
		plain := dir + strings.ReplaceAll(base, ".", "_")
		name := plain
		for n := 2; taken[name]; n++ {
			name = plain + "~" + strconv.Itoa(n)
		}
		renamed[key] = name
		taken[name] = true
	}
	for i, f := range files {
		key := renamed[lastKey(f)]
		if key != "" && index.InSample(f.path) {
			files[i].name = key + f.path[len(lastKey(f)):]
		}
	}
}

// groupByKey groups files into samples, in the order that each sample's first file comes.
func groupByKey(files []file) *sampleSet {
	numbers := make(map[string]int32, len(files))
	numberOf := make([]int32, len(files))
	var counts []int32
	var others []group
	for i := range files {
		if !files[i].isRegular() || !index.InSample(files[i].name) {
			numberOf[i] = -1
			others = append(others, group{files: []file{files[i]}, class: unlabelled})
			continue
		}
		key := keyOf(files[i].name)
		n, known := numbers[key]
		if !known {
			n = int32(len(counts))
			counts = append(counts, 0)
			numbers[key] = n
		}
		numberOf[i] = n
		counts[n]++
	}
	set := &sampleSet{samples: len(counts), groups: make([]group, len(counts), len(counts)+len(others))}
	room := make([]file, len(files))
	for n, count := range counts {
		set.groups[n] = group{files: room[:0:count], class: unlabelled, isSample: true}
		room = room[count:]
	}
	for i, n := range numberOf {
		if n >= 0 {
			set.groups[n].files = append(set.groups[n].files, files[i])
		}
	}
	for _, g := range set.groups {
		slices.SortFunc(g.files, func(a, b file) int { return cmp.Compare(a.name, b.name) })
	}
	set.groups = append(set.groups, others...)
	return set
}

// checkExtensions finds the names that a reader would not take as they were meant.
func (set *sampleSet) checkExtensions(src *source, cfg Config) error {
	var merged, odd tally
	dotted := map[string]int{}
	byType := map[string]string{}
	extensions := map[string]string{}
	for _, g := range set.groups[:set.samples] {
		if len(g.files) == 1 && !strings.Contains(extensionOf(g.files[0].name), ".") {
			continue
		}
		clear(byType)
		clear(extensions)
		var clash string
		for _, f := range g.files {
			extension := extensionOf(f.name)
			other := extensions[extension]
			if other != "" {
				return fmt.Errorf("%s and %s are one sample and differ only in letter case, "+
					"which webdataset cannot read; rename one", src.show(other), src.show(f.path))
			}
			for _, kind := range index.TypesOf(extension) {
				other := byType[kind]
				if other != "" && clash == "" {
					clash = fmt.Sprintf("%q and %q have the key %q", other, f.path, keyOf(f.name))
				}
				byType[kind] = f.path
			}
			extensions[extension] = f.path
			if strings.Contains(extension, ".") {
				dotted[extension]++
			}
		}
		if clash != "" {
			merged.add(clash)
		}
	}
	if cfg.KeyDot != "" {
		return nil
	}
	if merged.count > 0 {
		return fmt.Errorf("%s, because a key ends at the first dot of a name; "+
			"to pack them as separate samples give [PackConfig.KeyDot] last, which renames the files by turning their other dots into _; "+
			"to keep their names give [PackConfig.KeyDot] first, or [PackConfig.Exact] for [MountConfig.View] tree",
			merged.describe("sample would hold several files of one type", "samples would hold several files of one type"))
	}
	for _, g := range set.groups[:set.samples] {
		for _, f := range g.files {
			n := dotted[extensionOf(f.name)]
			if 0 < n && n <= set.samples/2 {
				odd.add(fmt.Sprintf("%q has the extension %q", f.path, extensionOf(f.name)))
			}
		}
	}
	odd.warn(cfg.Log, "file has a rare extension with a dot in it", "files have rare extensions with dots in them",
		"; if such dots are part of the name, a loader will not find the file by its type; [PackConfig.KeyDot] last renames such files")
	return nil
}
