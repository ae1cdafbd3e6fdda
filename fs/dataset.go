// Package fs opens a set of shards as a dataset and mounts it. It joins the
// index, which knows what is where, to the cache, which delivers the bytes.
package fs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// indexName is the name of a portable index that stands beside its shards.
const indexName = "shardfs.index"

// Config says which shards to open and how.
type Config struct {
	// Shards is any mix of files, directories, globs, brace patterns and @lists.
	Shards []string

	// Index is a portable index. By default it is shardfs.index in the directory
	// that the shards share, if that is there.
	Index string

	// CacheDir is where indexes are cached. If it is empty, none is.
	CacheDir string

	Cache cache.Config

	// Log receives warnings, and the cause of every failed read. It is required.
	Log *slog.Logger

	// Progress, if set, is told the bytes scanned so far and in all.
	Progress func(done, total int64)
}

// A dataset is an open set of shards.
type dataset struct {
	cfg      Config
	set      *shardset.Set
	shards   []index.Shard
	cache    *cache.Cache
	portable *index.Portable
	index    *index.Index
}

// openDataset checks and indexes a set of shards. With checksums it reads all
// their data, and trusts no portable index.
func openDataset(ctx context.Context, cfg Config, set *shardset.Set, checksums bool) (_ *dataset, err error) {
	d := &dataset{cfg: cfg, set: set}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	counts, err := readSidecars(set, cfg.Log, checksums)
	if err != nil {
		return nil, err
	}
	if err := d.openShards(ctx); err != nil {
		return nil, err
	}
	if !checksums {
		if err := d.openPortable(); err != nil {
			return nil, err
		}
	}
	indexDir := cfg.CacheDir
	if indexDir != "" {
		indexDir = filepath.Join(indexDir, "index")
	}
	d.index, err = index.Open(ctx, index.Config{
		Shards: d.shards, Open: func(i int) (index.Reader, error) { return d.cache.Scan(i) },
		CacheDir: indexDir, Portable: d.portable, Checksums: checksums, Log: cfg.Log, Progress: cfg.Progress,
	})
	if err != nil {
		return nil, err
	}
	if err := d.compareCounts(counts); err != nil {
		return nil, err
	}
	for _, warning := range d.index.Warnings() {
		cfg.Log.Warn(warning)
	}
	return d, nil
}

func (d *dataset) openShards(ctx context.Context) (err error) {
	locations := make([]string, len(d.set.Shards))
	for i, s := range d.set.Shards {
		locations[i] = s.Location
	}
	if d.cache, err = cache.Open(ctx, locations, d.cfg.Cache); err != nil {
		return err
	}
	for i, s := range d.set.Shards {
		d.shards = append(d.shards, index.Shard{
			Name: s.Name, Stem: s.Stem, Location: s.Location, Size: d.cache.Size(i), Version: d.cache.Version(i),
		})
	}
	return nil
}

func (d *dataset) openPortable() (err error) {
	path := d.cfg.Index
	if path == "" {
		path = filepath.Join(d.set.Dir, indexName)
	}
	d.portable, err = index.OpenPortable(path)
	switch {
	case err == nil:
	case d.cfg.Index != "":
		return fmt.Errorf("index %s: %w; write one with shardfs index", path, cause(err))
	case !errors.Is(err, os.ErrNotExist):
		d.cfg.Log.Warn(fmt.Sprintf("%s is ignored: %v; run shardfs index again", path, cause(err)))
	}
	return nil
}

// cause strips the operation and path from an error whose message gives them anew.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}

func (d *dataset) read(member index.Extent, p []byte, off int64) error {
	return d.cache.Read(cache.Request{
		Shard: member.Shard, Offset: off, MemberEnd: member.Offset + member.Size, Checked: member.Checked,
	}, p)
}

func (d *dataset) close() {
	if d.index != nil {
		d.index.Close()
	}
	if d.portable != nil {
		d.portable.Close()
	}
	if d.cache != nil {
		d.cache.Close()
	}
}
