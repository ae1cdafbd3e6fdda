// Package fs opens a set of shards as a dataset and mounts it. It joins the
// index, which knows what is where, to the cache, which delivers the bytes.
package fs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"shardfs/cache"
	"shardfs/fs/internal/headers"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A dataset is a set of shards, found and then opened.
type dataset struct {
	cfg Config

	// reindexing reads all the data for its checksums, and trusts no portable index.
	reindexing bool

	// problems, if set, is told of each shard that is skipped, in place of a warning.
	// One that cannot be opened is then skipped too.
	problems func(Problem)

	storage  *cache.Storage
	sidecars *sidecars
	set      *shardset.Set

	labels index.Labels

	// These two have an entry for each shard that is not skipped.
	shards  []index.Shard
	layouts []cache.Layout

	skipped  []string
	files    *cache.Files
	decoders *cache.Decoders
	cache    *cache.Reader
	index    *index.Index

	indexes *indexes // the portable ones; nil in a server that has taken over
}

// findDataset works out which shards are meant.
func findDataset(ctx context.Context, cfg Config, reindexing bool) (_ *dataset, err error) {
	if cfg.Headers, err = headers.Settle(cfg.Headers); err != nil {
		return nil, err
	}
	if err := checkOwner(cfg.CacheDir); err != nil {
		cfg.Log.Warn(fmt.Sprintf("%v, so nothing is kept in the cache directory; name one of your own with [Config.CacheDir]", err))
		cfg.CacheDir = ""
	}
	labels, err := cfg.labels()
	if err != nil {
		return nil, err
	}
	d := &dataset{cfg: cfg, labels: labels, skipped: []string{}, reindexing: reindexing}
	d.connect(ctx)
	if d.set, err = shardset.Resolve(cfg.Shards, cfg.SkipDamaged, d.sidecars, cfg.Log); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *dataset) connect(ctx context.Context) {
	access := cache.Access{Endpoint: d.cfg.Endpoint, Anonymous: d.cfg.Anonymous, Timeout: d.cfg.Timeout}
	if len(d.cfg.Headers) > 0 {
		access.Header, access.Renewable = headers.Loader(d.cfg.Headers)
	}
	d.storage = cache.NewStorage(access, d.cfg.Log)
	d.decoders = cache.NewDecoders(d.cfg.Cache.Memory)
	d.sidecars = newSidecars(ctx, d.cfg, d.storage)
}

// open checks and indexes the shards, and warns of their oddities.
func (d *dataset) open(ctx context.Context) error {
	if err := d.openQuietly(ctx); err != nil {
		return err
	}
	if gaps := d.describeGaps(); gaps != "" {
		d.cfg.Log.Warn(gaps + "; restore what is missing, unless that is meant")
	}
	for _, warning := range d.index.Warnings() {
		d.cfg.Log.Warn(warning)
	}
	return nil
}

func (d *dataset) openQuietly(ctx context.Context) error {
	if len(d.set.Unfinished) > 0 {
		return shardset.UnfinishedError(d.set.Unfinished[0])
	}
	if err := d.openShards(ctx); err != nil {
		return err
	}
	counts, err := d.readStatements()
	if err != nil {
		return err
	}
	if d.indexes, err = d.findIndexes(); err != nil {
		return err
	}
	for _, file := range d.indexes.invalid {
		if !d.reindexing || file.at.Dir().String() != d.set.Dir.String() {
			d.cfg.Log.Warn(fmt.Sprintf("%s is ignored: %v; run shardfs index again", file.at, file.cause))
		}
	}
	if d.cfg.Nested {
		if err := d.unnest(ctx); err != nil {
			return err
		}
	}
	cfg := d.indexConfig(d.shards, d.layouts)
	cfg.Judge = func(i int, found index.Summary) error { return counts[cfg.Shards[i].Location].judge(found) }
	if d.index, err = d.openIndex(ctx, cfg); err != nil {
		return err
	}
	d.compareCounts(counts)
	return nil
}

