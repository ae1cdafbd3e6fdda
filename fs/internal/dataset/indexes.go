package dataset

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A PlacedIndex is a portable index, and the directory that its names start from.
type PlacedIndex struct {
	At      cache.Location
	IsAbove bool // it lies above the directory that the shards share

	portable *index.Portable
	root     string // a path that ends in a slash
	replaced bool   // as index.Listing.Replaced
}

// nameOf returns what the index would call a file, if that lies below its root.
func (p *PlacedIndex) nameOf(file cache.Location) (string, bool) {
	return strings.CutPrefix(file.Path(), p.root)
}

func (p *PlacedIndex) lists(file cache.Location) bool {
	name, below := p.nameOf(file)
	return below && p.portable.Lists(name)
}

func rootOf(dir cache.Location) string { return strings.TrimSuffix(dir.Path(), "/") + "/" }

// Indexes is the portable indexes of a source. They stay open for as long as that does.
type Indexes struct {
	set   *shardset.Set
	named []*PlacedIndex
	inner map[string]*PlacedIndex // by directory, for those below the shared one
	outer []*PlacedIndex          // in the shared directory and then above it

	// Invalid has the files that are named as indexes and cannot be opened as such.
	Invalid []InvalidFile
}

// Of returns the indexes that may describe a file: those that were named, and then the
// others from the nearest on.
func (x *Indexes) Of(file cache.Location) (found []*PlacedIndex) {
	for _, p := range x.named {
		_, below := p.nameOf(file)
		if below {
			found = append(found, p)
		}
	}
	if len(x.inner) > 0 {
		for _, dir := range x.innerDirs(file) {
			p := x.inner[dir.String()]
			if p != nil {
				found = append(found, p)
			}
		}
	}
	return append(found, x.outer...)
}

// innerDirs returns the directories between a file and the shared one, the nearest first.
func (x *Indexes) innerDirs(file cache.Location) (dirs []cache.Location) {
	for dir := file.Dir(); len(dir.Path()) > len(x.set.Dir.Path()); dir = dir.Dir() {
		dirs = append(dirs, dir)
	}
	return dirs
}

// Listing returns the first index that lists a file, or nil.
func (x *Indexes) Listing(file cache.Location) *PlacedIndex {
	for _, p := range x.Of(file) {
		if p.lists(file) {
			return p
		}
	}
	return nil
}

// Nested returns the shards inside an outer tar, according to the first index that lists it.
func (x *Indexes) Nested(outer cache.Location) []string {
	p := x.Listing(outer)
	if p == nil {
		return nil
	}
	name, _ := p.nameOf(outer)
	return p.portable.Nested(name)
}

func (x *Indexes) listEveryFile() bool {
	return !slices.ContainsFunc(x.set.Shards, func(s shardset.Shard) bool { return x.Listing(s.Location) == nil })
}

// Damaged reads every index whole, and returns those that are damaged or Invalid.
func (x *Indexes) Damaged() []InvalidFile {
	all := slices.Concat(x.named, x.outer)
	for _, dir := range slices.Sorted(maps.Keys(x.inner)) {
		all = append(all, x.inner[dir])
	}
	damaged := slices.Clone(x.Invalid)
	checked := map[*index.Portable]bool{}
	for _, p := range all {
		if checked[p.portable] {
			continue
		}
		checked[p.portable] = true
		if err := p.portable.Check(); err != nil {
			damaged = append(damaged, InvalidFile{p.At, err})
		}
	}
	return damaged
}

// listings is Of in the terms of the index package.
func (x *Indexes) listings(file cache.Location) (listings []index.Listing) {
	for _, p := range x.Of(file) {
		name, _ := p.nameOf(file)
		listings = append(listings, index.Listing{Index: p.portable, Name: name, Replaced: p.replaced})
	}
	return listings
}

// IndexedNames returns the files that the index in the shards' shared directory lists, if there is one.
func (s *Source) IndexedNames() []string {
	portable := s.sidecars.indexIn(s.Set.Dir).content
	if portable == nil {
		return nil
	}
	return portable.Names()
}

// FindIndexes opens the indexes that the Config names, and those at or above each file.
func FindIndexes(src *Source) (*Indexes, error) {
	named, err := src.placeNamedIndexes()
	if err != nil {
		return nil, err
	}
	return src.findIndexes(named)
}

// FindIndexesToReplace is FindIndexes for writing a new index of the shared directory. The
// indexes of its subdirectories still count. Those in it and above it stand in for no scan,
// and those that the Config names are ignored.
func FindIndexesToReplace(src *Source) (*Indexes, error) {
	x, err := src.findIndexes(nil)
	if err != nil {
		return nil, err
	}
	for _, p := range x.outer {
		p.replaced = true
	}
	return x, nil
}

