package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cache/internal/pagecache"
)

// Local is what a file on a mounted filesystem can do besides being a Source.
type Local interface {
	Read(p []byte, off int64, anyVersion bool) error
	ReadOrNotify(p []byte, off int64, anyVersion bool, waits func()) error
	RangeOfAnyVersion(ctx context.Context, off, end int64) io.ReadCloser
	Warm(off, n int64) (wasCold bool)
	Expect(off, n int64)
	Drop(off, n int64)
	Scan() (Scanner, error)
}

// A localFile is a shard that is one file on a mounted filesystem.
type localFile struct {
	path     string
	identity identity
	counters *Counters
	pool     *pool
	slot     slot

	cannotTell atomic.Bool
}

// identity is all that stat says about content. The change time is in it
// because any writer can put the size and the modification time back. The
// device is not, because its number may differ after a reboot.
type identity struct {
	inode        uint64
	size         int64
	mtime, ctime int64
}

func identify(st *unix.Stat_t) identity {
	return identity{st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

func openFile(path string, pool *pool, counters *Counters) (*localFile, error) {
	fd, err := open(path)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, errors.New("not a regular file; a shard must allow reads at any offset")
	}
	f := &localFile{path: path, identity: identify(&st), counters: counters, pool: pool}
	time.Sleep(f.identity.settlesIn(time.Now()))
	return f, nil
}

// settlesIn returns how long a further write could still leave the change time
// as it is. Filesystems stamp files from a clock that moves once a timer tick,
// and some keep only every second or every other one.
func (id identity) settlesIn(now time.Time) time.Duration {
	tick := 20 * time.Millisecond
	if id.ctime%1e9 == 0 {
		tick = 2 * time.Second
	}
	if age := now.Sub(time.Unix(0, id.ctime)); age > -tick {
		return min(tick-age, tick)
	}
	return 0 // stamped by another machine's clock, which tells us nothing
}

func open(path string) (int, error) {
	for {
		// O_NONBLOCK keeps a FIFO from blocking the open. It has no effect on files.
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// Size returns the file's size when it was opened.
func (f *localFile) Size() int64 { return f.identity.size }

// Version changes whenever the file's content may have.
func (f *localFile) Version() string {
	return fmt.Sprint(f.identity.inode, f.identity.size, f.identity.mtime, f.identity.ctime)
}

func (f *localFile) Outage() *Outage        { return nil }
func (f *localFile) GiveUp(time.Time) error { return nil }

func (f *localFile) file() File {
	id := f.identity
	return File{Source: f, Local: f, Pin: Pin{There: true, Size: id.size, Inode: id.inode, Mtime: id.mtime, Ctime: id.ctime}}
}

// Seeks is true of every file.
func (f *localFile) Seeks() bool { return true }

// Read fills p from offset off. Unless the caller has checksums and sets
// anyVersion, it fails if the file has changed.
func (f *localFile) Read(p []byte, off int64, anyVersion bool) error {
	f.counters.Requests.Add(1)
	f.counters.Bytes.Add(int64(len(p)))
	return f.pool.use(f, func(fd int) error { return f.read(fd, p, off, anyVersion) })
}

// ReadOrNotify is Read, and calls waits before it waits for the disk. Where the kernel
// cannot say that beforehand, it never does.
func (f *localFile) ReadOrNotify(p []byte, off int64, anyVersion bool, waits func()) error {
	f.counters.Requests.Add(1)
	f.counters.Bytes.Add(int64(len(p)))
	return f.pool.use(f, func(fd int) error {
		var n int
		if !f.cannotTell.Load() {
			var err error
			if n, err = unix.Preadv2(fd, [][]byte{p}, off, unix.RWF_NOWAIT); errors.Is(err, errors.ErrUnsupported) {
				f.cannotTell.Store(true)
			} else if n < len(p) {
				waits()
			}
		}
		n = max(n, 0)
		return f.read(fd, p[n:], off+int64(n), anyVersion)
	})
}

// Range has no use for patience: a filesystem waits out its faults in the kernel.
func (f *localFile) Range(ctx context.Context, off, end int64, _ time.Duration) io.ReadCloser {
	return io.NopCloser(&fileRange{ctx: ctx, file: f, pos: off, end: end})
}

// RangeOfAnyVersion is Range for a caller that has checksums.
func (f *localFile) RangeOfAnyVersion(ctx context.Context, off, end int64) io.ReadCloser {
	return io.NopCloser(&fileRange{ctx: ctx, file: f, pos: off, end: end, anyVersion: true})
}

type fileRange struct {
	anyVersion         bool
	ctx                context.Context
	file               *localFile
	pos, expected, end int64
}

// rangeAhead is how much of a range the kernel is asked for before it is read.
const rangeAhead = 2 << 20

func (r *fileRange) Read(p []byte) (int, error) {
	if r.pos >= r.end {
		return 0, io.EOF
	}
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	p = p[:min(int64(len(p)), r.end-r.pos)]
	if from, to := max(r.expected, r.pos), min(r.pos+rangeAhead, r.end); from < r.pos+rangeAhead/2 && to > max(from, r.pos+int64(len(p))) {
		r.file.hint(func(fd int) { pagecache.Expect(fd, from, to-from) })
		r.expected = to
	}
	if err := r.file.Read(p, r.pos, r.anyVersion); err != nil {
		return 0, err
	}
	r.pos += int64(len(p))
	return len(p), nil
}

// Warm reads a range into the kernel's page cache, and reports whether it is
// known to have been absent.
func (f *localFile) Warm(off, n int64) (wasCold bool) {
	f.hint(func(fd int) { wasCold = pagecache.Warm(fd, off, n) })
	return wasCold
}

// Expect has the kernel start reading a range into its page cache.
func (f *localFile) Expect(off, n int64) { f.hint(func(fd int) { pagecache.Expect(fd, off, n) }) }

// Drop takes a range out of the kernel's page cache.
func (f *localFile) Drop(off, n int64) { f.hint(func(fd int) { pagecache.Drop(fd, off, n) }) }

// hint leaves a file that cannot be opened for a read to report.
func (f *localFile) hint(give func(fd int)) {
	_ = f.pool.use(f, func(fd int) error {
		give(fd)
		return nil
	})
}

func (f *localFile) read(fd int, p []byte, off int64, anyVersion bool) error {
	for len(p) > 0 {
		n, err := unix.Pread(fd, p, off)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return err
		case n == 0:
			return ErrChanged
		}
		p, off = p[n:], off+int64(n)
	}
	if anyVersion {
		return nil
	}
	// The check must follow the read: a truncation that races with it leaves
	// zeros in p, and write stamps the file before it changes any byte.
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if identify(&st) != f.identity {
		return ErrChanged
	}
	return nil
}

// A Scanner reads a file from front to back. It has a descriptor of its own, so
// that the kernel reads ahead for it.
type Scanner interface {
	io.ReaderAt
	io.Closer
}

type fileScanner struct {
	file *localFile
	fd   int
}

// Scan opens the file for a pass over it.
func (f *localFile) Scan() (Scanner, error) {
	fd, err := open(f.path)
	if err != nil {
		return nil, err
	}
	return &fileScanner{f, fd}, nil
}

// ReadAt implements io.ReaderAt, and fails if the file has changed.
func (s *fileScanner) ReadAt(p []byte, off int64) (int, error) {
	n := int(max(0, min(int64(len(p)), s.file.Size()-off)))
	if err := s.file.read(s.fd, p[:n], off, false); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// Close releases the descriptor.
func (s *fileScanner) Close() error { return unix.Close(s.fd) }
