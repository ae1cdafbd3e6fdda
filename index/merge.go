package index

import (
	"context"
	"strconv"

	"shardfs/index/internal/table"
)

// merged lays all sections over one another, as files/ shows them. Its rows are
// numbered across the dataset, from each shard's base.
type merged struct {
	parts   table.Table // for each directory of each shard
	renames table.Table // for each member
	slots   table.Table // (merged directory, shown name) to place
}

func openMerged(blob *table.Blob) *merged {
	m := new(merged)
	blob.Tables(&m.parts, &m.renames, &m.slots)
	return m
}

// A merged directory has one part in each shard that has its path. The parts
// are chained in shard order, and the first one stands for them all.
const (
	colFirstShard = iota
	colFirstRef
	colNextShard
	colNextRef
	partColumns
)

type part struct{ first, next place }

// A rename says which marks a name takes in files/: the low bit its shard's
// stem, and the rest a number, counted so that 1 is "~2".
type rename uint64

func (r rename) mark(stem string) string {
	if r&1 == 0 {
		return numberMark(uint64(r>>1) + 1)
	}
	return stemMark(stem) + numberMark(uint64(r>>1)+1)
}

// A merger builds the merged tables.
type merger struct {
	*catalog
	sections []*section
	parts    []part
	renames  []uint32
	names    slotSet

	// Heads by identity: the first to have each in its own shard, and those that
	// were renamed, by the one that they show with.
	firsts, renamed slotSet
}

// merge names the members of the sections in data, which it trusts.
func merge(ctx context.Context, c *catalog, data []byte) (*merger, error) {
	end := c.bases[len(c.shards)]
	m := &merger{
		catalog: c, parts: make([]part, end.dir), renames: make([]uint32, end.member),
		names: newSlotSet(end.member + end.dir), firsts: newSlotSet(end.member),
	}
	for i := range c.shards {
		at := c.shards[i].section
		m.sections = append(m.sections, openSection(table.Open(data[at.off:][:at.size], at.id).Verified(), c.shards[i].revision))
	}
	// Directories go first, because they keep their names over files.
	m.joinDirs()
	for shard := range c.shards {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		m.nameMembers(shard)
	}
	m.firsts, m.renamed = nil, nil
	return m, nil
}

func (m *merger) encode() (blob []byte, id uint64) {
	var b table.Builder
	b.Table(len(m.parts), partColumns, func(i int, row []uint64) {
		p := m.parts[i]
		row[colFirstShard], row[colFirstRef] = uint64(p.first.shard()), uint64(p.first.ref())
		row[colNextShard], row[colNextRef] = uint64(p.next.shard()), uint64(p.next.ref())
	})
	b.Table(len(m.renames), 1, func(i int, row []uint64) { row[0] = uint64(m.renames[i]) })
	m.names.write(&b)
	return b.Finish()
}

func (m *merger) part(shard int, dir uint64) *part { return &m.parts[m.bases[shard].dir+dir] }

func (m *merger) joinDirs() {
	last := make([]place, len(m.parts)) // of each chain, under its first part
	for shard, s := range m.sections {
		for dir := range s.dirs.Len() {
			at := makePlace(shard, makeRef(asDir, dir))
			first := makePlace(0, makeRef(asDir, 0))
			if dir > 0 {
				row := s.dirs.Row(dir)
				parent, name := m.part(shard, row.Get(colParent)).first, s.name(row)
				if first = m.holder(parent, name); first == 0 {
					first = at
					m.names.add(slotHash(uint64(parent), name, false), at)
				}
			}
			m.part(shard, dir).first = first
			tail := &last[m.bases[first.shard()].dir+first.ref().number()]
			if *tail != 0 {
				m.part(tail.shard(), tail.ref().number()).next = at
			}
			*tail = at
		}
	}
}

// describe returns an entry's merged directory, its row and its name in its shard.
func (m *merger) describe(at place) (dir place, row table.Row, name string) {
	s := m.sections[at.shard()]
	row = s.row(at.ref())
	return m.part(at.shard(), row.Get(colParent)).first, row, s.name(row)
}

func (m *merger) markOf(at place) string {
	if at.ref().role() == asDir {
		return ""
	}
	return rename(m.renames[m.bases[at.shard()].member+at.ref().number()]).mark(m.shards[at.shard()].stem)
}

// holder returns what shows under a name in a merged directory, so far.
func (m *merger) holder(dir place, name string) place {
	return m.names.find(slotHash(uint64(dir), name, false), func(at place) bool {
		in, row, own := m.describe(at)
		return in == dir && dotOf(row).withMark(own, m.markOf(at)) == name
	})
}

// An identity is what must not repeat in a directory: the key of a sample, or
// the whole name of a file outside samples.
type identity struct {
	dir    place
	text   string
	sample bool
}

func (id identity) hash() uint64 { return slotHash(uint64(id.dir), id.text, id.sample) }

// identify returns the identity that a head has with the given mark.
func (m *merger) identify(head place, mark string) identity {
	dir, row, name := m.describe(head)
	if row.Get(colFlags)&flagSample != 0 {
		return identity{dir, dotOf(row).keyOf(name) + mark, true}
	}
	return identity{dir, firstDot.withMark(name, mark), false}
}

func (m *merger) first(id identity) place {
	return m.firsts.find(id.hash(), func(at place) bool { return m.identify(at, "") == id })
}

func (m *merger) nameMembers(shard int) {
	s := m.sections[shard]
	for number := range s.members.Len() {
		if flags := s.members.Row(number).Get(colFlags); flags&flagSample == 0 || flags&flagHead != 0 {
			m.nameSample(makePlace(shard, makeRef(asSample, number)))
		}
	}
}

// nameSample finds names for a sample, or for one file outside samples.
func (m *merger) nameSample(head place) {
	shard, s := head.shard(), m.sections[head.shard()]
	example := func() string { return strconv.Quote(s.path(s.row(head.ref()))) + " in " + m.shards[shard].name }

	var r rename
	id := m.identify(head, "")
	switch {
	case m.first(id) == 0:
		m.firsts.add(id.hash(), head)
	case id.sample:
		r = 1
		m.notes.add(noteKeyRepeats, example)
	default:
		r = 1
		m.notes.add(noteFileRepeats, example)
	}
	mark := r.mark(m.shards[shard].stem)
	for !m.isFree(head, id, mark) {
		r += 2
		mark = r.mark(m.shards[shard].stem)
	}
	if r > 1 {
		m.notes.add(noteNameTaken, example)
	}

	for number, row := range s.group(head.ref().number()) {
		m.renames[m.bases[shard].member+number] = uint32(r)
		m.names.add(slotHash(uint64(id.dir), s.markedName(row, mark), false), makePlace(shard, makeRef(asMember, number)))
	}
	if r != 0 {
		if m.renamed == nil {
			m.renamed = newSlotSet(uint64(len(m.renames)))
		}
		m.renamed.add(m.identify(head, mark).hash(), head)
	}
}

// isFree reports whether the sample at head, whose own identity is id, can show
// with the given mark.
func (m *merger) isFree(head place, id identity, mark string) bool {
	if mark != "" {
		id = m.identify(head, mark)
		if first := m.first(id); first != 0 && m.markOf(first) == "" {
			return false
		}
	}
	if m.renamed != nil && m.renamed.find(id.hash(), func(at place) bool { return m.identify(at, m.markOf(at)) == id }) != 0 {
		return false
	}
	s := m.sections[head.shard()]
	for _, row := range s.group(head.ref().number()) {
		if m.holder(id.dir, s.markedName(row, mark)) != 0 {
			return false
		}
	}
	return true
}
