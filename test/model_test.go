package test

import (
	"archive/tar"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// The model works out what a mount shows from the rules in docs/semantics.md,
// in the plainest way there is.

// A group is a sample, or one file outside samples.
type group struct {
	key    string // the path up to where a mark goes
	sample bool
	repeat int
	files  []*modelFile
}

type modelFile struct {
	file
	group *group
	rest  string // the path after the key
}

var (
	keyRule  = regexp.MustCompile(`^((?:.*/)?[^/][^/.]*)([^/]*)$`)
	noSample = regexp.MustCompile(`(^|/)\.|^(__[^/]*__|__MACOSX)(/|$)|(^|/)[^/.]*$`)
)

func (g *group) identity(key string) string {
	if g.sample {
		return "sample " + key
	}
	return "file " + key + g.files[0].rest
}

// groupsOf returns a shard's files in member order.
func groupsOf(members []member) (files []*modelFile) {
	newest := map[string]*group{}
	latest := map[string]file{}
	for n, m := range members {
		p := path.Clean(strings.TrimLeft(m.name, "/"))
		if m.kind == tar.TypeDir || m.kind == tar.TypeFifo || strings.HasPrefix(p, "../") {
			continue
		}
		f := &modelFile{file: file{data: m.data, mode: 0o444, modTime: m.modTime, inode: uint64(n + 1)}}
		if m.executable {
			f.mode = 0o555
		}
		if m.kind == tar.TypeLink {
			f.file = latest[m.target]
		}
		if latest[p].inode == f.inode {
			continue // a hard link to the file that is there already
		}
		latest[p] = f.file
		at := keyRule.FindStringSubmatchIndex(p)
		key := p[:at[3]]
		f.rest = p[at[3]:]

		if noSample.MatchString(p) {
			files = slices.DeleteFunc(files, func(old *modelFile) bool { return old.group.key+old.rest == p })
			f.group = &group{key: key, repeat: 1}
		} else if g := newest[key]; g == nil {
			f.group = &group{key: key, sample: true, repeat: 1}
		} else if slices.ContainsFunc(g.files, func(old *modelFile) bool { return old.rest == f.rest }) {
			f.group = &group{key: key, sample: true, repeat: g.repeat + 1}
		} else {
			f.group = g
		}
		if f.group.files = append(f.group.files, f); f.group.sample {
			newest[key] = f.group
		}
		files = append(files, f)
	}
	return files
}

// A namespace hands out names, first come first served, after the directories.
type namespace struct{ dirs, taken map[string]bool }

func newNamespace(files []*modelFile) namespace {
	n := namespace{map[string]bool{}, map[string]bool{}}
	for _, f := range files {
		for dir := path.Dir(f.group.key); dir != "."; dir = path.Dir(dir) {
			n.dirs[dir] = true
		}
	}
	return n
}

// claim returns the wanted key, or the first free one after it. places says
// where a group's file would stand.
func (n namespace) claim(g *group, wanted string, places func(key, rest string) []string) string {
	for i, key := 2, wanted; ; i, key = i+1, fmt.Sprint(wanted, "~", i) {
		names := []string{g.identity(key)}
		for _, f := range g.files {
			names = append(names, places(key, f.rest)...)
		}
		if !slices.ContainsFunc(names, func(name string) bool { return n.dirs[name] || n.taken[name] }) {
			n.taken[g.identity(key)] = true
			return key
		}
	}
}

// A model is the files of each view, in member order, and the sample counts.
type model struct {
	files, byShard, samples []file
	sizes                   map[string]int
}

func newModel(stems []string, shards [][]member) model {
	m := model{sizes: map[string]int{}}
	var all []*modelFile
	stemOf := map[*group]string{}
	for i, stem := range stems {
		files := groupsOf(shards[i])
		names := newNamespace(files)
		m.sizes[stem+".tar"] = 0
		for _, f := range files {
			if g := f.group; g.files[0] == f {
				if stemOf[g] = stem; g.repeat > 1 {
					g.key += fmt.Sprint("~", g.repeat)
				}
				g.key = names.claim(g, g.key, func(key, rest string) []string {
					if g.sample {
						return []string{key + rest, path.Join(key, path.Base(key)+rest)}
					}
					return []string{key + rest}
				})
				if g.sample {
					m.sizes[stem+".tar"]++
				}
			}
			m.byShard = append(m.byShard, f.at(stem, f.group.key+f.rest))
			if f.group.sample {
				m.samples = append(m.samples, f.at(stem, f.group.key, path.Base(f.group.key)+f.rest))
			}
		}
		all = append(all, files...)
	}

	names, seen := newNamespace(all), map[string]bool{}
	for _, f := range all {
		if g := f.group; g.files[0] == f {
			if id := g.identity(g.key); seen[id] {
				g.key += "~" + strings.NewReplacer("/", "~", ".", "_").Replace(stemOf[g])
			} else {
				seen[id] = true
			}
			g.key = names.claim(g, g.key, func(key, rest string) []string { return []string{key + rest} })
		}
		m.files = append(m.files, f.at(f.group.key+f.rest))
	}
	return m
}

func (f *modelFile) at(parts ...string) file {
	placed := f.file
	placed.path = path.Join(parts...)
	return placed
}

// asListed puts files in the order of a walk that lists each directory's
// entries as they first come up.
func asListed(files []file) []file {
	rank := map[string]int{}
	ranks := map[string][]int{}
	for _, f := range files {
		for i := range len(f.path) + 1 {
			if i == len(f.path) || f.path[i] == '/' {
				if rank[f.path[:i]] == 0 {
					rank[f.path[:i]] = len(rank) + 1
				}
				ranks[f.path] = append(ranks[f.path], rank[f.path[:i]])
			}
		}
	}
	return slices.SortedFunc(slices.Values(files), func(a, b file) int { return slices.Compare(ranks[a.path], ranks[b.path]) })
}

func (m model) sampleCount() (n int) {
	for count := range maps.Values(m.sizes) {
		n += count
	}
	return n
}
