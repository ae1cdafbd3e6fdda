// Package loaders predicts what Python's data loaders (webdataset, wids and ImageFolder) make
// of a list of names. It copies their rules, quirks included. Shardfs's own rules are in
// package names.
package loaders

import (
	"path"
	"strings"
	"unicode/utf8"

	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
)

// A StreamCounter counts the samples that the webdataset library yields from a tar. That
// library starts a new sample whenever the key changes, and does not clean paths.
type StreamCounter struct {
	Samples uint64
	key     string
}

// Add takes the name of the next regular file before the first end marker.
func (c *StreamCounter) Add(name string) {
	top, _, _ := strings.Cut(name, "/")
	dir, base := names.Split(name)
	_, parent := names.Split(dir)
	dot := strings.IndexByte(base, '.')
	if names.IsMetadata(top) || dot < 0 || dot == 0 && (base == name || strings.Contains(parent, ".")) {
		return
	}
	key := name[:len(name)-len(base)+dot]
	if key != c.key {
		c.key = key
		c.Samples++
	}
}

// A WidsCounter counts the samples that the wids library finds in a plain tar. Unlike
// webdataset, wids takes every name that has a dot, such as the ._a.jpg that macOS adds.
// It sees only the 100 bytes of a name that fit in the tar header.
type WidsCounter struct {
	key      string
	samples  int64
	misreads bool

	// shortened holds the header names that differ from their members' names.
	shortened *scratch.Map[struct{}]
}

// NewWidsCounter returns a counter at the start of a tar.
func NewWidsCounter(arena *scratch.Arena) *WidsCounter {
	return &WidsCounter{shortened: scratch.NewMap[struct{}](arena)}
}

// Add takes the next regular file: its full name, and the name in its header.
func (c *WidsCounter) Add(fullName, name string, sparse bool) {
	if name != fullName && !c.misreads {
		_, isNew := c.shortened.Add(scratch.Key{Name: name})
		c.misreads = !isNew || path.Base(name) != path.Base(fullName)
	}
	c.misreads = c.misreads || sparse || !utf8.ValidString(name)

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

// Samples returns the count, or -1 if wids would misread the shard.
func (c *WidsCounter) Samples() int64 {
	if c.misreads {
		return -1
	}
	return c.samples
}
