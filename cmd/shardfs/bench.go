package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/bench"
	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/report"
	"shardfs/cmd/results"
)

const defaultOut = "metrics"

func (a *app) benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench WORKLOAD [flags] DIR",
		Short: "Run storage benchmarks on any directory",
		Long: "Measure a directory as AI workloads use it: a shardfs mount, loose files, NFS or another\n" +
			"mounter. Each run leaves a folder of results, and compare sets those side by side.",
		Example: "  shardfs bench dataloader --run-name loose /data/loose\n" +
			"  shardfs bench dataloader --run-name mount mnt/files\n  shardfs bench compare loose mount",
		Args: func(cmd *cobra.Command, args []string) error {
			var names []string
			for _, sub := range cmd.Commands() {
				names = append(names, sub.Name())
			}
			return fmt.Errorf("bench takes one of %s first", strings.Join(names, ", "))
		},
		Run: func(*cobra.Command, []string) {}, // never reached, but Args is checked only if it is set
		// The variables are for mounts, and would make results depend on a shell.
		PersistentPreRun: func(*cobra.Command, []string) {},
	}
	cmd.AddCommand(a.listingCommand(), a.loaderCommand(), a.servingCommand(), a.checkpointCommand(), a.mixedCommand(),
		a.generateCommand(), compareCommand())
	return cmd
}

// A workloadCommand runs a workload and keeps its results.
type workloadCommand struct {
	*app
	*cobra.Command
	workload         bench.Workload
	name, out        string
	seed             int64
	dropCaches, json bool

	check         func() error // of the settings together
	checkpointDir string
}

func (a *app) workloadCommand(w bench.Workload, cmd *cobra.Command) *workloadCommand {
	c := &workloadCommand{app: a, Command: cmd, workload: w, out: defaultOut, check: func() error { return nil }}
	cmd.Args = needs(1, 1, "one directory")
	cmd.RunE = action(c.run)
	flags := cmd.Flags()
	flags.Var(checkedFlag{&c.name, "NAME", checkRunName}, "run-name",
		"the name of the run's folder (default: the workload and the time)")
	flags.Var(checkedFlag{&c.out, "DIR", checkPath}, "out", "where that folder goes")
	flags.Var(countFlag{&c.seed, 0}, "seed", "for other random choices")
	flags.BoolVar(&c.dropCaches, "drop-caches", false, "empty the whole machine's page cache first, as root")
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	addConfigFlag(cmd, func() error { return c.check() })
	return c
}

func checkRunName(name string) error {
	isFileName := name != "" && name != "." && name != ".." && !strings.Contains(name, "/") && len(name) <= 255
	if !isFileName || console.Printable(name) != name {
		return errors.New("want a printable name for a folder, without /")
	}
	return nil
}

func checkPath(path string) error {
	if path == "" {
		return errors.New("want a path")
	}
	return nil
}

func (c *workloadCommand) run(ctx context.Context, args []string) (err error) {
	m := results.Metadata{Run: c.name, Workload: c.Name(), Version: buildVersion(), Settings: settingsOf(c.Flags())}
	m.Filesystem, err = results.FilesystemOf(args[0])
	if err != nil {
		return err
	}
	if c.checkpointDir != "" {
		other, err := results.FilesystemOf(c.checkpointDir)
		m.Checkpoints = &other
		if err != nil {
			return err
		}
	}
	out, err := results.Create(c.out, m)
	if err != nil {
		return err
	}
	c.warnOfExtraFiles(m)
	signal.Ignore(syscall.SIGPIPE)    // a reader of our messages that goes away must not leave checkpoints behind
	alias, _ := filepath.Abs(args[0]) // without one, plans cannot use it
	stopped := bench.Run(ctx, c.workload, bench.Config{
		Dir: m.Filesystem.Directory, Alias: alias, Seed: uint64(c.seed), DropCaches: c.dropCaches, Log: c.log,
	}, out)
	cause := stopped
	if errors.Is(stopped, context.Canceled) {
		cause = errors.New("interrupted")
	}
	run, err := out.Close(cause)
	failed := cmp.Or(stopped, err)
	switch {
	case run.Path == "":
	case failed != nil:
		if !c.json { // the figures may be nowhere else
			fmt.Print(report.Table([]results.Run{run}))
		}
		if err == nil {
			c.log.Warn("the phases that ended are in " + run.Path)
		}
	case c.json:
		return printJSON(run)
	default:
		_, failed = fmt.Printf("%s\nresults are in %s\n", report.Table([]results.Run{run}), console.Printable(run.Path))
	}
	return failed
}

// warnOfExtraFiles tells of files that a workload would take for samples.
func (c *workloadCommand) warnOfExtraFiles(m results.Metadata) {
	if c.Name() == "checkpoint" || c.Name() == "dataloader" && m.Settings["order"] == string(bench.Planned) {
		return
	}
	dir := m.Filesystem.Directory
	_, err := os.Lstat(filepath.Join(dir, "by-shard"))
	if err == nil && m.Filesystem.Type == "fuse.shardfs" && dir == m.Filesystem.MountPoint {
		c.log.Warn(dir + " shows every sample in several views, which will all be used; name one, such as " +
			filepath.Join(dir, "files"))
	}
	out, err := results.FilesystemOf(c.out)
	if err == nil {
		below, _ := filepath.Rel(dir, out.Directory)
		if filepath.IsLocal(below) {
			c.log.Warn("the results go below " + dir + ", and will be measured with it; move them with --out")
		}
	}
}
