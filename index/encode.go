package index

import (
	"encoding/binary"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/table"
)

// A layout threads a draft's entries into directories, ready to be written.
type layout struct {
	members []laidMember
	dirs    []laidDir
	byPath  map[string]uint64 // of dirs
	text    []byte
}

// laid holds the columns that members and dirs share.
type laid struct {
	parent, nameAt, flags uint64
	name                  string
	next                  ref
}

type laidMember struct {
	laid
	*entry
	siblingIn uint64
}

type laidDir struct {
	laid
	first, last, ownSample ref
}

// encode returns the draft's section, and completes what the catalog says of it.
func (d *draft) encode(info *shardInfo) []byte {
	l := d.layOut()
	info.members, info.dirs, info.newest, info.notes = uint64(len(l.members)), uint64(len(l.dirs)), packTime(0), d.notes
	tars := uint64(0)
	digest, record := xxh3.New(), []byte(nil)
	for i := range l.members {
		m := &l.members[i]
		if t := packTime(m.modTime); i == 0 || t > info.newest {
			info.newest = t
		}
		if m.flags&flagHead != 0 {
			info.samples++
			if strings.HasSuffix(m.path, ".tar") {
				tars++
			}
		}
		if info.bytes += uint64(m.size); !m.inSample {
			info.outsiders, info.outsideBytes = info.outsiders+1, info.outsideBytes+uint64(m.size)
		}
		record = binary.LittleEndian.AppendUint64(append(append(record[:0], m.path...), 0), uint64(m.size))
		_, _ = digest.Write(record) // a hash cannot fail
	}
	info.digest = digest.Sum64()
	if info.members == 0 {
		info.notes[noteEmpty].count++
	} else if info.samples == 0 {
		info.notes[noteNoSamples].count++
	} else if tars > info.members/2 {
		info.notes[noteHoldsTars].count++
	}
	labelAt := make([]uint64, len(d.labels.texts))
	for i, text := range d.labels.texts {
		labelAt[i], l.text = uint64(len(l.text)), append(l.text, text...)
	}

	var b table.Builder
	b.Table(len(l.members), memberColumns, func(i int, row []uint64) { l.members[i].fill(row) })
	b.Table(len(l.dirs), dirColumns, func(i int, row []uint64) { l.dirs[i].fill(row) })
	l.slots(info.samples).write(&b)
	b.Table(len(d.sums), 1, func(i int, row []uint64) { row[0] = uint64(d.sums[i]) })
	b.Text(l.text)
	b.Table(len(d.runs), 3, func(i int, row []uint64) {
		row[0], row[1], row[2] = uint64(d.runs[i].at), uint64(d.runs[i].size), uint64(d.runs[i].storedAt)
	})
	b.Table(len(labelAt), 2, func(i int, row []uint64) { row[0], row[1] = labelAt[i], uint64(len(d.labels.texts[i])) })
	b.Text(d.streamMap)
	heads := milestonesOf(len(l.members), func(i int) bool { return l.members[i].flags&flagHead != 0 })
	b.Table(len(heads), 1, func(i int, row []uint64) { row[0] = uint64(heads[i]) })
	data, id := b.Finish()
	info.section = extent{size: uint64(len(data)), id: id}
	return data
}

func (d *draft) layOut() *layout {
	l := &layout{
		members: make([]laidMember, 0, len(d.entries)),
		dirs:    make([]laidDir, 1),
		byPath:  map[string]uint64{"": 0},
	}
	numbers := make([]uint64, len(d.entries))
	for i := range d.entries {
		if e := &d.entries[i]; !e.replaced {
			numbers[i] = uint64(len(l.members))
			l.addMember(e, int(e.head) == i)
		}
	}
	for i := range l.members {
		m := &l.members[i]
		if m.sibling != 0 {
			m.siblingIn = numbers[m.sibling] - uint64(i)
		}
		if m.flags&flagHead == 0 || len(l.dirs) == 1 {
			continue
		}
		if dir, ok := l.byPath[m.dot.keyPath(m.path)]; ok && l.dirs[dir].flags&flagSample != 0 {
			l.dirs[dir].ownSample = makeRef(asSample, uint64(i))
			m.flags |= flagJoined
		}
	}
	return l
}

