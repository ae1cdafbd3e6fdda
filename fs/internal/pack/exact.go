package pack

// This file holds what only Config.Exact needs.

import (
	"cmp"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// An exactFile is what a header keeps of a file, a symlink or a directory.
type exactFile struct {
	kind    byte // a type flag of tar
	mode    int64
	modTime unix.Timespec
	target  string // of a symlink
}

func (f *file) isRegular() bool { return f.exact == nil || f.exact.kind == fileKind }

// walkExactly is like walk, but follows no link, and takes the directories too.
func (w *walker) walkExactly(dir string) error {
	_, entries, err := w.readDir(dir)
	if err != nil {
		return err
	}
	own := cmp.Or(strings.TrimSuffix(dir, "/"), ".")
	w.files = append(w.files, file{path: own, name: own})
	for _, e := range entries {
		path := dir + e.Name()
		switch {
		case e.IsDir():
			err = w.walkExactly(path + "/")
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

// describeExactly takes the result of lstat.
func (s *source) describeExactly(f *file, st *unix.Stat_t) (err error) {
	f.exact = &exactFile{kind: fileKind, mode: int64(st.Mode & 0o7777), modTime: st.Mtim}
	f.version = versionOf(st)
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		f.exact.kind = directoryKind
		f.name += "/"
	case unix.S_IFLNK:
		f.exact.kind = symlinkKind
		f.exact.target, err = os.Readlink(s.show(f.path))
	}
	return err
}

// putDirectoriesLast orders the groups so that each directory follows all that is in it. Extracting
// the shards in turn then gives it its mtime and its permissions after it has been filled.
func putDirectoriesLast(groups []group) {
	depthOfDir := func(g group) int {
		f := g.files[0]
		switch {
		case f.exact.kind != directoryKind:
			return math.MaxInt
		case f.path == ".":
			return 0
		}
		return strings.Count(f.name, "/")
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(depthOfDir(b), depthOfDir(a)) })
}
