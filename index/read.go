package index

import (
	"errors"
	"io"

	"shardfs/index/internal/section"
	"shardfs/index/internal/tree"
)

// An Extent is where a member lies in its shard.
type Extent struct {
	Shard int

	// Start and End bound all that a read of the member may ask for: its data,
	// and if that is checked, its headers.
	Start, End int64

	// SampleStart and SampleEnd add the members of its sample that lie next to it.
	// They are worked out only for a remote shard.
	SampleStart, SampleEnd int64

	// Checked is set if Read compares the bytes with checksums, so that the caller
	// need not check them. Again is set when Read asks for them again after a mismatch.
	Checked, Again bool

	// Stored is set for a shard's own bytes. All other offsets are in its content,
	// which differs from those if it is compressed.
	Stored bool
}

// A ReadFunc fills p from offset off of the shard that holds a member.
type ReadFunc func(member Extent, p []byte, off int64) error

// Read copies a member's bytes from offset off into p, and returns how many:
// len(p), unless the member ends first. Where the index has checksums, it checks
// those bytes. At the member's start or end it also checks whatever else the index
// has relied on: its headers, and the member that its label was read from.
func (x *Index) Read(n Node, p []byte, off int64, read ReadFunc) (int, error) {
	fetch := func(member tree.Extent, p []byte, off int64) error { return read(Extent(member), p, off) }
	return x.reader.Read(tree.Node(n), p, off, fetch)
}

// Path returns a member's path in its shard.
func (x *Index) Path(n Node) (string, error) {
	return query(x, func(t *tree.Tree) string {
		s, row := t.Member(tree.Node(n))
		return s.Path(row)
	})
}

// Ranges calls visit with each range of a member's shard that Read asks for, when it reads the
// member and those others of its sample whose names alsoRead accepts. Ranges that nearly touch are one.
func (x *Index) Ranges(n Node, alsoRead func(name string) bool, visit func(start, end int64)) error {
	var backing [4]tree.Range
	ranges, err := query(x, func(t *tree.Tree) []tree.Range { return t.AppendRanges(backing[:0], tree.Node(n), alsoRead) })
	for _, r := range ranges {
		visit(r.Start, r.End)
	}
	return err
}

// UsedRanges calls visit with the ranges of shard i that reads of its members may ask for, in
// ascending order.
func (x *Index) UsedRanges(i int, visit func(start, end int64)) error {
	ranges, err := query(x, func(t *tree.Tree) []tree.Range { return t.UsedRanges(i) })
	for _, r := range ranges {
		visit(r.Start, r.End)
	}
	return err
}

// Locate returns where a member's data starts in its shard. isVerbatim says that the shard has
// the member's bytes there as they are, which is so in a plain tar unless the member is sparse.
func (x *Index) Locate(n Node) (offset int64, isVerbatim bool, err error) {
	err = x.trees.Do(func(t *tree.Tree) {
		_, row := t.Member(tree.Node(n))
		offset = row.Offset()
		isVerbatim = t.Shards[n.Shard()].IsPlainArchive() && !row.Has(section.Sparse)
	})
	return offset, isVerbatim, err
}

// Map returns the map of shard i's compressed stream, or nil if it is plain.
func (x *Index) Map(i int) io.ReaderAt {
	if !x.trees.File().Shards[i].IsCompressed() {
		return nil
	}
	return mapReader{x, i}
}

type mapReader struct {
	index *Index
	shard int
}

func (m mapReader) ReadAt(p []byte, off int64) (int, error) {
	n, err := query(m.index, func(t *tree.Tree) int { return t.Section(m.shard).ReadStreamMap(p, uint64(off)) })
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// A Placed is a file whose bytes lie in a tar as they are.
type Placed struct {
	Path         string
	Offset, Size int64
}

var errNotPlaced = errors.New("it is compressed or has sparse members; extract it, or pack it again with plain tar")

// Placed lists the regular files of shard i, which must be a plain tar without
// sparse members.
func (x *Index) Placed(i int) (files []Placed, err error) {
	if !x.trees.File().Shards[i].IsPlainArchive() {
		return nil, errNotPlaced
	}
	sparse := false
	err = x.trees.Do(func(t *tree.Tree) {
		files = nil
		s := t.Section(i)
		for _, row := range s.Members() {
			sparse = sparse || row.Has(section.Sparse)
			if !row.Has(section.Symlink) {
				files = append(files, Placed{s.Path(row), row.Offset(), row.Size()})
			}
		}
	})
	if err == nil && sparse {
		return nil, errNotPlaced
	}
	return files, err
}
