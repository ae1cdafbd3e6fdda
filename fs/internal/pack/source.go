package pack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"shardfs/fs/internal/osutil"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/shardset"
)

// parallelFiles is how many files are looked at or read together. It hides the latency of
// a network filesystem or a cold disk.
const parallelFiles = 16

// A source is the files that are to be packed.
type source struct {
	root   string
	dir    *os.File // the root
	fd     int      // of dir
	listed bool
	exact  bool

	files   []file
	hidden  int
	topDirs []string // of a tree, the hidden ones too

	devices sync.Map // from each device to the path of a file on it
}

// A file is all that is held in memory for one file of the source.
type file struct {
	path string // from the root
	name string // in its shard
	size int64

	version    uint64 // changes whenever the file may have
	executable bool

	exact *exactFile // nil unless Config.Exact is set
}

func versionOf(st *unix.Stat_t) uint64 {
	const prime = 0x100000001b3
	return ((st.Ino*prime+uint64(st.Size))*prime+uint64(st.Mtim.Nano()))*prime + uint64(st.Ctim.Nano())
}

func findSource(ctx context.Context, cfg Config) (_ *source, err error) {
	s := &source{root: cfg.Source, exact: cfg.Exact}
	var names []string
	list, ok := strings.CutPrefix(cfg.Source, "@")
	if ok && !osutil.IsDir(cfg.Source) {
		s.root, names, err = shardset.ListFiles(list, cfg.Log)
		if err != nil {
			return nil, err
		}
		s.listed = true
	}
	if shardset.IsURL(s.root) {
		return nil, errors.New("pack reads local files; copy or mount the source first")
	}
	s.dir, err = os.OpenFile(s.root, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("source %s is not a directory; for a list of files, write @%[1]s", s.root)
	}
	if err != nil {
		return nil, fmt.Errorf("source %s: %w", s.root, osutil.Cause(err))
	}
	s.fd = int(s.dir.Fd())
	w := &walker{source: s, ctx: ctx}
	if s.listed {
		w.takeList(names)
	} else {
		w.avoid(cfg.OutDir)
		if s.exact {
			err = w.walkExactly("")
		} else {
			err = w.walk("", nil)
		}
	}
	if err == nil {
		err = s.stat(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	s.hidden = w.hiddenFiles.count
	w.hiddenFiles.warn(cfg.Log, "hidden file", "hidden files", " left out; [PackConfig.Exact] keeps them")
	w.special.warn(cfg.Log, "device, FIFO or socket", "devices, FIFOs or sockets", " left out")
	w.empty.warn(cfg.Log, "empty directory", "empty directories", " left out")
	w.again.warn(cfg.Log, "line repeats an earlier one", "lines repeat earlier ones", "; each file is packed once")
	return s, nil
}

func (s *source) close() { s.dir.Close() }

// show returns a path as messages give it.
func (s *source) show(path string) string { return below(s.root, path) }

func (s *source) unreadable(path string, err error) error {
	return fmt.Errorf("cannot read %s: %w; repair or remove it", s.show(path), osutil.Cause(err))
}

// A walker finds the names of a source's files.
type walker struct {
	*source
	ctx context.Context

	// out is the output directory, or the nearest above it that exists.
	out     fs.FileInfo
	outPath string

	hiddenFiles, special, empty, again tally
}

func isHidden(path string) bool { return path[0] == '.' && path != "." || strings.Contains(path, "/.") }

func (w *walker) takeList(paths []string) {
	seen := make(map[string]bool, len(paths))
	for _, path := range paths {
		switch {
		case seen[path]:
			w.again.add(w.show(path))
		case isHidden(path) && !w.exact:
			w.hiddenFiles.add(w.show(path))
		default:
			w.files = append(w.files, file{path: path, name: path})
		}
		seen[path] = true
	}
}

// avoid has the walk fail if it reaches the output directory.
func (w *walker) avoid(outDir string) {
	w.outPath = outDir
	for dir := outDir; w.out == nil && dir != "."; {
		w.out, _ = os.Stat(dir) // if it is not there, try the one above
		dir = strings.TrimRight(dir, "/")
		if !strings.Contains(dir, "/") {
			dir = "."
		} else {
			dir = dir[:strings.LastIndexByte(dir, '/')+1]
		}
	}
	if w.out == nil {
		w.out, _ = os.Stat(".") // without it there will be no output either
	}
}

// walk follows links, as ImageFolder does. dir is empty or ends in a slash.
func (w *walker) walk(dir string, above []fs.FileInfo) error {
	self, entries, err := w.readDir(dir)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(self, other) }):
		return fmt.Errorf("%s is a link to a directory above it; remove it", w.show(dir))
	case len(entries) == 0 && dir != "":
		w.empty.add(w.show(dir))
	}
	for _, e := range entries {
		path := dir + e.Name()
		isDir := e.IsDir() || e.Type() == fs.ModeSymlink && osutil.IsDir(w.show(path))
		if isDir && dir == "" && path != "lost+found" {
			w.topDirs = append(w.topDirs, path)
		}
		switch {
		case e.Name()[0] == '.' || path == "lost+found":
			w.countHidden(w.show(path))
		case isDir:
			err = w.walk(path+"/", append(above, self))
		case e.Type()&^fs.ModeSymlink != 0:
			w.special.add(w.show(path))
		default:
			w.files = append(w.files, file{path: path, name: path})
		}
		if err != nil {
			return err
		}
	}
	return w.ctx.Err()
}

