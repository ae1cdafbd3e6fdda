package index

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/table"
)

// classes holds the tree that has a directory for each label.
type classes struct {
	dirs, dirSlots table.Table // a row for each class
	picks, slots   table.Table // a row for each labelled sample, by class
	order          table.Table // the same, in member order
	roles          table.Table // a row for each member
	text           table.Table
}

func openClasses(blob *table.Blob) *classes {
	c := new(classes)
	blob.Tables(&c.dirs, &c.dirSlots, &c.picks, &c.slots, &c.order, &c.roles, &c.text)
	return c
}

const (
	colClassNameAt = iota
	colClassNameSize
	colFirstPick
	colEndPick
	colClassRank // in sorted order, from 1; 0 if all labels are whole numbers
	classColumns
)

const (
	colPickShard = iota
	colPickMember
	colPickRepeat // its ~N mark, less 1
	pickColumns
)

// A row of order starts as one of picks does.
const (
	colClass = colPickRepeat + iota
	colPosition
	orderColumns
)

// A classRole is 0 for a member that no class shows. Otherwise it says how many
// members further on the label is stored.
type classRole uint64

func makeRole(distance int64) classRole { return classRole(distance<<1^distance>>63) + 1 }
func (r classRole) distance() int64     { return int64((r-1)>>1) ^ -int64((r-1)&1) }

// In the slots of classes a place is a row number, made odd so that it is never 0.
func rowPlace(row uint64) place { return place(row<<1 | 1) }
func (p place) row() uint64     { return uint64(p >> 1) }

// maxFlatName is what most filesystems allow, so that a copy of the tree works.
const maxFlatName = 255

// flatName turns a path into one name. One that is too long keeps its extension,
// by which loaders know it.
func flatName(p string) string {
	name := strings.ReplaceAll(p, "/", "~")
	if len(name) <= maxFlatName {
		return name
	}
	extension := path.Ext(p)
	if len(extension) > 32 {
		extension = ""
	}
	return shorten(name, maxFlatName-len(extension)) + extension
}

// shorten cuts a name, and ends it with a hash of the whole.
func shorten(name string, size int) string {
	return fmt.Sprintf("%s-%016x", strings.ToValidUTF8(name[:size-17], ""), xxh3.HashString(name))
}

// unsafeInLabel includes a % that could be taken for one of the escapes.
var unsafeInLabel = regexp.MustCompile(`^\.|[/\x00-\x1f\x7f]|%(?:[01][0-9A-F]|2[5EF]|7F)`)

func escapeLabel(label string) string {
	name := unsafeInLabel.ReplaceAllStringFunc(label, func(unsafe string) string { return fmt.Sprintf("%%%02X%s", unsafe[0], unsafe[1:]) })
	if len(name) > maxFlatName {
		return shorten(name, maxFlatName)
	}
	return name
}

func (f *file) roleOf(shard int, number uint64) classRole {
	if f.classesAt.size == 0 {
		return 0
	}
	return classRole(f.classTables().roles.Row(f.bases[shard].member + number).Get(0))
}

func (c *classes) name(class uint64) string {
	row := c.dirs.Row(class)
	return c.text.Text(row.Get(colClassNameAt), row.Get(colClassNameSize))
}

func (f *file) picked(n uint64) (name string, a Attr) {
	p := f.classTables().picks.Row(n)
	shard, number := int(p.Get(colPickShard)), p.Get(colPickMember)
	s := f.section(shard)
	row := s.members.Row(number)
	mark := f.filesMark(shard, number) + numberMark(p.Get(colPickRepeat)+1)
	return flatName(dotOf(row).withMark(s.path(row), mark)), f.memberAttr(shard, number, row)
}

// rowsOf returns which rows a directory of the tree lists: of classes, or of picks.
func (f *file) rowsOf(dir Node) (first, end uint64) {
	if f.classesAt.size == 0 {
		return 0, 0
	}
	if dir.kind() == classesNode {
		return 0, f.classTables().dirs.Len()
	}
	row := f.classTables().dirs.Row(dir.number())
	return row.Get(colFirstPick), row.Get(colEndPick)
}

func (f *file) classEntry(dir Node, row uint64) (string, Attr) {
	if dir.kind() == classesNode {
		return f.classTables().name(row), f.dirAttr(classNode, 0, row)
	}
	return f.picked(row)
}

func (f *file) lookupClasses(dir Node, name string) Attr {
	first, end := f.rowsOf(dir)
	if first == end {
		return Attr{}
	}
	slots, seed := &f.classTables().dirSlots, uint64(0)
	if dir.kind() == classNode {
		slots, seed = &f.classTables().slots, dir.number()+1
	}
	for at := range candidates(slots, slotHash(seed, name, false)) {
		if first <= at.row() && at.row() < end {
			if found, a := f.classEntry(dir, at.row()); found == name {
				return a
			}
		}
	}
	return Attr{}
}

// listClasses counts entries for its cursor.
func (f *file) listClasses(dir Node, after uint64, emit emitFunc) {
	first, end := f.rowsOf(dir)
	for ; after < end-first; after++ {
		if name, a := f.classEntry(dir, first+after); !emit(name, a, place(after+1)) {
			return
		}
	}
}

// LabelDigest covers which members the classes tree shows, and in which class.
func (x *Index) LabelDigest() uint64 { return x.current.Load().labelSum }

// A Class is one directory of the classes tree.
type Class struct {
	Name    string `json:"name"`
	Samples int64  `json:"samples"`
}

// Classes lists them in the order that they first come up.
func (x *Index) Classes() (all []Class, err error) {
	err = x.read(func(f *file) {
		_, count := f.rowsOf(makeNode(classesNode, 0, 0))
		all = make([]Class, count)
		for n := range count {
			first, end := f.rowsOf(makeNode(classNode, 0, n))
			all[n] = Class{strings.Clone(f.classTables().name(n)), int64(end - first)}
		}
	})
	return all, err
}

// A Labelling says how many samples the classes tree holds.
type Labelling struct {
	Labelled, Unlabelled int64
	Examples             []string // of samples without a label
	Flawed               bool     // some have one that cannot be used

	// NotImages counts the files that ImageFolder would skip for their extension.
	NotImages     int64
	FirstNotImage string

	// Warnings are of use only if the tree is shown.
	Warnings []string

	// Outdated is set if samples have .cls members that a portable index of format
	// version 1 has no record of.
	Outdated bool
}

// Labelling describes the classes tree.
func (x *Index) Labelling() (l Labelling, err error) {
	err = x.read(func(f *file) {
		l = Labelling{Unlabelled: f.sum.Samples, Examples: f.examples, Flawed: f.notes[noteFlawed].count > 0}
		l.NotImages, l.FirstNotImage = int64(f.notes[noteNotImages].count), f.notes[noteNotImages].example
		if f.classesAt.size > 0 {
			l.Labelled, l.Unlabelled = f.sum.Samples-int64(f.unlabelled), int64(f.unlabelled)
		}
		l.Warnings = x.warnings(func(kind noteKind) bool { return slices.Contains(classNotes, kind) })
		i := slices.IndexFunc(f.shards, func(s shardInfo) bool { return s.revision == 1 && s.samples > 0 })
		if i < 0 || x.cfg.Labels.Source != "" {
			return
		}
		for s, n := f.section(i), uint64(0); n < min(s.members.Len(), 100); n++ {
			l.Outdated = l.Outdated || strings.EqualFold(firstDot.extension(s.name(s.members.Row(n))), "cls")
		}
	})
	return l, err
}
