package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"shardfs/cmd/results"
)

// figures holds every run's value of each thing that a row measures.
type figures struct {
	names  []string
	values map[string][]float64
	calls  map[string][]results.Call // their starts count from began
}

var began = time.Now()

func (f *figures) add(name string, value float64) {
	if f.values == nil {
		f.values = map[string][]float64{}
		f.calls = map[string][]results.Call{}
	}
	if f.values[name] == nil {
		f.names = append(f.names, name)
	}
	f.values[name] = append(f.values[name], value)
}

// addTime and addRate record a run that has just ended.
func (f *figures) addTime(name string, seconds float64) { f.addRun(name, seconds, 1, seconds) }

func (f *figures) addRate(name string, items int, seconds float64) {
	f.addRun(name, float64(items)/seconds, items, seconds)
}

func (f *figures) addRun(name string, value float64, items int, seconds float64) {
	f.add(name, value)
	took := time.Duration(seconds * float64(time.Second))
	f.calls[name] = append(f.calls[name], results.Call{Operation: "run", Start: time.Since(began) - took, Took: took, Items: int64(items)})
}

func (f *figures) median(name string) float64 {
	v := slices.Sorted(slices.Values(f.values[name]))
	if len(v) == 0 {
		return math.NaN()
	}
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

func (f *figures) most(name string) float64 {
	if len(f.values[name]) == 0 {
		return math.NaN()
	}
	return slices.Max(f.values[name])
}

func (f *figures) ratio(name, peer string) float64 { return f.median(name) / f.median(peer) }

func number(v float64) string {
	if v >= 1000 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

// A sheet prints what a row finds, and keeps it as shardfs bench would, with a phase for each contender.
type sheet struct {
	out    *results.Writer
	opened time.Duration // since began
	failed error         // to write
}

// report records the medians under the name of a figure, as results.Phase has them.
func (s *sheet) report(f figures, figure string) {
	for _, name := range f.names {
		v := f.values[name]
		fmt.Printf("%-44s %10s %s  (%s to %s)\n", name, number(f.median(name)), figure, number(slices.Min(v)), number(slices.Max(v)))
		calls := slices.Clone(f.calls[name])
		for i := range calls {
			calls[i].Start = max(calls[i].Start-s.opened, 0) // a run that was stopped early has an estimate for its time
		}
		s.failed = errors.Join(s.failed, s.out.Add(name, map[string]float64{figure: f.median(name)}, calls))
	}
}

func (s *sheet) atLeast(what string, got, want float64) {
	s.verdict(what, got, fmt.Sprint("at least ", want), got >= want)
}

func (s *sheet) atMost(what string, got, want float64) {
	s.verdict(what, got, fmt.Sprint("at most ", want), got <= want)
}

// aim is for a ratio that is worth reaching, where a target must hold.
func (s *sheet) aim(what string, got, want float64) { s.atLeast("aim: "+what, got, want) }

func (s *sheet) verdict(what string, got float64, want string, met bool) {
	if math.IsNaN(got) { // a contender was left out
		return
	}
	fmt.Printf("%-6s %s: %s (want %s)\n", map[bool]string{true: "met", false: "MISSED"}[met], what, number(got), want)
	s.out.AddTarget(results.Target{Name: what, Value: got, Want: want, Met: met})
}
