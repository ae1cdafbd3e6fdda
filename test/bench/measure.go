package main

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// figures holds every run's value of each thing that a row measures.
type figures struct {
	names  []string
	values map[string][]float64
}

func (f *figures) add(name string, value float64) {
	if f.values == nil {
		f.values = map[string][]float64{}
	}
	if f.values[name] == nil {
		f.names = append(f.names, name)
	}
	f.values[name] = append(f.values[name], value)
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

func (f *figures) print(unit string) {
	for _, name := range f.names {
		v := f.values[name]
		fmt.Printf("%-44s %10s %s  (%s to %s)\n", name, number(f.median(name)), unit, number(slices.Min(v)), number(slices.Max(v)))
	}
}

func number(v float64) string {
	if v >= 1000 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func atLeast(what string, got, want float64) { verdict(what, got, "at least", want, got >= want) }
func atMost(what string, got, want float64)  { verdict(what, got, "at most", want, got <= want) }

func verdict(what string, got float64, bound string, want float64, met bool) {
	if !math.IsNaN(got) {
		fmt.Printf("%-6s %s: %s (target: %s %v)\n", map[bool]string{true: "met", false: "MISSED"}[met], what, number(got), bound, want)
	}
}

// alternate runs each contender in turn, on a fresh mount every time, starting
// each round with a different one.
func (b *bench) alternate(contenders []contender, measure func(name, root string) error) error {
	for run := range b.runs {
		for i := range contenders {
			c := contenders[(run+i)%len(contenders)]
			if !strings.Contains(c.name, b.only) {
				continue
			}
			if err := b.with(c, func(root string) error { return measure(c.name, root) }); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

// epochs starts a Python reader. For each epoch it calls before, and then
// record with the seconds that the epoch took.
func (b *bench) epochs(args []string, n int, before func(epoch int) error, record func(epoch int, seconds float64)) (err error) {
	cmd := exec.CommandContext(b.ctx, b.python, args...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // its workers too
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close(), cmd.Wait()) }()
	lines := bufio.NewScanner(out)
	lines.Scan() // "ready"
	for epoch := 1; epoch <= n; epoch++ {
		if err := before(epoch); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(in); err != nil {
			return err
		}
		lines.Scan()
		seconds, err := strconv.ParseFloat(lines.Text(), 64)
		if err != nil {
			return errors.New("the reader failed")
		}
		record(epoch, seconds)
	}
	return nil
}

func (b *bench) output(program string, args ...string) (string, error) {
	out, err := exec.CommandContext(b.ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// shell runs a script with the given arguments, and returns the seconds it took.
func (b *bench) shell(script string, args ...string) (float64, error) {
	start := time.Now()
	_, err := b.output("sh", append([]string{"-ec", script, "sh"}, args...)...)
	return time.Since(start).Seconds(), err
}

func dropCaches() error {
	syscall.Sync()
	if err := os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0); err != nil {
		return fmt.Errorf("a cold page cache needs root: %w", err)
	}
	return nil
}
