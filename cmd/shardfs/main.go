// Command shardfs mounts packed tar shards as a read-only tree of samples.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/daemon"
)

// version is set by the Makefile.
var version string

// app is what every subcommand shares.
type app struct {
	console *console.Console
	log     *slog.Logger
	server  *daemon.Server // nil unless a supervisor has started this process
}

func main() { os.Exit(run()) }

func run() int {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// A second signal kills at once, should the first find us stuck in the kernel.
	context.AfterFunc(ctx, stop)

	out := console.New(os.Stderr)
	a := &app{console: out, log: slog.New(out)}
	daemon.RestoreArgs()
	var err error
	a.server, err = daemon.AsServer()
	switch {
	case err != nil:
		return a.reportFailure(err)
	case a.server != nil && a.server.Restarts > 0:
		return a.reportFailure(a.resume(ctx))
	case isHelper(os.Args[0]):
		return a.runAsHelper(ctx)
	}
	return a.execute(ctx)
}

// execute runs the command line, and returns the exit status.
func (a *app) execute(ctx context.Context) int {
	cmd, err := a.root().ExecuteContextC(ctx)
	a.console.EndProgress()
	_, failed := errors.AsType[failure](err)
	if err != nil && !failed {
		a.log.Error(fmt.Sprintf("%v; see '%s --help'", err, cmd.CommandPath()))
		return 2
	}
	return a.reportFailure(err)
}

// reportFailure logs the error of a command that was called rightly, if any, and returns the exit status.
func (a *app) reportFailure(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		a.log.Error("interrupted")
	case !errors.Is(err, daemon.ErrReported):
		a.log.Error(err.Error())
	}
	return 1
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:     "shardfs",
		Short:   "Mount packed tar shards as a read-only tree of samples",
		Version: buildVersion(),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("a command is needed, such as mount")
			}
			near := cmd.SuggestionsFor(args[0])
			if len(near) > 0 {
				return fmt.Errorf("unknown command %q (did you mean %s?)", args[0], near[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		Run:                        func(*cobra.Command, []string) {}, // never reached, but Args is checked only if it is set
		PersistentPreRunE:          func(cmd *cobra.Command, _ []string) error { return applyEnvironment(cmd.Flags()) },
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
	}
	root.SetVersionTemplate("shardfs {{.Version}}\n")
	root.AddCommand(a.mountCommand(), a.unmountCommand(), newStatusCommand(), a.lsCommand(), a.catCommand(), a.indexCommand(),
		a.packCommand(), a.verifyCommand(), a.doctorCommand(), a.benchCommand(), cacheCommand(), manCommand())
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it has just been added
	help.Args = func(_ *cobra.Command, args []string) error {
		_, unknown, _ := root.Find(args)
		if len(unknown) > 0 {
			return fmt.Errorf("unknown command %q", unknown[0])
		}
		return nil
	}
	return root
}

func buildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if ok && version == "" {
		return info.Main.Version
	}
	return version
}

// A failure is an error of a command that was called rightly. Any other error
// is wrong usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := run(cmd.Context(), args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// printJSON prints a report on one line.
func printJSON(report any) error { return json.NewEncoder(os.Stdout).Encode(report) }

// needs accepts from least to most arguments. A negative most sets no upper bound.
func needs(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("%s takes %s", cmd.Name(), what)
		}
		return nil
	}
}