func (l *layout) addMember(e *entry, head bool) {
	m := laidMember{entry: e, laid: l.enter(e.path, func() ref { return makeRef(asMember, uint64(len(l.members))) })}
	if e.inSample {
		m.flags |= flagSample
		if head {
			m.flags |= flagHead
		}
		for dir := &l.dirs[m.parent]; dir.flags&flagSample == 0; dir = &l.dirs[dir.parent] {
			dir.flags |= flagSample
		}
	}
	if e.link != nil && e.link.stays {
		target := e.link.shownTarget(e.path)
		e.content = content{offset: int64(len(l.text)), size: int64(len(target)), modTime: e.modTime}
		l.text = append(l.text, target...)
		m.flags |= flagSymlink | flagIf(e.link.dangles, flagDangling)
	}
	m.flags |= flagIf(e.executable, flagExecutable) | flagIf(e.dot == lastDot, flagLastDot) |
		flagIf(e.runs != nil && !e.rendered, flagSparse) | flagIf(e.rendered, flagRendered)
	l.members = append(l.members, m)
}

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

// enter puts a new entry last in its directory, which it makes if need be. The
// entry's ref is asked for after that, since making directories moves it.
func (l *layout) enter(p string, newRef func() ref) laid {
	dirPath, name := splitPath(p)
	parent, ok := l.byPath[dirPath]
	if !ok {
		made := l.enter(dirPath, func() ref { return makeRef(asDir, uint64(len(l.dirs))) })
		parent = uint64(len(l.dirs))
		l.byPath[dirPath], l.dirs = parent, append(l.dirs, laidDir{laid: made})
	}
	dir, r := &l.dirs[parent], newRef()
	switch dir.last.role() {
	case asMember:
		l.members[dir.last.number()].next = r
	case asDir:
		l.dirs[dir.last.number()].next = r
	default:
		dir.first = r
	}
	dir.last = r
	nameAt := uint64(len(l.text))
	l.text = append(l.text, name...)
	return laid{parent: parent, name: name, nameAt: nameAt}
}

func (l *layout) slots(samples uint64) slotSet {
	slots := newSlotSet(uint64(len(l.members)+len(l.dirs)) + samples)
	for i := 1; i < len(l.dirs); i++ {
		slots.add(slotHash(l.dirs[i].parent, l.dirs[i].name, false), place(makeRef(asDir, uint64(i))))
	}
	for i := range l.members {
		m := &l.members[i]
		slots.add(slotHash(m.parent, m.name, false), place(makeRef(asMember, uint64(i))))
		if m.flags&flagHead != 0 {
			slots.add(slotHash(m.parent, m.dot.keyOf(m.name), true), place(makeRef(asSample, uint64(i))))
		}
	}
	return slots
}

func (l *laid) fillShared(row []uint64) {
	row[colParent], row[colNext], row[colFlags] = l.parent, uint64(l.next), l.flags
	row[colNameAt], row[colNameSize] = l.nameAt, uint64(len(l.name))
}

func (d *laidDir) fill(row []uint64) {
	d.fillShared(row)
	row[colFirst], row[colOwnSample] = uint64(d.first), uint64(d.ownSample)
}

func (m *laidMember) fill(row []uint64) {
	m.fillShared(row)
	row[colOffset], row[colSize], row[colModTime] = uint64(m.offset), uint64(m.size), packTime(m.modTime)
	row[colSibling] = m.siblingIn
	row[colHeaderSize], row[colSum], row[colMoreSums] = uint64(m.headerBlocks), uint64(m.sum), m.moreSums
	row[colLabel] = uint64(m.label)
	clear(row[colWitnessAt : colWitnessSum+1])
	clear(row[colStoredSize:])
	row[colMarkSize] = uint64(m.markSize)
	if w := m.witness; w != nil {
		row[colWitnessAt], row[colWitnessSize], row[colWitnessSum] = w.off, w.size, w.sum
	}
	if m.runs != nil {
		row[colStoredSize], row[colFirstRun], row[colRuns] = uint64(m.stored), m.runs.first, m.runs.count
	}
}
