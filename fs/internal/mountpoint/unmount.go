package mountpoint

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Unmount removes the mount at a path from Find. Unless it is lazy, it refuses one that
// is busy and alive. It reports whether open files still keep the mount.
func Unmount(path string, lazy bool) (stillOpen bool, err error) {
	if viewsAt(path) != nil && !lazy && !IsDead(path) && seemsBusy(path) {
		return false, busyError(path) // else the views that are not busy would be gone
	}
	err = detach(path, false)
	// The daemon lists its own directories for a moment after the last reader.
	for pause := 10 * time.Millisecond; errors.Is(err, unix.EBUSY) && pause < time.Second/2; pause *= 2 {
		time.Sleep(pause)
		err = detach(path, false)
	}
	stillOpen = errors.Is(err, unix.EBUSY)
	if err != nil && !stillOpen && IsDead(path) {
		err = detach(path, true) // the way to a view may lead through the dead daemon
	}
	if stillOpen && !lazy && !IsDead(path) {
		return false, busyError(path)
	}
	if stillOpen {
		err = detach(path, true)
	}
	if err != nil {
		return false, fmt.Errorf("cannot unmount %s: %w", path, err)
	}
	_ = ClearDead(path) // a dead mount may have lain under it; the supervisor tries this too
	return stillOpen, nil
}

// seemsBusy reports whether a process uses a mount, or something other than its views is mounted in it.
func seemsBusy(path string) bool {
	views := viewsAt(path)
	below, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(path)) // the unmount itself will tell
	isForeign := func(m *mountinfo.Info) bool { return m.Mountpoint != path && !slices.Contains(views, m.Mountpoint) }
	return slices.ContainsFunc(below, isForeign) || slices.ContainsFunc(processes(), func(pid int) bool { return holds(pid, path) })
}

func busyError(path string) error {
	return fmt.Errorf("%s is busy: %s; end those, or detach it with [UnmountLazily]", path, describeHolders(path))
}

// detach removes a mount with its views.
func detach(path string, lazy bool) error {
	flags := 0
	args := []string{"-u"}
	if lazy {
		flags = unix.MNT_DETACH
		args = []string{"-u", "-z"}
	}
	views := viewsAt(path)
	if lazy {
		// The others go with the mount.
		views = slices.DeleteFunc(views, func(view string) bool { return view != path })
	}
	if err := detachViews(views, flags); err != nil {
		return err
	}
	// The daemon removes its mount once a view that covered the root is gone, and may be the quicker.
	isGone := func() bool { return slices.Contains(views, path) && !IsShardfs(path) }
	if isGone() {
		return nil
	}
	err := unix.Unmount(path, flags)
	if err != nil && isGone() {
		return nil
	}
	if errors.Is(err, unix.EPERM) {
		return runHelper(nil, append(args, "--", path)...)
	}
	return err
}
