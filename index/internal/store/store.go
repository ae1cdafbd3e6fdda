// Package store owns the directory of cached indexes: the names of its files, how they are
// written, when they are removed, and the lock by which scans take turns. It does not judge
// whether a file is current. A store is only a cache, so most of its failures are not errors.
//
// Its files are named by hashes:
//
//	<directory>-<shards>.index  an index, by its shards' directory, and by the shards and their settings
//	<location>-<version>.copy   a copy of a remote portable index
//	<directory>-<shards>.erofs  an image for the kernel; the store only removes these
//	<version>.part              a partial index: one shard that was scanned on demand, or by an unfinished build
//	<directory>.lock            held while remote shards of that directory are scanned
//	<version>.lock              held while that shard is scanned on demand
//
// A file's mtime is when it was last used.
package store

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/zeebo/xxh3"

	"shardfs/index/internal/file"
	"shardfs/index/internal/source"
)

const (
	indexSuffix   = ".index"
	copySuffix    = ".copy"
	imageSuffix   = ".erofs"
	partialSuffix = ".part"
	lockSuffix    = ".lock"
	tempSuffix    = ".tmp"

	// Indexes are kept for this long unused, and only so many for one directory,
	// which would otherwise gain one each time its dataset grows.
	keepUnused       = 90 * 24 * time.Hour
	keepPerDirectory = 16

	// keepTemp is longer than a build can go without writing.
	keepTemp = 24 * time.Hour

	lockRetry = 20 * time.Millisecond
)

// A Store is a directory of cached indexes.
type Store struct {
	dir string
	log *slog.Logger
}

// New returns the store in a directory, which need not exist. With "" the store keeps nothing.
func New(dir string, log *slog.Logger) Store { return Store{dir, log} }

// A Key names a cached index.
type Key struct{ directory, shards uint64 }

// KeyOf returns the key of the index of some shards with some settings.
func KeyOf(shards []source.Shard, labelConfigHash uint64, lastDot bool) Key {
	hash := xxh3.New()
	directory := ""
	for i := range shards {
		_, _ = hash.WriteString(shards[i].Location + "\x00") // a hash cannot fail
		directory = shards[i].BaseDir()
	}
	if labelConfigHash != 0 || lastDot {
		fmt.Fprint(hash, labelConfigHash, lastDot)
	}
	return Key{xxh3.HashString(directory), hash.Sum64()}
}

// KeyOfVersion returns a key for Lock that covers one version of one shard.
func KeyOfVersion(version uint64) Key { return Key{directory: version} }

// Variant returns the key of another index of the same shards.
func (k Key) Variant(hash uint64) Key {
	return Key{k.directory, xxh3.HashString(fmt.Sprint(k.shards, hash))}
}

func (s Store) path(format string, args ...any) string {
	return filepath.Join(s.dir, fmt.Sprintf(format, args...))
}

func (s Store) indexPath(key Key) string {
	return s.path("%016x-%016x%s", key.directory, key.shards, indexSuffix)
}

func (s Store) partialPath(version uint64) string { return s.path("%016x%s", version, partialSuffix) }

// Load returns the index with a key, or nil.
func (s Store) Load(key Key) *file.File {
	path := s.indexPath(key)
	return s.load(path, file.Origin{Path: path})
}

func (s Store) load(path string, origin file.Origin) *file.File {
	if s.dir == "" {
		return nil
	}
	f, err := file.OpenAs(path, origin)
	if err != nil {
		return nil
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // a read-only cache is still of use
	return f
}

// list returns the files of the store, most recently used first.
func (s Store) list() (infos []os.FileInfo) {
	entries, _ := os.ReadDir(s.dir) // a store that cannot be listed holds nothing
	for _, e := range entries {
		info, err := e.Info()
		if err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b os.FileInfo) int {
		return cmp.Or(b.ModTime().Compare(a.ModTime()), cmp.Compare(a.Name(), b.Name()))
	})
	return infos
}

// IndexPaths lists the cached indexes, most recently used first.
func (s Store) IndexPaths() (paths []string) {
	for _, info := range s.list() {
		if strings.HasSuffix(info.Name(), indexSuffix) {
			paths = append(paths, filepath.Join(s.dir, info.Name()))
		}
	}
	return paths
}