func (d *dataset) indexConfig(shards []index.Shard, layouts []cache.Layout) index.Config {
	return index.Config{
		Shards:   shards,
		Listings: func(i int) []index.Listing { return d.listings(d.set.Shards[layouts[i].File].Location) },
		Open: func(ctx context.Context, i int) (index.Reader, error) {
			return d.files.Scan(ctx, layouts[i].File, layouts[i].Span)
		},
		Decode: func(ctx context.Context, r io.ReaderAt, size int64) (index.Decoder, error) {
			return d.decoders.Decode(ctx, r, size)
		},
		LastDot: d.cfg.LastDot, Labels: d.labels, CacheDir: d.cfg.indexDir(), Checksums: d.reindexing, Log: d.cfg.Log, Progress: d.cfg.Progress,
	}
}

// openIndex indexes the dataset's shards, and drops those that are skipped.
func (d *dataset) openIndex(ctx context.Context, cfg index.Config) (*index.Index, error) {
	damaged := map[int]bool{}
	if d.cfg.SkipDamaged {
		cfg.Skip = func(i int, damage error) {
			damaged[i] = true
			d.skip(cfg.Shards[i].Name, index.Damaged, damage)
		}
	}
	x, err := index.Open(ctx, cfg)
	layouts := d.layouts
	d.shards, d.layouts = nil, nil
	for i, shard := range cfg.Shards {
		if !damaged[i] {
			d.shards, d.layouts = append(d.shards, shard), append(d.layouts, layouts[i])
		}
	}
	return x, err
}

func (d *dataset) skip(name, kind string, cause error) {
	if slices.Contains(d.skipped, name) {
		return
	}
	if d.skipped = append(d.skipped, name); d.problems != nil {
		d.problems(Problem{Shard: name, Kind: kind, Message: cause.Error()})
	} else {
		d.cfg.Log.Warn(fmt.Sprintf("skipping %v", cause))
	}
}

func (d *dataset) locations() []cache.Location {
	locations := make([]cache.Location, len(d.set.Shards))
	for i, s := range d.set.Shards {
		locations[i] = s.Location
	}
	return locations
}

func (d *dataset) cacheConfig() cache.Config {
	parts := map[int][]cache.Location{}
	for i, s := range d.set.Shards {
		if s.Parts != nil {
			parts[i] = s.Parts
		}
	}
	given := d.cfg.Cache
	return cache.Config{Parts: parts, Path: given.Path, Memory: given.Memory, DiskSize: given.DiskSize, Dir: d.cfg.CacheDir, Label: d.set.Dir.String()}
}

func (d *dataset) openShards(ctx context.Context) (err error) {
	cfg, missing := d.cacheConfig(), map[int]bool{}
	skipAs := func(kind string) func(int, error) {
		return func(i int, err error) {
			missing[i] = true
			d.skip(d.set.Shards[i].Name, kind, err)
		}
	}
	if d.cfg.SkipDamaged {
		cfg.Missing = skipAs(missingShard)
	}
	if d.problems != nil {
		cfg.Unreadable = skipAs(index.Unreadable)
	}
	if d.files, err = cache.OpenFiles(ctx, d.storage, d.locations(), cfg); err != nil {
		return err
	}
	for i, s := range d.set.Shards {
		if missing[i] {
			continue
		}
		d.layouts = append(d.layouts, cache.Layout{File: i, Span: cache.Span{End: d.files.Size(i)}})
		d.shards = append(d.shards, index.Shard{
			Name: s.Name, Stem: s.Stem, Location: s.Location.String(),
			Size: d.files.Size(i), Version: d.files.Version(i), Remote: d.files.Remote(i),
			FirstPart: s.FirstPart(), NextPart: s.NextPart,
		})
	}
	if len(d.shards) == 0 && d.problems == nil {
		return errors.New("no shard is left to mount: all are missing")
	}
	return nil
}

// arrange readies the cache for reads of the indexed shards.
func (d *dataset) arrange() (err error) {
	layouts := slices.Clone(d.layouts)
	for i := range layouts {
		layouts[i].Map = d.index.Map(i)
	}
	d.decoders.Close()
	d.cache, err = cache.NewReader(d.files, layouts)
	return err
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

func (d *dataset) close() {
	if d.cache != nil {
		d.cache.Close() // first, since its decoders read the index
	}
	d.decoders.Close()
	if d.files != nil {
		d.files.Close()
	}
	if d.index != nil {
		d.index.Close()
	}
	d.sidecars.close()
	d.storage.Close()
}
