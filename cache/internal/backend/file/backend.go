// Package file is the backend for mounted filesystems, local or not. It owns the descriptors
// of open files, and notices when a file changes. It needs no retries, since a filesystem
// waits out its faults in the kernel.
//
// Besides the Backend interface it offers File, which reads into the caller's buffer through
// a pooled descriptor, and can steer the kernel's page cache.
package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cache/internal/backend"
)

// A Backend reads files by their absolute paths.
type Backend struct{ pool *pool }

// New returns a backend whose Files hold at most maxOpen descriptors between them.
func New(maxOpen int) *Backend { return &Backend{pool: newPool(maxOpen)} }

// Close implements backend.Backend.
func (b *Backend) Close() { b.pool.closeAll() }

// List implements backend.Backend. It gives regular files only, all on one page.
func (b *Backend) List(_ context.Context, prefix backend.URL, _ string) (backend.Page, error) {
	var page backend.Page
	root := filepath.Dir(prefix.Path)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		matches := strings.HasPrefix(path, prefix.Path)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && !matches:
			return fs.SkipDir
		case !entry.Type().IsRegular() || !matches:
			return nil
		}
		info, err := stat(path)
		page.Entries = append(page.Entries, backend.Entry{URL: backend.URL{Path: path}, Info: info})
		return err
	})
	return page, permanent(err)
}

// Object implements backend.Backend.
func (b *Backend) Object(u backend.URL) backend.Object { return object(u.Path) }

// An object is the path of a file.
type object string

func (o object) ID() string { return string(o) }

func (o object) Stat(context.Context) (backend.Info, error) {
	info, err := stat(string(o))
	return info, permanent(err)
}

func (o object) Read(_ context.Context, version backend.Info, off, end int64) (backend.Body, error) {
	s, err := newScanner(string(o), identityOf(version))
	if err != nil {
		return backend.Body{}, permanent(err)
	}
	content := struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(s, off, end-off), s}
	return backend.Body{ReadCloser: content, Off: off, End: end, Ranged: true}, nil
}

func permanent(err error) error {
	if err == nil {
		return nil
	}
	return backend.Permanent(err)
}

// stat opens the file, which shows that it may be read and makes NFS refresh its attributes.
func stat(path string) (backend.Info, error) {
	fd, err := open(path, 0)
	if err != nil {
		return backend.Info{}, err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return backend.Info{}, err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFREG {
		return backend.Info{}, errors.New("not a regular file; a shard must allow reads at any offset")
	}
	id := identify(&st)
	return backend.Info{Size: id.size, Inode: id.inode, Mtime: id.mtime, Ctime: id.ctime, SettlesIn: id.settlesIn(time.Now())}, nil
}

func open(path string, flags int) (int, error) {
	for {
		// O_NONBLOCK keeps a FIFO from blocking the open. It has no effect on files.
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|flags, 0)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// An identity is all that stat says about a file's content. It includes the change time,
// because any writer can put the size and the modification time back. It leaves out the
// device, whose number may differ after a reboot.
type identity struct {
	inode        uint64
	size         int64
	mtime, ctime int64
}

func identify(st *unix.Stat_t) identity {
	return identity{st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

func identityOf(info backend.Info) identity {
	return identity{info.Inode, info.Size, info.Mtime, info.Ctime}
}

// settlesIn returns how long a further write could still leave the change time
// as it is. Filesystems stamp files from a clock that moves once a timer tick,
// and some keep only every second or every other one.
func (id identity) settlesIn(now time.Time) time.Duration {
	tick := 20 * time.Millisecond
	if id.ctime%1e9 == 0 {
		tick = 2 * time.Second
	}
	age := now.Sub(time.Unix(0, id.ctime))
	if age <= -tick {
		return 0 // it was stamped by another machine's clock, which tells us nothing
	}
	return max(min(tick-age, tick), 0)
}
