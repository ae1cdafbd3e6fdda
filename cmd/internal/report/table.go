package report

import (
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"

	"shardfs/cmd/results"
)

var padding = regexp.MustCompile(`(?m) +$`)

// Table has a column for each run, and a part for each workload.
func Table(runs []results.Run) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for i, g := range groupsOf(runs) {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprint(w, strings.ToUpper(g.Workload), "\t")
		for _, r := range g.Runs {
			fmt.Fprint(w, "\t", r.Name)
		}
		fmt.Fprintln(w)
		for _, r := range g.Rows() {
			fmt.Fprint(w, r.Phase, "\t", r.Label)
			for _, c := range r.Cells {
				fmt.Fprint(w, "\t", c.Value)
				if c.Ratio != "" {
					fmt.Fprint(w, " (", c.Ratio, ")")
				}
			}
			fmt.Fprintln(w)
		}
		for _, v := range g.Verdicts() {
			outcome := "MISSED:"
			if v.Met {
				outcome = "met:"
			}
			fmt.Fprintln(w, outcome, v.Text)
		}
		for _, note := range g.Notes() {
			fmt.Fprintln(w, "note:", note)
		}
	}
	_ = w.Flush() // a Builder takes everything
	return padding.ReplaceAllString(text.String(), "")
}
