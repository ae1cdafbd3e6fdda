package fusefs

import (
	"bytes"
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
	// identityCommand is _IOR('s', 1, [2]uint64): a pid and the inode of its namespace.
	identityCommand = 2<<30 | 16<<16 | 's'<<8 | 1

	// statusCommand is _IOR('s', 2, [statusSize]byte): text, and zeros after it.
	statusSize    = 1<<14 - 1
	statusCommand = 2<<30 | statusSize<<16 | 's'<<8 | 2
)

func pidNamespace() uint64 {
	var st unix.Stat_t
	_ = unix.Stat("/proc/self/ns/pid", &st) // zero on a kernel without namespaces
	return st.Ino
}

func (a *adapter) Ioctl(_ <-chan struct{}, in *fuse.IoctlIn, _ []byte, _ *fuse.IoctlOut, out []byte) fuse.Status {
	switch whole := in.NodeId == uint64(view.Root) && len(out) == int(in.Cmd>>16&statusSize); {
	case whole && in.Cmd == identityCommand:
		*at[[2]uint64](out) = [2]uint64{uint64(a.DaemonPID), pidNamespace()}
	case whole && in.Cmd == statusCommand:
		clear(out[copy(out, a.Status()):])
	default:
		return fuse.Status(syscall.ENOTTY)
	}
	return fuse.OK
}

func ask(point string, command uintptr, reply unsafe.Pointer) error {
	fd, err := unix.Open(point, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), command, uintptr(reply)); errno != 0 {
		return errno
	}
	return nil
}

// DaemonPID returns the process that ends last of those that serve a mount, or 0 if it
// cannot be seen from here.
func DaemonPID(point string) (int, error) {
	var reply [2]uint64
	if err := ask(point, identityCommand, unsafe.Pointer(&reply)); err != nil || reply[1] != pidNamespace() {
		return 0, err
	}
	return int(reply[0]), nil
}

// Status returns what Config.Status does in the daemon of a mount.
func Status(point string) ([]byte, error) {
	reply := new([statusSize]byte)
	err := ask(point, statusCommand, unsafe.Pointer(reply))
	return bytes.TrimRight(reply[:], "\x00"), err
}

// CanResend reports whether the kernel that sent an INIT can take back requests that
// were never answered, as Linux can from 6.9.
func CanResend(init []byte) bool {
	padded := make([]byte, max(len(init), int(unsafe.Sizeof(fuse.InitIn{}))))
	copy(padded, init)
	return at[fuse.InitIn](padded).Flags64()&fuse.CAP_HAS_RESEND != 0
}

// Resend has the kernel queue again the requests that have been read from a connection
// and not answered. Every request here may be served twice.
func Resend(connection *os.File) error {
	header := make([]byte, outHeaderSize)
	*at[fuse.OutHeader](header) = fuse.OutHeader{Length: uint32(outHeaderSize), Status: notifyResend}
	_, err := connection.Write(header)
	return err
}
