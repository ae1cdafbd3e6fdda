package fs

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/epochs"
	"shardfs/fs/internal/fusefs"
	"shardfs/fs/internal/mountpoint"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/view"
)

// kernelEntrySize is about what the kernel takes for a name and its inode.
const kernelEntrySize = 1 << 10

// Views lists the names that MountConfig.View accepts.
func Views() []string { return view.Names() }

// MountConfig says what to mount where.
type MountConfig struct {
	Config
	MountPoint string

	// View is the one view to show at the root. If it is empty, all are shown.
	View string

	// DropUnlabelled leaves samples without a label out of classes/, where they would
	// otherwise stop a mount that has a Label.
	DropUnlabelled bool

	// ShuffleWindow is how much data one rank of an epoch plan shuffles at a time, or
	// 0 for DefaultShuffleWindow. EpochTail is one of EpochTails, or "" for the first.
	ShuffleWindow int64
	EpochTail     string

	// Preload fills the caches in the background, without waiting for a shuffle.
	Preload bool

	// BaselineKernel does without every optional feature of the kernel's FUSE.
	BaselineKernel bool
}

// A Mount is a dataset that is being served.
type Mount struct {
	dataset     *dataset
	epochs      *epochs.Epochs // nil if there are no plans
	fingerprint string
	attached    *mountpoint.Mount
	counters    fusefs.Counters
	done        chan struct{}
}

// Start indexes the shards, mounts them and returns once the mount is usable.
// The calling process must not read the mount itself: that can deadlock.
func Start(ctx context.Context, cfg MountConfig) (*Mount, error) {
	cfg.ShuffleWindow, cfg.EpochTail = cmp.Or(cfg.ShuffleWindow, DefaultShuffleWindow), cmp.Or(cfg.EpochTail, EpochTails()[0])
	if !slices.Contains(EpochTails(), cfg.EpochTail) {
		return nil, fmt.Errorf("unknown epoch tail %q", cfg.EpochTail)
	}
	point, err := mountpoint.Check(cfg.MountPoint)
	if err != nil {
		return nil, err
	}
	d, err := findDataset(ctx, cfg.Config, false)
	if err != nil {
		return nil, err
	}
	if err = checkNothingHidden(point, d.set, cfg.CacheDir); err == nil {
		err = d.open(ctx)
	}
	classes := false
	if err == nil {
		classes, err = d.showsClasses(cfg)
	}
	if err == nil {
		err = d.arrange()
	}
	if err != nil {
		d.close()
		return nil, err
	}
	if entries, _ := os.ReadDir(point); len(entries) > 0 {
		cfg.Log.Warn(fmt.Sprintf("mount point %s is not empty; what is in it is hidden until it is unmounted", cfg.MountPoint))
	}
	if cfg.Preload {
		d.cache.Preload()
	}
	m := &Mount{dataset: d, epochs: d.newEpochs(cfg, classes), fingerprint: d.fingerprint(cfg, classes), done: make(chan struct{})}
	if err := m.serve(cfg, classes); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// checkNothingHidden refuses a mount that would cover files that the daemon
// opens later: it would then be waiting for itself.
func checkNothingHidden(point string, set *shardset.Set, cacheDir string) error {
	covers := func(path string) bool { return strings.HasPrefix(path+"/", point+"/") }
	hides := func(path string) bool {
		actual, _ := filepath.EvalSymlinks(path) // what is missing is reported later
		return covers(path) || covers(actual)
	}
	checked := map[string]bool{}
	for _, s := range set.Shards {
		if !s.Location.IsLocal() {
			continue
		}
		path := s.Location.Path()
		dir := filepath.Dir(path)
		_, notLink := os.Readlink(path)
		if !checked[dir] && hides(dir) || notLink == nil && hides(path) {
			return fmt.Errorf("mount point %s would hide shard %s; choose an empty directory", point, s.Location)
		}
		checked[dir] = true
	}
	if cacheDir != "" && hides(cacheDir) {
		return fmt.Errorf("mount point %s would hide the cache directory %s; choose an empty directory", point, cacheDir)
	}
	return nil
}

func (m *Mount) serve(cfg MountConfig, classes bool) error {
	d := m.dataset
	tree, err := view.New(view.Config{
		Index: d.index, Shards: d.shards, Splits: d.splits(), Read: d.reader(false), TryRead: d.reader(true), ReadCached: d.readCached,
		Epochs: m.epochs, Classes: classes, Only: cfg.View, Stats: m.stats,
	})
	if err != nil {
		return err
	}
	if m.attached, err = mountpoint.Attach(cfg.MountPoint, d.set.Dir.String(), fusefs.MaxRead); err != nil {
		return err
	}
	ended, err := fusefs.Start(m.attached.FD, fusefs.Config{
		Tree: tree, Counters: &m.counters, Log: cfg.Log, Point: m.attached.Point, Baseline: cfg.BaselineKernel,
		Streaming: d.cache.Streaming, Filling: d.cache.Filling, Interrupt: d.cache.Interrupt,
		Roomy: d.index.Total().Files*kernelEntrySize <= cache.AvailableMemory()/16,
	})
	if err != nil {
		_ = m.attached.Detach() // the first error is the one to report
		return fmt.Errorf("cannot serve %s: %w", cfg.MountPoint, err)
	}
	go func() {
		<-ended
		m.close()
		close(m.done)
	}()
	return nil
}

func (m *Mount) close() {
	if m.epochs != nil {
		m.epochs.Close()
	}
	m.dataset.close()
}

// Point returns the canonical path of the mount point.
func (m *Mount) Point() string { return m.attached.Point }

// Memory returns the bytes of shard data that the process holds.
func (m *Mount) Memory() int64 { return m.dataset.cache.Memory() }

// Overhead returns how far the window of one zstd frame can take the process past
// its memory bound.
func (m *Mount) Overhead() int64 { return m.dataset.cache.Overhead() }

// Done is closed once the mount is gone and its resources are released.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Detach takes the mount out of the tree. Files that are still open in it keep
// it alive, and Done open, until they are closed.
func (m *Mount) Detach() error { return m.attached.Detach() }

// answerPatience is how long a daemon may take to say who it is.
const answerPatience = 5 * time.Second

// Unmount removes the shardfs mount at a path, unless it is busy. It returns the
// process that served it, or 0 if that is dead or cannot be seen from here. If
// the daemon does not answer, its connection is cut, which fails all its readers.
func Unmount(point string, log *slog.Logger) (pid int, err error) {
	answer := make(chan int, 1)
	path, err := mountpoint.Find(point)
	if err != nil {
		return 0, err
	}
	go func() { answer <- fusefs.DaemonPID(path) }()
	select {
	case pid = <-answer:
	case <-time.After(answerPatience):
		log.Warn(fmt.Sprintf("the daemon of %s does not answer, so its connection is cut", point))
		if gone, err := mountpoint.Abort(path); gone || err != nil {
			return 0, err
		}
	}
	return pid, mountpoint.Unmount(path)
}
