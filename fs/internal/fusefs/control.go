package fusefs

import (
	"encoding/binary"
	"os"
	"syscall"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/view"
)

// An ioctl on the mount's root is how another process asks about the daemon. It
// works with any view and is open to exactly those who may read the mount.
// Extended attributes would do too, but cost ls -l a round trip for each file.
const (
	identitySize = 16 // the pid and the inode of its namespace

	// identityCommand is _IOR('s', 1, [identitySize]byte).
	identityCommand = 2<<30 | identitySize<<16 | 's'<<8 | 1
)

func pidNamespace() uint64 {
	var st unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &st) // zero on a kernel without namespaces
	return st.Ino
}

func (a *adapter) Ioctl(_ <-chan struct{}, in *fuse.IoctlIn, _ []byte, _ *fuse.IoctlOut, out []byte) fuse.Status {
	if in.NodeId != uint64(view.Root) || in.Cmd != identityCommand || len(out) != identitySize {
		return fuse.Status(syscall.ENOTTY)
	}
	binary.NativeEndian.PutUint64(out, uint64(os.Getpid()))
	binary.NativeEndian.PutUint64(out[8:], pidNamespace())
	return fuse.OK
}

// DaemonPID returns the process that serves a mount, or 0 if it is dead or
// cannot be seen from here.
func DaemonPID(point string) int {
	fd, err := unix.Open(point, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var reply [2]uint64
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), identityCommand, uintptr(unsafe.Pointer(&reply)))
	if errno != 0 || reply[1] != pidNamespace() {
		return 0
	}
	return int(reply[0])
}
