// Package portable owns the index that travels with its shards: it finds shards in one by name,
// compares their probes, and writes one. Whether a section can replace a scan is decided by package build.
package portable

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"shardfs/index/internal/file"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

// An Index is an index file with checksums, whose shards can be found by name.
type Index struct {
	File *file.File

	byAddress []int32        // the rows, sorted by address and then by row
	byOuter   map[string]int // the first shard in each outer tar
}

// An address is where a shard starts. The offset is 0 unless the shard is nested.
type address struct {
	file   string
	offset int64
}

// New takes over a file, and closes it if it is not a portable index.
func New(f *file.File) (*Index, error) {
	x := &Index{File: f, byAddress: make([]int32, len(f.Shards)), byOuter: map[string]int{}}
	for row := len(f.Shards) - 1; row >= 0; row-- { // backwards, so that the first of a name wins
		s := &f.Shards[row]
		if !s.HasChecksums {
			f.Close()
			return nil, errors.New("it is a cached index, which has no checksums")
		}
		x.byAddress[row] = int32(row)
		if s.Outer != "" {
			x.byOuter[s.Outer] = row
		}
	}
	slices.SortStableFunc(x.byAddress, func(a, b int32) int { return x.compare(a, x.addressOf(b)) })
	return x, nil
}

func (x *Index) addressOf(row int32) address {
	s := &x.File.Shards[row]
	return address{cmp.Or(s.Outer, s.Name), s.Offset}
}

func (x *Index) compare(row int32, other address) int {
	own := x.addressOf(row)
	return cmp.Or(strings.Compare(own.file, other.file), cmp.Compare(own.offset, other.offset))
}

// Names lists the files that the index describes: its shards, or the tars that they are nested in.
func (x *Index) Names() []string {
	names := []string{}
	seen := map[string]bool{}
	for i := range x.File.Shards {
		name := cmp.Or(x.File.Shards[i].Outer, x.File.Shards[i].Name)
		if !seen[name] {
			seen[name] = true
			names = append(names, name)
		}
	}
	return names
}

// Nested lists the shards inside an outer tar.
func (x *Index) Nested(outer string) (names []string) {
	for i := range x.File.Shards {
		if x.File.Shards[i].Outer == outer {
			names = append(names, x.File.Shards[i].Name)
		}
	}
	return names
}

// Find returns the row of the shard that starts at an offset of the named file.
func (x *Index) Find(name string, offset int64) (row int, ok bool) {
	i, ok := slices.BinarySearchFunc(x.byAddress, address{name, offset}, x.compare)
	if !ok {
		return 0, false
	}
	return int(x.byAddress[i]), true
}

// FirstIn returns the row of the named file, or of the first shard that is nested in it.
func (x *Index) FirstIn(name string) (row int, ok bool) {
	row, ok = x.Find(name, 0)
	if !ok {
		row, ok = x.byOuter[name]
	}
	return row, ok
}

// Describes reports whether r is the named file, going by its probes and the start of its first member.
func (x *Index) Describes(name string, r io.ReaderAt) bool {
	row, ok := x.FirstIn(name)
	if !ok {
		return false
	}
	info := &x.File.Shards[row]
	checksums := slices.Clone(info.Probes[:])
	_ = table.Guard(func() { // if the section is damaged, the probes will do
		if !info.IsPlainArchive() || info.Members == 0 {
			return
		}
		s := x.File.Section(row)
		first := s.Member(0)
		if !first.Has(section.Symlink) {
			checksums = append(checksums, s.Chunk(first, 0))
		}
	})
	ok, _ = MatchAll(io.NewSectionReader(r, info.Offset, info.Size), checksums)
	return ok
}

// MatchAll reports whether a shard's bytes match all the checksums.
func MatchAll(r io.ReaderAt, checksums []section.Checksum) (bool, error) {
	for _, c := range checksums {
		if c.Size == 0 {
			continue
		}
		data := make([]byte, c.Size)
		n, err := r.ReadAt(data, c.Offset)
		if n < len(data) {
			return false, err
		}
		if !c.Matches(data) {
			return false, nil
		}
	}
	return true, nil
}

// Listing is index.Listing, which documents the fields.
type Listing struct {
	Index    *Index
	Name     string
	Replaced bool
}

// An Entry is what a portable index says of one shard.
type Entry struct {
	*file.Shard
	File     *file.File
	Row      int
	Replaced bool // see Listing
}

// Entries returns a shard's entries in those of its listings that have one. The offset is that of a nested shard.
func Entries(listings []Listing, offset int64) (entries []*Entry) {
	for _, l := range listings {
		row, ok := l.Index.Find(l.Name, offset)
		if ok {
			f := l.Index.File
			entries = append(entries, &Entry{&f.Shards[row], f, row, l.Replaced})
		}
	}
	return entries
}

// MayHaveWrongLinks is file.File.MayHaveWrongLinks for the entry's section.
func (e *Entry) MayHaveWrongLinks() bool { return e.File.MayHaveWrongLinks(e.Row) }

// Write makes the file at path from what fill writes, whole or not at all. The temporary name is
// <path>.<8 characters>.tmp, by which pack recognises what an interrupted run left.
func Write(path string, fill func(io.WriterAt) error) error {
	temp := path + "." + rand.Text()[:8] + ".tmp"
	out, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	if err := errors.Join(fill(out), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
