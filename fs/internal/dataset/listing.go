package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// This file makes the loader the shardset.Storage, which lists directories and looks into files.

// Pin implements shardset.Storage.
func (s *loader) Pin(l cache.Location) (cache.Location, error) { return s.storage.Pin(s.ctx, l) }

// Open implements shardset.Storage.
func (s *loader) Open(l cache.Location) (shardset.File, error) { return s.openJoined(l, nil) }

func (s *loader) openJoined(l cache.Location, parts []cache.Location) (shardset.File, error) {
	cfg := cache.Config{Memory: cache.MinMemory, Parts: map[int][]cache.Location{0: parts}}
	c, err := cache.OpenFiles(s.ctx, s.storage, []cache.Location{l}, cfg)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // the caller names the shard
	}
	scanner, err := c.Skim(s.ctx, 0)
	if err != nil {
		c.Close()
		return nil, err
	}
	return skimmedFile{scanner, c}, nil
}

// A skimmedFile is one file, open for a few small reads.
type skimmedFile struct {
	cache.Scanner
	files *cache.Files
}

func (f skimmedFile) Size() int64 { return f.files.Size(0) }

func (f skimmedFile) Close() error {
	defer f.files.Close()
	return f.Scanner.Close()
}

// describes reports whether a file is the one that an index has under a name.
func (s *loader) describes(portable *index.Portable, name string, l cache.Location, parts []cache.Location) bool {
	file, err := s.openJoined(l, parts)
	if err != nil {
		return false
	}
	defer file.Close()
	return portable.Describes(name, file)
}

// List implements shardset.Storage. On a web server, sidecars stand in for a listing.
func (s *loader) List(dir cache.Location, prefix string) ([]cache.Location, error) {
	if dir.CanList() {
		return s.storage.List(s.ctx, dir.Join(prefix))
	}
	sizes := s.sizesIn(dir)
	own := s.indexIn(dir)
	if sizes.failed != nil {
		return nil, sizes.failed
	}
	if own.failed != nil {
		return nil, own.failed
	}
	named, err := s.namedIndexes()
	if err != nil {
		return nil, err
	}
	var names []string
	indexed := map[string]bool{}
	add := func(portable *index.Portable, prefix string) {
		for _, name := range portable.Names() {
			below, ok := strings.CutPrefix(name, prefix)
			if ok {
				indexed[path.Base(name)] = true
				names = append(names, s.storedName(dir, below, portable.FirstPart(name)))
			}
		}
	}
	if own.content != nil {
		add(own.content, "")
	}
	for _, p := range named {
		prefix := prefixFor(dir, p.portable.Names())
		if len(named) == 1 || s.describesDir(p, dir, prefix) {
			add(p.portable, prefix)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sizes.content)) {
		if path.IsAbs(name) {
			name = path.Base(name)
		}
		// Some writers list the shards of subdirectories by base name alone.
		if shardset.IsShardName(name) && !indexed[name] {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		why := sizes.err()
		if why == nil {
			why = errors.New("it lists no shard")
		}
		return nil, fmt.Errorf("%w that can be used (%s: %w)", shardset.ErrUnlisted, shardset.SizesName, why)
	}
	files := make([]cache.Location, len(names))
	for i, name := range names {
		files[i] = dir.Join(name)
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("it lists %s, which lies outside it", name)
		}
	}
	return files, nil
}

// storedName returns the name of a shard's first part, if it is still stored in parts.
func (s *loader) storedName(dir cache.Location, name, firstPart string) string {
	if firstPart == "" {
		return name
	}
	whole, err := s.Open(dir.Join(name))
	if err == nil {
		whole.Close()
		return name
	}
	return path.Join(path.Dir(name), firstPart)
}

// describesDir reports whether one of several named indexes describes a directory on a web server.
func (s *loader) describesDir(p *PlacedIndex, dir cache.Location, prefix string) bool {
	if !p.At.IsLocal() && p.root+prefix == rootOf(dir) {
		return true
	}
	for _, name := range p.portable.Names() {
		below, ok := strings.CutPrefix(name, prefix)
		if ok {
			return s.describes(p.portable, name, dir.Join(below), nil)
		}
	}
	return false
}

// prefixFor returns what comes before the names of dir's shards in an index. For example, an
// index of /data knows the shards of /data/train under the prefix train/.
func prefixFor(dir cache.Location, names []string) string {
	parts := strings.Split(dir.Path(), "/")
	for from := 1; from < len(parts); from++ {
		prefix := strings.Join(parts[from:], "/") + "/"
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) }) {
			return prefix
		}
	}
	return ""
}
