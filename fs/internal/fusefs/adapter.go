package fusefs

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// forever is a validity in seconds. Nothing in a mount changes but live files.
const forever = 10 * 365 * 24 * 60 * 60

// An adapter uses the view's nodes as node ids and inode numbers, so it keeps
// nothing for the files that the kernel knows. Every write is refused by the
// kernel, since the mount is read-only.
type adapter struct {
	fuse.RawFileSystem
	Config
	primer    *primer // nil if the kernel is not to be primed
	given     *given
	trail     trail
	filling   chan struct{} // wakes the stocker
	offered   uint64        // the kernel's capabilities
	snapshots snapshots
	errors    errorLog
}

// fail is where an error becomes an errno.
func (a *adapter) fail(err error) fuse.Status {
	if errors.Is(err, errReaderEnded) || errors.Is(err, errStopped) {
		return fuse.EINTR // nobody sees it
	}
	a.Counters.ReadErrors.Add(1)
	a.errors.log(a.Log, err, time.Now())
	return fuse.EIO
}

func (a *adapter) failPanic(cause any) fuse.Status {
	return a.fail(fmt.Errorf("internal error: %v: %s", cause, debug.Stack()))
}

func unixMode(mode fs.FileMode) uint32 {
	switch perm := uint32(mode.Perm()); mode.Type() {
	case fs.ModeDir:
		return syscall.S_IFDIR | perm
	case fs.ModeSymlink:
		return syscall.S_IFLNK | perm
	default:
		return syscall.S_IFREG | perm
	}
}

func (a *adapter) setAttr(out *fuse.Attr, attr view.Attr) {
	t := time.Unix(0, attr.ModTime)
	seconds, nanos := uint64(t.Unix()), uint32(t.Nanosecond())
	if attr.Mode.Type() != fs.ModeSymlink {
		attr.Mode &^= a.Umask
	}
	*out = fuse.Attr{
		Ino: uint64(attr.Node), Mode: unixMode(attr.Mode), Nlink: attr.Links, Owner: fuse.Owner{Uid: a.UID, Gid: a.GID},
		Size: uint64(attr.Size), Blocks: uint64(attr.Size+511) / 512,
		Atime: seconds, Mtime: seconds, Ctime: seconds, Atimensec: nanos, Mtimensec: nanos, Ctimensec: nanos,
	}
}

func (a *adapter) setEntry(out *fuse.EntryOut, attr view.Attr) {
	out.NodeId, out.EntryValid, out.AttrValid = uint64(attr.Node), forever, forever
	a.setAttr(&out.Attr, attr)
}

// isEmptyFile is true of files that the kernel never reads. They are read when
// they are looked up instead, so that their headers are checked like any other's.
func isEmptyFile(attr view.Attr) bool {
	return attr.Node != 0 && attr.Size == 0 && attr.Mode.IsRegular()
}

func (a *adapter) lookup(in *fuse.InHeader, name string, out *fuse.EntryOut, w *view.Waiting) error {
	attr, err := a.Tree.Lookup(index.Node(in.NodeId), name)
	if err == nil && isEmptyFile(attr) && !attr.Live {
		_, err = a.Tree.Read(attr.Node, nil, 0, w)
	}
	switch {
	case err != nil:
		return err
	case attr.Node == 0:
		out.EntryValid = forever // node id 0 has the kernel cache the miss
	case attr.Live:
		s := a.snapshots.take()
		a.setEntry(out, s.attr)
		out.NodeId, out.EntryValid = s.id, 0
	default:
		a.setEntry(out, attr)
		if a.primer != nil {
			a.primer.lookedUp(index.Node(in.NodeId), a.Filling())
		}
	}
	return nil
}

func (a *adapter) Forget(id, lookups uint64) {
	a.Tree.Forget(index.Node(id), lookups)
	a.snapshots.forget(id)
	a.given.forget(index.Node(id))
}

