package fs

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"shardfs/fs/internal/frontend/fuse"
	"shardfs/fs/internal/mountpoint"
)

// Unmount removes the shardfs mount at a path, unless it is busy. It returns the
// process that served it, or 0 if that is dead or cannot be seen from here. If
// the daemon does not answer, its connection is cut, which fails all its readers.
// A daemon that is stopped is continued, so that it can exit.
func Unmount(point string, log *slog.Logger) (pid int, err error) { return unmount(point, false, log) }

// UnmountLazily takes a busy mount out of the tree too. Its daemon then serves the files
// that are open until they are closed, and the pid is 0.
func UnmountLazily(point string, log *slog.Logger) (pid int, err error) {
	return unmount(point, true, log)
}

func unmount(point string, lazy bool, log *slog.Logger) (pid int, err error) {
	path, err := mountpoint.Find(point)
	if err != nil {
		return 0, err
	}
	err = mountpoint.Reach(path, func(root string) (err error) {
		pid, err = fuse.DaemonPID(root, mountpoint.AnswerTimeout)
		return err
	})
	cut := errors.Is(err, fuse.ErrNoAnswer) && !lazy
	var daemon []int
	if pid != 0 {
		daemon = []int{pid}
	} else if cut || errors.Is(err, os.ErrPermission) {
		daemon = daemonProcesses(path) // after the unmount they could not be found
	}
	if cut {
		log.Warn(fmt.Sprintf("the daemon of %s does not answer, so its connection is cut", point))
		err = mountpoint.Abort(path)
		if err != nil {
			return 0, err
		}
	}
	stillOpen := false
	if !cut || mountpoint.IsShardfs(path) { // the cut may have removed it
		stillOpen, err = mountpoint.Unmount(path, lazy)
		if err != nil {
			return 0, err
		}
	}
	if stillOpen && !cut {
		return 0, nil
	}
	if len(daemon) > 0 {
		mountpoint.Continue(daemon)
		return daemon[0], nil
	}
	if cut {
		return 0, fmt.Errorf("%s is unmounted, but its daemon cannot be seen from here and may still be running; if so, kill it",
			point)
	}
	return 0, nil
}

// daemonProcesses returns the supervisor of the mount at a path and then its server, as far
// as they can be seen from here. It asks them nothing: both hold the mount's attachment file.
func daemonProcesses(path string) []int {
	return mountpoint.Daemons(path, attachmentName, func(file *os.File) (mountpoint.Mount, error) {
		a, err := load[attachment](file)
		return a.Mount, err
	})
}
