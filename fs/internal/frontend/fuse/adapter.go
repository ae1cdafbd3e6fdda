package fuse

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"shardfs/fs/internal/kernelcache"
	"shardfs/fs/internal/ondemand"
	"shardfs/fs/internal/osutil"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// forever is a validity in seconds. Nothing in a mount changes but live files.
const forever = 10 * 365 * 24 * 60 * 60

// An adapter answers requests from the tree. It uses the tree's nodes as node ids and inode
// numbers, so it keeps nothing for the files that the kernel knows. The mount is read-only,
// so the kernel itself refuses every write.
type adapter struct {
	gofuse.RawFileSystem
	Config
	offered   uint64 // the kernel's capabilities
	policies  *kernelcache.Policies
	snapshots snapshots
	ahead     listAhead
	errors    errorLog
}

func newAdapter(cfg Config, init []byte, kernel kernelcache.Invalidator) *adapter {
	a := &adapter{
		RawFileSystem: gofuse.NewDefaultRawFileSystem(),
		Config:        cfg,
		ahead:         listAhead{tree: cfg.Tree},
		snapshots:     snapshots{tree: cfg.Tree, restarts: uint64(cfg.Restarts)},
	}
	if !cfg.Baseline {
		a.offered = capabilities(init)
	}
	a.policies = kernelcache.New(kernelcache.Config{
		Tree: cfg.Tree, Pattern: cfg.Pattern, Kernel: kernel, Prime: a.canPrime(), MaxPushes: maxPushes,
	})
	return a
}

// canPrime reports whether listings can bring the kernel entries, and it has room for them.
func (a *adapter) canPrime() bool { return a.Prime && a.offered&gofuse.CAP_READDIRPLUS != 0 }

// served accounts for member data that the kernel has been given.
func (a *adapter) served(r kernelcache.Range) {
	a.Counters.ServedBytes.Add(r.Size)
	a.policies.Served(r)
}

// fail is where an error becomes an errno.
func (a *adapter) fail(err error) gofuse.Status {
	if errors.Is(err, errReaderEnded) || errors.Is(err, errStopped) {
		return gofuse.EINTR // no reader is left to see it
	}
	if _, isPending := errors.AsType[*ondemand.Pending](err); isPending {
		return gofuse.EAGAIN // see worker.deferIfScanning
	}
	a.Counters.ReadErrors.Add(1)
	a.errors.log(a.Log, err, time.Now())
	return gofuse.EIO
}

func (a *adapter) failPanic(cause any) gofuse.Status {
	return a.fail(fmt.Errorf("internal error: %v: %s", cause, debug.Stack()))
}

func (a *adapter) setAttr(out *gofuse.Attr, attr view.Attr) {
	t := time.Unix(0, attr.ModTime)
	seconds := uint64(t.Unix())
	nanos := uint32(t.Nanosecond())
	if attr.Mode.Type() != fs.ModeSymlink {
		attr.Mode &^= a.Umask
	}
	*out = gofuse.Attr{
		Ino: uint64(attr.Node), Mode: osutil.UnixMode(attr.Mode), Nlink: attr.Links, Owner: gofuse.Owner{Uid: a.UID, Gid: a.GID},
		Size: uint64(attr.Size), Blocks: uint64(attr.Size+511) / 512,
		Atime: seconds, Mtime: seconds, Ctime: seconds, Atimensec: nanos, Mtimensec: nanos, Ctimensec: nanos,
	}
}

func (a *adapter) setEntry(out *gofuse.EntryOut, attr view.Attr) {
	out.NodeId = uint64(attr.Node)
	out.EntryValid = forever
	out.AttrValid = forever
	a.setAttr(&out.Attr, attr)
}

// isEmptyFile is true of files that the kernel never reads. They are read when
// they are looked up instead, so that their headers are checked like any other's.
func isEmptyFile(attr view.Attr) bool {
	return attr.Node != 0 && attr.Size == 0 && attr.Mode.IsRegular()
}

func (w *worker) lookup(dir index.Node, name string, out *gofuse.EntryOut) error {
	a := w.adapter
	attr, err := a.Tree.Lookup(dir, name)
	if err == nil && isEmptyFile(attr) && !attr.Live {
		_, err = w.reader.Read(w.ctx, attr.Node, nil, 0, w.resumes)
	}
	switch {
	case err != nil:
		return err
	case attr.Node == 0:
		out.EntryValid = forever // node id 0 has the kernel cache the miss
	case attr.Live:
		s := a.snapshots.take()
		a.setEntry(out, s.attr)
		out.NodeId = s.id
		out.EntryValid = 0
	default:
		a.setEntry(out, attr)
		a.policies.LookedUp(dir)
	}
	return nil
}

func (a *adapter) Forget(id, lookups uint64) {
	a.Tree.Forget(index.Node(id), lookups)
	a.snapshots.forget(id)
	a.policies.Forgotten(index.Node(id))
}

func (a *adapter) stat(id uint64) (view.Attr, error) {
	s, ok := a.snapshots.get(id)
	if ok {
		return s.attr, nil
	}
	return a.Tree.Stat(index.Node(id))
}

