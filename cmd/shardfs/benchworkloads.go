package main

import (
	"cmp"
	"errors"
	"math"
	"path"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"shardfs/cmd/internal/bench"
)

const (
	maxThreads = 2048 // of each kind; the runtime allows 10,000 in all

	// Every call is held in memory until its phase ends.
	maxCalls = 20_000_000
)

func (a *app) listingCommand() *cobra.Command {
	l := &bench.Listing{Workers: 4, Passes: 2, Missing: 1000}
	c := a.workloadCommand(l, &cobra.Command{
		Use:     "listing [flags] DIR",
		Short:   "Walk a tree, and look for names that are not there",
		Example: "  shardfs bench listing --workers 16 --stat /data/loose",
	})
	flags := c.Flags()
	flags.Var(boundedFlag{countFlag{&l.Workers, 1}, maxThreads}, "workers", "threads that list and stat")
	flags.Var(countFlag{&l.Passes, 1}, "passes", "walks of the whole tree")
	flags.Var(boundedFlag{countFlag{&l.Missing, 0}, maxCalls}, "missing", "names to look for that are not there")
	addListingFlags(flags, l)
	return c.Command
}

func addListingFlags(flags *pflag.FlagSet, l *bench.Listing) {
	l.PageSize = 1000
	flags.Var(boundedFlag{countFlag{&l.PageSize, 1}, 1_000_000}, "page-size", "entries that one call lists")
	flags.BoolVar(&l.Stat, "stat", false, "stat every entry, as ls -l does")
}

func (a *app) loaderCommand() *cobra.Command {
	l := &bench.Loader{}
	c := a.workloadCommand(l, &cobra.Command{
		Use:     "dataloader [flags] DIR",
		Short:   "Read a file for each sample, as a DataLoader does",
		Example: "  shardfs bench dataloader --workers 8 --step-time 40ms mnt/files\n  shardfs bench dataloader --order plan mnt",
	})
	c.check = addLoaderFlags(c.Flags(), l)
	return c.Command
}

func addLoaderFlags(flags *pflag.FlagSet, l *bench.Loader) (check func() error) {
	*l = bench.Loader{Workers: 4, Prefetch: 2, BatchSize: 64, Epochs: 2, Plan: bench.MountPlan}
	flags.Var(boundedFlag{countFlag{&l.Workers, 0}, maxThreads}, "workers",
		"threads that load batches; with 0, each is loaded between two steps")
	flags.Var(countFlag{&l.Prefetch, 1}, "prefetch", "batches that each worker may be ahead")
	flags.Var(countFlag{&l.BatchSize, 1}, "batch-size", "samples in a batch")
	flags.Var(countFlag{&l.Epochs, 1}, "epochs", "passes over the samples")
	flags.Var(countFlag{&l.MaxSamples, 0}, "max-samples", "end each epoch after so many (default: all)")
	flags.Var(choiceFlag[bench.Order]{&l.Order, []bench.Order{bench.Sequential, bench.Shuffled, bench.Planned}}, "order",
		"the order of the samples (default shuffled)")
	flags.Var(checkedFlag{&l.Plan, "FILE", checkPath}, "plan",
		"a path below DIR on each line; {seed} and {epoch} in its name are filled in")
	flags.Var(durationFlag{&l.StepTime, 0}, "step-time", "how long the accelerator takes for a batch")
	flags.BoolVar(&l.NoIoctl, "no-ioctl", false, "open files as Python 3.14 does, without asking whether each is a terminal")
	addMatchFlag(flags, &l.Match)
	return func() error {
		// A flag on the command line overrides a setting in --config that conflicts with it.
		plan, order := flags.Changed("plan"), flags.Changed("order")
		switch {
		case plan && !order, l.Order == "" && l.Plan != bench.MountPlan:
			l.Order = bench.Planned
		case order && !plan && l.Order != bench.Planned:
			l.Plan = bench.MountPlan
		}
		l.Order = cmp.Or(l.Order, bench.Shuffled)
		if l.Order == bench.Planned && !flags.Changed("match") {
			l.Match = anyName
		}
		switch {
		case l.Plan != bench.MountPlan && l.Order != bench.Planned:
			return errors.New("--plan has no use with --order " + string(l.Order))
		case l.Match != anyName && l.Order == bench.Planned:
			return errors.New("--match has no use with a plan, which names the files")
		}
		return nil
	}
}

const anyName = "*"

func addMatchFlag(flags *pflag.FlagSet, pattern *string) {
	*pattern = anyName
	flags.Var(checkedFlag{pattern, "PATTERN", func(text string) error {
		_, err := path.Match(text, "")
		if err != nil || path.Base(text) != text {
			return errors.New("want a pattern for names without /, such as '*.jpg'")
		}
		return nil
	}}, "match", "use only the files whose names match")
}

