package test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

// preloaded returns once the mount has fetched all that it has room for.
func preloaded(t *testing.T, args ...string) *mounted {
	t.Helper()
	m := mount(t, append(args, "--preload", "--memory", "2MiB")...)
	eventually(t, "preloading ends", func() bool { return strings.Contains(m.warnings+m.log(), "preloading has ended") })
	return m
}

func stored(t *testing.T, cacheDir string) (s cache.Stored) {
	t.Helper()
	check(t, json.Unmarshal([]byte(succeed(t, shardfs, "cache", "ls", "--json", "--cache-dir", cacheDir).stdout), &s))
	return s
}

// segments returns the files of shard data, and the most that they could take.
func segments(cacheDir string) (paths []string, bytes int64) {
	paths, _ = filepath.Glob(filepath.Join(cacheDir, "shardfs-blocks/shards/*/*"))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			bytes += info.Size()
		}
	}
	return paths, bytes
}

func TestTheDiskCacheLastsAcrossMountsAndIsPrivate(t *testing.T) {
	dir, cacheDir := generateIndexed(t, largerSpec), filepath.Join(t.TempDir(), "new")
	s, size := serve(t, dir), bytesOf(t, dir)
	args := []string{"--cache-dir", cacheDir, s.URL + "/"}
	m := preloaded(t, args...)
	equal(t, "bytes preloaded", sentBytes(s), size)
	equal(t, "MiB in stats.json", m.stats().DiskCacheBytes>>20, size>>20)
	mentions(t, succeed(t, shardfs, "cache", "ls", "--cache-dir", cacheDir).stdout, "63 MiB  63 MiB  4", "mounted", s.URL)
	m.unmount()
	check(t, filepath.WalkDir(cacheDir, func(path string, entry fs.DirEntry, err error) error {
		info, infoErr := entry.Info()
		if infoErr == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return errors.Join(err, infoErr)
	}))
	if got := stored(t, cacheDir).Datasets; len(got) != 1 || got[0].InUse || got[0].CachedBytes != size {
		t.Errorf("%+v", got)
	}

	m = mount(t, args...)
	readEpoch(t, m.path("files"), largerSpec, seeded(0).Perm(largerSpec.Files), 4)
	equal(t, "bytes fetched after a remount", sentBytes(s), 0)

	m = mount(t, args...)
	mentions(t, succeed(t, shardfs, "cache", "clear", "--cache-dir", cacheDir).stdout, "removed 63 MiB")
	equal(t, "bytes left", stored(t, cacheDir).Bytes, 0)
	readEpoch(t, m.path("files"), largerSpec, inOrder(200), 1)
	check(t, os.RemoveAll(filepath.Join(cacheDir, "index")))
	_ = os.RemoveAll(filepath.Join(cacheDir, "shardfs-blocks")) // the mount may be writing in it
	readEpoch(t, m.path("files"), largerSpec, inOrder(largerSpec.Files), 1)
	if got := stored(t, cacheDir).Datasets; len(got) != 1 || !got[0].InUse || got[0].CachedBytes < size/2 {
		t.Errorf("after the directory was removed: %+v", got)
	}
}

func TestTheDiskCacheTellsObjectsAndVersionsApart(t *testing.T) {
	dir, cacheDir := directoryOf(t, map[string][]byte{"one": tarOf("a.1"), "two": tarOf("a.2")}), t.TempDir()
	s := serve(t, dir)
	// One path, one size and one ETag: only the query tells them apart.
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		r.URL.Path = r.URL.Query().Get("id")
		r.Header.Del("If-Match")
		version := string(readFile(t, filepath.Join(dir, "one"))[:3])
		editing(func(h http.Header) { h.Set("ETag", `"`+version+`"`) })(w, r, serve)
	})
	see := func(id, name string) {
		equal(t, id, string(readFile(t, mount(t, "--cache-dir", cacheDir, s.URL+"/0.tar?id="+id).path("files", name))), name)
	}
	see("one", "a.1")
	see("two", "a.2")
	writeFile(t, filepath.Join(dir, "one"), tarOf("a.3"))
	see("one", "a.3")
}

