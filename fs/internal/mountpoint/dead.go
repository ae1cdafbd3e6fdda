package mountpoint

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// clearDead detaches our dead mounts from a path, from the top, until only some are left.
func clearDead(path string, left int) error {
	for {
		mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
			return m.Mountpoint != path || m.FSType != fsType, false
		})
		if err != nil || len(mounts) <= left || !IsDead(path) {
			return err
		}
		if err := detach(path, true); err != nil {
			return fmt.Errorf("cannot clear the dead mount on %s: %w", path, err)
		}
	}
}

// ClearDead detaches our dead mounts from a path.
func ClearDead(path string) error { return clearDead(path, 0) }

// HasEnded reports whether a connection has been unmounted or cut.
func HasEnded(connection *os.File) bool {
	raw, err := connection.SyscallConn()
	polled := []unix.PollFd{{}}
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			polled[0].Fd = int32(fd)
			_, _ = unix.Poll(polled, 0) // it does not wait
		})
	}
	return err != nil || polled[0].Revents&unix.POLLERR != 0
}

// Cut closes the mount's connection, and ends it even if a dying process has it too.
func (m Mount) Cut(connection *os.File) {
	if m.isStillMounted(connection) {
		_ = Abort(m.Point) // where that is not allowed, the close nearly always does it
	}
	connection.Close()
}

// Abort cuts the connection of the mount at a path from Find, which ends every
// request that waits on it. The mount stays.
func Abort(path string) error {
	info, err := mountAt(path)
	if err != nil || info == nil {
		return err
	}
	views := viewsAt(path)
	if slices.Contains(views, path) {
		_ = detachViews(views, unix.MNT_DETACH) // if that is not allowed, neither is what follows
	} else {
		// No daemon will guard them.
		defer detachViews(views, unix.MNT_DETACH) //nolint:errcheck // they go with the mount at the latest
	}
	// A forced unmount cuts the connection first. The open descriptor then makes the mount busy, so it stays.
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
	}
	err = unix.Unmount(path, unix.MNT_FORCE)
	if errors.Is(err, unix.EPERM) {
		err = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", info.Minor), []byte("1"), 0)
	}
	if err != nil && !errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("cannot cut the connection of %s: %w; run this as root", path, err)
	}
	return nil
}

// AnswerTimeout is how long a daemon may take over a question about itself.
const AnswerTimeout = 5 * time.Second

// IsCut reports whether an error says that a mount's connection has ended.
func IsCut(err error) bool { return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED) }

// IsDead reports whether a path is one of our mounts, and its connection has ended. If only the
// last thread of a killed daemon holds the connection, it cuts that first.
func IsDead(path string) bool {
	if !IsShardfs(path) {
		return false
	}
	answer := make(chan error, 1)
	stuck := stuckDaemons()
	go func() {
		answer <- Reach(path, func(root string) error { return unix.Statfs(root, new(unix.Statfs_t)) })
	}()
	select {
	case err := <-answer:
		return IsCut(err)
	case <-time.After(AnswerTimeout):
		// Under a supervisor, none is stuck for this long.
		return slices.ContainsFunc(stuckDaemons(), func(pid int) bool { return slices.Contains(stuck, pid) }) && Abort(path) == nil
	}
}
