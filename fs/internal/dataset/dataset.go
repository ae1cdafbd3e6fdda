// Package dataset opens a set of shards. It joins the index, which knows what is where, to
// the cache, which delivers the bytes. It does so in steps, each of which returns a complete
// value that does not change afterwards:
//
//	Resolve                   Source           which files are meant
//	ReadCounts, FindIndexes   Counts, Indexes  what the sidecars beside them say
//	OpenFiles                 Files            each file, at a fixed version
//	ListShards                List             the shards in those files
//	Index                     Dataset          the members of those shards
//	NewReader                 cache.Reader     their bytes
//
// Open runs the middle steps as a mount needs them, and Restore replaces them after a restart.
// A Roster runs the steps from OpenFiles on for a few shards at a time.
// Other commands put their own together, and say in a Policy what a problem is to do. The
// package does not mount, and knows nothing of the tree that a mount shows.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A Dataset is shards that are open and indexed.
type Dataset struct {
	List
	Source  *Source
	Files   *Files
	Index   *index.Index
	Skipped []string // the names of the shards that were left out; never nil

	findSplits sync.Once
	splits     []string

	freeUsedSpans func() // nil unless a subset has a reader
}

// Open opens and indexes the shards of a source, for reading.
func Open(ctx context.Context, src *Source, scope Scope) (*Dataset, error) {
	policy := DefaultPolicy(src.Config)
	files, err := OpenNonEmpty(ctx, src, policy.Skips)
	if err != nil {
		return nil, err
	}
	d, err := indexFiles(ctx, files, policy, scope)
	if err != nil {
		files.Close()
		return nil, err
	}
	if err := d.narrow(ctx, scope); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func indexFiles(ctx context.Context, files *Files, policy Policy, scope Scope) (*Dataset, error) {
	counts, indexes, err := readSidecars(files.source, policy)
	if err != nil {
		return nil, err
	}
	list, err := ListShards(ctx, files, indexes, policy)
	if err != nil {
		return nil, err
	}
	cfg := files.IndexConfig(list, indexes)
	cfg.ForExtraction = scope.ForExtraction
	return Index(ctx, files, list, cfg, counts, policy.Skips)
}

func readSidecars(src *Source, policy Policy) (Counts, *Indexes, error) {
	var ahead sync.WaitGroup
	defer ahead.Wait()
	if src.Config.Index == "" && len(src.Config.Indexes) == 0 {
		ahead.Go(func() { src.sidecars.indexIn(src.Set.Dir) }) // FindIndexes is going to ask for it
	}
	counts, err := ReadCounts(src, policy)
	if err != nil {
		return nil, nil, err
	}
	indexes, err := FindIndexes(src)
	if err != nil {
		return nil, nil, err
	}
	for _, file := range indexes.Invalid {
		WarnOfInvalidIndex(src.Config.Log, file)
	}
	return counts, indexes, nil
}

var errAllMissing = errors.New("no shard is left to mount: all are missing")

// OpenNonEmpty is OpenFiles for a command that has no use for an unfinished or empty dataset.
func OpenNonEmpty(ctx context.Context, src *Source, skips *SkipList) (*Files, error) {
	if len(src.Set.Unfinished) > 0 {
		return nil, shardset.UnfinishedError(src.Set.Unfinished[0])
	}
	files, err := OpenFiles(ctx, src, skips)
	if err == nil && len(files.opened.Shards) == 0 {
		files.Close()
		return nil, errAllMissing
	}
	return files, err
}

// Index indexes a list of shards, with a config from Files.IndexConfig, and compares them with
// the stated counts. If it succeeds, the dataset owns the files.
func Index(ctx context.Context, files *Files, list List, cfg index.Config, counts Counts, skips *SkipList) (*Dataset, error) {
	cfg.Judge = counts.judgeOf(list)
	x, sound, err := openIndex(ctx, list, cfg, skips)
	if err != nil {
		return nil, err
	}
	d := &Dataset{List: sound, Source: files.source, Files: files, Index: x, Skipped: skips.Names()}
	d.warnOfWrongCounts(counts)
	return d, nil
}

// openIndex also returns the shards that the index is of, which are those that were not skipped.
func openIndex(ctx context.Context, list List, cfg index.Config, skips *SkipList) (*index.Index, List, error) {
	damaged := map[int]bool{}
	if skips.allows(index.Damaged) {
		cfg.Skip = func(i int, damage error) {
			damaged[i] = true
			skips.add(list.Shards[i].Name, index.Damaged, damage)
		}
	}
	x, err := index.Open(ctx, cfg)
	if len(damaged) == 0 {
		return x, list, err
	}
	var sound List
	for i, shard := range list.Shards {
		if !damaged[i] {
			sound.add(shard, list.layouts[i])
		}
	}
	return x, sound, err
}

// NewReader returns the reader of the shards' bytes. It may be called once, and the reader
// must be closed before the dataset is.
func (d *Dataset) NewReader() (*cache.Reader, error) {
	layouts := d.plainLayouts()
	for i := range layouts {
		layouts[i].Map = d.Index.Map(i)
	}
	if d.Index.IsSubset() {
		var err error
		d.freeUsedSpans, err = d.usedSpans(layouts)
		if err != nil {
			return nil, err
		}
	}
	d.Files.decoders.Close()
	return cache.NewReader(d.Files.files, layouts)
}

// Close closes the files and the index. It leaves the source open.
func (d *Dataset) Close() {
	d.Files.Close() // first, since the decoders of compressed shards read the index
	d.Index.Close()
	if d.freeUsedSpans != nil {
		d.freeUsedSpans()
	}
}

// WarnOfOddities is WarnOfGaps, and also warns of what the index has found odd.
func (d *Dataset) WarnOfOddities() {
	d.WarnOfGaps()
	for _, warning := range d.Index.Warnings() {
		d.Source.Config.Log.Warn(warning)
	}
}

// WarnOfWids warns if wids would read only some of the shards. If it can read none, it fails by itself.
func (d *Dataset) WarnOfWids() {
	leftOut := d.Index.NotForWids()
	if len(leftOut) == 0 || len(leftOut) == len(d.Shards) {
		return
	}
	d.Source.Config.Log.Warn(fmt.Sprintf(
		"wids cannot read %d of %d shards (first: %s), so shardindex.json leaves them out; other loaders are not affected",
		len(leftOut), len(d.Shards), d.Shards[leftOut[0]].Name))
}

// A Checkpoint is all that the steps have found out, in a form that gob can store. With it and
// the index's file, another process opens the same dataset without reading a list, directory or shard.
type Checkpoint struct {
	Dir        cache.Location
	Files      []shardset.Shard
	Pins       []cache.Pin
	Shards     []index.Shard
	Layouts    []Place
	Skipped    []string
	Index      index.Handle
	MapVersion uint64
	ClassNames ClassNames
}

// Checkpoint also returns the index's file, which stays the dataset's to close.
func (d *Dataset) Checkpoint() (Checkpoint, *os.File) {
	handle, file := d.Index.Handle()
	return Checkpoint{
		Dir:        d.Source.Set.Dir,
		Files:      d.Source.Set.Shards,
		Pins:       d.Files.files.Pins(),
		Shards:     d.Shards,
		Layouts:    d.layouts,
		Skipped:    d.Skipped,
		Index:      handle,
		MapVersion: d.Source.labels.MapVersion,
		ClassNames: d.Source.ClassNames,
	}, file
}

// DropFileList frees the source's list of files, which takes much memory if there are many. It is for a mount
// that has been set up and has taken its Checkpoint. Only the index, the reader and Close may be used afterwards.
func (d *Dataset) DropFileList() {
	d.Source.Set.Shards = nil
	d.Source.sidecars.storage.ForgetListings()
}

// Restore opens the dataset of a checkpoint. cfg is the Config of its Source. The caller closes
// the dataset, and then its source.
func Restore(ctx context.Context, cfg Config, c Checkpoint, indexFile *os.File) (*Dataset, error) {
	src := &Source{
		Config:     cfg,
		Set:        &shardset.Set{Dir: c.Dir, Shards: c.Files},
		ClassNames: c.ClassNames,
		labels:     c.ClassNames.applyTo(lazyLabels(cfg, c.MapVersion)),
		sidecars:   newLoader(ctx, cfg),
	}
	cacheCfg := src.cacheConfig()
	cacheCfg.Pins = c.Pins
	opened, err := cache.OpenFiles(ctx, src.sidecars.storage, src.locations(), cacheCfg)
	if err != nil {
		src.Close()
		return nil, err
	}
	files := &Files{source: src, files: opened, decoders: cache.NewDecoders(cfg.Cache.Memory)}
	list := List{Shards: c.Shards, layouts: c.Layouts}
	x, err := index.Reopen(files.IndexConfig(list, &Indexes{set: src.Set}), c.Index, indexFile)
	if err != nil {
		files.Close()
		src.Close()
		return nil, err
	}
	return &Dataset{List: list, Source: src, Files: files, Index: x, Skipped: append([]string{}, c.Skipped...)}, nil
}
