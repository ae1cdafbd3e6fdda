package build

// This file decides what a build takes from portable indexes, and warns of the rest.

import (
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/file"
	"shardfs/index/internal/portable"
	"shardfs/index/internal/scan"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
)

// A rescanReason is why a shard is scanned although it has a portable index.
type rescanReason int

const (
	outOfDate rescanReason = iota
	otherSettings
	oldLinks
	damagedIndex
)

var rescanTexts = [...]struct{ what, remedy string }{
	outOfDate:     {"is out of date", "run shardfs index again"},
	otherSettings: {"has other keys or labels", "run shardfs index with this mount's shards, [Config.Label] and [Config.LastDot]"},
	oldLinks:      {"is from a release that misread some links", "run shardfs index again"},
	damagedIndex:  {"is damaged", "copy it again, or run shardfs index again"},
}

// borrow gives shard i the section of the first portable index that can replace a scan.
// Failing that, it has the scan keep the checksums of the first index that matches the shard.
func (b *builder) borrow(ctx context.Context, i int) error {
	plan := &b.plans[i]
	entries := portable.Entries(b.opts.Listings(i), b.Shards[i].Offset)
	if len(entries) > 0 {
		plan.entry = entries[0]
	}
	for _, e := range entries {
		if e.Replaced {
			continue
		}
		matches, err := b.matchesShard(ctx, e, i)
		if err != nil {
			return fmt.Errorf("shard %s: %w", b.Shards[i].Location, err)
		}
		if !matches {
			continue
		}
		if err := e.File.Fetch(ctx, e.Section); err != nil {
			return fmt.Errorf("its part of index %s cannot be fetched, or that has been replaced: %w", e.File.Path, err)
		}
		reason, usable := b.canReplaceScan(e, i)
		if usable {
			// The version is not the shard's own. The section was never compared with the
			// whole shard, so it must not pass for a scan once the portable index is gone.
			*plan = shardPlan{version: e.Section.ID, reusable: reusableSection{file: e.File, row: e.Row}, entry: e, borrowed: true}
			return nil
		}
		if !plan.keepsChecksums {
			version := xxh3.HashSeed(fmt.Append(nil, plan.version), e.Section.ID)
			*plan = shardPlan{version: version, entry: e, keepsChecksums: true, rescanReason: reason}
		}
	}
	return nil
}

// matchesShard compares a shard's size and probes with its entry. That finds members added
// or dropped at the end. Of a remote shard it compares the size alone, and leaves
// the rest to the reads of its members.
func (b *builder) matchesShard(ctx context.Context, e *portable.Entry, i int) (bool, error) {
	sameSize := b.Shards[i].Size == e.Size
	if !sameSize || b.Shards[i].Remote {
		return sameSize, nil
	}
	r, err := b.Open(ctx, i)
	if err != nil {
		return false, err
	}
	defer r.Close()
	return portable.MatchAll(r, e.Probes[:])
}

// canReplaceScan reports whether an entry's section is what a scan of the undamaged shard would give.
func (b *builder) canReplaceScan(e *portable.Entry, i int) (whyNot rescanReason, ok bool) {
	switch {
	case !b.hasKeysAndLabels(e.Shard, i), b.Checksums && e.LacksExtras():
		return otherSettings, false
	case e.MayHaveWrongLinks():
		return oldLinks, false
	}
	return 0, true
}

// currentPortable returns a portable index that can be used as it is, or nil.
func (b *builder) currentPortable() *file.File {
	if len(b.Shards) == 0 {
		return nil
	}
	for _, l := range b.opts.Listings(0) {
		f := l.Index.File
		hasBorrowedSection := func(i int) bool {
			return b.plans[i].borrowed && b.plans[i].entry.Section.ID == f.Shards[i].Section.ID
		}
		if !l.Replaced && f.IsWhole() && b.isDescribedBy(f, hasBorrowedSection) {
			return f
		}
	}
	return nil
}

