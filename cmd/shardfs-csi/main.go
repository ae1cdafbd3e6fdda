// Command shardfs-csi lets Kubernetes pods ask for a dataset as a volume. It is a CSI node plugin,
// and with the argument mounter the process that keeps the plugin's daemons in another container.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/csi/mounter"
)

// version is set by the Makefile.
var version string

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	out := console.New(os.Stderr)
	out.Stamp(func() {})
	log := slog.New(out)

	root := pluginCommand(log)
	root.Version = cmp.Or(version, "unknown")
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(mounterCommand(log))
	if err := root.ExecuteContext(ctx); err != nil {
		log.Error(err.Error())
		return 1
	}
	return 0
}

func addStateDirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "state-dir", "/var/lib/shardfs-csi", "`DIR` on the node for mounts, caches and the record of who uses them")
}

// takeStateDir makes the state directory, and locks it against a second process in the same role.
func takeStateDir(dir, role string) (dirs mounter.Dirs, lock *flock.Flock, err error) {
	dir, err = filepath.Abs(dir)
	if err != nil {
		return "", nil, err
	}
	// Every mount below it is open to all users, and the mounter's socket takes orders.
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return "", nil, err
	}
	lock = flock.New(filepath.Join(dir, role+".lock"))
	isOurs, err := lock.TryLock()
	if err == nil && !isOurs {
		err = fmt.Errorf("another %s is using %s", role, dir)
	}
	return mounter.Dirs(dir), lock, err
}

// listen makes a Unix socket that only we can use, in place of any that a killed process has left.
func listen(ctx context.Context, path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(path) // if it stays, Listen says so
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(path, 0o600)
}

// newLocalMounter looks for the shardfs command beside this one, and then in the PATH.
func newLocalMounter(dirs mounter.Dirs, log *slog.Logger) (*mounter.Local, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{filepath.Join(filepath.Dir(self), "shardfs"), "shardfs"} {
		if path, err := exec.LookPath(name); err == nil {
			return &mounter.Local{Dirs: dirs, Shardfs: path, Log: log}, nil
		}
	}
	return nil, errors.New("the shardfs command is neither beside shardfs-csi nor in the PATH")
}
