// Package bench runs storage workloads on a directory of any filesystem. It uses
// only system calls, and treats a shardfs mount as it does any other.
package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cmd/results"
)

// A Workload is one of Listing, Loader, Serving, Checkpoint and Mixed.
type Workload interface {
	run(context.Context, *session) error

	// threads is how many calls it may have under way.
	threads() int64
}

// Config is what all workloads share.
type Config struct {
	Dir        string // absolute, and through no link
	Alias      string // another absolute path of it
	Seed       uint64
	DropCaches bool
	Log        *slog.Logger
}

// A session is one run of a workload.
type session struct {
	Config
	began time.Time
	out   *results.Writer
}

// Run runs a workload, and adds each phase to out as it ends.
func Run(ctx context.Context, w Workload, cfg Config, out *results.Writer) error {
	// A goroutine in a system call keeps its P for a while, and the others would queue for it.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.NumCPU() + int(w.threads())))
	s := &session{cfg, time.Now(), out}
	if s.DropCaches { // before a walk that may take an hour
		if err := writeDropCaches(""); err != nil {
			return err
		}
		s.Log.Info("the machine's page cache will be dropped")
	}
	return w.run(ctx, s)
}

func (s *session) path(name string) string { return s.Dir + "/" + name }

// dropCachesIfAsked comes before a phase that is to start cold.
func (s *session) dropCachesIfAsked() error {
	if !s.DropCaches {
		return nil
	}
	unix.Sync()
	s.out.DroppedCaches()
	return writeDropCaches("3")
}

func writeDropCaches(what string) error {
	f, err := os.OpenFile("/proc/sys/vm/drop_caches", os.O_WRONLY, 0)
	if err == nil {
		if what != "" {
			_, err = f.WriteString(what)
		}
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return fmt.Errorf("--drop-caches needs root, outside a container: %w", err)
	}
	return nil
}

// sleepUntil leaves the last 50 ms to the kernel's timer. Those of the Go runtime may be a
// millisecond late, and a simulated step may be no longer than that.
func sleepUntil(ctx context.Context, until time.Time) {
	if coarse := time.Until(until) - 50*time.Millisecond; coarse > 0 {
		select {
		case <-time.After(coarse):
		case <-ctx.Done():
		}
	}
	for left := time.Until(until); left > 0 && ctx.Err() == nil; left = time.Until(until) {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(left))), nil) // a signal only cuts it short
	}
}
