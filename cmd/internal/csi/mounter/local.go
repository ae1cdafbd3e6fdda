package mounter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cmd/internal/csi/keylock"
	"shardfs/cmd/internal/csi/volume"
)

// These lie beside a mount's mount point.
const (
	lockFile = "start.lock" // shardfs mount inherits its lock, and so holds that until the mount is ready or has failed
	logFile  = "start.log"  // what that command says, until someone has read it
	pidFile  = "start.pid"  // its process
)

// Local is a Mounter whose daemons descend from this process, and outlive it.
type Local struct {
	Dirs    Dirs
	Shardfs string // the path of the command
	Log     *slog.Logger

	// Only one call for a mount reads its log, so none takes the failure that another waits for.
	busy keylock.Set
}

// Ping implements Mounter.
func (l *Local) Ping(context.Context) error {
	_, err := os.Stat("/dev/fuse")
	return err
}

// Mount implements Mounter.
func (l *Local) Mount(ctx context.Context, id string, spec volume.Spec) error {
	unlock, err := l.busy.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.MkdirAll(filepath.Dir(l.Dirs.Point(id)), 0o700); err != nil {
		return err
	}
	// An earlier call may have started it, perhaps in a process that has died since.
	isServing, err := l.awaitStart(ctx, id)
	if isServing || err != nil {
		return err
	}
	if err := l.start(ctx, id, spec); err != nil {
		return err
	}
	isServing, err = l.awaitStart(ctx, id)
	if isServing || err != nil {
		return err
	}
	return &StartError{Message: "shardfs mount ended without a message; it may have been killed for lack of memory"}
}

// lockStart waits until no shardfs mount is running for a mount. Closing the file unlocks it.
func (l *Local) lockStart(ctx context.Context, id string) (*os.File, error) {
	lock, err := os.OpenFile(l.Dirs.file(id, lockFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil {
			lock.Close()
			return nil, errors.Join(ctx.Err(), err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// awaitStart waits for the shardfs mount that is running, if any. It returns the failure of the last one once.
func (l *Local) awaitStart(ctx context.Context, id string) (isServing bool, err error) {
	lock, err := l.lockStart(ctx, id)
	if err != nil {
		return false, err
	}
	defer lock.Close()
	isServing, err = IsServing(ctx, l.Dirs.Point(id))
	if err != nil {
		return false, err
	}
	messages := l.takeMessages(id)
	if isServing || len(messages) == 0 {
		return isServing, nil
	}
	last, isUsage := strings.CutSuffix(messages[len(messages)-1], "; see 'shardfs mount --help'")
	return false, &StartError{Message: last, IsUsage: isUsage}
}

// takeMessages copies what a finished shardfs mount has said to our own log, and returns it.
func (l *Local) takeMessages(id string) []string {
	text, _ := os.ReadFile(l.Dirs.file(id, logFile)) // it has usually been taken
	_ = os.Remove(l.Dirs.file(id, logFile))
	_ = os.Remove(l.Dirs.file(id, pidFile))
	var messages []string
	for line := range strings.Lines(string(text)) {
		message := strings.TrimPrefix(strings.TrimSpace(line), "shardfs: ")
		l.Log.Info("mount " + id + ": " + message)
		messages = append(messages, message)
	}
	return messages
}

// start runs shardfs mount in a session of its own, and does not wait for it.
func (l *Local) start(ctx context.Context, id string, spec volume.Spec) error {
	lock, err := l.lockStart(ctx, id)
	if err != nil {
		return err
	}
	defer lock.Close()
	point := l.Dirs.Point(id)
	if err := Detach(point); err != nil { // a dead mount may be there
		return err
	}
	if err := errors.Join(os.MkdirAll(point, 0o700), os.MkdirAll(l.Dirs.cache(id), 0o700)); err != nil {
		return err
	}
	messages, err := os.OpenFile(l.Dirs.file(id, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer messages.Close()
	cmd := mountCommand(l.Shardfs, spec, l.Dirs.cache(id), point)
	cmd.Stderr = messages
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // its log says how it ended
	return os.WriteFile(l.Dirs.file(id, pidFile), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600)
}

// Unmount implements Mounter.
func (l *Local) Unmount(ctx context.Context, id string) error {
	unlock, err := l.busy.Lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	l.interruptStart(id)
	lock, err := l.lockStart(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	point := l.Dirs.Point(id)
	l.stopDaemon(ctx, id)
	if err := Detach(point); err != nil {
		return err
	}
	now := time.Now()
	_ = os.Chtimes(l.Dirs.cache(id), now, now) // when it was last used; there may be none
	return os.RemoveAll(filepath.Dir(point))
}

// exitTimeout is short, since new pods that ask for the mount wait meanwhile.
const exitTimeout = 10 * time.Second

// stopDaemon runs shardfs unmount, which waits for the daemon to exit and cuts off one that is frozen.
func (l *Local) stopDaemon(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	_ = exec.CommandContext(ctx, l.Shardfs, "unmount", l.Dirs.Point(id)).Run() // it fails if nothing is mounted
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		l.Log.Warn("mount " + id + ": its daemon runs on until the last process on the node has closed its files")
	}
}

// interruptStart signals the shardfs mount that is running, if any.
func (l *Local) interruptStart(id string) {
	text, _ := os.ReadFile(l.Dirs.file(id, pidFile))
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return
	}
	// The number may since have gone to another process.
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if strings.HasSuffix(string(args), "\x00"+l.Dirs.Point(id)+"\x00") {
		_ = unix.Kill(pid, unix.SIGTERM) // it may just have ended
	}
}
