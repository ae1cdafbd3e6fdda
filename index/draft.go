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
	byPath  map[string]int32    // the newest entry of each path, as the shard names it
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

func newDraft(shardSize int64) *draft {
	return &draft{byPath: map[string]int32{}, samples: map[string]lastSeen{}, units: freeUnits + shardSize}
}

func (d *draft) has(p string) bool {
	_, ok := d.byPath[p]
	return ok
}

func (d *draft) addRuns(runs []run) *runRange {
	d.runs, d.units = append(d.runs, runs...), d.units-int64(len(runs))
	return &runRange{uint64(len(d.runs) - len(runs)), uint64(len(runs))}
}

func (d *draft) add(e entry) error {
	if d.units -= int64(1 + len(e.path)/pathPerUnit); e.link != nil {
		d.units -= int64(len(e.link.target) / pathPerUnit)
	}
	if d.units < 0 || len(d.entries) == maxMembers {
		return errTooMany
	}
	if err := checkPath(e.path); err != nil {
		return err
	}
	i := int32(len(d.entries))
	if e.link != nil {
		e.link.earlier = d.earlierTarget(e.path, e.link)
	}
	previous, repeated := d.byPath[e.path]
	d.byPath[e.path] = i
	e.head, e.repeat = i, 1

	if e.inSample {
		key := e.dot.keyPath(e.path)
		newest, known := d.samples[key]
		switch {
		case repeated && d.entries[previous].head == newest.head:
			e.repeat = d.entries[newest.head].repeat + 1
			d.notes.add(noteMemberRepeats, quoted(e.path))
		case known:
			e.head, d.entries[newest.tail].sibling = newest.head, i
		}
		d.samples[key] = lastSeen{e.head, i}
	} else if repeated {
		d.entries[previous].replaced = true
		d.notes.add(noteFileReplaced, quoted(e.path))
	}
	d.entries = append(d.entries, e)
	return nil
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
func (d *draft) settleNames() error {
	dirs := d.dirPaths()
	if int64(len(dirs)) > d.units || len(dirs) >= maxMembers {
		return errTooMany
	}
	if d.notes[noteMemberRepeats].count == 0 && !d.mayCollide(dirs) {
		return nil
	}
	taken := map[string]bool{}
	for i := range d.entries {
		head := &d.entries[i]
		if int(head.head) != i || head.replaced {
			continue
		}
		wanted := numberMark(uint64(head.repeat))
		mark := wanted
		for n := uint64(2); !d.claim(i, mark, dirs, taken); n++ {
			mark = wanted + numberMark(n)
		}
		if mark != wanted {
			d.notes.add(noteNameTaken, quoted(head.dot.withMark(head.path, wanted)))
		}
		for e := range d.group(i) {
			e.path, e.markSize = e.dot.withMark(e.path, mark), uint8(len(mark))
		}
	}
	return nil
}

// claim takes the names that a sample would have with this mark, if all are free.
func (d *draft) claim(head int, mark string, dirs, taken map[string]bool) bool {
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
		if dirs[p] || e.inSample && dirs[id+path.Base(p)] {
			return false
		}
	}
	taken[id] = true
	return true
}

func (d *draft) dirPaths() map[string]bool {
	dirs, last := map[string]bool{}, ""
	for i := range d.entries {
		dir, _ := splitPath(d.entries[i].path)
		if dir == last || int64(len(dirs)) > d.units {
			continue
		}
		for last = dir; dir != "" && !dirs[dir]; dir, _ = splitPath(dir) {
			dirs[dir] = true
		}
	}
	return dirs
}

// mayCollide is a quick test that is true of every shard in which claim could
// find a directory in the way.
func (d *draft) mayCollide(dirs map[string]bool) bool {
	for dir := range dirs {
		key, name := splitPath(dir)
		_, inTree := d.byPath[dir]
		_, inSamples := d.byPath[path.Join(path.Dir(key), name)]
		if inTree || inSamples {
			return true
		}
	}
	return false
}
