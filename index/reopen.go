package index

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A Handle and its file let another process open the very same index, whatever has
// become of the file's name since.
type Handle struct {
	Path, CopyPath string
	Size           int

	// The catalog is read only once, so the file's may no longer be sound.
	Catalog []byte
}

// Handle returns a file that is the index's to close.
func (x *Index) Handle() (Handle, *os.File) {
	f := x.current.Load()
	return Handle{f.path, f.copyPath, len(f.data), f.encode()}, f.fd
}

// Reopen takes the Config of the shards that the index is of, and leaves fd open. A
// part of the file that is gone or damaged is repaired when it is needed.
func Reopen(cfg Config, h Handle, fd *os.File) (_ *Index, err error) {
	f := &file{path: h.Path, copyPath: h.CopyPath, version: formatVersion}
	if err := f.decode(h.Catalog, formatVersion, uint64(h.Size)); err != nil {
		return nil, err
	}
	if f.data, err = unix.Mmap(int(fd.Fd()), 0, h.Size, unix.PROT_READ, unix.MAP_PRIVATE); err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	f.sections = make([]atomic.Pointer[section], len(f.shards))
	cfg.Judge, cfg.Skip, cfg.Progress, cfg.Portable = nil, nil, nil, nil
	cfg.Listings = nil
	x := &Index{cfg: cfg}
	x.use(f)
	return x, nil
}
