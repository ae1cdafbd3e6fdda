package fs

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// This file finds the portable indexes of a dataset, and says which are whose.

// A placedIndex is a portable index and the directory that its names start from.
type placedIndex struct {
	*index.Portable
	at   cache.Location
	root string // a path that ends in a slash

	above bool // it lies above the directory that the shards share
}

// nameOf returns what the index would call a file, if that lies below its root.
func (p *placedIndex) nameOf(file cache.Location) (string, bool) {
	return strings.CutPrefix(file.Path(), p.root)
}

func (p *placedIndex) lists(file cache.Location) bool {
	name, below := p.nameOf(file)
	return below && p.Lists(name)
}

func rootOf(dir cache.Location) string { return strings.TrimSuffix(dir.Path(), "/") + "/" }

// indexes is the portable indexes of a set of shards.
type indexes struct {
	set   *shardset.Set
	named []*placedIndex
	inner map[string]*placedIndex // by directory, for those below the shared one
	outer []*placedIndex          // in the shared directory and then above it

	// invalid has the files that are named as indexes and cannot be opened as such.
	invalid []invalidIndex
}

type invalidIndex struct {
	at    cache.Location
	cause error
}

// of returns the indexes that may describe a file: those that were named, and then the
// others from the nearest on.
func (x *indexes) of(file cache.Location) (found []*placedIndex) {
	for _, p := range x.named {
		if _, below := p.nameOf(file); below {
			found = append(found, p)
		}
	}
	if len(x.inner) > 0 {
		for _, dir := range x.innerDirs(file) {
			if p := x.inner[dir.String()]; p != nil {
				found = append(found, p)
			}
		}
	}
	return append(found, x.outer...)
}

// innerDirs returns the directories between a file and the shared one, the nearest first.
func (x *indexes) innerDirs(file cache.Location) (dirs []cache.Location) {
	for dir := file.Dir(); len(dir.Path()) > len(x.set.Dir.Path()); dir = dir.Dir() {
		dirs = append(dirs, dir)
	}
	return dirs
}

// listing returns the first index that lists a file, or nil.
func (x *indexes) listing(file cache.Location) *placedIndex {
	for _, p := range x.of(file) {
		if p.lists(file) {
			return p
		}
	}
	return nil
}

// nested returns the shards that the first index to list an outer tar has in it.
func (x *indexes) nested(outer cache.Location) []string {
	p := x.listing(outer)
	if p == nil {
		return nil
	}
	name, _ := p.nameOf(outer)
	return p.Nested(name)
}

func (x *indexes) listAll() bool {
	return !slices.ContainsFunc(x.set.Shards, func(s shardset.Shard) bool { return x.listing(s.Location) == nil })
}

// all returns each index once.
func (x *indexes) all() (all []*placedIndex) {
	found := slices.Concat(x.named, x.outer)
	for _, dir := range slices.Sorted(maps.Keys(x.inner)) {
		found = append(found, x.inner[dir])
	}
	seen := map[*index.Portable]bool{}
	for _, p := range found {
		if !seen[p.Portable] {
			seen[p.Portable] = true
			all = append(all, p)
		}
	}
	return all
}

// listings is of for the index package. While reindexing, the indexes of subdirectories
// keep their say, and the others are replaced.
func (d *dataset) listings(file cache.Location) (listings []index.Listing) {
	for _, p := range d.indexes.of(file) {
		name, _ := p.nameOf(file)
		replaced := d.reindexing && len(p.root) <= len(rootOf(d.set.Dir))
		listings = append(listings, index.Listing{Index: p.Portable, Name: name, Replaced: replaced})
	}
	return listings
}

// findIndexes opens the indexes that were named, and those at or above each shard.
func (d *dataset) findIndexes() (*indexes, error) {
	x := &indexes{set: d.set, inner: map[string]*placedIndex{}}
	if !d.reindexing {
		if err := d.placeNamedIndexes(x); err != nil {
			return nil, err
		}
	}
	dirs := map[string]cache.Location{d.set.Dir.String(): d.set.Dir}
	for _, s := range d.set.Shards {
		for _, dir := range x.innerDirs(s.Location) {
			dirs[dir.String()] = dir
		}
	}
	if x.listAll() {
		// No other is needed. Those of searched directories have been read already.
		searched := takeCensus(d.set).searched
		maps.DeleteFunc(dirs, func(key string, _ cache.Location) bool { return !searched[key] })
	}
	var loading errgroup.Group
	loading.SetLimit(sidecarsAtOnce)
	for _, dir := range dirs {
		loading.Go(func() error {
			d.sidecars.indexAt(dir.Join(shardset.IndexName))
			return nil
		})
	}
	_ = loading.Wait() // errors are taken in order below

	for _, key := range slices.Sorted(maps.Keys(dirs)) {
		p, err := d.indexIn(dirs[key], x)
		switch {
		case err != nil:
			return nil, err
		case p == nil:
		case key == d.set.Dir.String():
			x.outer = append(x.outer, p)
		default:
			x.inner[key] = p
		}
	}
	d.findIndexesAbove(x)
	return x, nil
}

