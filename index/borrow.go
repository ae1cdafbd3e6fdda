package index

import (
	"context"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
)

// This file decides what a build takes from portable indexes, and warns of the rest.

// A Listing is a portable index that may describe a shard.
type Listing struct {
	Index *Portable

	// Name is what the index calls the shard, or the tar that it is nested in.
	Name string

	// Replaced says that the index is being written anew. It then stands in for no
	// scan, and only shows shards that have been cut or changed.
	Replaced bool
}

// listings returns the Listings of each shard.
func (cfg *Config) listings() func(i int) []Listing {
	switch {
	case cfg.Listings != nil:
		return cfg.Listings
	case cfg.Portable == nil || len(cfg.Shards) == 0:
		return func(int) []Listing { return nil }
	}
	prefix := cfg.Portable.prefixOf(cfg.Shards)
	return func(i int) []Listing {
		return []Listing{{Index: cfg.Portable, Name: prefix + cfg.Shards[i].fileName(), Replaced: cfg.Checksums}}
	}
}

// A listed is a shard's row in a portable index.
type listed struct {
	*shardInfo
	Listing
	row int
}

// rowsOf returns a shard's rows in those of its listings that have one.
func rowsOf(shard Shard, listings []Listing) (rows []*listed) {
	for _, l := range listings {
		row, ok := l.Index.find(l.Name, shard.Offset)
		if ok {
			rows = append(rows, &listed{&l.Index.file.shards[row], l, row})
		}
	}
	return rows
}

// A shortfall is why a shard is scanned although it has a portable index.
type shortfall struct{ what, remedy string }

var (
	outOfDate   = shortfall{"is out of date", "run shardfs index again"}
	otherLayout = shortfall{"has other keys or labels", "run shardfs index with this mount's shards, [Config.Label] and [Config.LastDot]"}
	oldLinks    = shortfall{"is from a release that misread some links", "run shardfs index again"}
	brokenIndex = shortfall{"is damaged", "copy it again, or run shardfs index again"}
)

// borrow gives each shard the section of the first portable index that can stand in for
// a scan. Failing that, it gives the scan the checksums of the first that fits the shard.
func (b *build) borrow(ctx context.Context) error {
	return eachShard(ctx, len(b.donors), func(ctx context.Context, i int) error {
		d := &b.donors[i]
		d.shortfall = outOfDate
		rows := rowsOf(b.cfg.Shards[i], b.listings(i))
		if len(rows) > 0 {
			d.was = rows[0]
		}
		for _, l := range rows {
			if l.Replaced {
				continue
			}
			ok, err := b.fits(ctx, i, l.shardInfo)
			if err != nil {
				return fmt.Errorf("shard %s: %w", b.cfg.Shards[i].Location, err)
			}
			if !ok {
				continue
			}
			why, usable := b.standsIn(l, i)
			if usable {
				// Not the shard's own version: the section was never compared with
				// all of it, so it must not pass for a scan once the index is gone.
				*d = donor{file: l.Index.file, shard: l.row, version: l.section.id, was: l, borrowed: true}
				return nil
			}
			if d.sumsFrom == nil {
				version := xxh3.HashSeed(fmt.Append(nil, d.version), l.section.id)
				*d = donor{version: version, was: l, sumsFrom: l, shortfall: why}
			}
		}
		return nil
	})
}

// standsIn reports whether a section is what a scan of a sound shard would give.
func (b *build) standsIn(l *listed, i int) (shortfall, bool) {
	switch {
	case !b.serves(l.shardInfo, i), b.cfg.Checksums && l.revision == 1:
		return otherLayout, false
	case l.Index.file.mayHaveWrongLinks(l.row):
		return oldLinks, false
	}
	return shortfall{}, true
}

// fits compares a shard's size and probes with the index. That finds members added
// or dropped at the end. Of a remote shard it compares the size alone, and leaves
// the rest to the reads of its members.
func (b *build) fits(ctx context.Context, i int, info *shardInfo) (bool, error) {
	sameSize := uint64(b.cfg.Shards[i].Size) == info.size
	if !sameSize || b.cfg.Shards[i].Remote {
		return sameSize, nil
	}
	r, err := b.cfg.Open(ctx, i)
	if err != nil {
		return false, err
	}
	defer r.Close()
	return matchAll(r, info.probes[:])
}

// wholePortable returns a portable index that can be used as it is, or nil.
func (b *build) wholePortable() *file {
	if len(b.donors) == 0 {
		return nil
	}
	for _, l := range b.listings(0) {
		f := l.Index.file
		hasBorrowedSection := func(i int) bool {
			return b.donors[i].borrowed && b.donors[i].was.section.id == f.shards[i].section.id
		}
		if !l.Replaced && b.describedBy(f, hasBorrowedSection) {
			return f
		}
	}
	return nil
}

// earlierSums holds the checksums of a portable index by the offset of the data that they
// cover. A scan that keeps them does not vouch for bytes that have changed since.
type earlierSums map[int64]memberSums

type memberSums struct {
	stored       int64
	headerBlocks uint32
	chunks       []uint32
}

