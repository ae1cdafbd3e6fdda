package index

import (
	"errors"
	"iter"
	"path"
)

// A draft gathers one shard's members into samples and gives each a name of
// its own.
type draft struct {
	entries []entry
	byPath  map[string]int32 // the newest entry of each path

	// dirs has every directory so far, and says whether a member lies below it.
	dirs map[string]bool

	special     map[string]bool // the paths of devices and FIFOs, which are left out
	hasSymlinks bool

	// linkRepeatsMember is set if a link that is in no sample has the path of a sample's member.
	linkRepeatsMember bool

	samples map[string]lastSeen // the newest sample of each key
	sums    []uint32
	runs    []run
	labels  labelSet
	notes   notes
	units   int64 // that are left

	streamMap []byte
}

// An entry is a member that may show as a file.
type entry struct {
	path string
	content
	link *link

	inode    int32 // the first entry of the file that this one is a name of
	previous int32 // the entry that had this path before, or noEntry

	// witness is bytes elsewhere that must be as they were for the entry to be
	// right: a link's own headers, or the checksum of a record.
	witness *span

	// A file outside samples is treated as a sample of one wherever that is
	// simpler: it is its own head and has no sibling.
	head, sibling int32
	repeat        uint32 // in a head: which sample of its key this is, from 1
	inSample      bool
	dot           keyDot
	replaced      bool
	markSize      uint8
}

// content is what a link takes over from its target.
type content struct {
	offset, size, modTime int64
	stored                int64 // differs from size if it is sparse or rendered
	moreSums              uint64
	runs                  *runRange // set if it is sparse or rendered
	sum, headerBlocks     uint32
	label                 labelRef
	executable            bool
	rendered              bool // it is the JSON of the record that is stored
}

type runRange struct{ first, count uint64 }

type lastSeen struct{ head, tail int32 }

// A draft's memory is counted in units, of which a member or a directory takes one,
// and a long path or a run more. Any shard has freeUnits and each of its bytes buys
// another, which keeps a small compressed file from taking all memory.
const (
	freeUnits   = 1 << 18
	pathPerUnit = 64
)

var errTooMany = errors.New("it exceeds the limit on files, directories and their names for a shard of its size; " +
	"pack it as several shards, or without compression")

func (e *entry) isSymlink() bool { return e.link != nil && !e.link.hard }

func newDraft(shardSize int64) *draft {
	return &draft{byPath: map[string]int32{}, dirs: map[string]bool{}, special: map[string]bool{}, units: freeUnits + shardSize}
}

// entryAt returns the newest entry with a path, or noEntry.
func (d *draft) entryAt(p string) int32 {
	i, ok := d.byPath[p]
	if !ok {
		return noEntry
	}
	return i
}

func (d *draft) isDir(p string) bool {
	_, ok := d.dirs[p]
	return ok || p == ""
}

func (d *draft) addRuns(runs []run) *runRange {
	d.runs, d.units = append(d.runs, runs...), d.units-int64(len(runs))
	return &runRange{uint64(len(d.runs) - len(runs)), uint64(len(runs))}
}

// spend takes the units for one path, and fails if there are too few.
func (d *draft) spend(pathSize int) error {
	d.units -= int64(1 + pathSize/pathPerUnit)
	if d.units < 0 || len(d.entries) == maxMembers || len(d.dirs) >= maxMembers {
		return errTooMany
	}
	return nil
}

// addDir records a directory and those above it.
func (d *draft) addDir(dir string, holdsMember bool) {
	for dir != "" {
		held, known := d.dirs[dir]
		if known && (held || !holdsMember) {
			return
		}
		if !known {
			d.units--
		}
		d.dirs[dir] = holdsMember
		dir, _ = splitPath(dir)
	}
}

func (d *draft) add(e entry) error {
	if err := checkPath(e.path); err != nil {
		return err
	}
	e.inode = int32(len(d.entries))
	e.previous = d.entryAt(e.path)
	size := len(e.path)
	if e.link != nil {
		d.bind(&e)
		size += len(e.link.target)
	}
	if e.previous != noEntry && d.entries[e.previous].inode == e.inode {
		return nil // tar was given this name twice, and wrote a hard link to the file itself
	}
	if e.isSymlink() {
		d.hasSymlinks = true
		if !d.dirs[e.path] {
			delete(d.dirs, e.path) // tar replaces an empty directory
		}
	}
	dir, _ := splitPath(e.path)
	d.addDir(dir, true)
	if err := d.spend(size); err != nil {
		return err
	}
	d.byPath[e.path] = int32(len(d.entries))
	d.entries = append(d.entries, e)
	return nil
}

