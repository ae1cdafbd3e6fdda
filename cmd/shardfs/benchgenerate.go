package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/bench"
	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/screen"
)

type generateCommand struct {
	*app
	dataset bench.Dataset
	seed    int64
	form    string
	json    bool
}

const bothForms = "both"

func (a *app) generateCommand() *cobra.Command {
	c := &generateCommand{
		app: a, dataset: bench.Dataset{Files: 10_000, Size: 100_000, Depth: 1, Fanout: 100, Shards: 8}, form: bothForms,
	}
	cmd := &cobra.Command{
		Use:   "generate [flags] DIR",
		Short: "Make a synthetic dataset, as loose files and as shards",
		Long: "Write the same files of noise as a tree in DIR/loose and as tar shards in DIR/shards.\n" +
			"The same flags give the same bytes.",
		Example: "  shardfs bench generate --files 100000 --size 8KB data\n" +
			"  shardfs bench generate --depth 5 --fanout 4 --form loose deep",
		Args: needs(1, 1, "one directory"),
		RunE: action(c.run),
	}
	flags := cmd.Flags()
	d := &c.dataset
	flags.Var(countFlag{&d.Files, 1}, "files", "files in all")
	flags.Var(sizeFlag{&d.Size, 0}, "size", "the size of a file")
	flags.Lookup("size").DefValue = "100KB"
	flags.Var(numberFlag{&d.Spread, 1}, "spread", "the share by which sizes differ from that, either way")
	flags.Var(boundedFlag{countFlag{&d.Depth, 0}, 100}, "depth", "directories above each file; 0 for a flat tree")
	flags.Var(countFlag{&d.Fanout, 1}, "fanout", "directories in a directory")
	flags.Var(countFlag{&d.Shards, 1}, "shards", "shards to pack the files in")
	flags.Var(choiceFlag[string]{&c.form, []string{bothForms, bench.Loose, bench.Packed}}, "form", "what to write")
	flags.Var(countFlag{&c.seed, 0}, "seed", "for other content")
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	addConfigFlag(cmd, func() error { return nil })
	return cmd
}

func (c *generateCommand) run(ctx context.Context, args []string) error {
	forms := []string{c.form}
	c.dataset.Seed = uint64(c.seed)
	if c.form == bothForms {
		forms = []string{bench.Loose, bench.Packed}
	}
	made, err := bench.Generate(ctx, c.dataset, args[0], forms, c.console.Progress("generating"))
	c.console.EndProgress()
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(made)
	}
	_, err = fmt.Printf("wrote %s (files: %d, size: %s, shards: %d)\n",
		console.Printable(strings.Join(made.Paths, " and ")), made.Files, screen.Size(made.Bytes), made.Shards)
	return err
}
