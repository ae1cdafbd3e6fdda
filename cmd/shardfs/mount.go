package main

import (
	"github.com/spf13/cobra"

	"shardfs/cache"
	"shardfs/cmd/internal/metrics"
	"shardfs/fs"
)

const shardsHelp = `SHARDS is any mix of files, directories (searched recursively), globs, brace
patterns such as 'train-{000000..000127}.tar', URLs (http, https, s3, gs, az,
abfss and hf), and @list.txt with one on each line.`

type mountCommand struct {
	*app
	cfg            fs.MountConfig
	foreground     bool
	metricsAddress string
	ownCredentials bool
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
	flags.BoolVar(&c.foreground, "foreground", false, "stay attached; SIGINT, SIGTERM and SIGHUP unmount")
	flags.Var(choiceFlag[string]{&c.cfg.View, fs.Views()}, "view", "mount only this view, at the root")
	flags.Var(switchFlag{&c.cfg.ScanOnDemand, "all", "on-demand"}, "scan", "scan before the mount is ready, or each shard when it is first entered")
	flags.StringVar(&c.cfg.Keys, "keys", "", "mount only the samples that a `FILE` lists")
	flags.StringVar(&c.cfg.ExcludeKeys, "exclude-keys", "", "mount all samples but those that a `FILE` lists")
	flags.BoolVar(&c.cfg.AllowOther, "allow-other", false, "open the mount to every user, as far as --uid, --gid and --umask allow")
	flags.Var(idFlag{&c.cfg.UID, "USER"}, "uid", "owner of all files (default the user who mounts)")
	flags.Var(idFlag{&c.cfg.GID, "GROUP"}, "gid", "group of all files (default that user's)")
	flags.Var(umaskFlag{&c.cfg.Umask}, "umask", "permissions that files and directories lack, such as 027")
	flags.Var(checkedFlag{&c.metricsAddress, "[HOST:]PORT", func(text string) error {
		_, err := metrics.Address(text)
		return err
	}}, "metrics-addr", "serve Prometheus metrics, on loopback unless a host is given")
	// These three are for the mount helper.
	flags.BoolVar(&c.cfg.NoExec, "noexec", false, "keep members from being run")
	flags.StringVar(&c.cfg.Source, "source", "", "what the mount table shows")
	flags.StringArrayVar(&c.cfg.KernelOptions, "kernel-option", nil, "nosymfollow, or a security label such as context=LABEL")
	for _, name := range []string{"noexec", "source", "kernel-option"} {
		flags.Lookup(name).Hidden = true
	}
	// These two are for shardfs-csi.
	flags.BoolVar(&c.ownCredentials, "own-credentials", false, "use only keys in the environment, and no identity of the machine")
	flags.StringArrayVar(&c.cfg.Within, "within", nil, "reach no URL outside this directory; may be repeated")
	flags.Lookup("own-credentials").Hidden = true
	flags.Lookup("within").Hidden = true
	flags.BoolVar(&c.cfg.Preload, "preload", false, "fill the caches at once, in the background")
	flags.Var(choiceFlag[cache.ReadPath]{&c.cfg.Cache.Path, []cache.ReadPath{cache.Auto, cache.Direct, cache.Blocks, cache.Kernel}},
		"read-path", "read through the page cache or through blocks in the daemon, or let the kernel serve local tars")
	flags.BoolVar(&c.cfg.BaselineKernel, "baseline-kernel", false, "use no optional feature of the kernel")
	flags.Lookup("baseline-kernel").Hidden = true
	flags.BoolVar(&c.cfg.DropUnlabelled, "drop-unlabelled", false,
		"with --label, leave samples that have none out of classes/ and epochs/")
	flags.Var(switchFlag{&c.cfg.NoPredict, "on", "off"}, "predict", "whether to work out a loader's order, and fetch along it")
	flags.StringArrayVar(&c.cfg.FileLists, "file-list", nil, "a `FILE` that lists the files of a loader's Dataset, in its order; may be repeated")
	c.cfg.ShuffleWindow = fs.DefaultShuffleWindow
	c.cfg.EpochTail = fs.EpochTails()[0]
	flags.Var(sizeFlag{&c.cfg.ShuffleWindow, 1}, "shuffle-window", "data that one rank of an epoch plan shuffles at a time")
	flags.Var(choiceFlag[string]{&c.cfg.EpochTail, fs.EpochTails()}, "epoch-tail",
		"what plans do when ranks do not divide the samples evenly")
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
