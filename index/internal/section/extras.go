package section

// This file holds what extracting a tar needs besides its files: its directories, and its links as they were stored.

import (
	"iter"
	"sort"

	"shardfs/index/internal/names"
	"shardfs/index/internal/table"
)

// Columns of extras.
const (
	colExtraKind = iota
	colExtraMember
	colExtraTextAt
	colExtraTextSize
	colExtraMode
	colExtraModTime
	extraColumns
)

// An ExtraKind says what an Extra is.
type ExtraKind uint8

// These numbers are stored.
const (
	Directory ExtraKind = iota
	SymbolicLink
	HardLink        // to an earlier member of its shard
	OutsideHardLink // to a path that no earlier member of its shard has
)

// An Extra is a directory or a link of a tar.
type Extra struct {
	Text    string // a directory's path, which is empty for the root, or a link's target
	ModTime int64
	Member  uint32 // the link's own number, or how many members come before the directory
	Mode    uint16
	Kind    ExtraKind
}

func (s *Section) extra(i uint64) Extra {
	row := s.extras.Row(i)
	table.Require(row.Get(colExtraTextSize) <= names.MaxPathSize, errImpossibleSize)
	return Extra{
		Text:    s.text.Text(row.Get(colExtraTextAt), row.Get(colExtraTextSize)),
		ModTime: UnpackTime(row.Get(colExtraModTime)),
		Member:  uint32(row.Get(colExtraMember)),
		Mode:    uint16(row.Get(colExtraMode)),
		Kind:    ExtraKind(row.Get(colExtraKind)),
	}
}

// Directories yields the directories that the tar lists, in its order.
func (s *Section) Directories() iter.Seq[Extra] {
	return func(yield func(Extra) bool) {
		for i := range s.extras.Len() {
			if e := s.extra(i); e.Kind == Directory && !yield(e) {
				return
			}
		}
	}
}

// Link returns the Extra of a member that has the flag FromLink.
func (s *Section) Link(member uint64) Extra {
	// It is the last extra with this number, since directories come before the member that they count up to.
	after := sort.Search(int(s.extras.Len()), func(i int) bool { return s.extras.Row(uint64(i)).Get(colExtraMember) > member })
	e := s.extra(uint64(after) - 1)
	table.Require(uint64(e.Member) == member && e.Kind != Directory, errBadStructure)
	return e
}

type extraRow struct {
	Extra
	textAt uint64
}

// AddExtra appends a directory, or describes the link that is going to be added next.
func (w *Writer) AddExtra(e Extra) {
	e.Member = uint32(w.members.Len())
	e.Text = w.arena.String(e.Text)
	w.extras.Append(extraRow{e, w.addText(e.Text)})
}

func (e *extraRow) fill(row []uint64) {
	row[colExtraKind] = uint64(e.Kind)
	row[colExtraMember] = uint64(e.Member)
	row[colExtraTextAt] = e.textAt
	row[colExtraTextSize] = uint64(len(e.Text))
	row[colExtraMode] = uint64(e.Mode)
	row[colExtraModTime] = PackTime(e.ModTime)
}