func TestADamagedDiskCacheGivesRightBytes(t *testing.T) {
	t.Parallel()
	t.Run("by its own checksums", func(t *testing.T) {
		equal(t, "warnings", strings.Count(damageDiskCache(t, generate(t, largerSpec)), "in the disk cache is damaged"), 1)
	})
	t.Run("by those of the index", func(t *testing.T) { damageDiskCache(t, generateIndexed(t, largerSpec)) })
}

// damageDiskCache returns the log of the mount that met the damage.
func damageDiskCache(t *testing.T, dir string) (log string) {
	s, cacheDir := serve(t, dir), t.TempDir()
	args := []string{"--cache-dir", cacheDir, "--memory", "4MiB", s.URL + largerShards}
	preloaded(t, args...).unmount()
	paths, _ := segments(cacheDir)
	first := readFile(t, paths[0])
	for i, damage := range []func(data []byte) []byte{
		func(data []byte) []byte { return flipped(data, 1_000_000) },
		func(data []byte) []byte { return flipped(data, len(data)-100) },
		func(data []byte) []byte { return data[:100_000] },
		func([]byte) []byte { return first },
		func([]byte) []byte { return first },
		func(data []byte) []byte { return append(make([]byte, 1<<20), data[1<<20:]...) },
		func(data []byte) []byte { return noise(seeded(0), len(data)) },
	} {
		writeFile(t, paths[i], damage(readFile(t, paths[i])))
	}
	check(t, errors.Join(os.Remove(paths[8]), unix.Mkfifo(paths[8], 0o600), os.Remove(paths[9]), os.Mkdir(paths[9], 0o700)))
	writeFile(t, filepath.Join(cacheDir, "shardfs-blocks/ledger"), []byte("junk"))

	m := mount(t, args...)
	readEpoch(t, m.path("files"), largerSpec, seeded(0).Perm(largerSpec.Files), 4)
	equal(t, "read errors", m.stats().ReadErrors, 0)
	log = m.log()
	m.unmount()
	preloaded(t, args...).unmount()
	s.Sent()
	readEpoch(t, mount(t, args...).path("files"), largerSpec, inOrder(largerSpec.Files), 1)
	equal(t, "bytes fetched once it is repaired", sentBytes(s), 0)
	return log
}

func TestTheDiskCacheSurvivesKill9(t *testing.T) {
	dir, cacheDir := generate(t, largerSpec), t.TempDir()
	s := store.Start(dir, store.Speed{All: 100e6})
	t.Cleanup(s.Close)
	args := []string{"--cache-dir", cacheDir, s.URL + largerShards}
	mount(t, append(args, "--cache-size", "0")...).unmount()
	var held int64
	for range 4 {
		m := mount(t, append(args, "--preload")...)
		eventually(t, "more is stored", func() bool { return m.stats().DiskCacheBytes > min(held+4<<20, bytesOf(t, dir)-1) })
		m.killAll()
		m.unmount()
		held = stored(t, cacheDir).Bytes
	}
	m := mount(t, args...)
	readEpoch(t, m.path("files"), largerSpec, seeded(0).Perm(largerSpec.Files), 4)
	atMost(t, "bytes fetched", m.stats().SourceBytes, bytesOf(t, dir)-held/2)
}

func TestAFullDiskCostsOnlySpeed(t *testing.T) {
	needRoot(t)
	dir, small := generate(t, largerSpec), t.TempDir()
	check(t, unix.Mount("tmpfs", small, "tmpfs", 0, "size=10m"))
	t.Cleanup(func() { check(t, unix.Unmount(small, unix.MNT_DETACH)) })
	args := []string{"--cache-dir", small, "--cache-size", "1G", "--memory", "4MiB", serve(t, dir).URL + largerShards}
	for n := range 2 {
		m := mount(t, args...)
		readEpoch(t, m.path("files"), largerSpec, seeded(n).Perm(largerSpec.Files), 4)
		if n == 0 {
			equal(t, "warnings", strings.Count(m.warnings, "cannot write to the disk cache (no space left on device)"), 1)
		}
		m.unmount()
	}
}