func (s *Source) findIndexes(named []*PlacedIndex) (*Indexes, error) {
	x := &Indexes{set: s.Set, named: named, inner: map[string]*PlacedIndex{}}
	dirs := map[string]cache.Location{s.Set.Dir.String(): s.Set.Dir}
	for _, file := range s.Set.Shards {
		for _, dir := range x.innerDirs(file.Location) {
			dirs[dir.String()] = dir
		}
	}
	if x.listEveryFile() {
		// No other index is needed, so take only those that ReadCounts has read already.
		searched := s.TakeCensus().searched
		maps.DeleteFunc(dirs, func(key string, _ cache.Location) bool { return !searched[key] })
	}
	inParallel(dirs, func(dir cache.Location) { s.sidecars.indexIn(dir) })
	var refused []InvalidFile
	for _, key := range slices.Sorted(maps.Keys(dirs)) {
		file := s.sidecars.indexIn(dirs[key])
		p := &PlacedIndex{At: dirs[key].Join(shardset.IndexName), portable: file.content, root: rootOf(dirs[key])}
		switch {
		case file.failed != nil:
			return nil, fmt.Errorf("index %s: %w", p.At, file.failed)
		case file.invalid != nil:
			x.Invalid = append(x.Invalid, InvalidFile{p.At, file.invalid})
		case errors.Is(file.absent, os.ErrPermission) && !p.At.IsHTTP(): // many web servers refuse all that is missing
			refused = append(refused, InvalidFile{p.At, file.absent})
		case file.content == nil:
		case key == s.Set.Dir.String():
			x.outer = append(x.outer, p)
		default:
			x.inner[key] = p
		}
	}
	s.addIndexesAbove(x)
	if len(refused) > 0 && !x.listEveryFile() {
		s.Config.Log.Warn(fmt.Sprintf("reads are not checked against %s: the store refuses it, and will not say whether it exists: %v",
			refused[0].At, refused[0].Cause))
	}
	return x, nil
}

// patienceAbove limits the wait for an index above the shards. Some servers answer 500 for
// every path outside a dataset, and that must not pass for an outage.
var patienceAbove = 5 * time.Second

// addIndexesAbove goes up from the shared directory until every file is listed. The user did
// not name what lies there, so a problem there is only a warning.
func (s *Source) addIndexesAbove(x *Indexes) {
	needed := !x.listEveryFile()
	if needed && s.sidecars.onDemand && !s.Set.Dir.IsLocal() { // asking for all at once costs little, since none is downloaded
		above := map[string]cache.Location{}
		for dir := s.Set.Dir; dir.Path() != "/"; dir = dir.Dir() {
			above[dir.String()] = dir.Dir()
		}
		inParallel(above, func(dir cache.Location) { s.sidecars.indexAt(dir.Join(shardset.IndexName), patienceAbove) })
	}
	for dir := s.Set.Dir; needed && dir.Path() != "/"; {
		dir = dir.Dir()
		at := dir.Join(shardset.IndexName)
		if isOfAnotherUser(at, s.Set.Dir) {
			s.Config.Log.Warn(fmt.Sprintf("%s is not used, since it belongs to another user than the shards' directory; "+
				"to use it, name it with [Config.Indexes]", at))
			continue
		}
		file := s.sidecars.indexAt(at, patienceAbove)
		switch {
		case file.content != nil:
			x.outer = append(x.outer, &PlacedIndex{At: at, IsAbove: true, portable: file.content, root: rootOf(dir)})
			needed = !x.listEveryFile()
		case file.absent == nil && s.sidecars.ctx.Err() == nil:
			s.Config.Log.Warn(fmt.Sprintf("%s is ignored: %v; if it exists, name it with [Config.Indexes]", at, file.err()))
		}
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

// placeNamedIndexes returns each named index once for each directory that it describes.
func (s *Source) placeNamedIndexes() (placed []*PlacedIndex, err error) {
	named, err := s.sidecars.namedIndexes()
	if err != nil {
		return nil, err
	}
	for _, p := range named {
		roots, err := s.rootsOf(p)
		if err != nil {
			return nil, err
		}
		for _, root := range roots {
			placed = append(placed, &PlacedIndex{At: p.At, portable: p.portable, root: root})
		}
	}
	return placed, nil
}

// rootsOf works out which directories a named index describes, since it may be kept anywhere.
func (s *Source) rootsOf(p *PlacedIndex) ([]string, error) {
	// A directory is a candidate if the index lists some file by its path from there.
	candidates := map[string]shardset.Shard{}
	for _, file := range s.Set.Shards {
		full := file.Location.Path()
		for root := full; root != "/"; {
			root, _ = path.Split(strings.TrimSuffix(root, "/"))
			_, known := candidates[root]
			if !known && p.portable.Lists(full[len(root):]) {
				candidates[root] = file
			}
		}
	}
	shared := rootOf(s.Set.Dir)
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
		file := candidates[root]
		if s.sidecars.describes(p.portable, file.Location.Path()[len(root):], file.Location, file.Parts) {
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
		"put it beside the shards that it describes", p.At, roots[0], roots[1])
}
