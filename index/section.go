package index

import (
	"io/fs"
	"iter"
	"sync/atomic"

	"shardfs/index/internal/table"
)

// A section is the index of one shard. It depends on that shard's bytes and on no
// other shard, so it can be copied from one index file to another.
type section struct {
	members table.Table // in member order
	dirs    table.Table // parents first; the root is row 0
	slots   table.Table // (directory, name or key) to ref
	sums    table.Table // of the chunks after a member's first
	text    table.Table // names, link targets and labels

	// These are empty in a section of revision 1.
	runs       table.Table // of sparse members
	labels     table.Table // each once
	streamMap  table.Table
	milestones table.Table

	derivedMilestones atomic.Pointer[[]uint32]
}

func openSection(blob *table.Blob, revision uint64) *section {
	s := new(section)
	tables := []*table.Table{&s.members, &s.dirs, &s.slots, &s.sums, &s.text, &s.runs, &s.labels, &s.streamMap, &s.milestones}
	if revision == 1 {
		tables = tables[:5]
	}
	blob.Tables(tables...)
	return s
}

// sectionOf opens a section that has just been scanned or checked.
func sectionOf(data []byte, info *shardInfo) *section {
	return openSection(table.Open(data, info.section.id), info.revision)
}

// Columns that members and dirs share. Column numbers are stored: add to the end.
const (
	colParent = iota // a row of dirs
	colNext          // ref of the next entry in the same directory
	colNameAt
	colNameSize
	colFlags
	sharedColumns
)

// Further columns of members.
const (
	colOffset = sharedColumns + iota // of the data in the shard; of a symlink's target in text
	colSize
	colModTime
	colSibling    // distance to the next member of the sample; 0 for the last
	colHeaderSize // blocks of header before the data
	colSum        // of the headers and the first chunk
	colMoreSums   // first row in sums
	colWitnessAt  // the three of a span; see entry
	colWitnessSize
	colWitnessSum
	colLabel      // a labelRef
	colStoredSize // of a member that is sparse or rendered
	colFirstRun
	colRuns
	colMarkSize // of what a repeat has added to its key
	memberColumns
)

// Further columns of dirs.
const (
	colFirst     = sharedColumns + iota // ref of the first entry
	colOwnSample                        // ref of the sample whose key is this directory's path
	dirColumns
)

const (
	flagSample = 1 << iota // a member is in a sample; a directory has samples below it
	flagHead               // the first member of its sample
	flagExecutable
	flagSymlink
	flagJoined // a head whose sample is some directory's colOwnSample
	flagLastDot
	flagSparse
	flagRendered
	flagDangling // a symlink that leads to nothing in its shard
)

func storedSize(row table.Row) int64 {
	if row.Get(colFlags)&(flagSparse|flagRendered) != 0 {
		return int64(row.Get(colStoredSize))
	}
	return int64(row.Get(colSize))
}

func witness(row table.Row) span {
	return span{row.Get(colWitnessAt), row.Get(colWitnessSize), row.Get(colWitnessSum)}
}

// A ref names a row of a section, and says in which role. Zero is none.
type ref uint32

type role uint32

const (
	asMember role = 1 + iota
	asDir
	asSample // the row is the sample's head
)

func makeRef(r role, number uint64) ref { return ref(number<<2) | ref(r) }
func (r ref) role() role                { return role(r & 3) }
func (r ref) number() uint64            { return uint64(r >> 2) }

func (s *section) row(r ref) table.Row {
	if r.role() == asDir {
		return s.dirs.Row(r.number())
	}
	return s.members.Row(r.number())
}

// name returns the last part of an entry's path. It aliases the mapping.
func (s *section) name(row table.Row) string {
	return s.text.Text(row.Get(colNameAt), row.Get(colNameSize))
}

// linkTarget returns the text of a symlink. It aliases the mapping.
func (s *section) linkTarget(row table.Row) string {
	return s.text.Text(row.Get(colOffset), row.Get(colSize))
}

// key returns the last part of the key of a member's sample.
func (s *section) key(row table.Row) string { return dotOf(row).keyOf(s.name(row)) }

// markedName returns an entry's name with a mark.
func (s *section) markedName(row table.Row, mark string) string {
	if mark == "" {
		return s.name(row)
	}
	return dotOf(row).withMark(s.name(row), mark)
}

// find looks in a directory for a sample by its key, or else for a member or
// directory by its name.
func (s *section) find(dir uint64, name string, sample bool) (ref, table.Row) {
	for at := range candidates(&s.slots, slotHash(dir, name, sample)) {
		r := at.ref()
		if (r.role() == asSample) != sample {
			continue
		}
		row := s.row(r)
		if row.Get(colParent) != dir {
			continue
		}
		if sample && s.key(row) == name || !sample && s.name(row) == name {
			return r, row
		}
	}
	return 0, table.Row{}
}

// group yields the numbers and rows of the sample that starts at head.
func (s *section) group(head uint64) iter.Seq2[uint64, table.Row] {
	return func(yield func(uint64, table.Row) bool) {
		for step := uint64(1); step != 0; head += step {
			row := s.members.Row(head)
			if !yield(head, row) {
				return
			}
			step = row.Get(colSibling)
		}
	}
}

// path returns an entry's path within its shard.
func (s *section) path(row table.Row) string {
	return string(append(s.appendDir(make([]byte, 0, 128), row.Get(colParent)), s.name(row)...))
}

func (f *file) memberAttr(shard int, number uint64, row table.Row) Attr {
	flags := row.Get(colFlags)
	a := Attr{
		Node: makeNode(memberNode, shard, number), Mode: 0o444, InSample: flags&flagSample != 0,
		InClass: f.roleOf(shard, number) != 0, Size: int64(row.Get(colSize)), ModTime: unpackTime(row.Get(colModTime)),
	}
	switch {
	case flags&flagSymlink != 0:
		a.Mode = fs.ModeSymlink | 0o777
	case flags&flagExecutable != 0:
		a.Mode = 0o555
	}
	return a
}
