// Package pagecache moves stretches of files into and out of the kernel's page
// cache. These are hints, and report no errors: the read that needs the bytes
// will meet the same one.
package pagecache

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Warm reads a range in and returns when it is there. It reports whether the
// range is known to have been absent. off must be a multiple of the page size.
func Warm(fd int, off, n int64) (wasCold bool) {
	wasCold, err := populate(fd, off, n)
	if err != nil {
		Expect(fd, off, n)
		_, _ = unix.Pread(fd, make([]byte, 1), off+n-1)
	}
	return wasCold
}

// Expect has the kernel start reading a range in.
func Expect(fd int, off, n int64) {
	// The kernel cuts each request down to the device's read-ahead, which may
	// be as little as this.
	const step = 128 << 10
	for at := off; at < off+n; at += step {
		_ = unix.Fadvise(fd, at, min(step, off+n-at), unix.FADV_WILLNEED)
	}
}

// populate reads a range by mapping it, which is the one way to ask for huge
// folios. It needs Linux 5.14. The mapping is never touched, so a file that is
// cut meanwhile gives an error and no signal.
func populate(fd int, off, n int64) (wasCold bool, err error) {
	mapped, err := unix.Mmap(fd, off, int(n), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false, err
	}
	defer unix.Munmap(mapped)

	// The kernel calls every page resident in a file that we may not write.
	var resident [1]byte
	middle := &mapped[len(mapped)/2&^(unix.Getpagesize()-1)]
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(middle)), 1, uintptr(unsafe.Pointer(&resident)))
	wasCold = errno == 0 && resident[0]&1 == 0

	// MADV_RANDOM keeps the kernel from reading the next huge page as well.
	for _, advice := range []int{unix.MADV_HUGEPAGE, unix.MADV_RANDOM, unix.MADV_POPULATE_READ} {
		if err := unix.Madvise(mapped, advice); err != nil {
			return wasCold, err
		}
	}
	return wasCold, nil
}

// Drop takes a range out.
func Drop(fd int, off, n int64) { _ = unix.Fadvise(fd, off, n, unix.FADV_DONTNEED) }
