package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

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
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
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

func (b *bench) dropCaches() error {
	b.out.DroppedCaches()
	syscall.Sync()
	if err := os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0); err != nil {
		return fmt.Errorf("a cold page cache needs root: %w", err)
	}
	return nil
}