func (a *app) servingCommand() *cobra.Command {
	v := &bench.Serving{
		Workers: 4, BatchSize: 8, Requests: 20_000, ReadSize: 16 << 10, HotFiles: 0.1, HotRequests: 0.9,
		StepTime: 2 * time.Millisecond,
	}
	c := a.workloadCommand(v, &cobra.Command{
		Use:     "serving [flags] DIR",
		Short:   "Answer micro-batches of small reads from a hot and a cold set",
		Example: "  shardfs bench serving --rate 2000 --hourly-price 4.10 mnt/files",
	})
	flags := c.Flags()
	flags.Var(boundedFlag{countFlag{&v.Workers, 1}, maxThreads}, "workers", "servers, each with an accelerator")
	flags.Var(countFlag{&v.BatchSize, 1}, "batch-size", "the most requests in a batch")
	flags.Var(boundedFlag{countFlag{&v.Requests, 1}, maxCalls}, "requests", "requests in all")
	flags.Var(sizeFlag{&v.ReadSize, 1}, "read-size", "what a request reads of one file")
	flags.Var(numberFlag{&v.HotFiles, 1}, "hot-files", "the share of the files that are hot")
	flags.Var(numberFlag{&v.HotRequests, 1}, "hot-requests", "the share of the requests that go to those")
	flags.Var(numberFlag{&v.Rate, math.MaxInt32}, "rate",
		"requests that arrive in a second, at random (default: as many as are answered)")
	flags.Var(durationFlag{&v.StepTime, 0}, "step-time", "how long an accelerator takes for a batch")
	flags.Var(numberFlag{&v.HourlyPrice, math.MaxInt32}, "hourly-price", "what the machine costs for an hour, in any currency")
	addMatchFlag(flags, &v.Match)
	return c.Command
}

func (a *app) checkpointCommand() *cobra.Command {
	k := &bench.Checkpoint{Cycles: 4}
	c := a.workloadCommand(k, &cobra.Command{
		Use:   "checkpoint [flags] DIR",
		Short: "Write sharded checkpoints, read them back and remove the old ones",
		Long: "Write sharded checkpoints, read each back and check it, and remove the old ones. All of\n" +
			"that happens in a new folder in DIR, and nothing else is deleted.",
		Example: "  shardfs bench checkpoint --shards 8 --shard-size 1G /scratch",
	})
	c.Flags().Var(countFlag{&k.Cycles, 1}, "cycles", "checkpoints to write and read")
	addCheckpointFlags(c.Flags(), k)
	return c.Command
}

func addCheckpointFlags(flags *pflag.FlagSet, k *bench.Checkpoint) {
	k.Writers = 4
	k.Shards = 4
	k.ShardSize = 64 << 20
	k.Keep = 2
	flags.Var(boundedFlag{countFlag{&k.Writers, 1}, maxThreads}, "writers", "shards that are written or read at once")
	flags.Var(boundedFlag{countFlag{&k.Shards, 1}, maxCalls}, "shards", "files in a checkpoint")
	flags.Var(sizeFlag{&k.ShardSize, 1}, "shard-size", "the size of each")
	flags.Var(countFlag{&k.Keep, 0}, "keep", "checkpoints that are retained during the run")
	flags.BoolVar(&k.NoFsync, "no-fsync", false, "do not wait for the storage to have a shard")
}

func (a *app) mixedCommand() *cobra.Command {
	m := &bench.Mixed{Listing: bench.Listing{Passes: 1}, Interval: time.Second}
	c := a.workloadCommand(m, &cobra.Command{
		Use:     "mixed [flags] DIR",
		Short:   "List a tree, then load it while checkpoints are written elsewhere",
		Example: "  shardfs bench mixed --checkpoint-dir /scratch --step-time 40ms mnt/files",
	})
	flags := c.Flags()
	flags.Var(checkedFlag{&c.checkpointDir, "DIR", checkPath}, "checkpoint-dir",
		"a writable directory, in which checkpoints get a new folder (needed)")
	flags.Var(durationFlag{&m.Interval, 0}, "interval", "the pause between checkpoints")
	addListingFlags(flags, &m.Listing)
	addCheckpointFlags(flags, &m.Checkpoint)
	checkLoader := addLoaderFlags(flags, &m.Loader)
	c.check = func() error {
		m.CheckpointDir = c.checkpointDir
		if m.CheckpointDir == "" {
			return errors.New("mixed needs --checkpoint-dir")
		}
		return checkLoader()
	}
	return c.Command
}
