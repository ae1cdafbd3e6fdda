// Package build decides where each shard's section comes from, and assembles an index file from
// the sections. A section is taken from a portable index, a cached index or an unfinished build
// if possible, and otherwise from a scan. The package does not read the finished index.
package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"shardfs/index/internal/classes"
	"shardfs/index/internal/file"
	"shardfs/index/internal/format"
	"shardfs/index/internal/labels"
	"shardfs/index/internal/memberlist"
	"shardfs/index/internal/merge"
	"shardfs/index/internal/names"
	"shardfs/index/internal/portable"
	"shardfs/index/internal/scan"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/source"
	"shardfs/index/internal/store"
	"shardfs/index/internal/subset"
	"shardfs/index/internal/table"
)

// Config holds the settings that an index needs for as long as it is open. See index.Config.
type Config struct {
	source.Set
	KeyDot    names.KeyDot
	Labels    labels.Config
	Checksums bool
	CacheDir  string
	Log       *slog.Logger

	// Selection is set for the index of a subset.
	Selection *subset.Selection
}

// Options holds the settings of a first build, which a repair does without. Each may be nil. See index.Config.
type Options struct {
	Listings func(i int) []portable.Listing
	Judge    func(i int, found file.Summary) error
	Skip     func(i int, damage error)
	Progress func(done, total int64)

	ForExtraction bool

	Parts []Part
}

// A Result is a finished index.
type Result struct {
	File *file.File

	// IsPortable is set if File belongs to one of the listings. Otherwise the caller must close it.
	IsPortable bool

	Kept     []int // the shards that the index has: all that were not skipped
	Borrowed int   // how many sections a portable index gave
}

type builder struct {
	Config
	opts        Options
	checksLinks bool // a link to nothing may be damage
	store       store.Store
	key         store.Key
	plans       []shardPlan
	progress    source.Progress

	// These two are as in scan.Options.
	checksumsIfFree bool
	watch           func(*memberlist.Entry, bool) error
}

// A shardPlan says where one shard's section comes from, and records how that went.
type shardPlan struct {
	version    uint64          // that the section must have, wherever it comes from
	reusable   reusableSection // zero if no open file has the section
	hasPartial bool            // an unfinished build has left the section in the store

	entry          *portable.Entry // what a portable index says of the shard, if one lists it
	borrowed       bool            // the reusable section is the entry's
	keepsChecksums bool            // a scan is to keep the entry's checksums
	rescanReason   rescanReason    // why the section is not borrowed

	changedInPlace bool  // see builder.changedInPlace
	skipped        error // why the shard is left out
}

// A reusableSection is a section of another index file that can be copied in place of a scan.
type reusableSection struct {
	file *file.File
	row  int

	isWhole bool // it has all members, though the index is to be of a subset
}

func (p *shardPlan) needsScan() bool { return p.reusable.file == nil && !p.hasPartial }

func newBuilder(cfg Config, opts Options) *builder {
	if opts.Listings == nil {
		opts.Listings = func(int) []portable.Listing { return nil }
	}
	b := &builder{
		Config:   cfg,
		opts:     opts,
		store:    store.New(cfg.CacheDir, cfg.Log),
		key:      store.KeyOf(cfg.Shards, cfg.Labels.Hash(), cfg.KeyDot == names.LastDot),
		plans:    make([]shardPlan, len(cfg.Shards)),
		progress: source.Progress{Report: opts.Progress},
	}
	if cfg.Selection != nil {
		b.key = b.key.Variant(cfg.Selection.Hash())
	}
	for i := range b.plans {
		b.plans[i].version = cfg.Shards[i].VersionHash()
	}
	return b
}