// readDir refuses the output directory.
func (w *walker) readDir(dir string) (self fs.FileInfo, entries []fs.DirEntry, err error) {
	self, err = os.Stat(w.show(dir))
	if err == nil {
		entries, err = os.ReadDir(w.show(dir))
	}
	switch {
	case err != nil:
		return nil, nil, w.unreadable(dir, err)
	case os.SameFile(self, w.out):
		return nil, nil, fmt.Errorf("%s lies in the source, so its shards would be packed too; name a directory outside %s", w.outPath, w.root)
	}
	return self, entries, nil
}

func (w *walker) countHidden(top string) {
	_ = filepath.WalkDir(top, func(path string, e fs.DirEntry, err error) error { // what cannot be seen is not counted
		if err == nil && !e.IsDir() {
			w.hiddenFiles.add(path)
		}
		return w.ctx.Err()
	})
}

// stat fills in the files' sizes and versions. It finds those that cannot be read before anything is written.
func (s *source) stat(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for batch := range slices.Chunk(s.files, 256) {
		group.Go(func() (err error) {
			for i := 0; i < len(batch) && err == nil; i++ {
				err = ctx.Err()
				if err == nil {
					err = s.statFile(&batch[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}

func (s *source) statFile(f *file) error {
	var st unix.Stat_t
	flags := 0
	if s.exact {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	err := uninterrupted(func() error { return unix.Fstatat(s.fd, f.path, &st, flags) })
	if err == nil && s.exact {
		err = s.describeExactly(f, &st)
		if err == nil && f.exact.kind != fileKind {
			return nil
		}
	}
	if err == nil && st.Mode&0o444 != 0o444 {
		err = uninterrupted(func() error { return unix.Faccessat(s.fd, f.path, unix.R_OK, 0) })
	}
	switch {
	case err != nil:
		return s.unreadable(f.path, err)
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		return fmt.Errorf("%s is a directory; list only files, as find -type f does", s.show(f.path))
	case st.Mode&unix.S_IFMT != unix.S_IFREG:
		return s.unreadable(f.path, errors.New("it is not a regular file"))
	}
	_, known := s.devices.Load(st.Dev)
	if !known {
		s.devices.Store(st.Dev, s.show(f.path))
	}
	f.size = st.Size
	f.version = versionOf(&st)
	f.executable = st.Mode&0o100 != 0
	return nil
}

// onFUSE returns a file that is on a FUSE mount, or "".
func (s *source) onFUSE() string {
	for _, path := range s.devices.Range {
		st := new(unix.Statfs_t)
		if unix.Statfs(path.(string), st) == nil && st.Type == unix.FUSE_SUPER_MAGIC {
			return path.(string)
		}
	}
	return ""
}

// uninterrupted repeats a call that a signal has ended, as happens on FUSE and network filesystems.
func uninterrupted(call func() error) error {
	for {
		err := call()
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// read fills p from an offset of a file, and makes sure that the file is still as it
// was when it was found. It may change the byte after p, for which p must have room.
func (s *source) read(f *file, p []byte, off int64) error {
	var fd, filled int
	err := uninterrupted(func() (err error) {
		// O_NONBLOCK keeps a FIFO that has taken the file's place from blocking the open.
		fd, err = unix.Openat(s.fd, f.path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		return err
	})
	if err != nil {
		return s.unreadable(f.path, err)
	}
	defer unix.Close(fd)
	into := p
	if off+int64(len(p)) == f.size {
		into = p[:len(p)+1] // some files hold more than their size says
	}
	var st unix.Stat_t
	err = uninterrupted(func() error {
		for {
			n, err := unix.Pread(fd, into[filled:], off+int64(filled))
			if err != nil {
				return err
			}
			filled += n
			if n == 0 || filled >= len(p) {
				return unix.Fstat(fd, &st)
			}
		}
	})
	if err != nil {
		return s.unreadable(f.path, err)
	}
	if filled != len(p) || versionOf(&st) != f.version {
		return fmt.Errorf("%s changed while it was being packed; wait until nothing writes to it", s.show(f.path))
	}
	return nil
}
