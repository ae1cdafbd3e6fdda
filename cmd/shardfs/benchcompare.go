package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/internal/report"
	"shardfs/cmd/results"
)

type comparison struct {
	out, page string
	json      bool
}

func compareCommand() *cobra.Command {
	c := &comparison{out: defaultOut}
	cmd := &cobra.Command{
		Use:   "compare [flags] RUN...",
		Short: "Set runs side by side, in a table and an HTML report",
		Long: "Set runs side by side, with ratios to the first of each workload. A run is the name of a\n" +
			"folder in --out, or the path of one.",
		Example: "  shardfs bench compare loose mount\n  shardfs bench compare --report all.html metrics/*",
		Args:    needs(1, -1, "one or more runs"),
		RunE:    action(c.run),
	}
	flags := cmd.Flags()
	flags.Var(checkedFlag{&c.out, "DIR", checkPath}, "out", "where runs are looked for")
	flags.Var(checkedFlag{&c.page, "FILE", checkPath}, "report", "the page to write (default: report.html beside the first run)")
	flags.BoolVar(&c.json, "json", false, "report as JSON")
	return cmd
}

// find returns the folder of a run. It tries a plain name in --out first, since a directory of
// that name here may well be the one that was measured.
func (c *comparison) find(arg string) (string, error) {
	places := []string{arg}
	if filepath.Base(arg) == arg && filepath.IsLocal(arg) && arg != "." {
		places = []string{filepath.Join(c.out, arg), arg}
	}
	for _, dir := range places {
		_, err := os.Stat(dir)
		if !errors.Is(err, os.ErrNotExist) {
			return filepath.Clean(dir), nil
		}
	}
	return "", fmt.Errorf("there is no run %s", places[0])
}

func (c *comparison) run(_ context.Context, args []string) error {
	var runs []results.Run
	for _, arg := range args {
		dir, err := c.find(arg)
		if err != nil {
			return err
		}
		// metrics/* brings the last report along.
		if len(args) > 1 && report.IsPage(dir) || slices.ContainsFunc(runs, func(r results.Run) bool { return r.Path == dir }) {
			continue
		}
		run, err := results.Read(dir)
		if err != nil {
			return err
		}
		runs = append(runs, run)
	}
	if len(runs) == 0 {
		return errors.New("those are reports; name the folders of runs")
	}
	page := cmp.Or(c.page, filepath.Join(runs[0].Path, "..", "report.html"))
	if err := report.WritePage(page, runs); err != nil {
		return err
	}
	if c.json {
		return printJSON(map[string]any{"report": page, "runs": runs})
	}
	_, err := fmt.Printf("%s\nthe report is %s\n", report.Table(runs), console.Printable(page))
	return err
}