// Open returns an index of the shards: an existing one that is current, or else a new one.
func Open(ctx context.Context, cfg Config, opts Options) (Result, error) {
	if len(cfg.Shards) > file.MaxShards {
		return Result{}, fmt.Errorf("%d shards exceed the limit of %d; mount a part of them", len(cfg.Shards), file.MaxShards)
	}
	b := newBuilder(cfg, opts)
	b.checksLinks = !opts.ForExtraction
	if opts.Parts != nil {
		return b.merge(ctx)
	}
	err := b.ForEach(ctx, b.borrow)
	if err != nil {
		return Result{}, err
	}
	result := Result{File: b.currentPortable()}
	result.IsPortable = result.File != nil
	if result.File == nil {
		result.File = b.currentCached()
	}
	if result.File == nil {
		result.File, err = b.reuseAndWrite(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	b.reportPortables()
	for i, plan := range b.plans {
		if plan.borrowed {
			result.Borrowed++
		}
		if plan.skipped != nil {
			opts.Skip(i, plan.skipped)
		} else {
			result.Kept = append(result.Kept, i)
		}
	}
	return result, nil
}

// Repair returns a new file in place of a damaged one. It copies the sections that are intact and
// scans the other shards. It fails unless the result is the same index, in which nodes stay valid.
func Repair(ctx context.Context, cfg Config, damaged *file.File) (*file.File, error) {
	b := newBuilder(cfg, Options{})
	for i := range b.plans {
		b.plans[i] = shardPlan{version: damaged.Shards[i].Version, reusable: reusableSection{file: damaged, row: i}}
	}
	f, err := b.write(ctx)
	if err != nil {
		return nil, err
	}
	for i := range f.Shards {
		now, was := &f.Shards[i], &damaged.Shards[i]
		if now.Digest != was.Digest || now.StreamMapSize != was.StreamMapSize {
			f.Close()
			return nil, fmt.Errorf("shard %s no longer holds what was indexed; run shardfs index and mount again",
				cfg.Shards[i].Location)
		}
	}
	if damaged.Classes.Blob.Size > 0 && f.Classes.Blob.ID != damaged.Classes.Blob.ID {
		f.Close()
		return nil, errors.New("the shards no longer have the labels that were indexed; run shardfs index and mount again")
	}
	return f, nil
}

// write carries out the plans, and returns the new file.
func (b *builder) write(ctx context.Context) (*file.File, error) {
	out, err := b.store.Create(b.key)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	if _, err := out.Append([]byte(file.Magic)); err != nil {
		return nil, err
	}
	catalog, err := b.writeSections(ctx, out)
	if err != nil {
		return nil, err
	}
	if err := b.writeMergedAndClasses(ctx, out, catalog); err != nil {
		return nil, err
	}
	if _, err := out.Append(catalog.Trailer()); err != nil {
		return nil, err
	}
	f, err := out.Finish()
	if err != nil {
		return nil, fmt.Errorf("index %s: %w", out.Name(), err)
	}
	if !out.InMemory() {
		b.removePartials()
	}
	return f, nil
}

// An appender adds data to a file, and returns where it starts. It is safe for concurrent use.
type appender interface {
	Append(data []byte) (uint64, error)
}

// writeSections appends the sections as they become ready, and returns the catalog of those not skipped.
func (b *builder) writeSections(ctx context.Context, out appender) (*file.Catalog, error) {
	for i := range b.plans {
		if b.plans[i].needsScan() {
			b.progress.Expect(b.Shards[i].Size)
		}
	}
	infos := make([]file.Shard, len(b.Shards))
	err := b.ForEach(ctx, func(ctx context.Context, i int) error {
		shard := &b.Shards[i]
		arena := scratch.New(b.CacheDir)
		defer arena.Close()
		result, err := b.checkedSection(ctx, arena, i)
		if err != nil {
			err = fmt.Errorf("shard %s: %w", shard.Location, err)
			if !scan.IsDamage(err) || b.opts.Skip == nil {
				return err
			}
			b.plans[i].skipped = err
			return nil
		}
		info := &infos[i]
		*info = result.Info
		info.Name = shard.Name
		info.Stem = shard.Stem
		info.Outer = shard.Outer
		info.Offset = shard.Offset
		info.FirstPart = shard.FirstPart
		b.plans[i].changedInPlace = b.changedInPlace(result, i)
		info.Section.Offset, err = out.Append(result.Data)
		return err
	})
	if err != nil {
		return nil, err
	}
	kept := infos[:0]
	for i := range infos {
		if b.plans[i].skipped == nil {
			kept = append(kept, infos[i])
		}
	}
	if len(kept) == 0 && len(infos) > 0 {
		return nil, fmt.Errorf("no shard is left to mount: %w", b.plans[0].skipped)
	}
	return file.NewCatalog(kept), nil
}

// checkedSection copies or scans the section of shard i, and looks for signs of damage in it.
func (b *builder) checkedSection(ctx context.Context, arena *scratch.Arena, i int) (result *scan.Result, err error) {
	result = b.copySection(arena, i)
	isWhole := result == nil || b.plans[i].reusable.isWhole
	if result == nil {
		result, err = b.scanSection(ctx, arena, i)
	}
	if err == nil && isWhole && b.Selection != nil {
		err = b.cutToSubset(arena, result, i)
	}
	if err != nil {
		return nil, err
	}
	if err := b.judge(&result.Info, i); err != nil || !b.checksLinks {
		return result, err
	}
	return result, result.CheckDanglingLinks(b.Labels.MainExtensions())
}

// copySection returns nil if shard i has no reusable section, or if that proves damaged.
func (b *builder) copySection(arena *scratch.Arena, i int) *scan.Result {
	plan := &b.plans[i]
	if plan.needsScan() {
		return nil
	}
	from := plan.reusable
	if plan.hasPartial {
		from = reusableSection{file: b.openPartial(i)}
		if from.file != nil {
			defer from.file.Close()
		}
	}
	if from.file != nil {
		info := from.file.Shards[from.row]
		data, damage := from.file.CopyBlob(arena, info.Section)
		if damage == nil {
			info.Version = plan.version
			return &scan.Result{Data: data, Info: info}
		}
		from.file.DiscardCopy()
		if plan.borrowed {
			plan.borrowed = false
			plan.rescanReason = damagedIndex
		}
	}
	b.progress.Expect(b.Shards[i].Size) // a scan is needed after all
	return nil
}

func (b *builder) scanSection(ctx context.Context, arena *scratch.Arena, i int) (*scan.Result, error) {
	plan := &b.plans[i]
	opts := scan.Options{
		Options:    format.Options{Stem: b.Shards[i].Stem, KeyDot: b.KeyDot, Checksums: b.Checksums},
		Arena:      arena,
		LabelField: b.Labels.Field(),
		Progress:   &b.progress,

		ChecksumsIfFree: b.checksumsIfFree,
	}
	if !plan.keepsChecksums { // else a watcher could use a member that fails them
		opts.Watch = b.watch
	}
	if plan.keepsChecksums && !plan.entry.Traits.Records {
		e := plan.entry
		damage := table.Guard(func() { opts.Earlier = memberlist.ChecksumsOf(arena, e.File.Section(e.Row), e.MaxContent()) })
		if damage != nil {
			plan.rescanReason = damagedIndex
		}
	}
	result, err := scan.Shard(ctx, b.Set, i, opts)
	if err != nil {
		return nil, err
	}
	if plan.keepsChecksums && result.Info.HasChecksums {
		result.Info.Version = plan.version
	}
	if b.Shards[i].Remote {
		b.store.SavePartial(result.Data, result.Info)
	}
	return result, nil
}

// judge finds the damage that shows only when a section is compared with what others say of the shard.
func (b *builder) judge(info *file.Shard, i int) error {
	found := info.Summary()
	plan := &b.plans[i]
	if plan.entry != nil && !plan.borrowed && found.Unfinished && info.Members < plan.entry.Members {
		return scan.AsDamage(fmt.Errorf("it is cut short: it has %d files and no end marker, and %s lists %d; copy the shard again",
			found.Files, plan.entry.File.Path, plan.entry.Members))
	}
	if b.opts.Judge == nil {
		return nil
	}
	if err := b.opts.Judge(i, found); err != nil {
		return scan.AsDamage(err)
	}
	return nil
}

// writeMergedAndClasses reads the sections back from the output, and appends the two blobs that span them.
func (b *builder) writeMergedAndClasses(ctx context.Context, out *store.Output, c *file.Catalog) error {
	written, err := out.Map()
	if err != nil {
		return fmt.Errorf("index %s: %w", out.Name(), err)
	}
	defer file.Unmap(written)
	arena := scratch.New(b.CacheDir)
	defer arena.Close()
	var mergedBlob, classesBlob []byte
	damage := table.Guard(func() {
		for i := range c.Shards {
			c.Shards[i].Section.In(written).Verified()
		}
		sections := file.NewSections(c.Shards, func(b file.Blob) *table.Blob { return b.In(written).Trusted() })
		var merged *merge.Result
		merged, err = merge.Build(ctx, arena, c, sections)
		if err == nil {
			mergedBlob, c.Merged.ID = merged.Encode(ctx)
			classesBlob, err = classes.Build(ctx, arena, c, sections, merged, b.Labels)
		}
	})
	if damage != nil {
		return fmt.Errorf("index %s was damaged while it was written: %w", out.Name(), damage)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	c.Merged.Size = uint64(len(mergedBlob))
	c.Merged.Offset, err = out.Append(mergedBlob)
	if err == nil {
		c.Classes.Blob.Offset, err = out.Append(classesBlob)
	}
	return err
}
