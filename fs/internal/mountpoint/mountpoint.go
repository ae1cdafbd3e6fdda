// Package mountpoint attaches a FUSE connection to a directory and detaches it,
// by system call where that is allowed and through fusermount3 otherwise. It
// does not speak the FUSE protocol.
package mountpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/osutil"
)

const (
	subtype = "shardfs"
	fsType  = "fuse." + subtype
	device  = "/dev/fuse"

	// autofsType is the placeholder that an automounter, such as systemd, keeps on a
	// mount point. The real filesystem is mounted on top of it.
	autofsType = "autofs"
)

// Check returns the canonical path of a directory that can be mounted on, or
// says why it cannot. One of our mounts whose daemon is dead counts as free, and
// so does an automounter's placeholder.
func Check(point string) (string, error) {
	path, err := canonical(point)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("mount point %s does not exist; create it with mkdir", point)
	}
	if err != nil {
		return "", fmt.Errorf("mount point %s: %w", point, err)
	}
	mount, err := mountAfterAutomount(path)
	switch {
	case err != nil:
		return "", err
	case mount != nil && mount.FSType == fsType && IsDead(path):
		return path, nil
	case mount != nil && mount.FSType == fsType:
		return "", &MountedError{point, mount.Source}
	case mount != nil && mount.FSType != autofsType:
		return "", fmt.Errorf("%s is already mounted (%s); choose another directory, such as one inside it", point, mount.FSType)
	}
	if !osutil.IsDir(path) {
		return "", fmt.Errorf("mount point %s is not a directory; the last argument must be the mount point", point)
	}
	fd, err := openDevice()
	if err != nil {
		return "", err
	}
	return path, unix.Close(fd)
}

// mountAfterAutomount is mountAt, but first lets an automounter mount what belongs on
// the path. The kernel does not do that for the automounter's own process group, so a
// mount that the automounter has asked for still finds the placeholder.
func mountAfterAutomount(path string) (*mountinfo.Info, error) {
	mount, err := mountAt(path)
	if mount == nil || mount.FSType != autofsType {
		return mount, err
	}
	_, _ = os.Stat(path + "/.") // if the automounter fails, the path is still free
	return mountAt(path)
}

// A MountedError says that one of our mounts is in the way.
type MountedError struct{ Point, Source string }

func (e *MountedError) Error() string {
	return e.Point + " is already mounted; run shardfs unmount on it first, or choose another directory"
}

func openDevice() (int, error) {
	const withoutFUSE = "shardfs ls and shardfs cat need no FUSE"
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case err == nil:
		return fd, nil
	case errors.Is(err, unix.EACCES):
		return -1, fmt.Errorf("FUSE is not available to this user: %s: %w; ask an administrator to give it mode 0666; %s", device, err, withoutFUSE)
	default:
		return -1, fmt.Errorf("FUSE is not available on this machine: %s: %w; run modprobe fuse, "+
			"or start the container with --device /dev/fuse --cap-add SYS_ADMIN; %s", device, err, withoutFUSE)
	}
}

// A Mount is where a connection was attached.
type Mount struct {
	Point      string
	ID, Device int
}

// Attach mounts a new FUSE connection, in place of one that is dead.
func Attach(point string, o Options) (connection *os.File, _ Mount, err error) {
	path, err := Check(point)
	if err == nil && o.Cover && isPrivileged() {
		err = clearDead(path, 1)
	} else if err == nil {
		err = ClearDead(path)
	}
	if err != nil {
		return nil, Mount{}, err
	}
	// Two mounts that start together must not both find the directory free.
	unlock := lockDir(point)
	defer unlock()
	if _, err := Check(point); err != nil {
		return nil, Mount{}, err
	}
	fd, err := attachDirectly(path, o)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) {
		fd, err = attachByHelper(path, o)
	}
	if err != nil {
		return nil, Mount{}, fmt.Errorf("cannot mount on %s: %w", point, err)
	}
	connection = os.NewFile(uintptr(fd), device)
	info, _ := mountAt(path)
	if info == nil {
		return connection, Mount{Point: path}, nil
	}
	m := Mount{Point: path, ID: info.ID, Device: info.Minor}

	// An old kernel ignores the flag and reports no error.
	if slices.Contains(o.Extra, noSymFollow) && !strings.Contains(info.Options, noSymFollow) {
		err = fmt.Errorf("cannot mount on %s: %s needs Linux 5.10", point, noSymFollow)
		return nil, Mount{}, errors.Join(err, m.Detach(connection), connection.Close())
	}
	return connection, m, nil
}

// lockDir waits a second for a directory's lock, and then goes on without it: the lock may be
// the user's own, and some network filesystems have none.
func lockDir(path string) (unlock func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	_, _ = lock.TryLockContext(ctx, time.Millisecond)
	return func() { lock.Close() }
}

func attachDirectly(path string, o Options) (int, error) {
	fd, err := openDevice()
	if err != nil {
		return -1, err
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,%s", fd, unix.S_IFDIR, os.Getuid(), os.Getgid(), o.data())
	err = unix.Mount(o.Source, path, fsType, o.flags(), data)
	if errors.Is(err, unix.EINVAL) && len(o.labels()) > 0 {
		err = fmt.Errorf("%w; check that SELinux or Smack is enabled and accepts %s", err, strings.Join(o.labels(), ","))
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// isStillMounted reports whether the mount is still the one at its point. The kernel gives its
// numbers to another as soon as the connection has ended.
func (m Mount) isStillMounted(connection *os.File) bool {
	info, _ := mountAt(m.Point)
	return info != nil && info.ID == m.ID && info.Minor == m.Device && !HasEnded(connection)
}

// Detach takes the mount out of the tree at once, even if it is busy. It leaves
// alone whatever else has been mounted there since.
func (m Mount) Detach(connection *os.File) error {
	if !m.isStillMounted(connection) {
		return nil
	}
	return detach(m.Point, true)
}
