// Package classes owns the tables behind classes/. It gives each sample its label, sorts the
// samples into classes, names the directories and files, and reads all that back. It reads
// no shard: labels that are in members' data were collected during the scan.
package classes

import (
	"iter"
	"strconv"
	"strings"

	"shardfs/index/internal/file"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

// Columns of the table of classes.
const (
	colNameAt = iota
	colNameSize
	colFirstFile
	colEndFile
	colRank // in sorted order, from 1; 0 if all labels are whole numbers
	classColumns
)

// Columns of the table of files.
const (
	colShard = iota
	colMember
	colRepeat // its ~N mark, less 1
	fileColumns
)

// Columns of the table of samples, after colShard and colMember.
const (
	colClass = colRepeat + iota
	colPosition
	sampleColumns
)

const errMalformed table.Damage = "its classes do not match the catalog"

// The hash tables hold row numbers, made odd so that they are never 0.
func slotValue(row uint64) uint64 { return row<<1 | 1 }
func slotRow(value uint64) uint64 { return value >> 1 }

func classHash(name string) uint64              { return section.NameHash(0, name, false) }
func fileHash(class uint64, name string) uint64 { return section.NameHash(class+1, name, false) }

// Tables reads the classes of a file. Its methods panic with table.Damage.
type Tables struct {
	classes, classByName table.Table // a row for each class
	files, fileByName    table.Table // a row for each labelled sample, by class
	samples              table.Table // the same, in member order
	labelDistances       table.Table // a row for each member; see encodeDistance
	text                 table.Table
}

// Open reads the headers of the tables. A file without classes gives empty tables.
func Open(f *file.File) *Tables {
	t := new(Tables)
	if f.Classes.Blob.Size == 0 {
		return t
	}
	f.Blob(f.Classes.Blob).Tables(&t.classes, &t.classByName, &t.files, &t.fileByName, &t.samples, &t.labelDistances, &t.text)
	labelled := uint64(f.Total.Samples) - f.Classes.Unlabelled
	table.Require(t.files.Len() == labelled && t.samples.Len() == labelled && t.classes.Len() <= labelled, errMalformed)
	return t
}

// encodeDistance stores how many members after a main member its label is, which may be negative
// or zero. The result is never 0, which stands for a member that no class shows.
func encodeDistance(distance int64) uint32 { return uint32(distance<<1^distance>>63) + 1 }

// LabelDistance takes a dataset-wide member number, and returns how many members further on its
// label is stored. It reports false if no class shows the member.
func (t *Tables) LabelDistance(member uint64) (int64, bool) {
	stored := t.labelDistances.Row(member).Get(0)
	zigzag := stored - 1
	return int64(zigzag>>1) ^ -int64(zigzag&1), stored != 0
}

// Len returns the number of classes.
func (t *Tables) Len() uint64 { return t.classes.Len() }

// Name returns the name of a class's directory. It aliases the mapping.
func (t *Tables) Name(class uint64) string {
	row := t.classes.Row(class)
	size := row.Get(colNameSize)
	table.Require(0 < size && size <= maxNameSize, errMalformed)
	return t.text.Text(row.Get(colNameAt), size)
}

// AppendNumber appends a class's number in decimal: its label if all labels are whole numbers,
// and otherwise its place in sorted order.
func (t *Tables) AppendNumber(out []byte, class uint64) []byte {
	rank := t.classes.Row(class).Get(colRank)
	if rank != 0 {
		return strconv.AppendUint(out, rank-1, 10)
	}
	name := t.Name(class)
	last := len(name) - 1
	out = append(out, strings.TrimLeft(name[:last], "0")...)
	return append(out, name[last])
}

// Find returns the class whose directory has a name.
func (t *Tables) Find(name string) (class uint64, ok bool) {
	for value := range t.classByName.Candidates(classHash(name)) {
		if t.Name(slotRow(value)) == name {
			return slotRow(value), true
		}
	}
	return 0, false
}

// Files returns the range of file numbers that a class has.
func (t *Tables) Files(class uint64) (first, end uint64) {
	row := t.classes.Row(class)
	first, end = row.Get(colFirstFile), row.Get(colEndFile)
	table.Require(first <= end && end <= t.files.Len(), errMalformed)
	return first, end
}

// A File is the member that a class shows for one sample.
type File struct {
	Shard          int
	Member, Repeat uint64
}

// File returns the file with a number.
func (t *Tables) File(number uint64) File {
	row := t.files.Row(number)
	return File{int(row.Get(colShard)), row.Get(colMember), row.Get(colRepeat)}
}

// FileCandidates yields the files of a class that may have a name.
func (t *Tables) FileCandidates(class uint64, name string) iter.Seq[File] {
	return func(yield func(File) bool) {
		first, end := t.Files(class)
		for value := range t.fileByName.Candidates(fileHash(class, name)) {
			number := slotRow(value)
			if first <= number && number < end && !yield(t.File(number)) {
				return
			}
		}
	}
}

// A Sample is a labelled sample.
type Sample struct {
	Shard    int
	Main     uint64
	Class    uint64
	Position int64 // in the order of ImageFolder
}

// Sample returns the labelled sample with a number, counted in member order.
func (t *Tables) Sample(cursor *table.Cursor, number uint64) Sample {
	row := cursor.Row(&t.samples, number)
	return Sample{int(row.Get(colShard)), row.Get(colMember), row.Get(colClass), int64(row.Get(colPosition))}
}
