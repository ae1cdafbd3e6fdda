package fs

import (
	"log/slog"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/headers"
	"shardfs/fs/internal/shardset"
)

// Config says which shards to open and how.
type Config struct {
	// Shards is any mix of files, directories, globs, brace patterns, URLs and @lists.
	Shards []string

	// Nested says that those are tars of tars, and that the inner ones are the shards.
	Nested bool

	// SkipDamaged leaves out a shard that is missing or damaged, with a warning.
	SkipDamaged bool

	// LastDot ends a key at the last dot of a file name, and not at the first.
	LastDot bool

	// Label and Main are as Source and Main of index.Labels. A map's name is a path.
	Label string
	Main  []string

	// ClassNames is the path of a list of names for numbered labels.
	ClassNames string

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

	Endpoint      string        // of an S3 service other than the one that AWS's settings name
	Anonymous     bool          // no credentials are looked for, or sent to a store
	RequesterPays bool          // accept the charges of a bucket in S3 or Google Cloud Storage that asks for that
	Timeout       time.Duration // how long a read waits out an outage; cache.DefaultTimeout if 0

	// Env, if not nil, takes the place of the process's environment as the source of credentials
	// and of the settings of stores, such as AWS_ACCESS_KEY_ID. Paths in it should be absolute,
	// since a restarted server may run in another directory.
	Env map[string]string

	// Within, unless it is empty, lists the URLs of the only remote directories that may be reached.
	Within []string

	// Log receives warnings, and the cause of every failed read. It is required.
	Log *slog.Logger `json:"-"`

	// Progress, if set, is told the bytes scanned so far and in all.
	Progress func(done, total int64) `json:"-"`
}

// IsURL reports whether a name of shards or of an index is a URL, and no path.
func IsURL(name string) bool { return shardset.IsURL(name) }

// CheckHeader reports whether text can be one of Config.Headers. The error does
// not quote it.
func CheckHeader(text string) error { return headers.Check(text) }
