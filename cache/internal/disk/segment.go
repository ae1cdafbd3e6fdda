package disk

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"shardfs/cache/internal/pagecache"
)

// A segment is a sparse file for up to segmentSize bytes of a shard:
//
//	| data, padded to a page | a little-endian u32 for each page |
//
// The number is 0 while the page is absent, and then its CRC-32C, seeded by the
// segment's name and the page's place. Data is written before its checksums and
// never synced: after a crash, the checksums tell what was lost. Mounts that
// write one page at once write the same bytes.
//
// A segment is opened for each use. That costs a few microseconds, and lets any
// process remove it at any time.
type segment struct {
	name, path  string // empty for a shard that is never stored
	start, size int64  // in the shard
}

const (
	segmentSize = 4 << 20
	pageSize    = 4 << 10
	sumSize     = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func pages(bytes int64) int64 { return (bytes + pageSize - 1) / pageSize }

// charge is how much a file counts against the bound: its size on disk once it is full.
func charge(fileSize int64) int64 { return pages(fileSize) * pageSize }

func (s segment) fileSize() int64        { return s.sumAt(pages(s.size)) }
func (s segment) sumAt(page int64) int64 { return pages(s.size)*pageSize + page*sumSize }

// span returns the pages that hold the segment's part of a range.
func (s segment) span(off, n int64) (first, count int64) {
	first = (off - s.start) / pageSize
	return first, pages(min(off-s.start+n, s.size)) - first
}

func (s segment) seed() uint32 { return crc32.Checksum([]byte(s.name), castagnoli) }

// sum is never 0, which marks an absent page.
func sum(seed uint32, page int64, data []byte) uint32 {
	return max(crc32.Update(seed+uint32(page), castagnoli, data[:min(len(data), pageSize)]), 1)
}

func (s segment) exists() bool {
	var st unix.Stat_t
	return unix.Lstat(s.path, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG && st.Size == s.fileSize()
}

func (s segment) create() error {
	dir := filepath.Dir(s.path)
	info, err := os.Lstat(dir)
	if err == nil && !info.IsDir() {
		_ = os.Remove(dir) // what stays in the way is reported below
	}
	_ = os.Remove(s.path) // likewise
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(s.fileSize()), f.Close())
}

func (s segment) open(mode int) (int, error) {
	// O_NONBLOCK keeps a FIFO of that name from blocking the open.
	return unix.Open(s.path, mode|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

// with calls use with a descriptor. It does nothing if the file cannot be opened.
func (s segment) with(mode int, use func(fd int)) {
	fd, err := s.open(mode)
	if err == nil {
		defer unix.Close(fd)
		use(fd)
	}
}

// sums returns the checksums of up to count pages, as far as the first absent one.
func (s segment) sums(fd int, first, count int64) []byte {
	sums := make([]byte, count*sumSize)
	n, _ := unix.Pread(fd, sums, s.sumAt(first))
	end := 0
	for end+sumSize <= n && binary.LittleEndian.Uint32(sums[end:]) != 0 {
		end += sumSize
	}
	return sums[:end]
}

func (s segment) has(off, n int64) (has bool) {
	first, count := s.span(off, n)
	s.with(unix.O_RDONLY, func(fd int) { has = int64(len(s.sums(fd, first, count))) == count*sumSize })
	return has
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// read stops at the first page that is absent or damaged.
func (s segment) read(p []byte, off int64) (n int, damaged bool) {
	first, count := s.span(off, int64(len(p)))
	s.with(unix.O_RDONLY, func(fd int) {
		sums := s.sums(fd, first, count)
		if len(sums) == 0 {
			return
		}
		size := min(int64(len(sums))/sumSize*pageSize, s.size-first*pageSize)
		buf := scratch.Get().(*[]byte)
		defer scratch.Put(buf)
		if int64(cap(*buf)) < size {
			*buf = make([]byte, 2*size)
		}
		data := (*buf)[:size]
		got, _ := unix.Pread(fd, data, first*pageSize)
		seed := s.seed()
		var good int64 // bytes that have passed their checksums
		for page := int64(0); good < size; page++ {
			end := min(good+pageSize, size)
			want := binary.LittleEndian.Uint32(sums[page*sumSize:])
			if int64(got) < end || sum(seed, first+page, data[good:]) != want {
				damaged = true
				break
			}
			good = end
		}
		n = copy(p, data[min(off%pageSize, good):good])
	})
	return n, damaged
}

// readUnchecked stops at the first page that is absent.
func (s segment) readUnchecked(p []byte, off int64) (n int) {
	first, count := s.span(off, int64(len(p)))
	s.with(unix.O_RDONLY, func(fd int) {
		storedPages := int64(len(s.sums(fd, first, count))) / sumSize
		present := min((first+storedPages)*pageSize, s.size) - (off - s.start)
		if present > 0 {
			n, _ = unix.Pread(fd, p[:min(int64(len(p)), present)], off-s.start)
		}
	})
	return max(n, 0)
}

func (s segment) write(off int64, data []byte) error {
	fd, err := s.open(unix.O_WRONLY)
	if err != nil {
		return err
	}
	first, count := s.span(off, int64(len(data)))
	seed := s.seed()
	sums := make([]byte, 0, count*sumSize)
	for page := range count {
		sums = binary.LittleEndian.AppendUint32(sums, sum(seed, first+page, data[page*pageSize:]))
	}
	err = writeAt(fd, data, first*pageSize)
	if err == nil {
		err = writeAt(fd, sums, s.sumAt(first))
	}
	return errors.Join(err, unix.Close(fd))
}

func writeAt(fd int, data []byte, off int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, off)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		data = data[n:]
		off += int64(n)
	}
	return nil
}

func (s segment) forget(off, n int64) {
	first, count := s.span(off, n)
	s.with(unix.O_WRONLY, func(fd int) {
		if writeAt(fd, make([]byte, count*sumSize), s.sumAt(first)) != nil {
			_ = unix.Unlink(s.path) // a full disk may refuse the write and still allow this
		}
	})
}

// claim holds a lock on the range, which the kernel ends if the process dies.
func (s segment) claim(off, n int64) (release func(), ok bool) {
	fd, err := s.open(unix.O_WRONLY)
	if err != nil {
		return func() {}, true
	}
	err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: off - s.start, Len: n})
	if errors.Is(err, unix.EAGAIN) {
		unix.Close(fd)
		return nil, false
	}
	return func() { unix.Close(fd) }, true
}

func (s segment) warm(off, n int64) (wasCold bool) {
	if s.has(off, n) {
		s.with(unix.O_RDONLY, func(fd int) { wasCold = pagecache.Warm(fd, off-s.start, n) })
	}
	return wasCold
}

func (s segment) drop(off, n int64) {
	s.with(unix.O_RDONLY, func(fd int) { pagecache.Drop(fd, off-s.start, n) })
}
