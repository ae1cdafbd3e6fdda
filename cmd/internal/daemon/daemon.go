// Package daemon runs a mount's processes. It detaches the command, lets the first
// process return only when the mount is ready or has failed, and replaces a server that dies.
// It also owns their log and the settings of their Go runtime. It does not serve or parse flags.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
//
// If an automounter has asked for the mount on point, the child stays in this
// session until it calls LeaveAutomounter.
func Spawn(ctx context.Context, point string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := selfCommand()
	cmd.Args[0] = self
	cmd.Stdin = os.Stdin
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: !inAutomounterGroup(point)}
	fd, err := startLinked(cmd, linkVariable, unix.SOCK_STREAM)
	if err != nil {
		return fmt.Errorf("cannot start the daemon: %w", err)
	}
	link := os.NewFile(uintptr(fd), "daemon")
	defer link.Close()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()

	n, _ := link.Read(make([]byte, 1))
	if n == 1 && ctx.Err() == nil {
		return nil
	}
	err = cmd.Wait()
	if cmd.ProcessState.ExitCode() == 1 {
		return ErrReported
	}
	if err == nil {
		return ctx.Err()
	}
	if wasKilled(cmd.ProcessState) && ctx.Err() == nil {
		return ErrSupervisorKilled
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
	_ = os.WriteFile("/proc/self/comm", []byte("shardfs"), 0) // else ps shows "exe"
	unix.CloseOnExec(fd)
	_ = os.Unsetenv(linkVariable) // it cannot fail
	return &Child{os.NewFile(uintptr(fd), "parent")}
}

// WhileAwaited returns a context that ends when the parent does.
func (c *Child) WhileAwaited(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, c.link)
		cancel()
	}()
	return ctx
}

// Ready lets the parent return.
func (c *Child) Ready() error {
	_, err := c.link.Write([]byte{1})
	return err
}

// closeInherited closes what the caller left open across exec: a pipe or a lock
// that the daemon kept would block the caller's script for as long as the mount.
// All that this process opens itself is close-on-exec.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd") // without /proc, mounting has failed already
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