func (a *adapter) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	var attr view.Attr
	var err error
	if s, ok := a.snapshots.get(in.NodeId); ok {
		attr = s.attr
	} else if attr, err = a.Tree.Stat(index.Node(in.NodeId)); err != nil {
		return a.fail(err)
	}
	out.AttrValid = forever
	a.setAttr(&out.Attr, attr)
	return fuse.OK
}

func (a *adapter) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	target, err := a.Tree.Readlink(index.Node(in.NodeId))
	if err != nil {
		return nil, a.fail(err)
	}
	return []byte(target), fuse.OK
}

// Open answers ENOSYS where that makes the kernel stop asking. An older kernel
// would hand it to the caller.
func (a *adapter) Open(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if a.offered&fuse.CAP_NO_OPEN_SUPPORT != 0 {
		return fuse.ENOSYS
	}
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

func (a *adapter) OpenDir(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status {
	if a.offered&fuse.CAP_NO_OPENDIR_SUPPORT != 0 {
		return fuse.ENOSYS
	}
	return fuse.OK
}

func (a *adapter) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

// read copies and never splices: a shard's bytes must be checked after they are
// read and before the kernel has them.
func (a *adapter) read(id uint64, buf []byte, off uint64, w *view.Waiting) (int, error) {
	if s, ok := a.snapshots.get(id); ok {
		return copy(buf, s.data[min(off, uint64(len(s.data))):]), nil
	}
	node := index.Node(id)
	if view.IsData(node) {
		a.given.add(node) // now, since a push would wait for this read
	}
	n, err := a.Tree.Read(node, buf, int64(off), w)
	if err != nil {
		return 0, err
	}
	if view.IsData(node) {
		a.Counters.ReadRequests.Add(1)
		a.served(stretch{node, int64(off), int64(n)})
	}
	return n, nil
}

func (a *adapter) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return a.list(in, func(e fuse.DirEntry, _ view.Attr) bool { return out.AddDirEntry(e) })
}

func (a *adapter) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	entries, wanted := 0, a.primer == nil || in.Offset == 0 || a.primer.eager.Load()
	status := a.list(in, func(e fuse.DirEntry, attr view.Attr) bool {
		entry := out.AddDirLookupEntry(e)
		if entry == nil {
			return false
		}
		// An entry that is left zero has the kernel look the name up when needed.
		if entries++; attr.Node != 0 && (wanted || attr.Mode.IsDir()) && !attr.Live && !isEmptyFile(attr) {
			a.setEntry(entry, attr)
		}
		return true
	})
	if a.primer != nil && wanted && status.Ok() {
		a.primer.sawListing(index.Node(in.NodeId), in.Offset, out.Offset, entries)
	}
	return status
}

// list numbers "." and ".." 1 and 2, and the rest by the view's cursors plus 2.
func (a *adapter) list(in *fuse.ReadIn, add func(fuse.DirEntry, view.Attr) bool) fuse.Status {
	const dots = 2
	dir := index.Node(in.NodeId)
	if in.Offset < dots {
		parent, _, err := a.Tree.Parent(dir)
		if err != nil {
			return a.fail(err)
		}
		entries := [dots]fuse.DirEntry{
			{Name: ".", Ino: uint64(dir), Mode: syscall.S_IFDIR, Off: 1},
			{Name: "..", Ino: uint64(parent), Mode: syscall.S_IFDIR, Off: 2},
		}
		for _, e := range entries[in.Offset:] {
			if !add(e, view.Attr{}) {
				return fuse.OK
			}
		}
	}
	err := a.Tree.List(dir, max(in.Offset, dots)-dots, func(name string, attr view.Attr, cursor uint64) bool {
		return add(fuse.DirEntry{Name: name, Ino: uint64(attr.Node), Mode: unixMode(attr.Mode), Off: cursor + dots}, attr)
	})
	if err != nil {
		return a.fail(err)
	}
	return fuse.OK
}

func (a *adapter) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	const unit = 512
	total := a.Tree.Total()
	*out = fuse.StatfsOut{
		Blocks: uint64(total.Bytes+unit-1) / unit, Files: uint64(total.Files), Bsize: unit, Frsize: unit, NameLen: 1024,
	}
	return fuse.OK
}
