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

// exitPatience allows for the kernel dropping millions of cached files.
const exitPatience = 30 * time.Second

func (a *app) unmountCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "unmount MOUNTPOINT",
		Aliases: []string{"umount"},
		Short:   "Unmount, and return once the daemon has exited",
		Args:    needs(1, 1, "one mount point"),
		RunE:    action(a.unmount),
	}
}

func (a *app) unmount(ctx context.Context, args []string) error {
	pid, err := fs.Unmount(args[0], a.log)
	if err != nil || pid == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exitPatience)
	defer cancel()
	if err = daemon.AwaitExit(ctx, pid); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s is unmounted, but its daemon (pid %d) still serves a bind mount or a container; end that, or kill the daemon",
			args[0], pid)
	}
	return err
}