func TestMountsShareOneBound(t *testing.T) {
	const bound = 40 << 20
	spec := synthetic.Spec{Files: 600, Size: 40_000, Shards: 2, Classes: 8} // 24 MB
	dir, cacheDir := generateIndexed(t, spec), t.TempDir()
	args := func(s *store.Store) []string {
		return []string{"--cache-dir", cacheDir, "--cache-size", "40MiB", s.URL + "/"}
	}
	a, b, c := serve(t, dir), serve(t, dir), serve(t, dir)
	held := func(s *store.Store) (bytes int64) {
		for _, d := range stored(t, cacheDir).Datasets {
			if d.Location == s.URL+"/" {
				bytes = d.CachedBytes
			}
		}
		return bytes
	}

	first := preloaded(t, args(a)...)
	var reading sync.WaitGroup
	others := []*mounted{mount(t, args(b)...), mount(t, args(b)...), mount(t, args(c)...)}
	for n, m := range others {
		reading.Go(func() { readEpoch(t, m.path("files"), spec, seeded(n).Perm(spec.Files), 2) })
	}
	reading.Wait()
	_, bytes := segments(cacheDir)
	atMost(t, "bytes in the cache directory", bytes, bound)
	equal(t, "bytes of a live mount", held(a), bytesOf(t, dir))

	// Once they are unmounted, the dataset that was used longest ago makes room.
	for _, m := range others {
		m.unmount() // before the first, or their background fills would take its room
	}
	first.unmount()
	mount(t, args(b)...).unmount()
	before := held(b)
	preloaded(t, args(c)...).unmount()
	equal(t, "bytes of the newest", held(c), bytesOf(t, dir))
	equal(t, "bytes of the one before", held(b), before)
	_, bytes = segments(cacheDir)
	atMost(t, "bytes in the cache directory", bytes, bound)

	mount(t, "--cache-dir", cacheDir, "--cache-size", "10MiB", c.URL+"/")
	_, bytes = segments(cacheDir)
	atMost(t, "bytes under a lower bound", bytes, 10<<20)
}

func TestACacheThatIsTooSmallKeepsAFixedPart(t *testing.T) {
	dir := generateIndexed(t, largerSpec)
	s, size := serve(t, dir), bytesOf(t, dir)
	args := []string{"--cache-dir", t.TempDir(), "--cache-size", "17MiB", "--memory", "2MiB", s.URL + "/"}
	for epoch := range 3 {
		m := mount(t, args...)
		readEpoch(t, m.path("files"), largerSpec, seeded(epoch).Perm(largerSpec.Files), 4)
		m.unmount()
		if bytes := sentBytes(s); epoch > 0 {
			atMost(t, "bytes of a later epoch", bytes, size*8/10)
		}
	}
}

func TestMountsThatPreloadTogetherFetchOnce(t *testing.T) {
	dir := generateIndexed(t, largerSpec)
	s := store.Start(dir, store.Speed{All: 60e6})
	t.Cleanup(s.Close)
	args := []string{"--cache-dir", t.TempDir(), s.URL + "/"}
	first := mount(t, append(args, "--preload")...)
	preloaded(t, args...)
	equal(t, "MiB stored", first.stats().DiskCacheBytes>>20, bytesOf(t, dir)>>20)
	atMost(t, "bytes fetched", sentBytes(s), bytesOf(t, dir)+4<<20)
}

func TestOtherFilesInTheCacheDirectoryAreLeftAlone(t *testing.T) {
	files := map[string][]byte{}
	for _, top := range []string{"data", "shardfs-blocks"} {
		for _, name := range []string{"datasets/imagenet/0.tar", "datasets/notes", "shards/train/0", "shards/0.tar"} {
			files[top+"/"+name] = []byte("precious")
		}
	}
	cacheDir := directoryOf(t, files)
	preloaded(t, "--cache-dir", cacheDir, "--cache-size", "1MiB", serve(t, generateIndexed(t, smallSpec)).URL+"/").unmount()
	stored(t, cacheDir)
	succeed(t, shardfs, "cache", "clear", "--cache-dir", cacheDir)
	for name := range files {
		equal(t, name, string(readFile(t, filepath.Join(cacheDir, name))), "precious")
	}
}
