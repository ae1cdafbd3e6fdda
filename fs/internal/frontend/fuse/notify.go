package fuse

import (
	"os"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/kernelcache"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// This file turns the decisions of kernelcache into FUSE notifications. A worker is the
// kernelcache.Sender, and the server is the kernelcache.Invalidator.
//
// A store notification waits, and cannot be killed, while another reader's request for the
// same page is unanswered. If the daemon is killed in that instant, its last thread keeps the
// connection open until someone cuts it, as shardfs unmount does.

// maxPushes is well below maxWorkers, so that workers are left for the reads that pushes wait for.
const maxPushes = maxWorkers / 4

// isTerminalCheck reports whether an ioctl is the one that isatty sends: TCGETS, but TCGETS2
// from glibc 2.42, and TIOCGWINSZ in musl. Python up to 3.13 sends it in every open, just before
// it reads. If the data is pushed before the answer, that read needs no round trip of its own.
func isTerminalCheck(command uint32) bool {
	return command == unix.TCGETS || command == tcgets2 || command == unix.TIOCGWINSZ
}

// tcgets2 is _IOR('T', 0x2A, struct termios2). PowerPC has none, so unix.TCGETS2 is not portable.
const tcgets2 = 2<<30 | 44<<16 | 'T'<<8 | 0x2A

func (w *worker) Buffer() []byte { return w.out[outHeaderSize+storeSize:][:MaxRead] }

// Knows stores no bytes, which fails if the kernel does not have the inode.
func (w *worker) Knows(member index.Node) bool { return w.store(member, 0) == nil }

func (w *worker) Send(member index.Node, size int) {
	if w.store(member, size) == nil {
		w.adapter.served(kernelcache.Range{Node: member, Size: int64(size)})
	}
}

func (w *worker) store(member index.Node, size int) error {
	*at[gofuse.NotifyStoreOut](w.out[outHeaderSize:]) = gofuse.NotifyStoreOut{Nodeid: uint64(member), Size: uint32(size)}
	return w.write(0, notifyStore, storeSize+size)
}

func (s *server) Invalidate(r kernelcache.Range) {
	type message struct {
		gofuse.OutHeader
		gofuse.NotifyInvalInodeOut
	}
	m := message{
		gofuse.OutHeader{Length: uint32(unsafe.Sizeof(message{})), Status: notifyInvalidate},
		gofuse.NotifyInvalInodeOut{Ino: uint64(r.Node), Off: r.Off, Length: r.Size},
	}
	// This fails if the kernel has forgotten the node.
	_, _ = unix.Write(s.fd, unsafe.Slice((*byte)(unsafe.Pointer(&m)), m.OutHeader.Length))
}

// InvalidateInRoot has the kernel forget a name in the root of a connection that is being served.
func InvalidateInRoot(connection *os.File, name string) {
	const entrySize = int(unsafe.Sizeof(gofuse.NotifyInvalEntryOut{}))
	message := make([]byte, outHeaderSize+entrySize+len(name)+1)
	*at[gofuse.OutHeader](message) = gofuse.OutHeader{Length: uint32(len(message)), Status: notifyInvalidateEntry}
	*at[gofuse.NotifyInvalEntryOut](message[outHeaderSize:]) = gofuse.NotifyInvalEntryOut{Parent: uint64(view.Root), NameLen: uint32(len(name))}
	copy(message[outHeaderSize+entrySize:], name)
	_, _ = connection.Write(message) // this fails if the kernel does not have the name
}
