package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/daemon"
	"shardfs/fs"
)

// exitTimeout allows for the kernel dropping millions of cached files.
const exitTimeout = 30 * time.Second

func (a *app) unmountCommand() *cobra.Command {
	var lazy bool
	cmd := &cobra.Command{
		Use:     "unmount [flags] MOUNTPOINT",
		Aliases: []string{"umount"},
		Short:   "Unmount, and return once the daemon has exited",
		Args:    needs(1, 1, "one mount point"),
		RunE:    action(func(ctx context.Context, args []string) error { return a.unmount(ctx, args[0], lazy) }),
	}
	cmd.Flags().BoolVar(&lazy, "lazy", false, "detach a busy mount too; its open files are served until they are closed")
	return cmd
}

func (a *app) unmount(ctx context.Context, point string, lazy bool) error {
	unmount := fs.Unmount
	if lazy {
		unmount = fs.UnmountLazily
	}
	pid, err := unmount(point, a.log)
	if err != nil || pid == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	err = daemon.AwaitExit(ctx, pid)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s is unmounted, but its daemon (pid %d) still runs: it serves a bind mount or a container, "+
			"or it is frozen; end that, or kill the daemon", point, pid)
	}
	return err
}
