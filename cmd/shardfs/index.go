package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/console"
	"shardfs/fs"
)

type indexCommand struct {
	*app
	cfg    fs.Config
	output string
	part   partFlag
	merge  string
	json   bool
}

func (a *app) indexCommand() *cobra.Command {
	c := &indexCommand{app: a}
	cmd := &cobra.Command{
		Use:   "index [flags] SHARDS...",
		Short: "Write a portable index, with a checksum for every member",
		Long: "Read the shards whole and write a portable index. A mount that finds it needs no\n" +
			"scan, and checks every member against its checksum.\n\n" + shardsHelp,
		Example: "  shardfs index /data/train\n  shardfs index --output shardfs.index s3://bucket/train\n" +
			"  shardfs index --part 3/64 --output parts /data/train\n  shardfs index --merge parts /data/train",
		Args: cobra.MatchAll(needs(1, -1, "one or more shards"), c.checkFlags),
		RunE: action(c.run),
	}
	flags := cmd.Flags()
	flags.VarP(pathFlag{&c.output}, "output", "o", "`FILE` or directory to write to (default shardfs.index beside local shards)")
	flags.Var(&c.part, "part", "do part K of N of the work, counting from 0, and write it into the directory --output")
	flags.Var(pathFlag{&c.merge}, "merge", "make the index from all the parts in `DIR`")
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	addLayoutFlags(flags, &c.cfg)
	addCacheDirFlag(flags, &c.cfg.CacheDir)
	addAccessFlags(cmd, &c.cfg)
	return cmd
}

// A partFlag is K/N. Its count is 0 until it is set.
type partFlag struct{ number, count int }

func (p *partFlag) Set(text string) error {
	k, n, _ := strings.Cut(text, "/")
	var kErr, nErr error
	p.number, kErr = strconv.Atoi(k)
	p.count, nErr = strconv.Atoi(n)
	if kErr != nil || nErr != nil || p.number < 0 || p.number >= p.count {
		return errors.New("want K/N, with K from 0 to N-1")
	}
	return nil
}

func (*partFlag) String() string { return "" }
func (*partFlag) Type() string   { return "K/N" }

func (c *indexCommand) checkFlags(*cobra.Command, []string) error {
	switch {
	case c.part.count > 0 && c.merge != "":
		return errors.New("--merge comes after all parts, and cannot go with --part")
	case c.part.count > 0 && c.output == "":
		return errors.New("--part needs --output, a directory that all parts share")
	}
	return nil
}

func (c *indexCommand) write(ctx context.Context) (fs.IndexReport, error) {
	switch {
	case c.part.count > 0:
		return fs.WriteIndexPart(ctx, c.cfg, c.part.number, c.part.count, c.output)
	case c.merge != "":
		return fs.MergeIndex(ctx, c.cfg, c.merge, c.output)
	}
	return fs.WriteIndex(ctx, c.cfg, c.output)
}

func (c *indexCommand) run(ctx context.Context, args []string) error {
	c.cfg.Shards = args
	c.cfg.Log = c.log
	c.cfg.Progress = c.console.Progress("indexing")
	report, err := c.write(ctx)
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
