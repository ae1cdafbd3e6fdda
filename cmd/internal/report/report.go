// Package report sets the results of benchmarks side by side, as a table for the
// terminal and as one HTML page. Nothing in a folder of results is trusted.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"shardfs/cmd/internal/console"
	"shardfs/cmd/results"
)

// A group is the runs of one workload. The first is the one that ratios are to.
type group struct {
	Workload string
	Runs     []run
}

type run struct {
	results.Run
	Name string // printable, and unlike any other's
}

func groupsOf(runs []results.Run) (groups []*group) {
	for i, r := range runs {
		name := filepath.Base(r.Path)
		if name == "." {
			name = r.Summary.Run
		}
		others := slices.Concat(runs[:i], runs[i+1:])
		if slices.ContainsFunc(others, func(other results.Run) bool { return filepath.Base(other.Path) == name }) {
			name = r.Path
		}
		workload := console.Printable(r.Summary.Workload)
		at := slices.IndexFunc(groups, func(g *group) bool { return g.Workload == workload })
		if at < 0 {
			at = len(groups)
			groups = append(groups, &group{Workload: workload})
		}
		groups[at].Runs = append(groups[at].Runs, run{r, console.Printable(name)})
	}
	return groups
}

// phase returns an empty one if the run has none of that name.
func (r run) phase(name string) results.Phase {
	if i := slices.IndexFunc(r.Summary.Phases, func(p results.Phase) bool { return p.Name == name }); i >= 0 {
		return r.Summary.Phases[i]
	}
	return results.Phase{}
}

func (g *group) phases() (names []string) {
	for _, r := range g.Runs {
		for _, p := range r.Summary.Phases {
			if !slices.Contains(names, p.Name) {
				names = append(names, p.Name)
			}
		}
	}
	return names
}

// keys returns those that a map of any of the runs has, sorted.
func keys[V any](g *group, of func(run) map[string]V) []string {
	all := map[string]V{}
	for _, r := range g.Runs {
		maps.Copy(all, of(r))
	}
	return slices.Sorted(maps.Keys(all))
}

func (g *group) figures(phase string) []string {
	names := keys(g, func(r run) map[string]float64 { return r.phase(phase).Figures })
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	return names
}

func (g *group) operations(phase string) []string {
	return keys(g, func(r run) map[string]results.Latency { return r.phase(phase).Latency })
}

// A row has a cell for each run of a group.
type row struct {
	Phase, Label string // Phase is set in the first of its rows
	Cells        []cell
}

type cell struct{ Value, Ratio string }

func (g *group) row(label, figure string, value func(run) (float64, bool)) row {
	out := row{Label: console.Printable(label)}
	base, hasBase := value(g.Runs[0])
	for i, r := range g.Runs {
		c := cell{Value: "-"}
		if v, ok := value(r); ok {
			c.Value = amount(figure, v)
			if i > 0 && hasBase && base > 0 {
				c.Ratio = digits(v/base) + "x"
			}
		}
		out.Cells = append(out.Cells, c)
	}
	return out
}

// Rows has the figures of all phases.
func (g *group) Rows() (rows []row) {
	for _, phase := range g.phases() {
		first := len(rows)
		for _, figure := range g.figures(phase) {
			rows = append(rows, g.row(label(figure), figure, func(r run) (float64, bool) {
				v, ok := r.phase(phase).Figures[figure]
				return v, ok
			}))
		}
		for _, operation := range g.operations(phase) {
			rows = append(rows, g.latencyRows(phase, operation)...)
		}
		if first < len(rows) {
			rows[first].Phase = console.Printable(phase)
		}
	}
	return rows
}

// percentiles are shown once there are enough calls to tell them from the longest.
var percentiles = []struct {
	name  string
	calls int
	of    func(results.Latency) float64
}{
	{"p50", 2, func(l results.Latency) float64 { return l.P50 }},
	{"p95", 20, func(l results.Latency) float64 { return l.P95 }},
	{"p99", 100, func(l results.Latency) float64 { return l.P99 }},
	{"max", 1, func(l results.Latency) float64 { return l.Max }},
}

