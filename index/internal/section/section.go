// Package section owns the stored index of one shard: the tables of its members, directories
// and samples, and how they are written and read. A section depends on no other shard, so it
// can be copied from one index file to another. The package does not read shards or choose names.
//
// A section is read in place, so strings that it returns alias the mapping, and its methods panic
// with table.Damage. A section may have been downloaded, so they also check whatever could make
// a caller loop for ever or allocate without bound.
package section

import (
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/names"
	"shardfs/index/internal/table"
)

// MaxMembers limits the members of a section, and likewise its directories.
const MaxMembers = 1 << 28

const (
	errImpossibleSize table.Damage = "it has an impossible offset or size"
	errBadStructure   table.Damage = "its entries do not form a tree"
	errWrongCount     table.Damage = "a section does not match the catalog"
)

// Counts describes a section as a whole. The catalog stores it.
type Counts struct {
	Members, Dirs, Samples uint64
	Bytes                  uint64 // in all members
	Digest                 uint64 // of the members' names, sizes and order
	Newest                 int64  // the latest time of a member

	NonSampleMembers, NonSampleBytes uint64
}

// A Section is safe for concurrent use.
type Section struct {
	members table.Table // in member order
	dirs    table.Table // parents first; the root is row 0
	byName  table.Table // a hash table from a directory and a name or key to a ref
	sums    table.Table // of the chunks after a member's first
	text    table.Table // names, link targets and labels

	// These are empty in a section of revision 1.
	runs        table.Table
	labels      table.Table
	streamMap   table.Table
	checkpoints table.Table // see checkpointInterval

	extras table.Table // empty before revision 3

	samples             uint64
	computedCheckpoints atomic.Pointer[[]uint32] // stand in for the table in revision 1
}

// Open reads the headers of a section's tables. The revision is the format version that it was written in.
func Open(blob *table.Blob, revision uint64, counts *Counts) *Section {
	s := &Section{samples: counts.Samples}
	tables := []*table.Table{&s.members, &s.dirs, &s.byName, &s.sums, &s.text, &s.runs, &s.labels, &s.streamMap, &s.checkpoints, &s.extras}
	switch revision {
	case 1:
		tables = tables[:5]
	case 2:
		tables = tables[:9]
	}
	blob.Tables(tables...)
	table.Require(s.members.Len() == counts.Members && s.dirs.Len() == counts.Dirs, errWrongCount)
	table.Require(s.extras.Len() <= 2*MaxMembers, errWrongCount)
	return s
}

// Len returns the number of members.
func (s *Section) Len() uint64 { return s.members.Len() }

// Member returns a member's row.
func (s *Section) Member(number uint64) Row { return Row{s.members.Row(number)} }

// Members yields every member's number and row.
func (s *Section) Members() iter.Seq2[uint64, Row] {
	return func(yield func(uint64, Row) bool) {
		for number := range s.members.Len() {
			if !yield(number, s.Member(number)) {
				return
			}
		}
	}
}

// Dir returns a directory's row.
func (s *Section) Dir(number uint64) Row {
	row := Row{s.dirs.Row(number)}
	table.Require(number == 0 || row.Parent() < number, errBadStructure)
	return row
}

// Row returns the row that a ref names.
func (s *Section) Row(r Ref) Row {
	if r.IsDir() {
		return s.Dir(r.Number())
	}
	return s.Member(r.Number())
}

// OwnSample returns the sample whose key is the directory's own path, or 0. The sample of
// a.jpg is that of the directory a, for example.
func (s *Section) OwnSample(dir uint64) Ref { return Ref(s.dirs.Row(dir).Get(colOwnSample)) }

// Name returns the last part of an entry's path.
func (s *Section) Name(row Row) string {
	size := row.fields.Get(colNameSize)
	table.Require(size <= names.MaxMarkedNameSize, errImpossibleSize)
	return s.text.Text(row.fields.Get(colNameAt), size)
}

// Key returns the last part of the key of a member's sample.
func (s *Section) Key(row Row) string { return row.Dot().Key(s.Name(row)) }

// MarkedName returns a member's name with a mark, which may be empty.
func (s *Section) MarkedName(row Row, mark string) string {
	if mark == "" {
		return s.Name(row)
	}
	return row.Dot().WithMark(s.Name(row), mark)
}

// Path returns an entry's path within its shard. It does not alias the mapping.
func (s *Section) Path(row Row) string {
	dir := s.AppendDirPath(make([]byte, 0, 128), row.Parent())
	return string(append(dir, s.Name(row)...))
}

// AppendDirPath appends a directory's path, with a slash after each name.
func (s *Section) AppendDirPath(out []byte, dir uint64) []byte { return s.appendDirPath(out, dir, 0) }

func (s *Section) appendDirPath(out []byte, dir uint64, depth int) []byte {
	if dir == 0 {
		return out
	}
	table.Require(depth < 2*names.MaxDepth, errBadStructure)
	row := s.Dir(dir)
	out = s.appendDirPath(out, row.Parent(), depth+1)
	out = append(out, s.Name(row)...)
	return append(out, '/')
}

