// Package scratch holds the arrays that grow with a dataset while an index is built. They are
// mappings of unlinked files, so the kernel can write them out and reclaim their pages, and they
// are no part of the Go heap. Small ones are ordinary slices.
//
// Writing all over an array that does not fit in memory costs a disk write for each value. Buckets,
// Scatter, Repeats and Sorter do such work in passes that read and write in order.
//
// The garbage collector does not look into a mapping. So a value in an arena may point only to
// what an arena holds, and that arena must stay open for as long as the value is used.
package scratch

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// heapShare is how many bytes an arena takes from the heap before it turns to files.
	heapShare = 4 << 20

	// Each mapping is this much larger than the one before, which keeps their number far below the kernel's limit.
	mappingStep = 8 << 20

	maxTextBlock = 1 << 20
	alignment    = 8
)

// An Arena owns memory until it is closed. It is for one goroutine at a time.
type Arena struct {
	dir string

	onHeap    []unsafe.Pointer // keeps those arrays alive
	heapBytes int
	mappings  [][]byte
	spare     []byte // of the newest mapping

	text []byte // the block that strings are being copied into
}

// New returns an arena whose files lie in dir. If that is empty or can hold no such file, the
// arena uses anonymous memory.
func New(dir string) *Arena { return &Arena{dir: dir} }

// Sibling returns another arena in the same directory, for arrays that can be released earlier.
func (a *Arena) Sibling() *Arena { return New(a.dir) }

// Close releases all that the arena has given out.
func (a *Arena) Close() {
	for _, mapping := range a.mappings {
		unix.Munmap(mapping)
	}
	*a = Arena{dir: a.dir}
}

// Make returns n zero values.
func Make[T any](a *Arena, n int) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	if size > 0 && a.heapBytes+size > heapShare {
		if memory := a.takeMapped(size); memory != nil {
			return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), n)
		}
	}
	array := make([]T, n)
	a.onHeap = append(a.onHeap, unsafe.Pointer(unsafe.SliceData(array)))
	a.heapBytes += size
	return array
}

// Copy returns a copy of a value, or nil for nil.
func Copy[T any](a *Arena, value *T) *T {
	if value == nil {
		return nil
	}
	copied := &Make[T](a, 1)[0]
	*copied = *value
	return copied
}

// takeMapped returns nil if the process can map no more.
func (a *Arena) takeMapped(size int) []byte {
	size = (size + alignment - 1) &^ (alignment - 1)
	if size > len(a.spare) {
		mappingSize := max(size, (len(a.mappings)+1)*mappingStep)
		mapping, err := mapFile(a.dir, mappingSize)
		if err != nil {
			mapping, err = unix.Mmap(-1, 0, mappingSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		}
		if err != nil {
			return nil
		}
		a.mappings = append(a.mappings, mapping)
		a.spare = mapping
	}
	memory := a.spare[:size]
	a.spare = a.spare[size:]
	return memory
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

// String returns a copy of s that lies in the arena.
func (a *Arena) String(s string) string {
	if s == "" {
		return ""
	}
	if len(s) > cap(a.text)-len(a.text) {
		size := max(min(2*cap(a.text), maxTextBlock), len(s), 1<<10)
		a.text = Make[byte](a, size)[:0]
	}
	start := len(a.text)
	a.text = append(a.text, s...)
	return unsafe.String(&a.text[start], len(s))
}
