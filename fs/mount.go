package fs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"shardfs/cache"
	"shardfs/fs/internal/epochs"
	"shardfs/fs/internal/fusefs"
	"shardfs/fs/internal/keep"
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

	// AllowOther opens the mount to every user, as far as its permissions go. Those are
	// without the bits of Umask. UID and GID own all files; nil is this process's.
	AllowOther bool
	UID, GID   *uint32
	Umask      os.FileMode

	// NoExec keeps members from being run as programs.
	NoExec bool

	// Source is what the mount table shows, by default the shards' directory. If it is
	// set, a mount of that source on the mount point gives ErrAlreadyMounted.
	Source string

	// LogFile says that standard error is going to be a log.
	LogFile bool

	// Supervisor is the process, if any, that holds the mount's Handover.
	Supervisor int

	// Preload fills the caches in the background, without waiting for a shuffle.
	Preload bool

	// BaselineKernel does without every optional feature of the kernel's FUSE.
	BaselineKernel bool
}

// A Mount is a dataset that is being served.
type Mount struct {
	cfg        MountConfig
	dataset    *dataset
	shown      shown
	attachment attachment
	handover   Handover
	restarts   int

	epochs   *epochs.Epochs // nil if there are no plans
	counters fusefs.Counters
	history  history
	resends  atomic.Bool

	closing sync.RWMutex
	closed  bool
	done    chan struct{}
}

// shown is what the first server of a mount decided.
type shown struct {
	Classes, Plans bool
	Fingerprint    string
	Since          time.Time
}

// ErrAlreadyMounted is the result of Start if MountConfig.Source is mounted there.
var ErrAlreadyMounted = errors.New("it is mounted already")

func (c MountConfig) withDefaults() MountConfig {
	c.ShuffleWindow, c.EpochTail = cmp.Or(c.ShuffleWindow, DefaultShuffleWindow), cmp.Or(c.EpochTail, EpochTails()[0])
	c.UID, c.GID = cmp.Or(c.UID, new(uint32(os.Getuid()))), cmp.Or(c.GID, new(uint32(os.Getgid())))
	return c
}

func (c MountConfig) check() (point string, err error) {
	if !slices.Contains(EpochTails(), c.EpochTail) {
		return "", fmt.Errorf("unknown epoch tail %q", c.EpochTail)
	}
	if c.AllowOther {
		if err := mountpoint.CheckAllowOther(); err != nil {
			return "", err
		}
	} else if int(*c.UID) != os.Getuid() {
		c.Log.Warn("without --allow-other, the user that --uid names cannot enter the mount")
	}
	point, err = mountpoint.Check(c.MountPoint)
	if there, ok := errors.AsType[*mountpoint.MountedError](err); ok && there.Source == c.Source {
		return "", ErrAlreadyMounted
	}
	return point, err
}

