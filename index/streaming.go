package index

import (
	"path"
	"strings"
	"unicode/utf8"

	"shardfs/index/internal/tarscan"
)

// This file counts samples as other libraries do when they read a shard themselves.

// A streamCount counts the samples that the webdataset library yields from the
// regular files before an end marker. It starts one whenever the key changes, and
// takes names as they are spelt.
type streamCount struct {
	key     string
	samples uint64
}

func (c *streamCount) add(name string) {
	top, _, _ := strings.Cut(name, "/")
	dir, base := splitPath(name)
	_, parent := splitPath(dir)
	dot := strings.IndexByte(base, '.')
	if isMetadata(top) || dot < 0 || dot == 0 && (base == name || strings.Contains(parent, ".")) {
		return
	}
	if key := name[:len(name)-len(base)+dot]; key != c.key {
		c.key, c.samples = key, c.samples+1
	}
}

// Streamed returns how many samples a streaming reader yields from shard i. That
// is more than it has if their members lie apart, and fewer if they are links.
func (x *Index) Streamed(i int) (n int64, err error) {
	err = x.read(func(f *file) {
		count := streamCount{samples: f.shards[i].streamed}
		if f.shards[i].revision == 1 { // its names are all that there is to go by
			s := f.section(i)
			for number := range s.members.Len() {
				if row := s.members.Row(number); row.Get(colWitnessSize) == 0 {
					count.add(s.path(row))
				}
			}
		}
		n = int64(count.samples)
	})
	return n, err
}

// A widsCount counts the samples that the wids library finds among the regular files of
// a plain tar. Unlike webdataset it takes every name that has a dot, such as the ._a.jpg
// that macOS adds, and it knows only the 100 bytes of a name that the header holds.
type widsCount struct {
	key      string
	samples  uint64
	misreads bool

	// shortened holds the header names that differ from their members' names.
	shortened map[string]bool
}

// add takes a member and the name in its header.
func (c *widsCount) add(m tarscan.Member, name string) {
	if name != m.Name {
		if c.shortened == nil {
			c.shortened = map[string]bool{}
		}
		c.misreads = c.misreads || c.shortened[name] || path.Base(name) != path.Base(m.Name)
		c.shortened[name] = true
	}
	c.misreads = c.misreads || m.Sparse != nil || !utf8.ValidString(name)

	last := strings.LastIndexByte(name, '.')
	if last < 0 {
		return
	}
	start := strings.LastIndexByte(name[:last], '/') + 1
	key := name[:start+strings.IndexByte(name[start:], '.')]
	if c.samples == 0 || key != c.key {
		c.key = key
		c.samples++
	}
}

// stored returns the count as the catalog has it: 0 if wids would misread the shard,
// and else 1 more than its samples.
func (c *widsCount) stored() uint64 {
	if c.misreads {
		return 0
	}
	return c.samples + 1
}

// WidsSamples returns how many samples the wids library finds in shard i. It returns -1
// if wids cannot read the shard, or would lose or mix up some of its files.
func (x *Index) WidsSamples(i int) (n int64, err error) {
	err = x.read(func(f *file) {
		info := &f.shards[i]
		switch {
		case info.repeatsOrJoins() || !info.isPlainTar():
			n = -1
		case info.revision < 3:
			n = int64(f.section(i).countAsWids()) - 1
		default:
			n = int64(info.wids) - 1
		}
	})
	return n, err
}

// NotForWids returns the shards that wids cannot read, but for those of which Warnings says so.
func (x *Index) NotForWids() (shards []int) {
	f := x.current.Load()
	for i := range f.shards {
		s := &f.shards[i]
		if !s.repeatsOrJoins() && (!s.isPlainTar() || s.revision >= 3 && s.wids == 0) {
			shards = append(shards, i)
		}
	}
	return shards
}

// repeatsOrJoins is true of shards that wids misreads: it stops at the first end marker,
// and a repeated name shifts all its later files.
func (s *shardInfo) repeatsOrJoins() bool {
	return s.notes[noteJoined].count+s.notes[noteMemberRepeats].count+s.notes[noteFileReplaced].count > 0
}

// countAsWids goes by the indexed names, for a section from before the count was stored.
func (s *section) countAsWids() uint64 {
	var count widsCount
	var lastOffset uint64
	for n := range s.members.Len() {
		row := s.members.Row(n)
		flags := row.Get(colFlags)
		isLink := flags&flagSymlink != 0 || row.Get(colWitnessSize) > 0 || row.Get(colOffset) <= lastOffset
		if isLink {
			continue
		}
		lastOffset = row.Get(colOffset)
		name := s.path(row)
		count.add(tarscan.Member{Name: name}, name[:min(len(name), 100)])
		count.misreads = count.misreads || flags&flagSparse != 0
	}
	return count.stored()
}
