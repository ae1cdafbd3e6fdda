package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/pagecache"
)

// A File is one version of a file. It is safe for concurrent use.
type File struct {
	identity identity
	counters *backend.Counters
	handle   handle

	directHandle  atomic.Pointer[handle] // made by the first ReadUncached
	lacksDirectIO atomic.Bool

	lacksNoWait atomic.Bool // its filesystem does not support RWF_NOWAIT
}

// File returns the version of a file that Stat described. It is opened when it is first read.
func (b *Backend) File(path string, version backend.Info, counters *backend.Counters) *File {
	return &File{identity: identityOf(version), counters: counters, handle: handle{pool: b.pool, path: path}}
}

// Info describes this version, as Stat did.
func (f *File) Info() backend.Info {
	id := f.identity
	return backend.Info{Size: id.size, Inode: id.inode, Mtime: id.mtime, Ctime: id.ctime}
}

func (f *File) direct() *handle {
	if f.directHandle.Load() == nil {
		f.directHandle.CompareAndSwap(nil, &handle{pool: f.handle.pool, path: f.handle.path, flags: unix.O_DIRECT})
	}
	return f.directHandle.Load()
}

// Size returns the size of this version.
func (f *File) Size() int64 { return f.identity.size }

// Version changes whenever the file's content may have.
func (f *File) Version() string { return f.identity.version() }

func (id identity) version() string { return fmt.Sprint(id.inode, id.size, id.mtime, id.ctime) }

// VersionOf is Version for a file that is open.
func VersionOf(fd int) (string, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	return identify(&st).version(), err
}

// Read fills p from offset off. Unless the caller has checksums and sets
// anyVersion, it fails if the file has changed.
func (f *File) Read(p []byte, off int64, anyVersion bool) error {
	return f.ReadOrNotify(p, off, anyVersion, nil)
}

// ReadOrNotify is Read, and calls notify before it waits for the disk. Where the kernel
// cannot say that beforehand, notify is never called.
func (f *File) ReadOrNotify(p []byte, off int64, anyVersion bool, notify func()) error {
	f.counters.Requests.Add(1)
	f.counters.Bytes.Add(int64(len(p)))
	return f.handle.use(func(fd int) error {
		cached := 0
		if notify != nil && !f.lacksNoWait.Load() {
			n, err := unix.Preadv2(fd, [][]byte{p}, off, unix.RWF_NOWAIT)
			if errors.Is(err, errors.ErrUnsupported) {
				f.lacksNoWait.Store(true)
			} else if n < len(p) {
				notify()
			}
			cached = max(n, 0)
		}
		err := readFull(fd, p[cached:], off+int64(cached))
		if err != nil || anyVersion {
			return err
		}
		return f.identity.check(fd)
	})
}

func readFull(fd int, p []byte, off int64) error {
	for len(p) > 0 {
		n, err := unix.Pread(fd, p, off)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return backend.ErrChanged
		}
		p = p[n:]
		off += int64(n)
	}
	return nil
}

// check fails if the file has changed. It must follow the read that it is for: a truncation
// that races with a read leaves zeros in the buffer, and a write stamps the file before it
// changes any byte.
func (id identity) check(fd int) error {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if identify(&st) != id {
		return backend.ErrChanged
	}
	return nil
}

// RangeOfThisVersion reads the bytes from off up to end, and has the kernel read ahead of them.
func (f *File) RangeOfThisVersion(ctx context.Context, off, end int64) io.ReadCloser {
	return io.NopCloser(&rangeReader{ctx: ctx, file: f, pos: off, end: end})
}

// RangeOfAnyVersion is RangeOfThisVersion for a caller that has checksums.
func (f *File) RangeOfAnyVersion(ctx context.Context, off, end int64) io.ReadCloser {
	return io.NopCloser(&rangeReader{ctx: ctx, file: f, pos: off, end: end, anyVersion: true})
}

type rangeReader struct {
	ctx        context.Context
	file       *File
	anyVersion bool
	pos, end   int64
	hintedTo   int64 // the kernel has been asked to read up to here
}

// readAhead is how much of a range the kernel is asked for before it is read.
const readAhead = 2 << 20

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.pos >= r.end {
		return 0, io.EOF
	}
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	p = p[:min(int64(len(p)), r.end-r.pos)]

	// Ask for more once half of the read-ahead is used up, unless this read covers it all.
	from := max(r.hintedTo, r.pos)
	to := min(r.pos+readAhead, r.end)
	if from < r.pos+readAhead/2 && to > max(from, r.pos+int64(len(p))) {
		r.file.Expect(from, to-from)
		r.hintedTo = to
	}
	if err := r.file.Read(p, r.pos, r.anyVersion); err != nil {
		return 0, err
	}
	r.pos += int64(len(p))
	return len(p), nil
}

// Warm reads a range into the kernel's page cache, and reports whether it is
// known to have been absent.
func (f *File) Warm(off, n int64) (wasCold bool) {
	f.hint(func(fd int) { wasCold = pagecache.Warm(fd, off, n) })
	return wasCold
}

// Expect has the kernel start reading a range into its page cache.
func (f *File) Expect(off, n int64) { f.hint(func(fd int) { pagecache.Expect(fd, off, n) }) }

// Drop takes a range out of the kernel's page cache.
func (f *File) Drop(off, n int64) { f.hint(func(fd int) { pagecache.Drop(fd, off, n) }) }

// hint does nothing if the file cannot be opened. The next read will report that.
func (f *File) hint(give func(fd int)) {
	_ = f.handle.use(func(fd int) error {
		give(fd)
		return nil
	})
}

// A Scanner reads a file from front to back, and fails if the file has changed. It has a
// descriptor of its own, so that the kernel reads ahead for it.
type Scanner interface {
	io.ReaderAt
	io.Closer
}

// Scan opens the file for a pass over it.
func (f *File) Scan() (Scanner, error) { return newScanner(f.handle.path, f.identity) }

type scanner struct {
	fd       int
	identity identity
}

func newScanner(path string, id identity) (Scanner, error) {
	fd, err := open(path, 0)
	if err != nil {
		return nil, err
	}
	return &scanner{fd, id}, nil
}

func (s *scanner) ReadAt(p []byte, off int64) (int, error) {
	n := int(max(0, min(int64(len(p)), s.identity.size-off)))
	if err := readFull(s.fd, p[:n], off); err != nil {
		return 0, err
	}
	if err := s.identity.check(s.fd); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (s *scanner) Close() error { return unix.Close(s.fd) }
