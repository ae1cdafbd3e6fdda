// Package file owns the layout of an index file, cached or portable, and its catalog. It maps
// a file and hands out its blobs. It does not know where files are kept, or what the blobs
// "merged" and "classes" hold. A file is laid out as
//
//	| magic | section | section | ... | merged | classes | catalog | footer |
//
// with a section for each shard. The footer is little-endian:
//
//	| catalog size u64 | catalog xxh3 u64 | format version u32 | magic |
//
// Only the footer and the catalog are read when a file is opened. Methods that look
// into a section panic with table.Damage, unless they return an error.
package file

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

const (
	// Magic starts and ends every index file.
	Magic = "shardfs\x00"

	// Version is the version of the format that is written.
	Version = 3

	footerSize = 8 + 8 + 4 + len(Magic)
)

var errNotIndex = errors.New("it is not a shardfs index, or is cut short")

// An Origin says where a file came from.
type Origin struct {
	Path     string // for messages
	CopyPath string // where it is kept, if it is a local copy of a remote index
}

// A File is a mapped index file. It is safe for concurrent use.
type File struct {
	Catalog
	Origin
	FormatVersion uint32

	data     []byte
	fd       *os.File // for a Handle; nil if the file came from one
	sections *Sections
	remote   RangeFunc // see LoadRemote
}

// Open maps the index file at a path.
func Open(path string) (*File, error) { return OpenAs(path, Origin{Path: path}) }

// OpenAs is Open for a file that came from elsewhere.
func OpenAs(path string, origin Origin) (*File, error) {
	// O_NONBLOCK keeps a FIFO of that name from blocking the open.
	fd, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer fd.Close()
	return Load(fd, origin)
}

