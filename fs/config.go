package fs

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/headers"
	"shardfs/fs/internal/shardset"
)

// Config says which shards to open and how.
type Config struct {
	// Shards is any mix of files, directories, globs, brace patterns, URLs and @lists.
	Shards []string

	// Nested takes the tars inside those for the shards.
	Nested bool

	// SkipDamaged leaves out a shard that is missing or damaged, with a warning.
	SkipDamaged bool

	// LastDot ends a key at the last dot of a file name, and not at the first.
	LastDot bool

	// Label and Main are as Source and Main of index.Labels. A map's name is a path.
	Label string
	Main  []string

	// Index and Indexes are paths or URLs of portable indexes. A shard that is in none of
	// them takes the nearest shardfs.index at or above it.
	Index   string
	Indexes []string

	// CacheDir is where indexes and shard data are cached. If it is empty, none is.
	CacheDir string

	// Of Cache, only Path, Memory and DiskSize are used.
	Cache cache.Config

	// Headers are sent to the hosts of http and https URLs. Each is "Name: value",
	// or "@FILE" with one of those on each line.
	Headers []string

	Endpoint  string        // of an S3 service other than the one that AWS's settings name
	Anonymous bool          // S3 requests are not signed
	Timeout   time.Duration // how long a read waits out an outage; cache.DefaultTimeout if 0

	// Log receives warnings, and the cause of every failed read. It is required.
	Log *slog.Logger

	// Progress, if set, is told the bytes scanned so far and in all.
	Progress func(done, total int64)
}

// IsURL reports whether a name of shards or of an index is a URL, and no path.
func IsURL(name string) bool { return shardset.IsURL(name) }

// CheckHeader reports whether text can be one of Config.Headers. The error does
// not quote it.
func CheckHeader(text string) error { return headers.Check(text) }

func (c Config) indexDir() string {
	if c.CacheDir == "" {
		return ""
	}
	return filepath.Join(c.CacheDir, "index")
}

// checkOwner refuses a cache directory in which another user could plant an index, or a
// link in place of the log.
func checkOwner(cacheDir string) error {
	for _, dir := range []string{Config{CacheDir: cacheDir}.indexDir(), logDir(cacheDir)} {
		var st unix.Stat_t
		if cacheDir != "" && unix.Lstat(dir, &st) == nil && int(st.Uid) != os.Geteuid() {
			return fmt.Errorf("%s belongs to another user", dir)
		}
	}
	return nil
}

func logDir(cacheDir string) string { return filepath.Join(cacheDir, "logs") }
