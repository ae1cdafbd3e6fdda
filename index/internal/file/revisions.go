package file

// This file hides the differences between revisions of a section. What an earlier revision did
// not store is worked out from its members.

import (
	"path"
	"slices"
	"strings"

	"shardfs/index/internal/loaders"
	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
)

// LacksExtras reports whether the shard is an archive whose section does not store its empty
// directories, permissions and links to files. Revision 3 added those.
func (s *Shard) LacksExtras() bool { return s.Traits.Archive && s.Revision < 3 }

// InSamples returns how many members belong to a sample, and their bytes.
func (f *File) InSamples() (members, bytes int64) {
	members, bytes = f.Total.Files, f.Total.Bytes
	for i := range f.Shards {
		members -= int64(f.Shards[i].NonSampleMembers)
		bytes -= int64(f.Shards[i].NonSampleBytes)
		if f.Shards[i].Revision > 1 {
			continue
		}
		for _, row := range f.Section(i).Members() {
			if !row.Has(section.InSample) {
				members--
				bytes -= row.Size()
			}
		}
	}
	return members, bytes
}

// StreamedSamples returns how many samples a streaming reader yields from a shard.
func (f *File) StreamedSamples(shard int) int64 {
	counter := loaders.StreamCounter{Samples: f.Shards[shard].StreamedSamples}
	if f.Shards[shard].Revision == 1 {
		s := f.Section(shard)
		for _, row := range s.Members() {
			if row.HeaderChecksum().Size == 0 { // it is no link
				counter.Add(s.Path(row))
			}
		}
	}
	return int64(counter.Samples)
}

// WidsSamples returns how many samples wids finds in a shard, or -1 if it would misread it.
func (f *File) WidsSamples(shard int) int64 {
	info := &f.Shards[shard]
	if info.hasWidsWarning() || !info.IsPlainArchive() {
		return -1
	}
	if info.Revision >= 3 {
		return info.WidsSamples
	}
	const headerNameSize = 100
	arena := scratch.New("")
	defer arena.Close()
	counter := loaders.NewWidsCounter(arena)
	var lastOffset int64
	s := f.Section(shard)
	for _, row := range s.Members() {
		isLink := row.Has(section.Symlink) || row.HeaderChecksum().Size > 0 || row.Offset() <= lastOffset
		if isLink {
			continue
		}
		lastOffset = row.Offset()
		name := s.Path(row)
		counter.Add(name, name[:min(len(name), headerNameSize)], row.Has(section.Sparse))
	}
	return counter.Samples()
}

// NotForWids returns the shards that wids cannot read, unless a warning says so already.
func (c *Catalog) NotForWids() (shards []int) {
	for i := range c.Shards {
		s := &c.Shards[i]
		if !s.hasWidsWarning() && (!s.IsPlainArchive() || s.Revision >= 3 && s.WidsSamples < 0) {
			shards = append(shards, i)
		}
	}
	return shards
}

// hasWidsWarning is true of shards that wids misreads: it stops at the first end marker,
// and a repeated name shifts all its later files.
func (s *Shard) hasWidsWarning() bool {
	return s.Warnings.Has(warning.Concatenated) || s.Warnings.Has(warning.MemberRepeats) || s.Warnings.Has(warning.FileReplaced)
}

// HasUnreadLabels reports whether the first section of revision 1, which holds no labels,
// has a .cls member near its start.
func (f *File) HasUnreadLabels() bool {
	shard := slices.IndexFunc(f.Shards, func(s Shard) bool { return s.Revision == 1 && s.Samples > 0 })
	if shard < 0 {
		return false
	}
	s := f.Section(shard)
	for number := range min(s.Len(), 100) {
		if strings.EqualFold(names.FirstDot.Extension(s.Name(s.Member(number))), "cls") {
			return true
		}
	}
	return false
}

// MayHaveWrongLinks reports whether a section from before format version 3 may differ
// from a new scan. Those versions resolved a hard link to a symlink from the symlink's
// directory, took a hard link to itself for a repeat, and did not write members through
// a linked directory. A section does not say which kind a link was, so this errs on the
// side of true. It does not panic: a damaged section is scanned again when it is used.
func (f *File) MayHaveWrongLinks(shard int) (suspect bool) {
	info := &f.Shards[shard]
	if f.FormatVersion >= 3 || !info.Traits.Archive {
		return false
	}
	has := info.Warnings.Has
	namesRepeat := has(warning.MemberRepeats) || has(warning.FileReplaced) || has(warning.NameTaken)
	_ = table.Guard(func() {
		s := f.Section(shard)
		if info.HasChecksums && !s.HasHeaderChecksums() {
			return // it has no links
		}
		hasLinks, sharedAcrossDirs := surveyLinks(s)
		suspect = sharedAcrossDirs || hasLinks && namesRepeat
	})
	return suspect
}

// surveyLinks reports whether a section has any link, and whether one link may be a
// second name of another that lies in a different directory.
func surveyLinks(s *section.Section) (hasLinks, sharedAcrossDirs bool) {
	type namesOfFile struct {
		count, lastDir uint64
		severalDirs    bool
	}
	byOffset := map[int64]namesOfFile{}
	symlinks := map[string]bool{}
	var targets []string
	for _, row := range s.Members() {
		if row.Has(section.Symlink) {
			p := s.Path(row)
			symlinks[p] = true
			targets = append(targets, path.Join(path.Dir(p), s.LinkTarget(row)))
			continue
		}
		seen := byOffset[row.Offset()]
		seen.severalDirs = seen.severalDirs || seen.count > 0 && seen.lastDir != row.Parent()
		seen.lastDir = row.Parent()
		seen.count++
		byOffset[row.Offset()] = seen
		hasLinks = hasLinks || seen.count > 1 || row.HeaderChecksum().Size > 0
		// It takes three names: a file, a symlink to it, and a hard link to that.
		sharedAcrossDirs = sharedAcrossDirs || seen.count > 2 && seen.severalDirs
	}
	leadsToSymlink := slices.ContainsFunc(targets, func(target string) bool { return symlinks[target] })
	return hasLinks || len(symlinks) > 0, sharedAcrossDirs || leadsToSymlink
}
