package fs

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"shardfs/fs/internal/fusefs"
	"shardfs/fs/internal/mountpoint"
)

var errNoAnswer = errors.New("its daemon does not answer")

// askDaemon gives up on a question, which cannot be taken back.
func askDaemon[T any](ask func() (T, error)) (answer T, err error) {
	type reply struct {
		answer T
		err    error
	}
	replies := make(chan reply, 1)
	go func() {
		answer, err := ask()
		replies <- reply{answer, err}
	}()
	select {
	case r := <-replies:
		return r.answer, r.err
	case <-time.After(mountpoint.Patience):
		return answer, errNoAnswer
	}
}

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
	pid, err = askDaemon(func() (int, error) { return fusefs.DaemonPID(path) })
	cut := errors.Is(err, errNoAnswer) && !lazy
	var daemon []int
	if pid != 0 {
		daemon = []int{pid}
	} else if cut || errors.Is(err, os.ErrPermission) {
		daemon = daemonProcesses(path) // after the unmount there would be nothing to know them by
	}
	if cut {
		log.Warn(fmt.Sprintf("the daemon of %s does not answer, so its connection is cut", point))
		err = mountpoint.Abort(path)
		if err != nil {
			return 0, err
		}
	}
	lingers := false
	if !cut || mountpoint.IsShardfs(path) { // the cut may have removed it
		lingers, err = mountpoint.Unmount(path, lazy)
		if err != nil {
			return 0, err
		}
	}
	if lingers && !cut {
		return 0, nil
	}
	if len(daemon) > 0 {
		mountpoint.Continue(daemon)
		return daemon[0], nil
	}
	if cut {
		return 0, fmt.Errorf("%s is unmounted, but its daemon cannot be seen from here and may still be running; if so, kill it", point)
	}
	return 0, nil
}

// daemonProcesses returns the supervisor of the mount at a path and then its server, as far
// as they can be seen from here. It asks them nothing: both hold the mount's attachment file.
func daemonProcesses(path string) []int {
	return mountpoint.Daemons(path, attachmentName, func(file *os.File) (mountpoint.Mount, error) {
		var a attachment
		err := restore(file, &a)
		return a.Mount, err
	})
}

// attachmentName is what Handover calls that file.
const attachmentName = "shardfs-attachment"
