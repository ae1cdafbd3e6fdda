package memberlist

import (
	"iter"
	"path"

	"shardfs/index/internal/names"
	"shardfs/index/internal/warning"
)

// sampleEnds holds the first and last entry of the newest sample with some key.
type sampleEnds struct{ first, last int32 }

// groupSamples chains the members of each sample, once links have been resolved.
func (l *List) groupSamples() {
	samples := make(map[string]sampleEnds, len(l.entries)/2)
	for i := range int32(len(l.entries)) {
		e := &l.entries[i]
		e.first = i
		e.occurrence = 1
		if e.previous != noEntry && !l.entries[e.previous].InSample {
			replaced := &l.entries[e.previous]
			replaced.replaced = true
			l.Warnings.AddPath(warning.FileReplaced, e.Path)
			e.previous = replaced.previous
		}
		if e.InSample {
			l.joinSample(i, samples)
		} else if e.previous != noEntry {
			l.linkRepeatsMember = true
		}
	}
}

// joinSample adds an entry to the newest sample with its key, or starts another.
func (l *List) joinSample(i int32, samples map[string]sampleEnds) {
	e := &l.entries[i]
	key := e.Dot.KeyPath(e.Path)
	newest, known := samples[key]
	switch {
	case e.previous != noEntry && l.entries[e.previous].first == newest.first: // the sample has this name already
		e.occurrence = l.entries[newest.first].occurrence + 1
		l.Warnings.AddPath(warning.MemberRepeats, e.Path)
	case known:
		e.first = newest.first
		l.entries[newest.last].next = i
	}
	samples[key] = sampleEnds{e.first, i}
}

// sampleEntries yields the entries of the sample that starts at first.
func (l *List) sampleEntries(first int) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		e := &l.entries[first]
		for yield(e) && e.next != 0 {
			e = &l.entries[e.next]
		}
	}
}

// markRepeats gives a ~N mark to repeated samples, and to any name that is still taken. A
// sample is always renamed whole, so that its members keep one key.
func (l *List) markRepeats() {
	if !l.Warnings.Has(warning.MemberRepeats) && !l.linkRepeatsMember && !l.mayCollide() {
		return
	}
	taken := map[string]bool{}
	for i := range l.entries {
		first := &l.entries[i]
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
		for e := range l.sampleEntries(i) {
			e.Path = e.Dot.WithMark(e.Path, mark)
			e.markSize = uint8(len(mark))
		}
	}
}

// reserveNames takes the names that a sample would have with this mark, if all are free.
func (l *List) reserveNames(first int, mark string, taken map[string]bool) bool {
	dot := l.entries[first].Dot
	id := dot.WithMark(l.entries[first].Path, mark)
	if l.entries[first].InSample {
		id = dot.KeyPath(id) + "/" // no file's path looks like this
	}
	if taken[id] {
		return false
	}
	for e := range l.sampleEntries(first) {
		p := dot.WithMark(e.Path, mark)
		// In samples/, a member stands in the directory of its key.
		if taken[p] || l.dirs[p] || e.InSample && l.dirs[id+path.Base(p)] {
			return false
		}
	}
	taken[id] = true
	for e := range l.sampleEntries(first) {
		taken[dot.WithMark(e.Path, mark)] = true
	}
	return true
}

// mayCollide is a quick test for a directory that has a member's name. It is true
// whenever reserveNames could find one, and sometimes when it could not.
func (l *List) mayCollide() bool {
	for dir := range l.dirs {
		key, name := names.Split(dir)
		_, inTree := l.byPath[dir]
		_, inSamples := l.byPath[path.Join(path.Dir(key), name)]
		if inTree || inSamples {
			return true
		}
	}
	return false
}
