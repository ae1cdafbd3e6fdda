package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"

	"shardfs/cmd/internal/console"
	"shardfs/fs"
	"shardfs/index"

	"github.com/spf13/cobra"
)

type lsCommand struct {
	*app
	cfg  fs.Config
	opts index.ListOptions
	json bool
}

func (a *app) lsCommand() *cobra.Command {
	c := &lsCommand{app: a}
	cmd := &cobra.Command{
		Use:   "ls [flags] SHARDS...",
		Short: "List members, without a mount",
		Long: "Print the shard, offset, size and path of each member, with tabs between. Shards that\n" +
			"have no index are listed as they are scanned.\n\n" + shardsHelp,
		Example: "  shardfs ls s3://bucket/train | head\n  shardfs ls --match 000123456 /data/train",
		Args:    needs(1, -1, "one or more shards"),
		RunE:    action(c.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&c.opts.Match, "match", "", "list only members whose path, file name or key matches a `GLOB`")
	flags.BoolVar(&c.json, "json", false, "print JSON Lines, with each member's key and label")
	addIndexFlag(flags, &c.cfg)
	addLayoutFlags(flags, &c.cfg)
	addCacheDirFlag(flags, &c.cfg.CacheDir)
	addAccessFlags(cmd, &c.cfg)
	return cmd
}

func (c *lsCommand) run(ctx context.Context, args []string) error {
	c.cfg.Shards = args
	c.cfg.Log = c.log
	c.opts.Labels = c.json
	out := console.NewTimelyWriter(os.Stdout)
	found := false
	err := fs.List(ctx, c.cfg, c.opts, func(m fs.Member) error {
		found = true
		_, err := out.Write(append(c.format(m), '\n'))
		return err
	})
	if err == nil && !found && c.opts.Match != "" {
		err = fmt.Errorf("no member matches %q", c.opts.Match)
	}
	return cmp.Or(err, out.Flush())
}

func (c *lsCommand) format(m fs.Member) []byte {
	if c.json {
		line, _ := m.MarshalJSON() // it cannot fail
		return line
	}
	offset := "-"
	if m.Offset >= 0 {
		offset = strconv.FormatInt(m.Offset, 10)
	}
	return fmt.Appendf(nil, "%s\t%s\t%d\t%s", console.Printable(m.Shard), offset, m.Size, console.Printable(m.Path))
}

func (a *app) catCommand() *cobra.Command {
	var cfg fs.Config
	cmd := &cobra.Command{
		Use:   "cat [flags] SHARDS... MEMBER",
		Short: "Print one member's bytes, without a mount",
		Long: "Print one member's bytes. MEMBER is its shard's stem, a slash and its path, or else its\n" +
			"path below files/. Shards that have no index are scanned only until it is found.\n\n" + shardsHelp,
		Example: "  shardfs cat /data/train 000123456.json\n  shardfs cat s3://bucket/train train-000012/000123456.jpg >sample.jpg",
		Args:    needs(2, -1, "one or more shards and then a member"),
		RunE: action(func(ctx context.Context, args []string) error {
			cfg.Shards = args[:len(args)-1]
			cfg.Log = a.log
			return fs.CopyMember(ctx, cfg, args[len(args)-1], os.Stdout)
		}),
	}
	addIndexFlag(cmd.Flags(), &cfg)
	addSampleFlags(cmd.Flags(), &cfg)
	addCacheDirFlag(cmd.Flags(), &cfg.CacheDir)
	addAccessFlags(cmd, &cfg)
	return cmd
}
