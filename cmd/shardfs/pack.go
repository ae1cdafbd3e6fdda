package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/screen"
	"shardfs/fs"
)

type packCommand struct {
	*app
	cfg             fs.PackConfig
	noShuffle, json bool
}

func (a *app) packCommand() *cobra.Command {
	c := &packCommand{app: a, cfg: fs.PackConfig{Name: "shard", MaxCount: 10_000, MaxSize: 1 << 30}}
	cmd := &cobra.Command{
		Use:   "pack [flags] SOURCE OUTDIR",
		Short: "Pack loose files into shards",
		Long: "Pack a directory tree, or the files in @list.txt, into shards of even size, with\n" +
			"sizes.json and a portable index. Files that share a key are one sample. If it is\n" +
			"stopped, the same command finishes the job.",
		Example: "  shardfs pack --label dir imagenet/train /data/train\n" +
			"  shardfs pack --compress zstd --max-size 256M @files.txt /data/latents",
		Args: needs(2, 2, "a directory or @list, and then a directory for the shards"),
		// The variables are for mounts, where --label and --key-dot mean something else.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE:             action(c.run),
	}
	flags := cmd.Flags()
	flags.Var(checkedFlag{&c.cfg.Name, "NAME", fs.CheckPackName}, "name", "how the shards' names start")
	flags.Var(countFlag{&c.cfg.MaxCount, 1}, "max-count", "the most samples in a shard")
	flags.Var(sizeFlag{&c.cfg.MaxSize, 4 << 10}, "max-size", "the most bytes in a shard, before compression")
	flags.Uint64Var(&c.cfg.Seed, "seed", 0, "`N` for another shuffle")
	flags.BoolVar(&c.noShuffle, "no-shuffle", false, "keep the order of the names, or of the list")
	flags.Var(choiceFlag[string]{&c.cfg.Label, []string{"dir"}}, "label",
		"add a .cls member with the number that ImageFolder gives its directory")
	flags.StringVar(&c.cfg.ClassNames, "class-names", "",
		"a `FILE` that lists the classes' directories in the order of their numbers; implies --label dir")
	flags.BoolVar(&c.cfg.DropUnlabelled, "drop-unlabelled", false,
		"with --label, leave out samples that lie in no class's directory")
	flags.Var(choiceFlag[string]{&c.cfg.Compress, []string{"zstd", "gzip"}}, "compress",
		"write shards that are compressed and seekable")
	flags.Var(choiceFlag[string]{&c.cfg.KeyDot, []string{"first", "last"}}, "key-dot",
		"which dot of a file name ends the key; last renames files with more dots (default first, unless that seems to merge samples)")
	flags.BoolVar(&c.cfg.Exact, "exact", false, "keep every name, hidden file, directory, symlink, permission and mtime, for mount --view tree")
	flags.BoolVar(&c.cfg.Force, "force", false, "replace another dataset in OUTDIR")
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case c.noShuffle && flags.Changed("seed"):
			return errors.New("--seed has no use with --no-shuffle")
		case c.cfg.DropUnlabelled && c.cfg.Label == "" && c.cfg.ClassNames == "":
			return errors.New("--drop-unlabelled needs --label")
		}
		return nil
	}
	return cmd
}

func (c *packCommand) run(ctx context.Context, args []string) error {
	c.cfg.Source = args[0]
	c.cfg.OutDir = args[1]
	c.cfg.Shuffle = !c.noShuffle
	c.cfg.Log = c.log
	c.cfg.Progress = c.console.Progress("packing")
	r, err := fs.Pack(ctx, c.cfg)
	c.console.EndProgress()
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(r)
	}
	text := fmt.Sprintf("shards: %d, samples: %d, files: %d, size: %s", r.Shards, r.Samples, r.Files, screen.Size(r.Bytes))
	if r.Classes > 0 {
		text += fmt.Sprintf(", classes: %d", r.Classes)
	}
	if r.Kept > 0 {
		text += fmt.Sprintf(", shards from an earlier run: %d", r.Kept)
	}
	_, err = fmt.Printf("packed %s (%s)\n", console.Printable(r.Path), text)
	return err
}
