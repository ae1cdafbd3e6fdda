// Package mountpoint attaches a FUSE connection to a directory and detaches it,
// by system call where that is allowed and through fusermount3 otherwise. It
// does not speak the FUSE protocol.
package mountpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	subtype = "shardfs"
	fsType  = "fuse." + subtype
	device  = "/dev/fuse"
)

// canonical returns a path as the mount table has it. It works on a dead mount
// too, which cannot be examined.
func canonical(point string) (string, error) {
	fd, err := unix.Open(point, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	return os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
}

// mountAt returns the topmost mount at a canonical path, or nil.
func mountAt(point string) (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != point, false })
	if err != nil || len(mounts) == 0 {
		return nil, err
	}
	return mounts[len(mounts)-1], nil
}

// Check returns the canonical path of a directory that can be mounted on, or
// says why it cannot.
func Check(point string) (string, error) {
	path, err := canonical(point)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("mount point %s does not exist; create it with mkdir", point)
	}
	if err != nil {
		return "", fmt.Errorf("mount point %s: %w", point, err)
	}
	mount, err := mountAt(path)
	switch {
	case err != nil:
		return "", err
	case mount != nil && mount.FSType == fsType:
		return "", fmt.Errorf("%s is already mounted, though its daemon may have been killed; run shardfs unmount on it first, or choose another directory", point)
	case mount != nil:
		return "", fmt.Errorf("%s is already mounted (%s); choose another directory, such as one inside it", point, mount.FSType)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", fmt.Errorf("mount point %s is not a directory; the last argument must be the mount point", point)
	}
	fd, err := openDevice()
	if err != nil {
		return "", err
	}
	return path, unix.Close(fd)
}

func openDevice() (int, error) {
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case err == nil:
		return fd, nil
	case errors.Is(err, unix.EACCES):
		return -1, fmt.Errorf("FUSE is not available to this user: %s: %w; ask an administrator to give it mode 0666", device, err)
	default:
		return -1, fmt.Errorf("FUSE is not available on this machine: %s: %w; run modprobe fuse, "+
			"or start the container with --device /dev/fuse --cap-add SYS_ADMIN", device, err)
	}
}

// A Mount is a FUSE connection attached to a directory.
type Mount struct {
	FD    int // the connection, which the caller owns
	Point string
	id    int
}

// Attach mounts a new read-only FUSE connection. source is what df shows for it,
// and maxRead is the largest read that the kernel may ask for.
func Attach(point, source string, maxRead int) (*Mount, error) {
	// Two mounts that start together must not both find the directory free.
	if dir, err := os.Open(point); err == nil {
		defer dir.Close()
		// The lock may be the user's own, and some network filesystems have none.
		for range 1000 {
			if !errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
	path, err := Check(point)
	if err != nil {
		return nil, err
	}
	options := fmt.Sprintf("default_permissions,max_read=%d", maxRead)
	fd, err := attachDirectly(path, source, options)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) {
		fd, err = attachByHelper(path, source, options)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot mount on %s: %w", point, err)
	}
	m := &Mount{FD: fd, Point: path}
	if info, _ := mountAt(path); info != nil {
		m.id = info.ID
	}
	return m, nil
}

func attachDirectly(path, source, options string) (int, error) {
	fd, err := openDevice()
	if err != nil {
		return -1, err
	}
	options = fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,%s", fd, unix.S_IFDIR, os.Getuid(), os.Getgid(), options)
	if err := unix.Mount(source, path, fsType, unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// Detach takes the mount out of the tree at once, even if it is busy. It leaves
// alone whatever else has been mounted there since.
func (m *Mount) Detach() error {
	info, err := mountAt(m.Point)
	if err != nil || info == nil || info.ID != m.id {
		return err
	}
	return detach(m.Point, true)
}

// Find returns the canonical path of the shardfs mount at point.
func Find(point string) (string, error) {
	path, err := canonical(point)
	if err != nil {
		// Root cannot enter another user's mount, but may remove it.
		dir, dirErr := canonical(filepath.Dir(filepath.Clean(point)))
		if errors.Is(err, fs.ErrNotExist) || dirErr != nil {
			return "", fmt.Errorf("%s: %w", point, err)
		}
		path = filepath.Join(dir, filepath.Base(point))
	}
	switch mount, err := mountAt(path); {
	case err != nil:
		return "", err
	case mount == nil:
		return "", fmt.Errorf("%s is not mounted", point)
	case mount.FSType != fsType:
		return "", fmt.Errorf("%s is not a shardfs mount (it is %s)", point, mount.FSType)
	}
	return path, nil
}

// Unmount removes the mount at a path from Find, unless it is busy.
func Unmount(path string) error {
	err := detach(path, false)
	// The daemon lists its own directories for a moment after the last reader.
	for pause := 10 * time.Millisecond; errors.Is(err, unix.EBUSY) && pause < time.Second/2; pause *= 2 {
		time.Sleep(pause)
		err = detach(path, false)
	}
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%s is busy; close its files, leave its directories and try again", path)
	}
	if err != nil {
		return fmt.Errorf("cannot unmount %s: %w", path, err)
	}
	return nil
}

// Abort cuts the connection of the mount at a path from Find, which ends every
// request that waits on it. It reports whether that has removed the mount too.
func Abort(path string) (gone bool, err error) {
	info, err := mountAt(path)
	if err != nil || info == nil {
		return err == nil, err
	}
	if err = unix.Unmount(path, unix.MNT_FORCE); errors.Is(err, unix.EPERM) {
		err = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", info.Minor), []byte("1"), 0)
	} else if err == nil {
		return true, nil
	}
	if err != nil && !errors.Is(err, unix.EBUSY) {
		return false, fmt.Errorf("cannot cut the connection of %s: %w; run this as root", path, err)
	}
	return false, nil
}

// IsShardfs reports whether a directory is the root of a shardfs mount.
func IsShardfs(dir string) bool {
	path, err := canonical(dir)
	if err != nil {
		return false
	}
	mount, _ := mountAt(path)
	return mount != nil && mount.FSType == fsType
}

func detach(path string, lazy bool) error {
	flags, args := 0, []string{"-u"}
	if lazy {
		flags, args = unix.MNT_DETACH, []string{"-u", "-z"}
	}
	err := unix.Unmount(path, flags)
	if errors.Is(err, unix.EPERM) {
		return runHelper(nil, append(args, "--", path)...)
	}
	return err
}