func (a *adapter) GetAttr(_ <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	attr, err := a.stat(in.NodeId)
	if err != nil {
		return a.fail(err)
	}
	out.AttrValid = forever
	a.setAttr(&out.Attr, attr)
	return gofuse.OK
}

func (a *adapter) Readlink(_ <-chan struct{}, in *gofuse.InHeader) ([]byte, gofuse.Status) {
	target, err := a.Tree.Readlink(index.Node(in.NodeId))
	if err != nil {
		return nil, a.fail(err)
	}
	return []byte(target), gofuse.OK
}

// Open answers ENOSYS if the kernel then stops sending opens. An older kernel would fail the open.
func (a *adapter) Open(_ <-chan struct{}, _ *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	if a.offered&gofuse.CAP_NO_OPEN_SUPPORT != 0 {
		return gofuse.ENOSYS
	}
	out.OpenFlags = gofuse.FOPEN_KEEP_CACHE
	return gofuse.OK
}

func (a *adapter) OpenDir(<-chan struct{}, *gofuse.OpenIn, *gofuse.OpenOut) gofuse.Status {
	if a.offered&gofuse.CAP_NO_OPENDIR_SUPPORT != 0 {
		return gofuse.ENOSYS
	}
	return gofuse.OK
}

func (a *adapter) Flush(<-chan struct{}, *gofuse.FlushIn) gofuse.Status { return gofuse.ENOSYS }

// read copies and never splices: a shard's bytes must be checked after they are
// read and before the kernel has them.
func (w *worker) read(id uint64, buf []byte, off uint64) (int, error) {
	a := w.adapter
	s, ok := a.snapshots.get(id)
	if ok {
		return copy(buf, s.data[min(off, uint64(len(s.data))):]), nil
	}
	node := index.Node(id)
	if view.IsData(node) {
		a.policies.Reading(node)
	}
	n, err := w.reader.Read(w.ctx, node, buf, int64(off), w.resumes)
	if err != nil {
		return 0, err
	}
	if view.IsData(node) {
		a.Counters.ReadRequests.Add(1)
		a.served(kernelcache.Range{Node: node, Off: int64(off), Size: int64(n)})
	}
	return n, nil
}

func (a *adapter) ReadDir(_ <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return a.list(in, true, func(e gofuse.DirEntry, _ view.Attr) bool { return out.AddDirEntry(e) })
}

func (a *adapter) ReadDirPlus(_ <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	entries := 0
	wanted := a.policies.WantsEntries(in.Offset)
	// With entries, a part may be one step of priming, and the reader is the slower side in any case.
	status := a.list(in, !wanted, func(e gofuse.DirEntry, attr view.Attr) bool {
		entry := out.AddDirLookupEntry(e)
		if entry == nil {
			return false
		}
		// An entry that is left zero has the kernel look the name up when needed.
		entries++
		if attr.Node != 0 && (wanted || attr.Mode.IsDir()) && !attr.Live && !isEmptyFile(attr) {
			a.setEntry(entry, attr)
		}
		return true
	})
	if wanted && status.Ok() {
		a.policies.Listed(index.Node(in.NodeId), in.Offset, out.Offset, entries)
	}
	return status
}

// list gives "." and ".." the offsets 1 and 2, and every other entry its cursor in the tree plus 2.
func (a *adapter) list(in *gofuse.ReadIn, willGoOn bool, add func(gofuse.DirEntry, view.Attr) bool) gofuse.Status {
	const dots = 2
	dir := index.Node(in.NodeId)
	if in.Offset < dots {
		a.TopWalk.Listing(int(in.Pid), dir)
		parent, _, err := a.Tree.Parent(dir)
		if err != nil {
			return a.fail(err)
		}
		entries := [dots]gofuse.DirEntry{
			{Name: ".", Ino: uint64(dir), Mode: syscall.S_IFDIR, Off: 1},
			{Name: "..", Ino: uint64(parent), Mode: syscall.S_IFDIR, Off: 2},
		}
		for _, e := range entries[in.Offset:] {
			if !add(e, view.Attr{}) {
				return gofuse.OK
			}
		}
	}
	err := a.ahead.list(dir, max(in.Offset, dots)-dots, willGoOn, func(name string, attr view.Attr, cursor uint64) bool {
		return add(gofuse.DirEntry{Name: name, Ino: uint64(attr.Node), Mode: osutil.UnixMode(attr.Mode), Off: cursor + dots}, attr)
	})
	if err != nil {
		return a.fail(err)
	}
	return gofuse.OK
}

func (a *adapter) StatFs(_ <-chan struct{}, _ *gofuse.InHeader, out *gofuse.StatfsOut) gofuse.Status {
	const unit = 512
	total := a.Tree.Total()
	*out = gofuse.StatfsOut{
		Blocks: uint64(total.Bytes+unit-1) / unit, Files: uint64(total.Files), Bsize: unit, Frsize: unit, NameLen: 1024,
	}
	return gofuse.OK
}
