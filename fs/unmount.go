package fs

import (
	"errors"
	"fmt"
	"log/slog"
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
	if pid, err = askDaemon(func() (int, error) { return fusefs.DaemonPID(path) }); errors.Is(err, errNoAnswer) && !lazy {
		log.Warn(fmt.Sprintf("the daemon of %s does not answer, so its connection is cut", point))
		if err := mountpoint.Abort(path); err != nil || !mountpoint.IsShardfs(path) {
			return 0, err
		}
	}
	lingers, err := mountpoint.Unmount(path, lazy)
	if lingers {
		pid = 0
	}
	return pid, err
}