// Load maps an open index file. The caller may close fd afterwards.
func Load(fd *os.File, origin Origin) (*File, error) {
	data, err := Map(fd)
	if err != nil {
		return nil, err
	}
	var catalog *Catalog
	var version uint32
	damage := table.Guard(func() { catalog, version, err = readCatalog(data) })
	if damage != nil {
		err = damage
	}
	var own int
	if err == nil {
		own, err = unix.FcntlInt(fd.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		Unmap(data)
		return nil, err
	}
	return newFile(catalog, origin, version, data, os.NewFile(uintptr(own), origin.Path)), nil
}

func newFile(c *Catalog, origin Origin, version uint32, data []byte, fd *os.File) *File {
	return &File{*c, origin, version, data, fd, NewSections(c.Shards, func(b Blob) *table.Blob { return b.In(data) }), nil}
}

// Map maps all that a file holds so far.
func Map(fd *os.File) ([]byte, error) {
	info, err := fd.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() < int64(len(Magic)) {
		return nil, errNotIndex
	}
	return mmap(fd, int(info.Size()))
}

func mmap(fd *os.File, size int) ([]byte, error) {
	// Private, because FUSE filesystems with direct I/O refuse shared mappings.
	data, err := unix.Mmap(int(fd.Fd()), 0, size, unix.PROT_READ, unix.MAP_PRIVATE)
	return data, os.NewSyscallError("mmap", err)
}

// Unmap releases what Map returned.
func Unmap(data []byte) {
	_ = unix.Munmap(data) // fails only on a range that is not mapped
}

func readCatalog(data []byte) (_ *Catalog, version uint32, _ error) {
	end := len(data) - footerSize
	if end < len(Magic) || string(data[len(data)-len(Magic):]) != Magic {
		return nil, 0, errNotIndex
	}
	footer := data[end:]
	version = binary.LittleEndian.Uint32(footer[16:])
	if version < 1 || version > Version {
		return nil, 0, fmt.Errorf("it has format version %d and this shardfs reads up to version %d", version, Version)
	}
	size := binary.LittleEndian.Uint64(footer)
	if size > uint64(end) {
		return nil, 0, errNotIndex
	}
	encoded := data[end-int(size) : end]
	if xxh3.Hash(encoded) != binary.LittleEndian.Uint64(footer[8:]) {
		return nil, 0, errors.New("its catalog fails its checksum")
	}
	catalog, err := decodeCatalog(encoded, version, uint64(end))
	return catalog, version, err
}

// Trailer returns the encoded catalog and the footer, which end a file.
func (c *Catalog) Trailer() []byte {
	encoded := c.encode()
	trailer := binary.LittleEndian.AppendUint64(encoded, uint64(len(encoded)))
	trailer = binary.LittleEndian.AppendUint64(trailer, xxh3.Hash(encoded))
	trailer = binary.LittleEndian.AppendUint32(trailer, Version)
	return append(trailer, Magic...)
}

// Close releases the file. Nothing that was read from it may be used afterwards.
func (f *File) Close() {
	Unmap(f.data)
	f.fd.Close() // it may be nil
}

// DiscardCopy is for a file that has proved damaged. If the file is a local copy, only the copy
// may be damaged, so it is removed and the next mount fetches the index again.
func (f *File) DiscardCopy() {
	if f.CopyPath != "" {
		_ = os.Remove(f.CopyPath) // it may be gone already
	}
}

// Blob returns one of the file's blobs.
func (f *File) Blob(b Blob) *table.Blob { return b.In(f.data) }

// CopyBlob returns a checked copy of a blob, for writing into another file.
func (f *File) CopyBlob(arena *scratch.Arena, b Blob) (data []byte, damage error) {
	damage = table.Guard(func() {
		data = scratch.Make[byte](arena, int(b.Size))
		copy(data, b.bytes(f.data))
		table.Open(data, b.ID).Verified()
	})
	return data, damage
}

// Section is Sections.At.
func (f *File) Section(shard int) *section.Section { return f.sections.At(shard) }

// blobs lists all blobs in the order of a portable index.
func (c *Catalog) blobs() (all []*Blob) {
	for i := range c.Shards {
		all = append(all, &c.Shards[i].Section)
	}
	return append(all, &c.Merged, &c.Classes.Blob)
}

// Check reads all of the file, and returns the first damage in it.
func (f *File) Check() error {
	return table.Guard(func() {
		for _, b := range f.blobs() {
			f.Blob(*b).Verified()
		}
	})
}

// CheckBlob is Check for one blob.
func (f *File) CheckBlob(b Blob) error { return table.Guard(func() { f.Blob(b).Verified() }) }

// Export writes the file as a portable index: its sections in shard order, and without their
// versions. The same shards therefore give the same bytes. It panics with table.Damage.
func (f *File) Export(out io.Writer) error {
	c := f.Catalog
	c.Shards = slices.Clone(f.Shards)
	for i := range c.Shards {
		c.Shards[i].Version = 0
	}
	if _, err := io.WriteString(out, Magic); err != nil {
		return err
	}
	offset := uint64(len(Magic))
	for _, b := range c.blobs() {
		f.Blob(*b).Verified()
		if _, err := out.Write(b.bytes(f.data)); err != nil {
			return err
		}
		b.Offset = offset
		offset += b.Size
	}
	_, err := out.Write(c.Trailer())
	return err
}

// Handle is index.Handle, which documents the fields.
type Handle struct {
	Path, CopyPath string
	Size           int
	Catalog        []byte
}

// Handle returns what Reopen needs. The descriptor still belongs to f.
func (f *File) Handle() (Handle, *os.File) {
	return Handle{f.Path, f.CopyPath, len(f.data), f.encode()}, f.fd
}

// Reopen maps a file that another process had open. It leaves fd to the caller.
func Reopen(h Handle, fd *os.File) (*File, error) {
	catalog, err := decodeCatalog(h.Catalog, Version, uint64(h.Size))
	if err != nil {
		return nil, err
	}
	data, err := mmap(fd, h.Size)
	if err != nil {
		return nil, err
	}
	return newFile(catalog, Origin{h.Path, h.CopyPath}, Version, data, nil), nil
}