// gatherSamples chains the members of each sample, once links have been resolved.
func (d *draft) gatherSamples() {
	d.samples = make(map[string]lastSeen, len(d.entries)/2)
	for i := range int32(len(d.entries)) {
		e := &d.entries[i]
		e.head = i
		e.repeat = 1
		if e.previous != noEntry && !d.entries[e.previous].inSample {
			replaced := &d.entries[e.previous]
			replaced.replaced = true
			d.notes.add(noteFileReplaced, quoted(e.path))
			e.previous = replaced.previous
		}
		if e.inSample {
			d.joinSample(i)
		} else if e.previous != noEntry {
			d.linkRepeatsMember = true
		}
	}
}

// joinSample adds an entry to the newest sample with its key, or starts another.
func (d *draft) joinSample(i int32) {
	e := &d.entries[i]
	key := e.dot.keyPath(e.path)
	newest, known := d.samples[key]
	switch {
	case e.previous != noEntry && d.entries[e.previous].head == newest.head:
		e.repeat = d.entries[newest.head].repeat + 1
		d.notes.add(noteMemberRepeats, quoted(e.path))
	case known:
		e.head = newest.head
		d.entries[newest.tail].sibling = i
	}
	d.samples[key] = lastSeen{e.head, i}
}

// group yields the entries of the sample that starts at head.
func (d *draft) group(head int) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for e := &d.entries[head]; yield(e) && e.sibling != 0; {
			e = &d.entries[e.sibling]
		}
	}
}

// settleNames marks repeated samples, and whatever then still collides. A
// sample is always renamed whole, so that its members keep one key.
func (d *draft) settleNames() {
	if d.notes[noteMemberRepeats].count == 0 && !d.linkRepeatsMember && !d.mayCollide() {
		return
	}
	taken := map[string]bool{}
	for i := range d.entries {
		head := &d.entries[i]
		if int(head.head) != i || head.replaced {
			continue
		}
		wanted := numberMark(uint64(head.repeat))
		mark := wanted
		for n := uint64(2); !d.claim(i, mark, taken); n++ {
			mark = wanted + numberMark(n)
		}
		if mark != wanted {
			d.notes.add(noteNameTaken, quoted(head.dot.withMark(head.path, wanted)))
		}
		for e := range d.group(i) {
			e.path, e.markSize = e.dot.withMark(e.path, mark), uint8(len(mark))
		}
	}
}

// claim takes the names that a sample would have with this mark, if all are free.
func (d *draft) claim(head int, mark string, taken map[string]bool) bool {
	dot := d.entries[head].dot
	id := dot.withMark(d.entries[head].path, mark)
	if d.entries[head].inSample {
		id = dot.keyPath(id) + "/" // no file's path looks like this
	}
	if taken[id] {
		return false
	}
	for e := range d.group(head) {
		p := dot.withMark(e.path, mark)
		// In samples/, a member stands in the directory of its key.
		if taken[p] || d.dirs[p] || e.inSample && d.dirs[id+path.Base(p)] {
			return false
		}
	}
	taken[id] = true
	for e := range d.group(head) {
		taken[dot.withMark(e.path, mark)] = true
	}
	return true
}

// mayCollide is a quick test that is true of every shard in which claim could
// find a directory in the way.
func (d *draft) mayCollide() bool {
	for dir := range d.dirs {
		key, name := splitPath(dir)
		_, inTree := d.byPath[dir]
		_, inSamples := d.byPath[path.Join(path.Dir(key), name)]
		if inTree || inSamples {
			return true
		}
	}
	return false
}

// isSpecial reports whether the target of a hard link is a device or FIFO.
func (d *draft) isSpecial(target string) bool {
	p, _ := cleanPath(target)
	return d.special[p] && d.entryAt(p) == noEntry
}
