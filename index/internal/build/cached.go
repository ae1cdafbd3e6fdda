package build

// This file finds what a build can reuse from the store.

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"shardfs/index/internal/file"
	"shardfs/index/internal/scan"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// currentCached returns the cached index of these shards if it can be used as it is, or nil.
func (b *builder) currentCached() *file.File {
	f := b.store.Load(b.key)
	if f == nil {
		return nil
	}
	// One of an earlier format is copied, so that its sections are examined only once.
	if f.FormatVersion == file.Version && b.isDescribedBy(f, func(i int) bool { return b.canReuse(f, i, i) }) {
		return f
	}
	f.Close()
	return nil
}

// isDescribedBy reports whether f is of exactly these shards, each of them current
// and undamaged, and has the classes that are wanted.
func (b *builder) isDescribedBy(f *file.File, isCurrent func(i int) bool) bool {
	if len(f.Shards) != len(b.Shards) || f.Classes.LabelConfigHash != b.Labels.Hash() {
		return false
	}
	for i := range b.Shards {
		info, shard := &f.Shards[i], &b.Shards[i]
		sameNames := info.Name == shard.Name && info.Stem == shard.Stem && info.Outer == shard.Outer
		// A build looks at the dangling links again, since an earlier one may have allowed them.
		mayBeDamaged := info.Warnings.Has(warning.DanglingLink) && b.checksLinks && b.lacksMainMember(f, i)
		if !sameNames || !isCurrent(i) || b.judge(info, i) != nil || mayBeDamaged {
			return false
		}
	}
	return true
}

func (b *builder) lacksMainMember(f *file.File, i int) bool {
	return scan.CheckDanglingLinks(func() *section.Section { return f.Section(i) }, b.Labels.MainExtensions()) != nil
}

// canReuse reports whether the section in a row of a cached index will do for shard i.
func (b *builder) canReuse(f *file.File, row, i int) bool {
	cached := &f.Shards[row]
	plan := &b.plans[i]
	if cached.Version != plan.version || b.Checksums && (!cached.HasChecksums || cached.LabelField != b.Labels.Field()) {
		return false
	}
	needsExtras := b.Checksums || b.opts.ForExtraction
	isRecent := cached.Revision > 1 && (!needsExtras || !cached.LacksExtras())
	return (isRecent || plan.borrowed) && b.hasKeysAndLabels(cached, i) && !f.MayHaveWrongLinks(row)
}

// hasKeysAndLabels reports whether a section has the keys and labels that are wanted for shard i.
func (b *builder) hasKeysAndLabels(info *file.Shard, i int) bool {
	if info.Revision == 1 && b.Labels.Source == "cls" {
		return false // it holds no labels, and they were asked for by name
	}
	return info.HasKeysAndLabels(b.KeyDot, b.Shards[i].Stem, b.Labels.Field())
}

// reuseAndWrite writes a new index, with as few scans as it can. Scanning a remote shard means
// fetching it, so none is scanned twice: not after an interruption, and not by two mounts at once.
func (b *builder) reuseAndWrite(ctx context.Context) (*file.File, error) {
	inUse := b.findCachedSections()
	defer func() { closeAll(inUse) }()
	remoteScans, _ := b.remoteScans()
	if remoteScans > 0 {
		unlock, err := b.store.Lock(ctx, b.key)
		if err != nil {
			return nil, err
		}
		defer unlock()
		inUse = append(inUse, b.findCachedSections()...) // whoever held the lock may have scanned them
	}
	b.findPartials()
	b.announceScans()
	return b.write(ctx)
}

func closeAll(files []*file.File) {
	for _, f := range files {
		f.Close()
	}
}

// findCachedSections looks for reusable sections in all cached indexes. It returns the files that have some.
func (b *builder) findCachedSections() (inUse []*file.File) {
	wanted := map[uint64]int{} // shards by version
	for i, plan := range b.plans {
		if plan.needsScan() {
			wanted[plan.version] = i
		}
	}
	for _, path := range b.store.IndexPaths() {
		if len(wanted) == 0 {
			break
		}
		f, err := file.Open(path)
		if err != nil {
			continue // damaged or just removed: the cache is only a cache
		}
		wantedBefore := len(wanted)
		for row := range f.Shards {
			i, ok := wanted[f.Shards[row].Version]
			if ok && b.canReuse(f, row, i) {
				b.plans[i].reusable = reusableSection{file: f, row: row}
				delete(wanted, f.Shards[row].Version)
			}
		}
		if len(wanted) < wantedBefore {
			inUse = append(inUse, f)
		} else {
			f.Close()
		}
	}
	return inUse
}

// findPartials looks for the sections that an unfinished build or a scan on demand has left. It keeps none of
// them mapped: there may be more than a process may map.
func (b *builder) findPartials() {
	for i := range b.Shards {
		if b.plans[i].reusable.file == nil {
			b.findPartial(i)
		}
	}
}

func (b *builder) findPartial(i int) {
	if f := b.openPartial(i); f != nil {
		b.plans[i].hasPartial = true
		f.Close()
	}
}

func (b *builder) removePartials() {
	for i, plan := range b.plans {
		if b.Shards[i].Remote || plan.hasPartial {
			b.store.RemovePartial(plan.version)
		}
	}
}

// openPartial returns the partial index of shard i if it can be reused, or nil.
func (b *builder) openPartial(i int) *file.File {
	f := b.store.LoadPartial(b.plans[i].version)
	if f != nil && (len(f.Shards) != 1 || !b.canReuse(f, 0, i)) {
		f.Close()
		return nil
	}
	return f
}

// remoteScans returns how many remote shards need a scan, and their bytes.
func (b *builder) remoteScans() (shards int, bytes int64) {
	for i := range b.Shards {
		if b.Shards[i].Remote && b.plans[i].needsScan() {
			shards++
			bytes += b.Shards[i].Size
		}
	}
	return shards, bytes
}

// longScan is the size of the shards from which a scan may keep someone waiting.
const longScan = 4 << 30

func (b *builder) announceScans() {
	if shards, bytes := b.remoteScans(); shards > 0 {
		text := fmt.Sprintf("reading %s to index %d of %d shards", humanize.IBytes(uint64(bytes)), shards, len(b.Shards))
		if !b.Checksums {
			text += "; to spare every machine this, run shardfs index once and put shardfs.index beside the shards"
		}
		b.Log.Info(text)
	}
	var bytes int64
	for i := range b.plans {
		if b.plans[i].needsScan() {
			bytes += b.Shards[i].Size
		}
	}
	if bytes > longScan && !b.Checksums {
		b.Log.Info(fmt.Sprintf("%s of shards must be scanned first; to look into them at once, use shardfs ls, "+
			"or mount with [MountConfig.ScanOnDemand]", humanize.IBytes(uint64(bytes))))
	}
}
