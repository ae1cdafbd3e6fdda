package mountpoint

// This file handles the kernel's views: EROFS mounts that lie on one of our mounts. They cover
// either some of its top directories, or its root.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/osutil"
)

const viewType = "erofs"

// CheckViews says why this process could not mount views, as far as that shows without an image.
func CheckViews() error {
	fd, err := openViewContext()
	if err == nil {
		unix.Close(fd)
	}
	return err
}

var errViewsNeedPrivilege = errors.New("mounting EROFS needs root, or CAP_SYS_ADMIN outside any user namespace")

func openViewContext() (int, error) {
	fd, err := unix.Fsopen(viewType, unix.FSOPEN_CLOEXEC)
	switch {
	case errors.Is(err, unix.EPERM):
		return -1, errViewsNeedPrivilege
	case errors.Is(err, unix.ENODEV):
		return -1, errors.New("this kernel has no EROFS; try modprobe erofs")
	case errors.Is(err, unix.ENOSYS):
		return -1, errors.New("it needs Linux 6.12, and a sandbox that allows fsopen")
	}
	return fd, os.NewSyscallError("fsopen", err)
}

// An Image is EROFS metadata, and the files that it points into.
type Image struct {
	Metadata *os.File
	Devices  []*os.File

	// DirectIO has the kernel read the devices without caching them, where it can.
	DirectIO bool
}

// mountDetached returns a mount of the image that is not in the tree.
func (image Image) mountDetached(o Options) (int, error) {
	context, err := openViewContext()
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	// fsconfig takes no path of more than 255 bytes.
	settings := [][2]string{{"source", osutil.DescriptorPath(image.Metadata.Fd())}}
	for _, device := range image.Devices {
		settings = append(settings, [2]string{"device", osutil.DescriptorPath(device.Fd())})
	}
	for _, option := range o.Extra {
		if name, label, isLabel := strings.Cut(option, "="); isLabel {
			settings = append(settings, [2]string{name, label})
		}
	}
	for _, s := range settings {
		if err := unix.FsconfigSetString(context, s[0], s[1]); err != nil {
			return -1, fmt.Errorf("EROFS refuses the option %s: %w", s[0], err)
		}
	}
	if image.DirectIO {
		_ = unix.FsconfigSetFlag(context, "directio") // the first kernels that can mount a file lack it
	}
	err = cmp.Or(unix.FsconfigSetFlag(context, "ro"), unix.FsconfigCreate(context))
	switch {
	case errors.Is(err, unix.EPERM):
		return -1, errViewsNeedPrivilege
	case errors.Is(err, unix.ENOTBLK):
		return -1, errors.New("the kernel cannot mount the image from its file; that needs Linux 6.12 with " +
			"CONFIG_EROFS_FS_BACKED_BY_FILE, and a cache directory that is on neither tmpfs nor overlayfs")
	case err != nil:
		return -1, fmt.Errorf("the kernel refuses the image: %w; dmesg may say why", err)
	}
	attributes := unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	if o.NoExec {
		attributes |= unix.MOUNT_ATTR_NOEXEC
	}
	if slices.Contains(o.Extra, noSymFollow) {
		attributes |= unix.MOUNT_ATTR_NOSYMFOLLOW
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
	return fd, os.NewSyscallError("fsmount", err)
}

// AttachViews lays some directories of an image over those of the same names in a mount that
// is being served. The name "." stands for the root. After an error, some may have been laid.
func (m Mount) AttachViews(image Image, names []string, o Options) error {
	whole, err := image.mountDetached(o)
	if err != nil {
		return err
	}
	defer unix.Close(whole)
	var clones []int
	err = inOwnNamespace(func() error {
		// Before Linux 6.15, only a mount that is in the caller's tree can be cloned.
		if err := unix.MoveMount(whole, "", unix.AT_FDCWD, m.Point, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return err
		}
		for _, name := range names {
			clone, err := unix.OpenTree(whole, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
			if err != nil {
				return err
			}
			clones = append(clones, clone)
		}
		return nil
	})
	for i, clone := range clones {
		if err == nil {
			err = unix.MoveMount(clone, "", unix.AT_FDCWD, filepath.Join(m.Point, names[i]), unix.MOVE_MOUNT_F_EMPTY_PATH)
		}
		unix.Close(clone)
	}
	if err != nil {
		return fmt.Errorf("cannot lay the image over the mount: %w", err)
	}
	return nil
}

// inOwnNamespace calls f on a thread that has its own copy of the mount table, and then ends.
func inOwnNamespace(f func() error) (err error) {
	osutil.OnOwnThread(func() {
		err = unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err == nil {
			err = f()
		}
	})
	return err
}

// Views returns the paths of the views that lie on the mount.
func (m Mount) Views() []string {
	base, _ := mountAt(m.Point)
	if base == nil || base.ID != m.ID || base.Minor != m.Device {
		return nil
	}
	return viewsAt(m.Point)
}

// viewsAt returns the paths of the views that lie on our mount at a canonical path.
func viewsAt(point string) (paths []string) {
	base, _ := mountAt(point)
	if base == nil || base.FSType != fsType {
		return nil
	}
	views, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter(viewType)) // without the table there is none to see
	for _, view := range views {
		if view.Parent == base.ID {
			paths = append(paths, view.Mountpoint)
		}
	}
	return paths
}

// DetachViews takes the views out of the tree at once, even if they are busy.
func (m Mount) DetachViews() error { return detachViews(m.Views(), unix.MNT_DETACH) }

func detachViews(paths []string, flags int) error {
	for _, path := range paths {
		if err := unix.Unmount(path, flags|unix.UMOUNT_NOFOLLOW); err != nil {
			return err
		}
	}
	return nil
}

// ErrCovered is the result of Reach for a user who cannot get below a view.
var ErrCovered = errors.New("the kernel serves its root, so only root can reach its daemon")

// Reach calls use with a path to the root of our mount at a canonical path, even if a view covers that.
func Reach(point string, use func(root string) error) error {
	if !slices.Contains(viewsAt(point), point) {
		return use(point)
	}
	var root int
	err := inOwnNamespace(func() (err error) {
		if err := unix.Unmount(point, unix.MNT_DETACH); err != nil {
			return err
		}
		root, err = unix.Open(point, unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	})
	if errors.Is(err, unix.EPERM) {
		return ErrCovered
	}
	if err != nil {
		return err
	}
	defer unix.Close(root)
	return use(osutil.DescriptorPath(uintptr(root)))
}
