package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/screen"
	"shardfs/fs"
)

type verifyCommand struct {
	*app
	cfg  fs.Config
	json bool
}

func (a *app) verifyCommand() *cobra.Command {
	c := &verifyCommand{app: a}
	cmd := &cobra.Command{
		Use:   "verify [flags] SHARDS...",
		Short: "Read every byte, and report all damage",
		Long: "Read the shards whole and report every problem. With a portable index, each member\n" +
			"is compared with its checksum. The exit status is 1 if there is any problem.\n\n" + shardsHelp,
		Example: "  shardfs verify /data/train\n  shardfs verify --json s3://bucket/train",
		Args:    needs(1, -1, "one or more shards"),
		RunE:    action(c.run),
	}
	cmd.Flags().BoolVar(&c.json, "json", false, "report as JSON")
	addIndexFlag(cmd.Flags(), &c.cfg)
	addSampleFlags(cmd.Flags(), &c.cfg)
	addAccessFlags(cmd, &c.cfg)
	return cmd
}

func (c *verifyCommand) run(ctx context.Context, args []string) error {
	c.cfg.Shards = args
	c.cfg.Log = c.log
	c.cfg.Progress = c.console.Progress("verifying")
	r, err := fs.Verify(ctx, c.cfg)
	c.console.EndProgress()
	if err != nil && (c.json || len(r.Problems) == 0) {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	for i := range r.Problems {
		p := &r.Problems[i]
		if c.json {
			p.Message = console.ForUser(p.Message)
		} else {
			fmt.Fprintln(out, console.Printable(console.ForUser(p.Message)))
		}
	}
	if c.json {
		err = json.NewEncoder(out).Encode(r)
	} else if err == nil {
		fmt.Fprintf(out, "read %s (shards: %d, samples: %d, files: %d, problems: %d)\n",
			screen.Size(r.Bytes), r.Shards, r.Samples, r.Files, len(r.Problems))
		if r.Compared < r.Shards {
			fmt.Fprintf(out, "%d of %d shards were not compared with a portable index; "+
				"without one, a flipped bit in a plain tar's data does not show\n", r.Shards-r.Compared, r.Shards)
		}
	}
	flushErr := out.Flush()
	if err == nil {
		err = flushErr
	}
	if err == nil && len(r.Problems) > 0 {
		err = fmt.Errorf("problems found: %d", len(r.Problems))
	}
	return err
}