// WithoutMarks takes a member's Path, and returns the path that it has in the shard itself.
func (r Row) WithoutMarks(path string) string {
	keyEnd := uint64(len(r.Dot().KeyPath(path)))
	markSize := r.fields.Get(colMarkSize)
	table.Require(markSize <= keyEnd, errImpossibleSize)
	return path[:keyEnd-markSize] + path[keyEnd:]
}

// LinkTarget returns the text of a symlink.
func (s *Section) LinkTarget(row Row) string {
	return s.text.Text(row.fields.Get(colOffset), row.fields.Get(colSize))
}

// HasLabels reports whether any member holds a label.
func (s *Section) HasLabels() bool { return s.labels.Len() > 0 }

// LabelText returns one of the shard's labels.
func (s *Section) LabelText(number uint64) string {
	row := s.labels.Row(number)
	return s.text.Text(row.Get(0), row.Get(1))
}

// ReadStreamMap copies the map of a compressed shard from an offset, and returns how many bytes it copied.
func (s *Section) ReadStreamMap(p []byte, off uint64) int {
	if off >= s.streamMap.Len() {
		return 0
	}
	return copy(p, s.streamMap.Text(off, min(uint64(len(p)), s.streamMap.Len()-off)))
}

// NameHash is the hash by which all hash tables of the index find a name or a key in a directory.
func NameHash(dir uint64, name string, isKey bool) uint64 {
	seed := dir << 1
	if isKey {
		seed |= 1
	}
	return xxh3.HashStringSeed(name, seed)
}

// Find looks in a directory for a member or a directory. The ref is 0 if there is none.
func (s *Section) Find(dir uint64, name string) (Ref, Row) { return s.find(dir, name, false) }

// FindSample looks in a directory for the sample with a key. The ref is 0 if there is none.
func (s *Section) FindSample(dir uint64, key string) (Ref, Row) { return s.find(dir, key, true) }

func (s *Section) find(dir uint64, name string, isKey bool) (Ref, Row) {
	for value := range s.byName.Candidates(NameHash(dir, name, isKey)) {
		r := Ref(value)
		if r.IsSample() != isKey {
			continue
		}
		row := s.Row(r)
		if row.Parent() != dir {
			continue
		}
		if isKey && s.Key(row) == name || !isKey && s.Name(row) == name {
			return r, row
		}
	}
	return 0, Row{}
}

// Children yields the entries of a directory that follow a given one, or all of them after 0.
func (s *Section) Children(dir uint64, after Ref) iter.Seq2[Ref, Row] {
	return func(yield func(Ref, Row) bool) {
		var next Ref
		var minNameAt uint64
		if after == 0 {
			next = Ref(s.dirs.Row(dir).Get(colFirstEntry))
		} else {
			row := s.Row(after)
			if row.Parent() != dir {
				return
			}
			next = Ref(row.fields.Get(colNext))
			minNameAt = row.fields.Get(colNameAt) + 1
		}
		for next != 0 {
			row := s.Row(next)
			// Names are stored in the order of the listing, so a chain that goes back is a loop.
			nameAt := row.fields.Get(colNameAt)
			inOrder := minNameAt <= nameAt && nameAt <= s.text.Len()
			table.Require(inOrder && row.Parent() == dir && next != DirRef(0), errBadStructure)
			if !yield(next, row) {
				return
			}
			next = Ref(row.fields.Get(colNext))
			minNameAt = nameAt + 1
		}
	}
}

// SampleMembers yields the numbers and rows of a sample's members, from the given one on.
func (s *Section) SampleMembers(number uint64) iter.Seq2[uint64, Row] {
	return func(yield func(uint64, Row) bool) {
		for step := uint64(1); step != 0; number += step {
			row := s.Member(number)
			if !yield(number, row) {
				return
			}
			step = row.NextInSample()
			table.Require(step < MaxMembers, errBadStructure)
		}
	}
}

// MainMember returns the member that stands for a sample: the one whose extension comes first in
// the list, or else the first that is not a label or a caption. If prefixed is set, only the last
// part of an extension need match.
func (s *Section) MainMember(first uint64, extensions []string, prefixed bool) (main uint64, mainRow Row) {
	best := -1
	for number, row := range s.SampleMembers(first) {
		extension := row.Dot().Extension(s.Name(row))
		rank := slices.IndexFunc(extensions, func(want string) bool {
			return strings.EqualFold(extension, want) || prefixed && names.EndsIn(extension, want)
		})
		if rank < 0 {
			rank = len(extensions)
			if names.EndsIn(extension, "cls") || names.EndsIn(extension, "json") || names.EndsIn(extension, "txt") {
				rank++
			}
		}
		if best < 0 || rank < best {
			best = rank
			main, mainRow = number, row
		}
	}
	return main, mainRow
}

// A Cursor reads neighbouring members within one operation. It is faster than the Section's
// methods, because it does not check the same pages again.
type Cursor struct{ members, text table.Cursor }

// Member is like Section.Member.
func (c *Cursor) Member(s *Section, number uint64) Row { return Row{c.members.Row(&s.members, number)} }

// Name is like Section.Name.
func (c *Cursor) Name(s *Section, row Row) string {
	return c.text.Text(&s.text, row.fields.Get(colNameAt), row.fields.Get(colNameSize))
}
