package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/screen"
	"shardfs/fs"
)

type statusCommand struct{ watch, json bool }

func newStatusCommand() *cobra.Command {
	c := &statusCommand{}
	cmd := &cobra.Command{
		Use:     "status [flags] [MOUNTPOINT]",
		Short:   "Show what a mount is doing; without one, all mounts",
		Example: "  shardfs status\n  shardfs status --watch /mnt/train",
		Args:    needs(0, 1, "one mount point at most"),
		RunE:    action(c.run),
	}
	cmd.Flags().BoolVar(&c.watch, "watch", false, "show it again every second, until Ctrl-C")
	cmd.Flags().BoolVar(&c.json, "json", false, "report as JSON, a line each time")
	return cmd
}

func (c *statusCommand) run(ctx context.Context, args []string) error {
	var point string
	if len(args) > 0 {
		point = args[0]
	}
	for tick := time.Tick(time.Second); ; {
		mounts, err := fs.StatusOf(point)
		if err == nil {
			err = c.show(mounts, point != "")
		}
		if err == nil && !c.watch && point != "" && mounts[len(mounts)-1].Error != "" {
			err = fmt.Errorf("%s: %s", point, mounts[len(mounts)-1].Error)
		}
		if err != nil || !c.watch {
			return err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *statusCommand) show(mounts []fs.Status, one bool) (err error) {
	for _, m := range mounts {
		if m.Activity != nil {
			m.Prediction = console.ForUser(m.Prediction)
		}
	}
	switch {
	case c.json && one:
		return printJSON(mounts[len(mounts)-1])
	case c.json:
		return printJSON(mounts)
	case !c.watch && one && mounts[len(mounts)-1].Error != "": // the error says it
	case !c.watch:
		_, err = fmt.Print(screen.Status(mounts))
	case term.IsTerminal(int(os.Stdout.Fd())):
		_, err = fmt.Print("\x1b[H\x1b[2J" + screen.Status(mounts))
	default:
		_, err = fmt.Println(screen.Status(mounts))
	}
	return err
}
