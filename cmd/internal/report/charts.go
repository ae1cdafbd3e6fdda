package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"shardfs/cmd/internal/console"
)

// A barChart has one figure of every phase and run.
type barChart struct {
	Title string
	Bars  []bar
}

type bar struct {
	Phase, Value string // Phase is set in the first of its bars
	Run          int
	Name         string
	Percent      float64
}

// BarCharts has the rates and shares, or the times of a workload that has none.
func (g *group) BarCharts() (charts []barChart) {
	var figures []string
	for _, phase := range g.phases() {
		for _, figure := range g.figures(phase) {
			if (isRate(figure) || isShare(figure)) && !slices.Contains(figures, figure) {
				figures = append(figures, figure)
			}
		}
	}
	if len(figures) == 0 {
		figures = []string{"seconds"}
	}
	for _, figure := range figures {
		if chart := g.barChart(figure); len(chart.Bars) > 0 {
			charts = append(charts, chart)
		}
	}
	return charts
}

func (g *group) barChart(figure string) barChart {
	chart := barChart{Title: console.Printable(label(figure))}
	most := math.SmallestNonzeroFloat64
	if isShare(figure) {
		most = 1
	}
	for _, phase := range g.phases() {
		heading := console.Printable(phase)
		for i, r := range g.Runs {
			if v, ok := r.phase(phase).Figures[figure]; ok {
				chart.Bars = append(chart.Bars, bar{heading, amount(figure, v), i, r.Name, max(v, 0)})
				heading = ""
				most = max(most, v)
			}
		}
	}
	for i := range chart.Bars {
		chart.Bars[i].Percent = math.Round(chart.Bars[i].Percent/most*1000) / 10
	}
	return chart
}

// A curveChart has the latency of one operation by percentile. Each nine of a
// percentile gets the same width, and each power of ten of a time the same height.
type curveChart struct {
	Title  string
	X, Y   []tick
	Curves []curve
}

type tick struct {
	At    float64
	Label string
}

type curve struct {
	Run          int
	Name, Points string
}

// The plot lies in a box of these units, around which page.html leaves room for labels.
const plotWidth, plotHeight = 300, 160

// minCurveCalls keeps a few calls from passing for a distribution.
const minCurveCalls = 10

// CurveCharts has one for each operation of each phase.
func (g *group) CurveCharts() (charts []curveChart) {
	for _, phase := range g.phases() {
		for _, operation := range g.operations(phase) {
			if chart := g.curveChart(phase, operation); len(chart.Curves) > 0 {
				charts = append(charts, chart)
			}
		}
	}
	return charts
}

// A point is a percentile as its number of nines (2 for p99), and a time as a power of ten.
type point struct{ x, y float64 }

func pointAt(beyond, seconds float64) point {
	return point{min(max(-math.Log10(max(beyond, 0)), 0), 9), min(math.Log10(max(seconds, 1e-9)), 6)}
}

func (g *group) curveChart(phase, operation string) curveChart {
	lines := make([][]point, len(g.Runs))
	nines := 1.0
	low := math.Inf(1)
	high := math.Inf(-1)
	for i, r := range g.Runs {
		l := r.phase(phase).Latency[operation]
		if l.Calls < minCurveCalls {
			continue
		}
		for _, p := range l.Curve {
			lines[i] = append(lines[i], pointAt(1-p[0]/100, p[1]))
		}
		lines[i] = append(lines[i], pointAt(1/float64(l.Calls), l.Max))
		for _, p := range lines[i] {
			nines = max(nines, p.x)
			low = min(low, math.Floor(p.y))
			high = max(high, math.Floor(p.y)+1)
		}
	}
	x := func(v float64) float64 { return math.Round(v/nines*plotWidth*10) / 10 }
	y := func(v float64) float64 { return math.Round((high-v)/(high-low)*plotHeight*10) / 10 }
	chart := curveChart{Title: console.Printable(phase + ": " + label(operation))}
	for i, line := range lines {
		var points strings.Builder
		for _, p := range line {
			fmt.Fprintf(&points, "%g,%g ", x(p.x), y(p.y))
		}
		if len(line) > 0 {
			chart.Curves = append(chart.Curves, curve{i, g.Runs[i].Name, points.String()})
		}
	}
	for _, percentile := range []float64{50, 90, 99, 99.9, 99.99} {
		if at := pointAt(1-percentile/100, 0).x; at <= nines+1e-9 && (percentile > 50 || nines < 4) {
			chart.X = append(chart.X, tick{x(at), fmt.Sprint("p", percentile)})
		}
	}
	for power := low; power <= high; power++ {
		chart.Y = append(chart.Y, tick{y(power), amount("seconds", math.Pow(10, power))})
	}
	return chart
}