// sums returns nil if the index is damaged.
func (l *listed) sums() earlierSums {
	sums := earlierSums{}
	damage := guard(func() {
		s := l.Index.file.section(l.row)
		for n := range s.members.Len() {
			row := s.members.Row(n)
			if w := witness(row); w.size > 0 {
				sums[int64(w.off+w.size)] = memberSums{0, uint32(w.size / blockSize), []uint32{uint32(w.sum)}}
			}
			if row.Get(colFlags)&flagSymlink != 0 {
				continue
			}
			m := memberSums{stored: storedSize(row), headerBlocks: uint32(row.Get(colHeaderSize))}
			for i := range chunkCount(m.stored) {
				m.chunks = append(m.chunks, uint32(s.chunk(row, i).sum))
			}
			sums[int64(row.Get(colOffset))] = m
		}
	})
	if damage != nil {
		return nil
	}
	return sums
}

// reuseSums gives content its earlier checksums, and reports whether it has any.
func (s *scan) reuseSums(c *content) bool {
	m, ok := s.earlier[c.offset]
	if !ok || m.stored != c.stored {
		return false
	}
	c.headerBlocks = m.headerBlocks
	c.sum = m.chunks[0]
	if len(m.chunks) > 1 {
		c.moreSums = uint64(len(s.draft.sums))
		s.draft.sums = append(s.draft.sums, m.chunks[1:]...)
	}
	return true
}

// changedInPlace reports whether a new scan has the headers of the index that it
// replaces, but other checksums. Damage looks like that.
func (b *build) changedInPlace(now *shardInfo, i int) bool {
	was := b.donors[i].was
	if was == nil || !was.Replaced || was.revision == 1 || was.field != now.field || !b.serves(was.shardInfo, i) {
		return false
	}
	if was.revision < 3 && (now.notes[noteDanglingLink].count > 0 || was.Index.file.mayHaveWrongLinks(was.row)) {
		return false // its section differs in any case
	}
	return was.size == now.size && was.probes == now.probes && was.digest == now.digest && was.section.id != now.section.id
}

// reportPortables says where a portable index has not been used as it is.
func (b *build) reportPortables() {
	if b.cfg.Checksums {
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

func (t *shardTally) add(shard Shard, index *Portable) {
	if t.count == 0 {
		t.first = shard.Name
		t.index = index.file.path
	}
	t.count++
}

func (b *build) reportReindexing() {
	var kept, changed shardTally
	for i, d := range b.donors {
		if d.borrowed || d.sumsFrom != nil {
			kept.add(b.cfg.Shards[i], d.was.Index)
		}
		if d.changed {
			changed.add(b.cfg.Shards[i], d.was.Index)
		}
	}
	if kept.count > 0 {
		b.cfg.Log.Info(fmt.Sprintf("%d of %d shards keep the checksums of their own directory's index (first: %s, from %s); "+
			"if you have changed one, index that directory first", kept.count, len(b.donors), kept.first, kept.index))
	}
	if changed.count > 0 {
		b.cfg.Log.Warn(fmt.Sprintf("%d of %d shards have the headers that %s lists, but other data (first: %s); the new index takes them as they are, "+
			"so if they were not changed on purpose, restore them and run shardfs index again", changed.count, len(b.donors), changed.index, changed.first))
	}
}

// warnOfScans tells of the shards that were scanned despite a portable index, and returns
// the indexes that it has blamed.
func (b *build) warnOfScans() map[*Portable]bool {
	blamed := map[*Portable]bool{}
	for _, why := range []shortfall{outOfDate, otherLayout, oldLinks, brokenIndex} {
		var scanned shardTally
		for i, d := range b.donors {
			if d.borrowed || d.skipped != nil || d.shortfall != why {
				continue
			}
			listings := b.listings(i)
			if len(listings) == 0 {
				continue
			}
			index := listings[0].Index
			if d.was != nil {
				index = d.was.Index
			}
			blamed[index] = true
			scanned.add(b.cfg.Shards[i], index)
		}
		if scanned.count > 0 {
			b.cfg.Log.Warn(fmt.Sprintf("%s %s for %d of %d shards (first: %s), which were scanned instead; %s",
				scanned.index, why.what, scanned.count, len(b.donors), scanned.first, why.remedy))
		}
	}
	return blamed
}

// warnOfUnused tells of the indexes that agree with no section in use.
func (b *build) warnOfUnused(explained map[*Portable]bool) {
	var unused []*Portable
	for i, d := range b.donors {
		listings := b.listings(i)
		for _, l := range rowsOf(b.cfg.Shards[i], listings) {
			// One with other keys or labels may well serve another mount.
			if d.skipped != nil || l.section.id == d.was.section.id || !b.serves(l.shardInfo, i) {
				explained[l.Index] = true
			}
		}
		for _, l := range listings {
			if _, seen := explained[l.Index]; !seen {
				explained[l.Index] = false
				unused = append(unused, l.Index)
			}
		}
	}
	unused = slices.DeleteFunc(unused, func(p *Portable) bool { return explained[p] })
	if len(unused) == 0 {
		return
	}
	name := unused[0].file.path
	if len(unused) > 1 {
		name += fmt.Sprintf(" (and %d more)", len(unused)-1)
	}
	b.cfg.Log.Warn(name + " is not used: it lists none of these shards, or lists them otherwise than the index that is used; " +
		"run shardfs index on its directory again, or remove it")
}
