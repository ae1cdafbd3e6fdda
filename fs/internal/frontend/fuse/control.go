package fuse

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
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

func (a *adapter) Ioctl(_ <-chan struct{}, in *gofuse.IoctlIn, _ []byte, _ *gofuse.IoctlOut, out []byte) gofuse.Status {
	replySize := int(in.Cmd >> 16 & statusSize)
	isOurs := in.NodeId == uint64(view.Root) && len(out) == replySize
	switch {
	case isOurs && in.Cmd == identityCommand:
		*at[[2]uint64](out) = [2]uint64{uint64(a.DaemonPID), pidNamespace()}
	case isOurs && in.Cmd == statusCommand:
		n := copy(out, a.Status())
		clear(out[n:])
	default:
		return gofuse.Status(syscall.ENOTTY)
	}
	return gofuse.OK
}

// ErrNoAnswer is the result of a question that a daemon has not answered in time.
var ErrNoAnswer = errors.New("its daemon does not answer")

// ask sends an ioctl to a mount. The system call cannot be cancelled, so after the timeout it is left behind.
func ask(point string, command uintptr, replySize int, timeout time.Duration) ([]byte, error) {
	reply := make([]byte, replySize)
	answered := make(chan error, 1)
	go func() { answered <- ioctl(point, command, reply) }()
	select {
	case err := <-answered:
		return reply, err
	case <-time.After(timeout):
		return nil, ErrNoAnswer
	}
}

func ioctl(point string, command uintptr, reply []byte) error {
	fd, err := unix.Open(point, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), command, uintptr(unsafe.Pointer(&reply[0])))
	if errno != 0 {
		return errno
	}
	return nil
}

// DaemonPID asks a mount for its Config.DaemonPID. It returns 0 if that is in another PID namespace.
func DaemonPID(point string, timeout time.Duration) (int, error) {
	reply, err := ask(point, identityCommand, 16, timeout)
	if err != nil {
		return 0, err
	}
	identity := at[[2]uint64](reply)
	if identity[1] != pidNamespace() {
		return 0, nil
	}
	return int(identity[0]), nil
}

// Status asks a mount for the result of its Config.Status.
func Status(point string, timeout time.Duration) ([]byte, error) {
	reply, err := ask(point, statusCommand, statusSize, timeout)
	return bytes.TrimRight(reply, "\x00"), err
}

// capabilities returns what the kernel offers in an INIT request, which is shorter on old kernels.
func capabilities(init []byte) uint64 {
	padded := make([]byte, max(len(init), int(unsafe.Sizeof(gofuse.InitIn{}))))
	copy(padded, init)
	return at[gofuse.InitIn](padded).Flags64()
}

// CanResend reports whether the kernel that sent an INIT can take back requests that
// were never answered, as Linux can from 6.9.
func CanResend(init []byte) bool { return capabilities(init)&gofuse.CAP_HAS_RESEND != 0 }

// Resend has the kernel queue again the requests that have been read from a connection
// and not answered. Every request here may be served twice.
func Resend(connection *os.File) error {
	header := make([]byte, outHeaderSize)
	*at[gofuse.OutHeader](header) = gofuse.OutHeader{Length: uint32(outHeaderSize), Status: notifyResend}
	_, err := connection.Write(header)
	return err
}