// indexIn returns nil if a directory has no index that can be opened.
func (d *dataset) indexIn(dir cache.Location, x *indexes) (*placedIndex, error) {
	at := dir.Join(shardset.IndexName)
	file := d.sidecars.indexAt(at)
	if file.failed != nil {
		return nil, fmt.Errorf("index %s: %w", at, file.failed)
	}
	if file.invalid != nil {
		x.invalid = append(x.invalid, invalidIndex{at, file.invalid})
	}
	if file.content == nil {
		return nil, nil
	}
	return &placedIndex{Portable: file.content, at: at, root: rootOf(dir)}, nil
}

// findIndexesAbove goes up from the shared directory until every shard is listed. What
// lies there is no part of what the user named, so nothing there stops the mount.
func (d *dataset) findIndexesAbove(x *indexes) {
	needed := !x.listAll()
	for dir := d.set.Dir; needed && dir.Path() != "/"; {
		dir = dir.Dir()
		at := dir.Join(shardset.IndexName)
		if isOfAnotherUser(at, d.set.Dir) {
			d.cfg.Log.Warn(fmt.Sprintf("%s is not used, since it belongs to another user than the shards' directory; to use it, name it with [Config.Indexes]", at))
			continue
		}
		file := d.sidecars.indexAt(at)
		if file.content == nil {
			if file.absent == nil && d.sidecars.ctx.Err() == nil {
				d.cfg.Log.Warn(fmt.Sprintf("%s is ignored: %v", at, file.err()))
			}
			continue
		}
		x.outer = append(x.outer, &placedIndex{Portable: file.content, at: at, root: rootOf(dir), above: true})
		needed = !x.listAll()
	}
}

// isOfAnotherUser reports whether a local file belongs to neither root, this user nor the
// owner of a directory. Anyone could have put such a file into /tmp or /scratch.
func isOfAnotherUser(file, dir cache.Location) bool {
	var ofFile, ofDir syscall.Stat_t
	if !file.IsLocal() || syscall.Lstat(file.Path(), &ofFile) != nil || syscall.Stat(dir.Path(), &ofDir) != nil {
		return false
	}
	return ofFile.Uid != 0 && int(ofFile.Uid) != os.Geteuid() && ofFile.Uid != ofDir.Uid
}

func (d *dataset) placeNamedIndexes(x *indexes) error {
	named, err := d.sidecars.namedIndexes()
	if err != nil {
		return err
	}
	for _, p := range named {
		roots, err := d.rootsOf(p)
		if err != nil {
			return err
		}
		for _, root := range roots {
			x.named = append(x.named, &placedIndex{Portable: p.Portable, at: p.at, root: root})
		}
	}
	return nil
}

// rootsOf works out which directory a named index describes, since it may be kept anywhere.
func (d *dataset) rootsOf(p *placedIndex) ([]string, error) {
	// Each directory from which the index has a shard's name, and the first such shard.
	candidates := map[string]shardset.Shard{}
	for _, s := range d.set.Shards {
		full := s.Location.Path()
		for root := full; root != "/"; {
			root, _ = path.Split(strings.TrimSuffix(root, "/"))
			if _, known := candidates[root]; !known && p.Lists(full[len(root):]) {
				candidates[root] = s
			}
		}
	}
	shared := rootOf(d.set.Dir)
	roots := slices.Sorted(maps.Keys(candidates))
	switch {
	case len(roots) == 0:
		return []string{shared}, nil
	case len(roots) == 1:
		return roots, nil
	case slices.Contains(roots, p.root):
		return []string{p.root}, nil
	}
	var matching []string
	for _, root := range roots {
		s := candidates[root]
		if d.sidecars.describes(p.Portable, s.Location.Path()[len(root):], s.Location, s.Parts) {
			matching = append(matching, root)
		}
	}
	switch {
	case len(matching) > 0:
		return matching, nil
	case slices.Contains(roots, shared):
		return []string{shared}, nil
	}
	return nil, fmt.Errorf("index %s has the names of the shards in both %s and %s, and the content of neither; "+
		"put it beside the shards that it describes", p.at, roots[0], roots[1])
}
