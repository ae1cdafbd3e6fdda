package main

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/csi/mounter"
)

func mounterCommand(log *slog.Logger) *cobra.Command {
	var stateDir string
	cmd := &cobra.Command{
		Use:   "mounter [--state-dir DIR]",
		Short: "Run the daemons of a plugin that has --separate-mounter",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return runMounter(cmd.Context(), stateDir, log) },
	}
	addStateDirFlag(cmd, &stateDir)
	return cmd
}

func runMounter(ctx context.Context, stateDir string, log *slog.Logger) error {
	dirs, lock, err := takeStateDir(stateDir, "mounter")
	if err != nil {
		return err
	}
	defer lock.Close()
	local, err := newLocalMounter(dirs, log)
	if err != nil {
		return err
	}
	listener, err := listen(ctx, dirs.Socket())
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mounter.Handler(local)}
	context.AfterFunc(ctx, func() { server.Close() })
	log.Info("the mounter is listening on " + dirs.Socket())
	err = server.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}
