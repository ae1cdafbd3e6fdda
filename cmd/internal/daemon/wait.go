package daemon

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"
)

// AwaitExit returns when a process, which need not be a child, has exited.
func AwaitExit(ctx context.Context, pid int) error {
	for pause := time.Millisecond; isRunning(pid); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// isRunning counts a zombie as gone, since a container may have nothing that
// reaps it. Its first thread is one while the others are still exiting.
func isRunning(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && (!bytes.Contains(status, []byte("\nState:\tZ")) || !bytes.Contains(status, []byte("\nThreads:\t1\n")))
}