// prune removes old indexes and what killed builds left. A mount that has one
// of them mapped is not disturbed.
func (s Store) prune(now time.Time) {
	kept := map[string]int{}
	for _, info := range s.list() {
		firstHash := info.Name()[:max(strings.IndexAny(info.Name(), "-."), 0)]
		_, err := strconv.ParseUint(firstHash, 16, 64)
		if err != nil || len(firstHash) != 16 {
			continue // it is not ours
		}
		age := now.Sub(info.ModTime())
		stale := false
		switch filepath.Ext(info.Name()) {
		case indexSuffix, copySuffix, imageSuffix:
			kept[firstHash]++
			stale = age > keepUnused || kept[firstHash] > keepPerDirectory
		case partialSuffix, lockSuffix:
			stale = age > keepUnused
		case tempSuffix:
			stale = age > keepTemp
		}
		if stale {
			_ = os.Remove(filepath.Join(s.dir, info.Name())) // tried again at the next build
		}
	}
}

// Lock waits until no other process scans shards of the key's directory. Where there can be
// no lock it returns at once, and each process scans for itself. Only ctx can make it fail.
func (s Store) Lock(ctx context.Context, key Key) (unlock func(), err error) {
	if s.dir == "" || os.MkdirAll(s.dir, 0o700) != nil {
		return func() {}, nil
	}
	// O_TRUNC updates the mtime, so that a lock in use is not pruned.
	lock := flock.New(s.path("%016x%s", key.directory, lockSuffix), flock.SetFlag(os.O_RDWR|os.O_CREATE|os.O_TRUNC))
	locked, err := lock.TryLock()
	if !locked && err == nil {
		s.log.Info("waiting for another shardfs that is indexing shards of the same directory")
		locked, _ = lock.TryLockContext(ctx, lockRetry)
		if !locked && ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return func() { lock.Close() }, nil
}

// KeepPartial keeps one shard's section until an index has it, as an index file without merged
// tables. It returns that file, which is in memory if the store cannot keep it.
func (s Store) KeepPartial(section []byte, info file.Shard) (*file.File, error) {
	out, err := s.create(s.partialPath(info.Version))
	if err != nil {
		return nil, err
	}
	defer out.Close()
	const prunesOneIn = 256 // it lists the whole store
	out.skipsPruning = info.Version%prunesOneIn != 0
	info.Section.Offset = uint64(len(file.Magic))
	for _, data := range [][]byte{[]byte(file.Magic), section, file.NewCatalog([]file.Shard{info}).Trailer()} {
		if _, err := out.Append(data); err != nil {
			return nil, err
		}
	}
	return out.Finish()
}

// SavePartial is KeepPartial for a caller that needs neither the file nor a warning.
func (s Store) SavePartial(section []byte, info file.Shard) {
	if s.dir == "" {
		return
	}
	if f, err := New(s.dir, slog.New(slog.DiscardHandler)).KeepPartial(section, info); err == nil {
		f.Close()
	}
}

// LoadPartial returns what SavePartial kept for a version of a shard, or nil.
func (s Store) LoadPartial(version uint64) *file.File {
	if s.dir == "" {
		return nil
	}
	f, _ := file.Open(s.partialPath(version))
	return f
}

// RemovePartial removes what SavePartial kept, if anything.
func (s Store) RemovePartial(version uint64) {
	if s.dir != "" {
		_ = os.Remove(s.partialPath(version))
	}
}

func (s Store) copyPath(location, version string) (path string, origin file.Origin) {
	path = s.path("%016x-%016x%s", xxh3.HashString(location), xxh3.HashString(version), copySuffix)
	origin.Path = location
	if s.dir != "" {
		origin.CopyPath = path
	}
	return path, origin
}

// FetchCatalog is like Fetch, but if the store has no copy, it returns a file from file.LoadRemote.
func (s Store) FetchCatalog(ctx context.Context, location, version string, size int64, read file.RangeFunc) (*file.File, error) {
	if kept := s.load(s.copyPath(location, version)); kept != nil {
		return kept, nil
	}
	path, _ := s.copyPath(location, version)
	out, err := s.create(path)
	if err != nil {
		return nil, err
	}
	defer out.Close() // which unlinks it
	return file.LoadRemote(ctx, out.fd, file.Origin{Path: location}, size, read)
}

// Fetch returns a local copy of a remote index. It reads content only if the store has no copy of that version.
func (s Store) Fetch(location, version string, content io.Reader) (*file.File, error) {
	path, origin := s.copyPath(location, version)
	kept := s.load(path, origin)
	if kept != nil {
		return kept, nil
	}
	out, err := s.create(path)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	if _, err := io.Copy(out, content); err != nil {
		return nil, err
	}
	return out.finishAs(origin)
}
