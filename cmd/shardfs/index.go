package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/console"
	"shardfs/fs"
)

type indexCommand struct {
	*app
	cfg    fs.Config
	output string
	json   bool
}

func (a *app) indexCommand() *cobra.Command {
	c := &indexCommand{app: a}
	cmd := &cobra.Command{
		Use:   "index [flags] SHARDS...",
		Short: "Write a portable index, with a checksum for every member",
		Long: "Read the shards whole and write a portable index. A mount that finds it needs no\n" +
			"scan, and checks every member against its checksum.\n\n" + shardsHelp,
		Example: "  shardfs index /data/train\n  shardfs index --output shardfs.index s3://bucket/train",
		Args:    needs(1, -1, "one or more shards"),
		RunE:    action(c.run),
	}
	flags := cmd.Flags()
	flags.VarP(pathFlag{&c.output}, "output", "o", "`FILE` or directory to write to (default shardfs.index beside local shards)")
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	addLayoutFlags(flags, &c.cfg)
	addCacheDirFlag(flags, &c.cfg.CacheDir)
	addAccessFlags(cmd, &c.cfg)
	return cmd
}

func (c *indexCommand) run(ctx context.Context, args []string) error {
	c.cfg.Shards = args
	c.cfg.Log = c.log
	c.cfg.Progress = c.console.Progress("indexing")
	report, err := fs.WriteIndex(ctx, c.cfg, c.output)
	c.console.EndProgress()
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(report)
	}
	_, err = fmt.Printf("wrote %s (shards: %d, samples: %d, files: %d)\n",
		console.Printable(report.Path), report.Shards, report.Samples, report.Files)
	return err
}
