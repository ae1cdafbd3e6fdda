package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/screen"
	"shardfs/fs"
)

type doctorCommand struct {
	*app
	cfg  fs.Config
	job  fs.Job
	json bool
}

func (a *app) doctorCommand() *cobra.Command {
	c := &doctorCommand{app: a, job: fs.Job{Workers: fs.AnyWorkers, World: 1, BatchSize: 256}}
	cmd := &cobra.Command{
		Use:   "doctor [flags] SHARDS...",
		Short: "Describe a dataset, and advise on loading it",
		Long: "Describe a dataset from its index, say what would hurt a training run, and give\n" +
			"settings for it on this machine. Give it the flags that the mount will have.\n\n" + shardsHelp,
		Example: "  shardfs doctor /data/train\n  shardfs doctor --world 8 --workers 12 --batch-size 128 s3://bucket/train",
		Args:    needs(1, -1, "one or more shards"),
		RunE:    action(c.run),
	}
	flags := cmd.Flags()
	flags.Var(countFlag{&c.job.Workers, 0}, "workers", "DataLoader workers of each rank")
	flags.Lookup("workers").DefValue = "as advised"
	flags.Var(countFlag{&c.job.World, 1}, "world", "ranks of the job")
	flags.Var(countFlag{&c.job.BatchSize, 1}, "batch-size", "samples in a step of one rank")
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	addDatasetFlags(cmd, &c.cfg)
	return cmd
}

func (c *doctorCommand) run(ctx context.Context, args []string) error {
	c.cfg.Shards = args
	c.cfg.Log = c.log
	c.cfg.Progress = c.console.Progress("indexing")
	diagnosis, err := fs.Diagnose(ctx, c.cfg, c.job)
	c.console.EndProgress()
	if err != nil {
		return err
	}
	if c.json {
		return printJSON(diagnosis)
	}
	_, err = os.Stdout.WriteString(screen.Diagnosis(diagnosis))
	return err
}
