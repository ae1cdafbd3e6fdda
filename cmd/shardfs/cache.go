package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"shardfs/cache"
	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/screen"
)

type cacheCommands struct {
	dir  string
	json bool
}

func cacheCommand() *cobra.Command {
	c := &cacheCommands{}
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "List or clear the shard data in the cache directory",
		Args:  func(*cobra.Command, []string) error { return errors.New("cache takes ls or clear") },
		Run:   func(*cobra.Command, []string) {}, // never reached, but Args is checked only if it is set
	}
	addCacheDirFlag(cmd.PersistentFlags(), &c.dir)
	cmd.PersistentFlags().BoolVar(&c.json, "json", false, "report as JSON")
	cmd.AddCommand(
		&cobra.Command{
			Use: "ls", Short: "List the datasets that have shard data there", Args: needs(0, 0, "no arguments"),
			RunE: c.action(c.list),
		},
		&cobra.Command{
			Use: "clear", Short: "Remove all shard data; mounts go on working", Args: needs(0, 0, "no arguments"),
			RunE: c.action(c.clear),
		})
	return cmd
}

func (c *cacheCommands) action(run func() error) func(*cobra.Command, []string) error {
	return action(func(context.Context, []string) error {
		if c.dir == "" {
			return errors.New("there is no home directory; name the cache directory with --cache-dir")
		}
		return run()
	})
}

func (c *cacheCommands) list() error {
	stored, err := cache.ListStored(c.dir)
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(stored)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for i, d := range stored.Datasets {
		if i == 0 {
			fmt.Fprintln(table, "CACHED\tOF\tSHARDS\tLAST USED\tLOCATION")
		}
		used := d.LastUsed.Format("2006-01-02 15:04")
		if d.InUse {
			used = "mounted"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n",
			screen.Size(d.CachedBytes), screen.Size(d.Bytes), d.Shards, used, console.Printable(d.Location))
	}
	fmt.Fprintf(table, "%s of shard data in %s\n", screen.Size(stored.Bytes), console.Printable(c.dir))
	return table.Flush()
}

func (c *cacheCommands) clear() error {
	removed, err := cache.ClearStored(c.dir)
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(map[string]int64{"removed_bytes": removed})
	}
	_, err = fmt.Printf("removed %s of shard data from %s\n", screen.Size(removed), console.Printable(c.dir))
	return err
}