// changedInPlace reports whether a new scan has the headers of the index that it
// replaces, but other checksums. Damage looks like that.
func (b *builder) changedInPlace(scanned *scan.Result, i int) (changed bool) {
	now := &scanned.Info
	was := b.plans[i].entry
	if was == nil || !was.Replaced || was.Revision == 1 || was.LabelField != now.LabelField || !b.hasKeysAndLabels(was.Shard, i) {
		return false
	}
	if was.Revision < 3 && (now.Warnings.Has(warning.DanglingLink) || was.MayHaveWrongLinks()) {
		return false // its section differs in any case
	}
	if was.Size != now.Size || was.Probes != now.Probes || was.Digest != now.Digest || was.Section.ID == now.Section.ID {
		return false
	}
	_ = table.Guard(func() { // a damaged index shows nothing
		changed = was.File.Section(was.Row).DataDigest(now.MaxContent()) != scanned.Section().DataDigest(now.MaxContent())
	})
	return changed
}

// reportPortables says where a portable index has not been used as it is.
func (b *builder) reportPortables() {
	if b.Checksums {
		b.reportReindexing()
		return
	}
	explained := b.warnOfScans()
	b.warnOfUnused(explained)
}

// A shardTally counts some shards, and keeps the first with the index that it concerns.
type shardTally struct {
	count        int
	first, index string
}

func (t *shardTally) add(shard string, index *file.File) {
	if t.count == 0 {
		t.first = shard
		t.index = index.Path
	}
	t.count++
}

func (b *builder) reportReindexing() {
	var kept, changed shardTally
	for i, plan := range b.plans {
		if plan.borrowed || plan.keepsChecksums {
			kept.add(b.Shards[i].Name, plan.entry.File)
		}
		if plan.changedInPlace {
			changed.add(b.Shards[i].Name, plan.entry.File)
		}
	}
	if kept.count > 0 {
		b.Log.Info(fmt.Sprintf("%d of %d shards keep the checksums of their own directory's index (first: %s, from %s); "+
			"if you have changed one, index that directory first", kept.count, len(b.Shards), kept.first, kept.index))
	}
	if changed.count > 0 {
		b.Log.Warn(fmt.Sprintf("%d of %d shards have the headers that %s lists, but other data (first: %s); "+
			"the new index takes them as they are, so if they were not changed on purpose, restore them and run shardfs index again",
			changed.count, len(b.Shards), changed.index, changed.first))
	}
}

// warnOfScans warns of the shards that were scanned despite a portable index, and returns
// the indexes that those warnings cover.
func (b *builder) warnOfScans() map[*file.File]bool {
	covered := map[*file.File]bool{}
	for reason, text := range rescanTexts {
		var scanned shardTally
		for i, plan := range b.plans {
			if plan.borrowed || plan.skipped != nil || plan.rescanReason != rescanReason(reason) {
				continue
			}
			listings := b.opts.Listings(i)
			if len(listings) == 0 {
				continue
			}
			index := listings[0].Index.File
			if plan.entry != nil {
				index = plan.entry.File
			}
			covered[index] = true
			scanned.add(b.Shards[i].Name, index)
		}
		if scanned.count > 0 {
			b.Log.Warn(fmt.Sprintf("%s %s for %d of %d shards (first: %s), which were scanned instead; %s",
				scanned.index, text.what, scanned.count, len(b.Shards), scanned.first, text.remedy))
		}
	}
	return covered
}

// warnOfUnused warns of the indexes that agree with no section in use, unless they are explained already.
func (b *builder) warnOfUnused(explained map[*file.File]bool) {
	var unused []*file.File
	for i, plan := range b.plans {
		listings := b.opts.Listings(i)
		for _, e := range portable.Entries(listings, b.Shards[i].Offset) {
			// One with other keys or labels may well serve another mount.
			if plan.skipped != nil || e.Section.ID == plan.entry.Section.ID || !b.hasKeysAndLabels(e.Shard, i) {
				explained[e.File] = true
			}
		}
		for _, l := range listings {
			_, seen := explained[l.Index.File]
			if !seen {
				explained[l.Index.File] = false
				unused = append(unused, l.Index.File)
			}
		}
	}
	unused = slices.DeleteFunc(unused, func(f *file.File) bool { return explained[f] })
	if len(unused) == 0 {
		return
	}
	name := unused[0].Path
	if len(unused) > 1 {
		name += fmt.Sprintf(" (and %d more)", len(unused)-1)
	}
	b.Log.Warn(name + " is not used: it lists none of these shards, or lists them otherwise than the index that is used; " +
		"run shardfs index on its directory again, or remove it")
}
