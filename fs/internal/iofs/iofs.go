// Package iofs shows a tree as an io/fs.FS. Like a front end, it only translates.
package iofs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"syscall"

	"shardfs/fs/internal/ondemand"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// maxHops is how many symlinks the kernel follows in one path.
const maxHops = 40

// An FS is safe for concurrent use. Its methods are those of fs.FS, fs.StatFS and fs.ReadLinkFS.
type FS struct {
	tree *view.Tree

	ctx    context.Context // ends the waits for storage and for scans
	cancel context.CancelCauseFunc
	inUse  sync.RWMutex // each call to the tree holds it for reading
}

// New returns the file system of a tree. Its calls fail once ctx has ended.
func New(ctx context.Context, tree *view.Tree) *FS {
	f := &FS{tree: tree}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	return f
}

// Close returns when the tree is no longer in use. Later calls fail with fs.ErrClosed.
func (f *FS) Close() {
	f.cancel(fs.ErrClosed)
	f.inUse.Lock()
	defer f.inUse.Unlock()
}

// call calls op, which uses the tree, until that no longer has to wait for a scan.
func call[T any](f *FS, op func() (T, error)) (result T, err error) {
	f.inUse.RLock()
	defer f.inUse.RUnlock()
	for f.ctx.Err() == nil {
		result, err = op()
		pending, isPending := errors.AsType[*ondemand.Pending](err)
		if !isPending {
			return result, err
		}
		pending.Wait(f.ctx)
	}
	return result, context.Cause(f.ctx)
}

// find resolves a path. It follows a symlink at the path's end only if told to.
func (f *FS) find(op, name string, followLast bool) (view.Attr, error) {
	// A member's name need not be UTF-8, and must not be lost for that.
	if !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
		return view.Attr{}, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	found, err := call(f, func() (view.Attr, error) { return f.resolve(name, followLast) })
	if err != nil {
		return found, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return found, nil
}

func (f *FS) resolve(name string, followLast bool) (view.Attr, error) {
	root, err := f.tree.Stat(view.Root)
	walked := []view.Attr{root}
	left := strings.Split(name, "/")
	for hops := 0; len(left) > 0 && err == nil; {
		dir, part := walked[len(walked)-1], left[0]
		left = left[1:]
		switch {
		case !dir.Mode.IsDir():
			return view.Attr{}, syscall.ENOTDIR
		case part == "." || part == "":
			continue
		case part == ".." && len(walked) == 1:
			return view.Attr{}, fs.ErrNotExist
		case part == "..":
			walked = walked[:len(walked)-1]
			continue
		}
		var entry view.Attr
		entry, err = f.tree.Lookup(dir.Node, part)
		switch {
		case errors.Is(err, fs.ErrNotExist): // a shard has gone, which must not pass for a name that is not there
			err = errors.New(err.Error())
		case err != nil:
		case entry.Node == 0:
			err = fs.ErrNotExist
		case entry.Mode.Type() != fs.ModeSymlink || len(left) == 0 && !followLast:
			walked = append(walked, entry)
		case hops == maxHops:
			err = syscall.ELOOP
		default:
			hops++
			left, err = f.putTargetFirst(entry.Node, left)
		}
	}
	return walked[len(walked)-1], err
}

// putTargetFirst puts the parts of a symlink's target before the parts that are left of a path.
func (f *FS) putTargetFirst(link index.Node, left []string) ([]string, error) {
	target, err := f.tree.Readlink(link)
	if err == nil && (target == "" || path.IsAbs(target)) {
		err = fs.ErrNotExist // it leads out of the dataset
	}
	return append(strings.Split(target, "/"), left...), err
}

// Open implements fs.FS.
func (f *FS) Open(name string) (fs.File, error) {
	attr, err := f.find("open", name, true)
	if err != nil {
		return nil, err
	}
	opened := entry{fs: f, path: name, info: info{path.Base(name), attr}}
	if attr.Mode.IsDir() {
		return &dir{entry: opened}, nil
	}
	file := &file{entry: opened}
	file.SectionReader = io.NewSectionReader(readerAt{&file.entry}, 0, attr.Size)
	if attr.Size == 0 { // it is never read, and yet its headers must be checked
		if _, err := file.read(nil, 0); err != nil {
			return nil, err
		}
	}
	return file, nil
}

// Stat implements fs.StatFS.
func (f *FS) Stat(name string) (fs.FileInfo, error) { return f.stat("stat", name, true) }

// Lstat implements fs.ReadLinkFS.
func (f *FS) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", name, false) }

func (f *FS) stat(op, name string, followLast bool) (fs.FileInfo, error) {
	attr, err := f.find(op, name, followLast)
	if err != nil {
		return nil, err
	}
	return info{path.Base(name), attr}, nil
}

// ReadLink implements fs.ReadLinkFS.
func (f *FS) ReadLink(name string) (string, error) {
	attr, err := f.find("readlink", name, false)
	if err != nil {
		return "", err
	}
	if attr.Mode.Type() != fs.ModeSymlink {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return call(f, func() (string, error) { return f.tree.Readlink(attr.Node) })
}
