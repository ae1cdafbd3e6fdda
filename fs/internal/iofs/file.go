package iofs

import (
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"shardfs/fs/internal/view"
)

type info struct {
	name string
	attr view.Attr
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.attr.Size }
func (i info) Mode() fs.FileMode  { return i.attr.Mode }
func (i info) ModTime() time.Time { return time.Unix(0, i.attr.ModTime) }
func (i info) IsDir() bool        { return i.attr.Mode.IsDir() }
func (i info) Sys() any           { return nil }

// An entry is what an open file and an open directory share. It holds nothing that must be released.
type entry struct {
	fs   *FS
	path string
	info info
}

func (e *entry) Stat() (fs.FileInfo, error) { return e.info, nil }
func (e *entry) Close() error               { return nil }

func (e *entry) read(p []byte, off int64) (int, error) {
	reader := e.fs.tree.NewReader(nil)
	n, err := call(e.fs, func() (int, error) { return reader.Read(e.fs.ctx, e.info.attr.Node, p, off, nil) })
	if err != nil {
		return 0, &fs.PathError{Op: "read", Path: e.path, Err: err}
	}
	return n, nil
}

// A file is also an io.Seeker and an io.ReaderAt.
type file struct {
	entry
	*io.SectionReader
}

type readerAt struct{ *entry }

// maxRead keeps the buffers for checksums small, and lets the prefetcher see a large read as a run.
const maxRead = 256 << 10

// ReadAt is never asked for bytes past the file's end.
func (r readerAt) ReadAt(p []byte, off int64) (done int, err error) {
	for part := range slices.Chunk(p, maxRead) {
		n, err := r.read(part, off+int64(done))
		done += n
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

type dir struct {
	entry
	cursor uint64
}

func (d *dir) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.path, Err: syscall.EISDIR}
}

// ReadDir implements fs.ReadDirFile. The order is that of the shards.
func (d *dir) ReadDir(n int) (entries []fs.DirEntry, err error) {
	add := func(name string, a view.Attr, cursor uint64) bool {
		entries = append(entries, fs.FileInfoToDirEntry(info{name, a}))
		d.cursor = cursor
		return len(entries) != n
	}
	_, err = call(d.fs, func() (any, error) { return nil, d.fs.tree.List(d.info.attr.Node, d.cursor, add) })
	switch {
	case err != nil:
		return entries, &fs.PathError{Op: "readdir", Path: d.path, Err: err}
	case n > 0 && len(entries) == 0:
		return nil, io.EOF
	}
	return entries, nil
}
