package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"shardfs/cache"
	"shardfs/cmd/internal/daemon"
	"shardfs/fs"
)

const shardsHelp = `SHARDS is any mix of files, directories (searched recursively), globs, brace
patterns such as 'train-{000000..000127}.tar', http://, https:// and s3:// URLs,
and @list.txt with one on each line.`

type mountCommand struct {
	*app
	cfg        fs.MountConfig
	foreground bool
}

func (a *app) mountCommand() *cobra.Command {
	c := &mountCommand{app: a}
	cmd := &cobra.Command{
		Use:   "mount [flags] SHARDS... MOUNTPOINT",
		Short: "Mount shards, and return once the mount is usable",
		Long: "Mount shards read-only, and return once the mount is usable.\n\n" + shardsHelp +
			"\n\nEach flag can be set as SHARDFS_<FLAG>, such as SHARDFS_CACHE_DIR. The flag wins.",
		Example: "  shardfs mount /data/train /mnt/train\n  shardfs mount --view files 'train-{000..127}.tar' /mnt/train\n" +
			"  shardfs mount --nested --label shard --view classes ILSVRC2012_img_train.tar /mnt/train\n" +
			"  shardfs mount --cache-dir /scratch/shardfs s3://bucket/train /mnt/train",
		Args: needs(2, -1, "one or more shards and then a mount point"),
		RunE: action(c.run),
	}
	flags := cmd.Flags()
	addDatasetFlags(cmd, &c.cfg.Config)
	flags.BoolVar(&c.foreground, "foreground", false, "stay attached; SIGINT and SIGTERM unmount")
	flags.Var(choiceFlag[string]{&c.cfg.View, fs.Views()}, "view", "mount only this view, at the root")
	flags.BoolVar(&c.cfg.Preload, "preload", false, "fill the caches at once, in the background")
	flags.Var(choiceFlag[cache.ReadPath]{&c.cfg.Cache.Path, []cache.ReadPath{cache.Auto, cache.Direct, cache.Blocks}},
		"read-path", "read through the kernel's page cache, or through blocks in the daemon")
	flags.BoolVar(&c.cfg.BaselineKernel, "baseline-kernel", false, "use no optional feature of the kernel")
	flags.Lookup("baseline-kernel").Hidden = true
	flags.BoolVar(&c.cfg.DropUnlabelled, "drop-unlabelled", false, "with --label, leave samples that have none out of classes/ and epochs/")
	c.cfg.ShuffleWindow, c.cfg.EpochTail = fs.DefaultShuffleWindow, fs.EpochTails()[0]
	flags.Var(sizeFlag{&c.cfg.ShuffleWindow, 1}, "shuffle-window", "data that one rank of an epoch plan shuffles at a time")
	flags.Var(choiceFlag[string]{&c.cfg.EpochTail, fs.EpochTails()}, "epoch-tail", "what plans do when ranks do not divide the samples evenly")
	return cmd
}

// addDatasetFlags adds the flags that say how a mount opens its shards.
func addDatasetFlags(cmd *cobra.Command, cfg *fs.Config) {
	flags := cmd.Flags()
	cfg.Cache = cache.Config{Path: cache.Auto, Memory: cache.DefaultMemory(), DiskSize: cache.AutoSize}
	flags.Var(sizeFlag{&cfg.Cache.Memory, cache.MinMemory}, "memory", "bound on the shard data that the daemon holds")
	flags.Var(sizeFlag{&cfg.Cache.DiskSize, 0}, "cache-size", "bound on the shard data in the cache directory; 0 stores none")
	flags.Lookup("cache-size").DefValue = "half of the room that it could take"
	flags.Var(switchFlag{&cfg.SkipDamaged, "fail", "skip"}, "on-error", "what a missing or damaged shard does to the mount")
	addIndexFlag(flags, cfg)
	addLayoutFlags(flags, cfg)
	addCacheDirFlag(flags, &cfg.CacheDir)
	addAccessFlags(cmd, cfg)
}

func (c *mountCommand) run(ctx context.Context, args []string) error {
	child := daemon.Self()
	if child == nil && !c.foreground {
		return daemon.Spawn(ctx)
	}
	starting := ctx
	if child != nil {
		starting = child.WhileAwaited(ctx)
	}
	c.cfg.Shards, c.cfg.MountPoint = args[:len(args)-1], args[len(args)-1]
	c.cfg.Log, c.cfg.Progress = c.log, c.console.Progress("indexing")
	scanned := daemon.BoundScan(c.cfg.Cache.Memory)
	mount, err := fs.Start(starting, c.cfg)
	scanned()
	c.console.EndProgress()
	if err != nil {
		return err
	}
	if child != nil {
		if err := c.detach(child, mount.Point()); err != nil {
			_ = mount.Detach() // the first error is the one to report
			return err
		}
	}
	c.log.Info("mounted on " + mount.Point())
	daemon.Tune(c.cfg.Cache.Memory+mount.Overhead(), mount.Memory())
	return serve(ctx, mount)
}

func (c *mountCommand) detach(child *daemon.Child, point string) error {
	var log *os.File
	if c.cfg.CacheDir != "" {
		var err error
		if log, err = daemon.OpenLog(c.cfg.CacheDir, point); err != nil {
			c.log.Warn(fmt.Sprintf("cannot keep a log (%v); name another --cache-dir, or use --foreground", err))
		} else {
			defer log.Close()
		}
	}
	c.console.Stamp()
	return child.Ready(log)
}

// lingerTime is how long files that are still open are served after a signal.
const lingerTime = time.Second

func serve(ctx context.Context, mount *fs.Mount) error {
	select {
	case <-mount.Done():
		return nil
	case <-ctx.Done():
	}
	if err := mount.Detach(); err != nil {
		return fmt.Errorf("cannot unmount %s: %w", mount.Point(), err)
	}
	select {
	case <-mount.Done():
	case <-time.After(lingerTime):
	}
	return nil
}
