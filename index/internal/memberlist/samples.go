package memberlist

import (
	"iter"
	"path"
	"strings"

	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/warning"
)

// groupSamples chains the members of each sample, once links have been resolved.
func (l *List) groupSamples() {
	arena := l.Arena.Sibling()
	defer arena.Close()
	samePath, sameKey := l.findRepeats(arena)
	for i := range int32(l.entries.Len()) {
		e := l.entry(i)
		e.first = i
		e.occurrence = 1
		e.previous = l.nearest(samePath, i, func(other *Entry) bool { return other.Path == e.Path })
		if e.previous != noEntry && !l.entry(e.previous).InSample {
			replaced := l.entry(e.previous)
			replaced.replaced = true
			l.Warnings.AddPath(warning.FileReplaced, e.Path)
			e.previous = replaced.previous
		}
		if e.InSample {
			key := e.Dot.KeyPath(e.Path)
			l.joinSample(i, l.nearest(sameKey, i, func(other *Entry) bool { return other.Dot.KeyPath(other.Path) == key }))
		} else if e.previous != noEntry {
			l.linkRepeatsMember = true
		}
	}
}

// findRepeats compares the paths of all entries, and the keys of those in samples. It also sets mayCollide.
func (l *List) findRepeats(arena *scratch.Arena) (samePath, sameKey scratch.Earlier) {
	entries := uint64(l.entries.Len())
	dirNames := 2 * uint64(l.dirs.Len())
	paths := scratch.NewRepeats(arena, entries+dirNames)
	keys := scratch.NewRepeats(arena, entries)
	for _, e := range l.entries.All() {
		paths.Add(pathKey(e.Path).Hash())
		if e.InSample {
			keys.Add(pathKey(e.Dot.KeyPath(e.Path)).Hash())
		} else {
			keys.Skip()
		}
	}
	// After the entries come the paths of members that each directory would hide: in the tree, and in samples/.
	for i := range l.dirs.Len() {
		dir, _ := l.dirs.At(i)
		key, name := names.Split(dir.Name)
		paths.Add(dir.Hash())
		paths.Add(pathKey(path.Join(path.Dir(key), name)).Hash())
	}
	samePath = paths.Find()
	for item := entries; item < entries+dirNames; item++ {
		for earlier := range samePath.Than(item) {
			l.mayCollide = l.mayCollide || earlier < entries
			break
		}
	}
	return samePath, keys.Find()
}

// nearest returns the last entry before entry i that has its hash and matches, or noEntry.
func (l *List) nearest(earlier scratch.Earlier, i int32, matches func(*Entry) bool) int32 {
	for other := range earlier.Than(uint64(i)) {
		if matches(l.entry(int32(other))) {
			return int32(other)
		}
	}
	return noEntry
}

// joinSample adds entry i to the sample of the last entry with its key, or starts another.
func (l *List) joinSample(i, lastWithKey int32) {
	e := l.entry(i)
	if lastWithKey != noEntry {
		last := l.entry(lastWithKey)
		hasNameAlready := e.previous != noEntry && l.entry(e.previous).first == last.first
		if !hasNameAlready {
			e.first = last.first
			last.next = i
			return
		}
		e.occurrence = l.entry(last.first).occurrence + 1
		l.Warnings.AddPath(warning.MemberRepeats, e.Path)
	}
	if strings.HasSuffix(e.Path, ".tar") {
		l.tarSamples++
	}
}

// sampleEntries yields the entries of the sample that starts at first.
func (l *List) sampleEntries(first int) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		e := l.entries.At(first)
		for yield(e) && e.next != 0 {
			e = l.entry(e.next)
		}
	}
}

// markRepeats gives a ~N mark to repeated samples, and to any name that is still taken. A
// sample is always renamed whole, so that its members keep one key.
func (l *List) markRepeats() {
	if !l.Warnings.Has(warning.MemberRepeats) && !l.linkRepeatsMember && !l.mayCollide {
		return
	}
	arena := l.Arena.Sibling()
	defer arena.Close()
	taken := scratch.NewMap[struct{}](arena)
	for i, first := range l.entries.All() {
		if int(first.first) != i || first.replaced {
			continue
		}
		wanted := names.NumberMark(uint64(first.occurrence))
		mark := wanted
		for n := uint64(2); !l.reserveNames(i, mark, taken); n++ {
			mark = wanted + names.NumberMark(n)
		}
		if mark != wanted {
			l.Warnings.AddPath(warning.NameTaken, first.Dot.WithMark(first.Path, wanted))
		}
		if mark == "" {
			continue
		}
		for e := range l.sampleEntries(i) {
			e.Path = l.Arena.String(e.Dot.WithMark(e.Path, mark))
			e.markSize = uint8(len(mark))
		}
	}
}

// reserveNames takes the names that a sample would have with this mark, if all are free.
func (l *List) reserveNames(first int, mark string, taken *scratch.Map[struct{}]) bool {
	dot := l.entries.At(first).Dot
	id := dot.WithMark(l.entries.At(first).Path, mark)
	if l.entries.At(first).InSample {
		id = dot.KeyPath(id) + "/" // no file's path looks like this
	}
	if taken.Has(pathKey(id)) {
		return false
	}
	for e := range l.sampleEntries(first) {
		p := dot.WithMark(e.Path, mark)
		// In samples/, a member stands in the directory of its key.
		if taken.Has(pathKey(p)) || l.stateOf(p) == dirWithMembers || e.InSample && l.stateOf(id+path.Base(p)) == dirWithMembers {
			return false
		}
	}
	taken.Add(pathKey(id))
	for e := range l.sampleEntries(first) {
		taken.Add(pathKey(dot.WithMark(e.Path, mark)))
	}
	return true
}
