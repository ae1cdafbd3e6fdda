package pack

import (
	"archive/tar"
	"bytes"
	"fmt"
	"strconv"
	"time"
)

// Shards are in GNU's format, which takes any bytes for a name and any size.
const (
	blockSize = 512
	endSize   = 2 * blockSize
	shortName = 100 // a longer one has a header and blocks of its own
)

// modTime is that of every member, so that a copy of the source gives the same
// shards. GNU tar warns of the year 1970.
var modTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func padded(size int64) int64 { return size + -size&(blockSize-1) }

// A member is a file, or else a label.
type member struct {
	name  string
	size  int64
	file  *file
	label string
}

func (m member) headerSize() int64 {
	if len(m.name) > shortName {
		return 2*blockSize + padded(int64(len(m.name))+1)
	}
	return blockSize
}

func (m member) storedSize() int64 { return m.headerSize() + padded(m.size) }

func (g *group) members(yield func(member) bool) {
	if g.class != unlabelled {
		label := strconv.Itoa(int(g.class))
		if !yield(member{name: keyOf(g.files[0].name) + ".cls", size: int64(len(label)), label: label}) {
			return
		}
	}
	for i := range g.files {
		if f := &g.files[i]; !yield(member{name: f.name, size: f.size, file: f}) {
			return
		}
	}
}

func (g *group) size() (size int64) {
	for m := range g.members {
		size += m.storedSize()
	}
	return size
}

func (m member) writeHeader(out *bytes.Buffer) error {
	h := tar.Header{Typeflag: tar.TypeReg, Name: m.name, Size: m.size, Mode: 0o644, ModTime: modTime, Format: tar.FormatGNU}
	if m.file != nil && m.file.executable {
		h.Mode = 0o755
	}
	out.Reset()
	err := tar.NewWriter(out).WriteHeader(&h)
	if err == nil && int64(out.Len()) != m.headerSize() {
		err = fmt.Errorf("internal error: the headers of %q have %d bytes", m.name, out.Len())
	}
	return err
}

// fill writes the bytes of a tar from an offset on into p, which has room for one
// more. The groups start at or before that offset, at the one given.
func fill(p []byte, off int64, groups []group, at int64, src *source) error {
	// within returns the part of p that a stretch of the tar covers, and where that is in the stretch.
	within := func(start, size int64) ([]byte, int64) {
		from, to := min(max(start-off, 0), int64(len(p))), min(max(start+size-off, 0), int64(len(p)))
		return p[from:to], min(max(off-start, 0), size)
	}
	var header bytes.Buffer
	for i := 0; i < len(groups) && at < off+int64(len(p)); i++ {
		for m := range groups[i].members {
			part, skip := within(at, m.headerSize())
			if len(part) > 0 {
				if err := m.writeHeader(&header); err != nil {
					return err
				}
				copy(part, header.Bytes()[skip:])
			}
			data, skip := within(at+m.headerSize(), m.size)
			switch {
			case m.file == nil:
				copy(data, m.label[skip:])
			case len(data) > 0 || len(part) > 0 && m.size == 0:
				if err := src.read(m.file, data, skip); err != nil {
					return err
				}
			}
			padding, _ := within(at+m.headerSize()+m.size, padded(m.size)-m.size)
			clear(padding)
			at += m.storedSize()
		}
	}
	end, _ := within(at, endSize)
	clear(end)
	return nil
}
