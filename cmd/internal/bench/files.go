package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// findFiles returns the files below the directory whose names match a pattern. They are
// sorted, so that a seed gives one order on every filesystem.
func (s *session) findFiles(ctx context.Context, pattern string) ([]string, error) {
	var names []string
	var visit func(dir string, above []fs.FileInfo) error
	visit = func(dir string, above []fs.FileInfo) error {
		self, err := os.Stat(s.path(dir))
		if err != nil || slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(self, other) }) {
			return err
		}
		entries, err := os.ReadDir(s.path(dir))
		if isLostAndFound(dir, err) {
			return nil
		}
		for _, e := range entries {
			if err != nil {
				break
			}
			name := path.Join(dir, e.Name())
			kind := e.Type()
			matches, _ := path.Match(pattern, e.Name()) // the flag checks it
			if kind == fs.ModeSymlink {                 // loaders follow them
				if target, err := os.Stat(s.path(name)); err == nil {
					kind = target.Mode().Type()
				} else if matches {
					return fmt.Errorf("cannot follow a link: %w", err)
				}
			}
			if kind.IsDir() {
				err = visit(name, append(above, self))
			} else if matches && kind.IsRegular() {
				names = append(names, name)
			}
		}
		return cmp.Or(err, ctx.Err())
	}
	if err := visit(".", nil); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no file below %s matches %s; shardfs bench generate makes some", s.Dir, pattern)
	}
	slices.Sort(names)
	return names, nil
}

// isLostAndFound reports whether err comes from listing a volume's lost+found, which only root may do.
func isLostAndFound(dir string, err error) bool {
	return dir == "lost+found" && errors.Is(err, fs.ErrPermission)
}

func (s *session) random(stream int64) *rand.Rand {
	return rand.New(rand.NewPCG(s.Seed, uint64(stream)))
}

func shuffled(names []string, rng *rand.Rand) []string {
	names = slices.Clone(names)
	rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}

// retried makes a system call until no signal interrupts it. The workloads do without
// os.File, which would add calls of its own to each file's cost.
func retried(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

func open(path string, flags int) (int, error) {
	return retried(func() (int, error) { return unix.Open(path, flags|unix.O_CLOEXEC, 0) })
}

func lstat(path string) (st unix.Stat_t, err error) {
	_, err = retried(func() (int, error) { return 0, unix.Lstat(path, &st) })
	return st, err
}

// maxRead bounds a worker's buffer.
const maxRead = 8 << 20

// withFile opens a file and finds its size.
func withFile(path string, use func(fd int, size int64) error) error {
	fd, err := open(path, unix.O_RDONLY|unix.O_NONBLOCK) // a FIFO would wait for a writer
	if err == nil {
		defer unix.Close(fd)
		var st unix.Stat_t
		_, err = retried(func() (int, error) { return 0, unix.Fstat(fd, &st) })
		if err == nil {
			err = use(fd, st.Size)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return nil
}

// read reads up to n bytes, and stops at the end of the file.
func (w *worker) read(ctx context.Context, fd int, off, n int64) (got int64, err error) {
	if want := min(n, maxRead); int64(len(w.buf)) < want {
		w.buf = make([]byte, min(2*want, maxRead))
	}
	for got < n {
		more, err := retried(func() (int, error) { return unix.Pread(fd, w.buf[:min(n-got, maxRead)], off+got) })
		if err != nil || more == 0 {
			return got, err
		}
		got += int64(more)
		if ctx.Err() != nil {
			return got, ctx.Err()
		}
	}
	return got, nil
}

// errShort is the error of a file that is shorter than its size. A short read must not count as a fast one.
func errShort(end, size int64) error {
	return fmt.Errorf("it ends at byte %d, but its size is %d", end, size)
}