// Start indexes the shards, mounts them and returns once the mount is usable.
// The calling process must not read the mount itself: that can deadlock.
func Start(ctx context.Context, cfg MountConfig) (*Mount, error) {
	cfg = cfg.withDefaults()
	point, err := cfg.check()
	if err != nil {
		return nil, err
	}
	d, err := findDataset(ctx, cfg.Config, false)
	if err != nil {
		return nil, err
	}
	m := &Mount{cfg: cfg, dataset: d, handover: make(Handover, handoverFiles)}
	if err = checkNothingHidden(point, d.set, cfg.CacheDir); err == nil {
		err = d.open(ctx)
	}
	if err == nil {
		m.shown.Classes, err = d.showsClasses(cfg)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	m.shown = shown{m.shown.Classes, cfg.View == "" && d.sweptSplits() == nil, d.fingerprint(cfg, m.shown.Classes), time.Now()}
	if entries, _ := os.ReadDir(point); len(entries) > 0 {
		cfg.Log.Warn(fmt.Sprintf("mount point %s is not empty; what is in it is hidden until it is unmounted", cfg.MountPoint))
	}
	if err := m.start(); err != nil {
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

// start serves a dataset that is open, and closes it if it cannot.
func (m *Mount) start() error {
	m.done = make(chan struct{})
	tree, err := m.newTree()
	if err == nil && m.handover[connectionFile] == nil {
		err = m.attach()
	}
	if err == nil {
		err = m.serve(tree)
	}
	if err != nil {
		m.close()
	}
	return err
}

func (m *Mount) newTree() (_ *view.Tree, err error) {
	d, h := m.dataset, m.handover
	if h[keptFile] == nil {
		if h[keptFile], err = keep.NewFile("shardfs-kept"); err != nil {
			return nil, err
		}
	}
	kept, err := keep.Open(h[keptFile])
	if err == nil {
		err = d.arrange()
	}
	if err != nil {
		return nil, err
	}
	if h[connectionFile] == nil {
		// These were of another connection. The plans that were being read are still of use.
		for slot := range keep.Take[struct{}](kept, keep.Node) {
			kept.Drop(slot)
		}
	}
	if m.cfg.Preload {
		d.cache.Preload()
	}
	if m.shown.Plans {
		m.epochs = m.newEpochs(kept)
	}
	return view.New(view.Config{
		Index: d.index, Shards: d.shards, Splits: d.splits(), Read: d.reader(false), TryRead: d.reader(true), ReadCached: d.readCached,
		Epochs: m.epochs, Kept: kept, Classes: m.shown.Classes, Only: m.cfg.View, Stats: m.stats,
	})
}

func (m *Mount) attach() (err error) {
	if m.restarts > 0 && !mountpoint.IsDead(m.Point()) {
		return ErrUnmounted
	}
	m.handover[attachmentFile].Close() // it may be nil
	m.attachment, m.handover[attachmentFile] = attachment{Covers: m.restarts > 0}, nil
	m.handover[connectionFile], m.attachment.Mount, err = mountpoint.Attach(m.cfg.MountPoint, mountpoint.Options{
		Source: cmp.Or(m.cfg.Source, m.dataset.set.Dir.String()), MaxRead: fusefs.MaxRead, AllowOther: m.cfg.AllowOther, NoExec: m.cfg.NoExec, Cover: m.restarts > 0,
	})
	return err
}

func (m *Mount) serve(tree *view.Tree) error {
	d, cfg := m.dataset, m.cfg
	m.history.start(m.count)
	init, ended, err := fusefs.Start(m.handover[connectionFile], fusefs.Config{
		Tree: tree, Counters: &m.counters, Log: cfg.Log, Point: m.Point(), Baseline: cfg.BaselineKernel,
		Streaming: d.cache.Streaming, Filling: d.cache.Filling, Interrupt: d.cache.Interrupt,
		Roomy: d.index.Total().Files*kernelEntrySize <= cache.AvailableMemory()/16,
		UID:   *cfg.UID, GID: *cfg.GID, Umask: cfg.Umask.Perm(), Status: m.statusJSON, DaemonPID: cmp.Or(cfg.Supervisor, os.Getpid()),
		Greeting: m.attachment.Init, Restarts: m.restarts,
	})
	if err != nil {
		if m.restarts == 0 {
			_ = m.Detach() // the first error is the one to report
		}
		return fmt.Errorf("cannot serve %s: %w", cfg.MountPoint, err)
	}
	m.attachment.Init, m.attachment.Resend = init, fusefs.CanResend(init) && !cfg.BaselineKernel
	m.resends.Store(m.attachment.Resend)
	go func() {
		<-ended
		m.close()
		close(m.done)
	}()
	return nil
}

func (m *Mount) close() {
	m.closing.Lock()
	defer m.closing.Unlock()
	m.closed = true
	m.history.stop()
	if m.epochs != nil {
		m.epochs.Close()
	}
	m.dataset.close()
	m.handover.Close()
}

// Point returns the canonical path of the mount point.
func (m *Mount) Point() string { return m.attachment.Mount.Point }

// LogPath returns where in the cache directory the mount's log belongs, or "" if there is none.
func (m *Mount) LogPath() string {
	if m.dataset.cfg.CacheDir == "" {
		return ""
	}
	return filepath.Join(logDir(m.dataset.cfg.CacheDir), fmt.Sprintf("%.50s-%08x.log", filepath.Base(m.Point()), uint32(xxh3.HashString(m.Point()))))
}

// Memory returns the bytes of shard data that the process holds.
func (m *Mount) Memory() int64 { return m.dataset.cache.Memory() }

// Overhead returns how far the window of one zstd frame can take the process past
// its memory bound.
func (m *Mount) Overhead() int64 { return m.dataset.cache.Overhead() }

// Done is closed once the mount is gone and its resources are released.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Detach takes the mount out of the tree. Files that are still open in it keep
// it alive, and Done open, until they are closed.
func (m *Mount) Detach() error { return m.attachment.Mount.Detach(m.handover[connectionFile]) }
