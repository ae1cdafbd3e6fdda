// Package daemon runs the command again in the background, and lets the first
// process return only when the second is ready or has failed.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// linkVariable holds the child's descriptor of a socket to its parent.
const linkVariable = "_SHARDFS_PARENT_FD"

// ErrReported is returned when the child failed and has said why.
var ErrReported = errors.New("the daemon failed")

// Spawn starts this command line again in a session of its own, with the same
// standard streams, and waits until it calls Ready. If ctx ends first, the child
// is told to give up and is waited for.
func Spawn(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The child's end is inherited under its own number, as ExtraFiles would
	// replace a descriptor that the user may have named, as in @/dev/fd/3.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	unix.CloseOnExec(pair[0])
	link := os.NewFile(uintptr(pair[0]), "daemon")
	defer link.Close()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), linkVariable+"="+strconv.Itoa(pair[1]))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), unix.Close(pair[1])); err != nil {
		return fmt.Errorf("cannot start the daemon: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()

	if n, _ := link.Read(make([]byte, 1)); n == 1 && ctx.Err() == nil {
		return nil
	}
	if err = cmd.Wait(); cmd.ProcessState.ExitCode() == 1 {
		return ErrReported
	}
	if err == nil {
		return ctx.Err()
	}
	return fmt.Errorf("the daemon died before the mount was ready: %w", err)
}

// A Child is this process, if Spawn started it.
type Child struct {
	link *os.File
}

// Self returns nil unless this process was started by Spawn.
func Self() *Child {
	fd, err := strconv.Atoi(os.Getenv(linkVariable))
	if err != nil {
		return nil
	}
	unix.CloseOnExec(fd)
	return &Child{os.NewFile(uintptr(fd), "parent")}
}

// WhileAwaited returns a context that ends when the parent does, so that a mount
// that nobody waits for any more is given up.
func (c *Child) WhileAwaited(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, c.link)
		cancel()
	}()
	return ctx
}

// Ready lets go of the caller's directory and streams, sends standard error to
// log (nowhere if it is nil), and lets the parent return.
func (c *Child) Ready(log *os.File) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	if log == nil {
		log = null
	}
	closeInherited()
	err = os.Chdir("/")
	for fd, file := range []*os.File{null, null, log} {
		err = errors.Join(err, unix.Dup3(int(file.Fd()), fd, 0))
	}
	if err == nil {
		_, err = c.link.Write([]byte{1})
	}
	return err
}

// closeInherited closes what the caller left open across exec: a pipe or a lock
// that the daemon kept would block the caller's script for as long as the mount.
// All that this process opens itself is close-on-exec.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd") // without /proc, mounting has failed already
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
