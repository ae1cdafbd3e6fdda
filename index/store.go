package index

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
)

// A store is the directory of cached indexes, or "" for none. An index is named
// <family>-<set>.index, by hashes of where its shards are, and of which they are
// and how they are keyed and labelled. Its mtime is when it was last used.
type store string

const (
	indexSuffix = ".index"
	copySuffix  = ".copy" // of a remote portable index, named by its location and version
	partSuffix  = ".part"
	lockSuffix  = ".lock"
	tempSuffix  = ".tmp"

	// Indexes are kept for this long unused, and only so many for one directory,
	// which would otherwise gain one each time its dataset grows.
	keepUnused    = 90 * 24 * time.Hour
	keepPerFamily = 16

	// keepTemp is longer than a build can go without writing.
	keepTemp = 24 * time.Hour
)

func (s store) path(cfg *Config) string {
	set, family := xxh3.New(), ""
	for _, shard := range cfg.Shards {
		_, _ = set.WriteString(shard.Location + "\x00") // a hash cannot fail
		family = shard.above()
	}
	if recipe := cfg.Labels.recipe(); recipe != 0 || cfg.LastDot {
		fmt.Fprint(set, recipe, cfg.LastDot)
	}
	return filepath.Join(string(s), fmt.Sprintf("%016x-%016x%s", xxh3.HashString(family), set.Sum64(), indexSuffix))
}

// load returns an index of the store, current or not, or nil.
func (s store) load(path string) *file {
	if s == "" {
		return nil
	}
	f, err := openFile(path)
	if err != nil {
		return nil
	}
	_ = os.Chtimes(f.path, time.Time{}, time.Now()) // a read-only cache is still of use
	return f
}

// files lists the store, most recently used first.
func (s store) files(suffix string) (infos []os.FileInfo) {
	entries, _ := os.ReadDir(string(s)) // a store that cannot be listed holds nothing
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasSuffix(e.Name(), suffix) {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b os.FileInfo) int {
		return cmp.Or(b.ModTime().Compare(a.ModTime()), cmp.Compare(a.Name(), b.Name()))
	})
	return infos
}

func (s store) indexes() (paths []string) {
	for _, info := range s.files(indexSuffix) {
		paths = append(paths, filepath.Join(string(s), info.Name()))
	}
	return paths
}

// prune removes old indexes and what killed builds left. A mount that has one
// of them mapped is not disturbed.
func (s store) prune(now time.Time) {
	inFamily := map[string]int{}
	for _, info := range s.files("") {
		family := info.Name()[:max(strings.IndexAny(info.Name(), "-."), 0)]
		age, stale := now.Sub(info.ModTime()), false
		switch filepath.Ext(info.Name()) {
		case indexSuffix, copySuffix:
			inFamily[family]++
			stale = age > keepUnused || inFamily[family] > keepPerFamily
		case partSuffix, lockSuffix:
			stale = age > keepUnused
		case tempSuffix:
			stale = age > keepTemp
		}
		if _, err := strconv.ParseUint(family, 16, 64); stale && err == nil && len(family) == 16 { // else it is not ours
			_ = os.Remove(filepath.Join(string(s), info.Name())) // tried again at the next build
		}
	}
}
