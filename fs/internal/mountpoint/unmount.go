package mountpoint

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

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
		return false, fmt.Errorf("%s is busy: %s; end those, or detach it with [UnmountLazily]", path, describeHolders(path))
	} else if lingers {
		err = detach(path, true)
	}
	if err != nil {
		return false, fmt.Errorf("cannot unmount %s: %w", path, err)
	}
	_ = ClearDead(path) // one that was covered; its supervisor tries too
	return lingers, nil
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
