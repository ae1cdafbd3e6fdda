// Package scratch allocates arrays that grow with the dataset, outside the daemon's memory bound.
//
// A large array is a mapping of an unlinked file, so the kernel can write it out and reclaim its
// pages, as it can those of the index.
package scratch

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxOnHeap is the size in bytes up to which an array is an ordinary slice.
const maxOnHeap = 1 << 20

// Make returns n zero values, and a function that frees them. T must hold no pointer. If dir is
// empty, or can hold no such file, the array is in anonymous memory.
func Make[T any](dir string, n int) (array []T, free func(), err error) {
	size := n * int(unsafe.Sizeof(*new(T)))
	if size <= maxOnHeap {
		return make([]T, n), func() {}, nil
	}
	memory, err := mapFile(dir, size)
	if err != nil {
		memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	}
	if err != nil {
		return nil, nil, os.NewSyscallError("mmap", err)
	}
	array = unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), n)
	return array, func() { _ = unix.Munmap(memory) }, nil
}

func mapFile(dir string, size int) ([]byte, error) {
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// Without this, a full disk would turn a later write into SIGBUS.
	if err := unix.Fallocate(fd, 0, 0, int64(size)); err != nil {
		return nil, err
	}
	return unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}
