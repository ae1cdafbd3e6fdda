package file

import (
	"errors"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// alignment suits direct I/O on every common disk.
	alignment = 4 << 10

	// maxUncached has room for the largest read of FUSE, with a member's headers and the alignment.
	maxUncached = 320 << 10
)

var alignedBuffers = sync.Pool{New: func() any {
	buffer := make([]byte, maxUncached+alignment)
	skip := -uintptr(unsafe.Pointer(&buffer[0])) % alignment
	return (*[maxUncached]byte)(buffer[skip:])
}}

// ReadUncached is Read, but leaves the bytes out of the page cache where it can.
func (f *File) ReadUncached(p []byte, off int64, anyVersion bool) error {
	skip := int(off % alignment)
	size := (skip + len(p) + alignment - 1) / alignment * alignment
	if size > maxUncached || f.lacksDirectIO.Load() {
		return f.Read(p, off, anyVersion)
	}
	buffer := alignedBuffers.Get().(*[maxUncached]byte)
	defer alignedBuffers.Put(buffer)
	var n int
	err := f.direct().use(func(fd int) (err error) {
		n, err = unix.Pread(fd, buffer[:size], off-int64(skip))
		if err != nil {
			return err
		}
		return f.identity.check(fd)
	})
	if err != nil && !errors.Is(err, unix.EINTR) {
		// The filesystem may refuse it, or the path may lead to another file by now.
		f.lacksDirectIO.Store(true)
	}
	if err != nil || n < skip+len(p) {
		return f.Read(p, off, anyVersion)
	}
	f.counters.Requests.Add(1)
	f.counters.Bytes.Add(int64(len(p)))
	copy(p, buffer[skip:])
	return nil
}
