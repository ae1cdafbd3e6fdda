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
	"slices"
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
// says why it cannot. One of our mounts whose daemon is dead counts as free.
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
	case mount != nil && mount.FSType == fsType && IsDead(path):
		return path, nil
	case mount != nil && mount.FSType == fsType:
		return "", &MountedError{point, mount.Source}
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

// A MountedError says that one of our mounts is in the way.
type MountedError struct{ Point, Source string }

func (e *MountedError) Error() string {
	return e.Point + " is already mounted; run shardfs unmount on it first, or choose another directory"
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

// A Mount is where a connection was attached.
type Mount struct {
	Point      string
	ID, Device int
}

// Options are those of a mount. Every one is read-only, nosuid and nodev.
type Options struct {
	Source     string // what df shows
	MaxRead    int    // the largest read that the kernel may ask for
	AllowOther bool
	NoExec     bool

	// Cover leaves one dead mount under the new one where that is allowed, so that running
	// readers never see the bare directory, which would pass for an empty dataset.
	Cover bool
}

// Attach mounts a new FUSE connection, in place of one that is dead.
func Attach(point string, o Options) (connection *os.File, _ Mount, err error) {
	path, err := Check(point)
	if err == nil {
		err = clearDead(path, map[bool]int{true: 1}[o.Cover && isPrivileged()])
	}
	if err != nil {
		return nil, Mount{}, err
	}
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
	m := Mount{Point: path}
	if info, _ := mountAt(path); info != nil {
		m.ID, m.Device = info.ID, info.Minor
	}
	return os.NewFile(uintptr(fd), device), m, nil
}

// forFUSE returns the options that are FUSE's own. The kernel checks permissions.
func (o Options) forFUSE() string {
	options := fmt.Sprintf("default_permissions,max_read=%d", o.MaxRead)
	if o.AllowOther {
		options += ",allow_other"
	}
	return options
}

func attachDirectly(path string, o Options) (int, error) {
	fd, err := openDevice()
	if err != nil {
		return -1, err
	}
	flags := uintptr(unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV)
	if o.NoExec {
		flags |= unix.MS_NOEXEC
	}
	options := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,%s", fd, unix.S_IFDIR, os.Getuid(), os.Getgid(), o.forFUSE())
	if err := unix.Mount(o.Source, path, fsType, flags, options); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// clearDead detaches our dead mounts from a path, but for some at the bottom.
func clearDead(path string, left int) error {
	for {
		mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path || m.FSType != fsType, false })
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

// stands reports whether the mount is still the one at its point. The kernel gives its
// numbers to another as soon as the connection has ended.
func (m Mount) stands(connection *os.File) bool {
	info, _ := mountAt(m.Point)
	return info != nil && info.ID == m.ID && info.Minor == m.Device && !HasEnded(connection)
}

// Detach takes the mount out of the tree at once, even if it is busy. It leaves
// alone whatever else has been mounted there since.
func (m Mount) Detach(connection *os.File) error {
	if !m.stands(connection) {
		return nil
	}
	return detach(m.Point, true)
}

// Cut closes the mount's connection, and ends it even if a dying process has it too.
func (m Mount) Cut(connection *os.File) {
	if m.stands(connection) {
		_ = Abort(m.Point) // where that is not allowed, the close nearly always does it
	}
	connection.Close()
}

// A Listed is one of our mounts in the mount table.
type Listed struct{ Point, Source string }

// List returns the mounts that this process can see, of any user.
func List() (all []Listed, err error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(fsType))
	for _, m := range mounts {
		all = append(slices.DeleteFunc(all, func(covered Listed) bool { return covered.Point == m.Mountpoint }), Listed{m.Mountpoint, m.Source})
	}
	return all, err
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

// Unmount removes the mount at a path from Find. Unless it is lazy, it refuses one that
// is busy and alive. It reports whether open files still keep the mount.
func Unmount(path string, lazy bool) (lingers bool, err error) {
	err = detach(path, false)
	// The daemon lists its own directories for a moment after the last reader.
	for pause := 10 * time.Millisecond; errors.Is(err, unix.EBUSY) && pause < time.Second/2; pause *= 2 {
		time.Sleep(pause)
		err = detach(path, false)
	}
	if lingers = errors.Is(err, unix.EBUSY); lingers && !lazy && !IsDead(path) {
		return false, fmt.Errorf("%s is busy: %s; end those, or detach it with --lazy", path, describeHolders(path))
	} else if lingers {
		err = detach(path, true)
	}
	if err != nil {
		return false, fmt.Errorf("cannot unmount %s: %w", path, err)
	}
	_ = ClearDead(path) // one that was covered; its supervisor tries too
	return lingers, nil
}

// Abort cuts the connection of the mount at a path from Find, which ends every
// request that waits on it. The mount stays.
func Abort(path string) error {
	info, err := mountAt(path)
	if err != nil || info == nil {
		return err
	}
	// A forced unmount cuts the connection first, and then finds the mount busy.
	if fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
	}
	if err = unix.Unmount(path, unix.MNT_FORCE); errors.Is(err, unix.EPERM) {
		err = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", info.Minor), []byte("1"), 0)
	}
	if err != nil && !errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("cannot cut the connection of %s: %w; run this as root", path, err)
	}
	return nil
}

// Patience is how long a daemon may take over a question about itself.
const Patience = 5 * time.Second

// IsCut reports whether an error says that a mount's connection has ended.
func IsCut(err error) bool { return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED) }

// IsDead reports whether a path is one of our mounts, and its connection has ended. It cuts
// one that only the last thread of a killed daemon holds.
func IsDead(path string) bool {
	if !IsShardfs(path) {
		return false
	}
	answer, stuck := make(chan error, 1), stuckDaemons()
	go func() { answer <- unix.Statfs(path, new(unix.Statfs_t)) }()
	select {
	case err := <-answer:
		return IsCut(err)
	case <-time.After(Patience):
		// Under a supervisor, none is stuck for this long.
		return slices.ContainsFunc(stuckDaemons(), func(pid int) bool { return slices.Contains(stuck, pid) }) && Abort(path) == nil
	}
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
