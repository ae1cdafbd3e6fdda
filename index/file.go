package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"shardfs/index/internal/table"
)

// An index file, cached or portable, is laid out as
//
//	| magic | section | section | ... | merged | classes | catalog | footer |
//
// with a section for each shard. The footer is little-endian:
//
//	| catalog size u64 | catalog xxh3 u64 | format version u32 | magic |
//
// Only the footer and the catalog are read when the file is opened.
const (
	magic         = "shardfs\x00"
	formatVersion = 3
	footerSize    = 8 + 8 + 4 + len(magic)
)

// A file is a mapped index file.
type file struct {
	catalog
	version    uint32 // of the format
	path       string // for messages
	copyPath   string // where it is kept, if it is a copy of a remote one
	data       []byte
	isPortable bool     // it belongs to a Portable, and not to an Index
	fd         *os.File // for a Handle; nil if the file came from one

	// Parsed on first use.
	sections []atomic.Pointer[section]
	merged   atomic.Pointer[merged]
	classes  atomic.Pointer[classes]
}

func openFile(path string) (*file, error) {
	// O_NONBLOCK keeps a FIFO of that name from blocking the open.
	fd, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer fd.Close()
	return loadFile(fd, path)
}

func loadFile(fd *os.File, path string) (*file, error) {
	data, err := mapFile(fd)
	if err != nil {
		return nil, err
	}
	f := &file{path: path, data: data}
	if damage := guard(func() { err = f.readCatalog() }); damage != nil {
		err = damage
	}
	if err != nil {
		f.close()
		return nil, err
	}
	f.sections = make([]atomic.Pointer[section], len(f.shards))
	own, err := unix.FcntlInt(fd.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		f.close()
		return nil, err
	}
	f.fd = os.NewFile(uintptr(own), path)
	return f, nil
}

var errNotIndex = errors.New("it is not a shardfs index, or is cut short")

func mapFile(fd *os.File) ([]byte, error) {
	info, err := fd.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() < int64(len(magic)) {
		return nil, errNotIndex
	}
	// Private, because FUSE filesystems with direct I/O refuse shared mappings.
	data, err := unix.Mmap(int(fd.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	return data, os.NewSyscallError("mmap", err)
}

func (f *file) readCatalog() error {
	end := len(f.data) - footerSize
	if end < len(magic) || string(f.data[len(f.data)-len(magic):]) != magic {
		return errNotIndex
	}
	footer := f.data[end:]
	version := binary.LittleEndian.Uint32(footer[16:])
	if version < 1 || version > formatVersion {
		return fmt.Errorf("it has format version %d and this shardfs reads up to version %d", version, formatVersion)
	}
	size := binary.LittleEndian.Uint64(footer)
	if size > uint64(end) {
		return errNotIndex
	}
	encoded := f.data[end-int(size) : end]
	if xxh3.Hash(encoded) != binary.LittleEndian.Uint64(footer[8:]) {
		return errors.New("its catalog fails its checksum")
	}
	f.version = version
	return f.decode(encoded, version, uint64(end))
}

func appendFooter(encoded []byte) []byte {
	size, sum := uint64(len(encoded)), xxh3.Hash(encoded)
	encoded = binary.LittleEndian.AppendUint64(encoded, size)
	encoded = binary.LittleEndian.AppendUint64(encoded, sum)
	encoded = binary.LittleEndian.AppendUint32(encoded, formatVersion)
	return append(encoded, magic...)
}

func (f *file) close() {
	unmap(f.data)
	f.fd.Close() // it may be nil
}

func unmap(data []byte) {
	_ = unix.Munmap(data) // fails only on a range that is not mapped
}

func (f *file) bytes(e extent) []byte { return f.data[e.off:][:e.size] }

func (f *file) blob(e extent) *table.Blob { return table.Open(f.bytes(e), e.id) }

// copyBlob returns a checked copy of a blob, for writing into another file.
func (f *file) copyBlob(e extent) (data []byte, damage error) {
	damage = guard(func() {
		data = append(data, f.bytes(e)...)
		table.Open(data, e.id).Verified()
	})
	return data, damage
}

func (f *file) section(shard int) *section {
	s := f.sections[shard].Load()
	if s == nil {
		s = openSection(f.blob(f.shards[shard].section), f.shards[shard].revision)
		f.sections[shard].Store(s)
	}
	return s
}

func (f *file) mergedTables() *merged { return parsed(f, &f.merged, f.mergedAt, openMerged) }
func (f *file) classTables() *classes { return parsed(f, &f.classes, f.classesAt, openClasses) }

func parsed[T any](f *file, held *atomic.Pointer[T], at extent, open func(*table.Blob) *T) *T {
	tables := held.Load()
	if tables == nil {
		tables = open(f.blob(at))
		held.Store(tables)
	}
	return tables
}
