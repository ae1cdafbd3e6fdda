package index

import (
	"errors"
	"io"
	"strings"
)

// Map returns the map of shard i's compressed stream, or nil if it is plain.
func (x *Index) Map(i int) io.ReaderAt {
	if x.current.Load().shards[i].mapSize == 0 {
		return nil
	}
	return mapReader{x, i}
}

type mapReader struct {
	index *Index
	shard int
}

func (m mapReader) ReadAt(p []byte, off int64) (n int, err error) {
	err = m.index.read(func(f *file) {
		if stored := &f.section(m.shard).streamMap; uint64(off) < stored.Len() {
			n = copy(p, stored.Text(uint64(off), min(uint64(len(p)), stored.Len()-uint64(off))))
		}
	})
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
	plain := false
	err = x.read(func(f *file) {
		s := f.section(i)
		files, plain = nil, f.shards[i].isPlainTar()
		for number := uint64(0); plain && number < s.members.Len(); number++ {
			row := s.members.Row(number)
			if plain = row.Get(colFlags)&flagSparse == 0; row.Get(colFlags)&flagSymlink == 0 {
				files = append(files, Placed{strings.Clone(s.path(row)), int64(row.Get(colOffset)), int64(row.Get(colSize))})
			}
		}
	})
	if err == nil && !plain {
		return nil, errNotPlaced
	}
	return files, err
}
