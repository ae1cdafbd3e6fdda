package frontend

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"shardfs/index"
)

// A TopWalk warns once of a loader that has been given the top of a mount, where it finds each
// sample in several views. It sees only the listings that the kernel has not cached.
type TopWalk struct {
	views []index.Node
	log   *slog.Logger

	isPython func(thread int) bool

	mu     sync.Mutex           // taken only for the listing of a view's root
	listed map[int][]index.Node // by thread; nil after the warning
}

// NewTopWalk takes the roots of the views that hold all samples. With none, it never warns.
func NewTopWalk(views []index.Node, log *slog.Logger) *TopWalk {
	return &TopWalk{views: views, log: log, isPython: isPython, listed: map[int][]index.Node{}}
}

// isPython tells a loader from find, du and ls, which have good reason to walk everything.
func isPython(thread int) bool {
	program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", thread))
	if err != nil { // it may be another user's
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", thread))
		program = string(name)
	}
	return strings.HasPrefix(filepath.Base(program), "python")
}

// Listing is called when a thread starts to list a directory. It does nothing for nil.
func (w *TopWalk) Listing(thread int, dir index.Node) {
	const maxThreads = 1024
	if w == nil || !slices.Contains(w.views, dir) || !w.isPython(thread) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listed == nil || slices.Contains(w.listed[thread], dir) {
		return
	}
	if len(w.listed) == maxThreads {
		clear(w.listed)
	}
	w.listed[thread] = append(w.listed[thread], dir)
	if len(w.listed[thread]) == len(w.views) {
		w.listed = nil
		w.log.Warn(fmt.Sprintf("a Python program (thread %d) has walked samples/, files/ and by-shard/, which all show the same samples; "+
			"if it is a loader, it takes each at least three times: give it one of those, or classes/, or mount with [MountConfig.View]", thread))
	}
}