func (g *group) latencyRows(phase, operation string) (rows []row) {
	for _, p := range percentiles {
		value := func(r run) (float64, bool) {
			l := r.phase(phase).Latency[operation]
			return p.of(l), l.Calls >= p.calls
		}
		if slices.ContainsFunc(g.Runs, func(r run) bool { _, ok := value(r); return ok }) {
			rows = append(rows, g.row(label(operation)+" "+p.name, "seconds", value))
		}
	}
	return rows
}

func (g *group) textRow(label string, value func(results.Metadata) any) row {
	out := row{Label: console.Printable(label)}
	for _, r := range g.Runs {
		text := "-"
		if v := value(r.Metadata); v != nil {
			text = console.Printable(fmt.Sprint(v))
		}
		out.Cells = append(out.Cells, cell{Value: text})
	}
	return out
}

// Differs reports whether the runs disagree.
func (r row) Differs() bool {
	return slices.ContainsFunc(r.Cells, func(c cell) bool { return c != r.Cells[0] })
}

// Settings is what should be alike in runs that are compared.
func (g *group) Settings() []row {
	rows := []row{
		g.textRow("caches dropped", func(m results.Metadata) any { return m.CachesDropped }),
		g.textRow("machine", func(m results.Metadata) any {
			return fmt.Sprintf("%s: %s, %d cores, %s, %s", m.Machine.Host, cmp.Or(m.Machine.CPU, m.Machine.Architecture),
				m.Machine.Cores, amount("bytes", float64(m.Machine.MemoryBytes)), m.Machine.Kernel)
		}),
	}
	for _, name := range keys(g, func(r run) map[string]any { return r.Metadata.Settings }) {
		if name != "drop_caches" {
			rows = append(rows, g.textRow(label(name), func(m results.Metadata) any { return m.Settings[name] }))
		}
	}
	return rows
}

// Places is where and when the runs were made.
func (g *group) Places() []row {
	return []row{
		g.textRow("directory", func(m results.Metadata) any { return m.Filesystem.Directory }),
		g.textRow("filesystem", func(m results.Metadata) any { return m.Filesystem.Type + " from " + m.Filesystem.Source }),
		g.textRow("started", func(m results.Metadata) any { return m.Started.Format("2006-01-02 15:04:05 -0700") }),
		g.textRow("shardfs", func(m results.Metadata) any { return m.Version }),
	}
}

// Notes say what could mislead a reader of the figures.
func (g *group) Notes() (notes []string) {
	for _, r := range g.Runs {
		if r.Summary.Stopped != "" {
			notes = append(notes, r.Name+" stopped early: "+console.Printable(r.Summary.Stopped))
		}
	}
	var unlike []string
	for _, setting := range g.Settings() {
		if setting.Differs() {
			unlike = append(unlike, setting.Label)
		}
	}
	if g.sawOtherData() {
		unlike = append(unlike, "the amount of data")
	}
	if len(unlike) > 0 {
		notes = append(notes, "the runs differ in: "+strings.Join(unlike, ", "))
	}
	return notes
}

func (g *group) sawOtherData() bool {
	first := g.Runs[0].Summary.Phases[0]
	return slices.ContainsFunc(g.Runs, func(r run) bool {
		other := r.phase(first.Name).Figures
		differs := func(total string) bool { return other[total] != first.Figures[total] }
		return other != nil && slices.ContainsFunc([]string{"bytes", "samples", "entries"}, differs)
	})
}

// A verdict is a target of a run.
type verdict struct {
	Met  bool
	Text string
}

// Verdicts are those of make bench.
func (g *group) Verdicts() (all []verdict) {
	for _, r := range g.Runs {
		for _, t := range r.Summary.Targets {
			text := console.Printable(fmt.Sprintf("%s: %s (want %s)", t.Name, digits(t.Value), t.Want))
			if len(g.Runs) > 1 {
				text += " in " + r.Name
			}
			all = append(all, verdict{t.Met, text})
		}
	}
	return all
}
