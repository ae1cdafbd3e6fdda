// Package pagecache moves ranges of files into and out of the kernel's page
// cache. These are hints, and report no errors: the read that needs the bytes
// will meet the same one.
package pagecache

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// hugeFolioSize is the unit in which the kernel reads a mapping that has hugeFolioAdvice.
const hugeFolioSize = 2 << 20

// hugeFolioAdvice makes a page fault read the whole huge folio around it. Without
// MADV_RANDOM the kernel would read the next one as well.
var hugeFolioAdvice = []int{unix.MADV_HUGEPAGE, unix.MADV_RANDOM}

// Warm reads a range in and returns when it is there. It reports whether the
// range is known to have been absent. off must be a multiple of the page size.
func Warm(fd int, off, n int64) (wasCold bool) {
	wasCold, err := populate(fd, off, n, hugeFolioAdvice)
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
func populate(fd int, off, n int64, advice []int) (wasCold bool, err error) {
	mapped, err := unix.Mmap(fd, off, int(n), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false, err
	}
	defer unix.Munmap(mapped)

	wasCold = isAbsent(mapped, len(mapped)/2)
	for _, a := range advice {
		err = unix.Madvise(mapped, a)
		if err != nil {
			return wasCold, err
		}
	}

	// Fault in one page of each huge folio that the range touches.
	for at := int64(0); at < n; at += hugeFolioSize - (off+at)%hugeFolioSize {
		err = unix.Madvise(mapped[at:at+1], unix.MADV_POPULATE_READ)
		if err != nil {
			return wasCold, err
		}
	}

	// Some kernels accept MADV_HUGEPAGE and still read only the page that faulted:
	// those before 5.18, and many with 64 KiB pages. So ask for the rest in large
	// reads. This reads nothing where the faults have brought in the whole range.
	Expect(fd, off, n)
	return wasCold, unix.Madvise(mapped, unix.MADV_POPULATE_READ)
}

// isAbsent reports whether the page at an offset of a mapping is known not to be
// cached. The kernel calls every page cached in a file that we may not write.
func isAbsent(mapped []byte, offset int) bool {
	page := &mapped[offset-offset%unix.Getpagesize()]
	var resident byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(page)), 1, uintptr(unsafe.Pointer(&resident)))
	return errno == 0 && resident&1 == 0
}

// Drop takes a range out.
func Drop(fd int, off, n int64) { _ = unix.Fadvise(fd, off, n, unix.FADV_DONTNEED) }
