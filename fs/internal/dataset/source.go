package dataset

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/headers"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// Config has the fields of fs.Config, which documents them, so that each converts to the other.
type Config struct {
	Shards        []string
	Nested        bool
	SkipDamaged   bool
	LastDot       bool
	Label         string
	Main          []string
	ClassNames    string
	Index         string
	Indexes       []string
	CacheDir      string
	Cache         cache.Config
	Headers       []string
	Endpoint      string
	Anonymous     bool
	RequesterPays bool
	Timeout       time.Duration
	Env           map[string]string
	Within        []string
	Log           *slog.Logger
	Progress      func(done, total int64)
}

// A Source is the files that a Config stands for, and the storage that reaches them.
type Source struct {
	// Config is the one that was given, with Headers in a form that holds in any process,
	// and without a CacheDir that cannot be trusted.
	Config Config
	Set    *shardset.Set

	ClassNames ClassNames

	labels   index.Labels
	sidecars *loader

	// opening adds to the settings with which the files are opened. Only a Roster sets it.
	opening Opening
}

// Resolve works out which files are meant. ctx also governs the reading of sidecars in later steps.
func Resolve(ctx context.Context, cfg Config) (*Source, error) { return resolve(ctx, cfg, false) }

// ResolveOnDemand is Resolve for a Roster whose shards are opened one by one. Of a remote portable
// index it fetches only what is needed.
func ResolveOnDemand(ctx context.Context, cfg Config) (*Source, error) {
	return resolve(ctx, cfg, true)
}

func resolve(ctx context.Context, cfg Config, onDemand bool) (*Source, error) {
	var err error
	cfg.Headers, err = headers.Settle(cfg.Headers)
	if err != nil {
		return nil, err
	}
	if err := checkOwner(cfg.CacheDir); err != nil {
		cfg.Log.Warn(fmt.Sprintf("%v, so nothing is kept in the cache directory; name one of your own with [Config.CacheDir]", err))
		cfg.CacheDir = ""
	}
	labels, err := readLabels(cfg)
	if err != nil {
		return nil, err
	}
	givenNames, err := readGivenNames(cfg)
	if err != nil {
		return nil, err
	}
	sidecars := newLoader(ctx, cfg)
	sidecars.onDemand = onDemand
	set, err := shardset.Resolve(cfg.Shards, cfg.SkipDamaged, sidecars, cfg.Log)
	if err != nil {
		sidecars.close()
		return nil, err
	}
	s := &Source{Config: cfg, Set: set, sidecars: sidecars}
	if slices.ContainsFunc(set.Shards, func(file shardset.Shard) bool { return file.Location.Dir().String() != set.Dir.String() }) {
		sidecars.storage.ListAhead(ctx, s.locations()) // it saves asking for the sidecars of each directory
	}
	s.ClassNames, err = s.chooseClassNames(givenNames)
	if err != nil {
		sidecars.close()
		return nil, err
	}
	s.labels = s.ClassNames.applyTo(labels)
	return s, nil
}

// Close releases the storage and the portable indexes. All that was made from the source must be closed first.
func (s *Source) Close() { s.sidecars.close() }

func (s *Source) locations() []cache.Location {
	locations := make([]cache.Location, len(s.Set.Shards))
	for i, file := range s.Set.Shards {
		locations[i] = file.Location
	}
	return locations
}

func (s *Source) cacheConfig() cache.Config {
	parts := map[int][]cache.Location{}
	for i, file := range s.Set.Shards {
		if file.Parts != nil {
			parts[i] = file.Parts
		}
	}
	given := s.Config.Cache
	return cache.Config{
		Path: given.Path, Memory: given.Memory, DiskSize: given.DiskSize,
		Dir: s.Config.CacheDir, Label: s.Set.Dir.String(), Parts: parts,
		Pins: s.opening.Pins, Group: s.opening.Group, Place: s.opening.Place,
	}
}

// IndexDir returns where indexes are kept in a cache directory.
func IndexDir(cacheDir string) string {
	if cacheDir == "" {
		return ""
	}
	return filepath.Join(cacheDir, "index")
}

// LogDir returns where the logs of mounts are kept in a cache directory.
func LogDir(cacheDir string) string { return filepath.Join(cacheDir, "logs") }

// checkOwner refuses a cache directory in which another user could plant an index, or a
// link in place of the log.
func checkOwner(cacheDir string) error {
	if cacheDir == "" {
		return nil
	}
	for _, dir := range []string{IndexDir(cacheDir), LogDir(cacheDir)} {
		var st unix.Stat_t
		if unix.Lstat(dir, &st) == nil && int(st.Uid) != os.Geteuid() {
			return fmt.Errorf("%s belongs to another user", dir)
		}
	}
	return nil
}
