package fs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"shardfs/cache"
	"shardfs/fs/internal/epochs"
	"shardfs/fs/internal/fusefs"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// kernelEntrySize is about what the kernel takes for a name and its inode.
const kernelEntrySize = 1 << 10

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

// Start indexes the shards, mounts them and returns once the mount is usable.
// The calling process must not read the mount itself: that can deadlock.
func Start(ctx context.Context, cfg MountConfig) (*Mount, error) {
	cfg = cfg.withDefaults()
	err := cache.CheckDescriptorLimit()
	if err != nil {
		return nil, err
	}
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
	if cfg.View == "" || cfg.View == view.Shards {
		d.warnOfWids()
	}
	if entries, _ := os.ReadDir(point); len(entries) > 0 {
		cfg.Log.Warn(fmt.Sprintf("mount point %s is not empty; what is in it is hidden until it is unmounted", cfg.MountPoint))
	}
	if err := m.start(); err != nil {
		return nil, err
	}
	return m, nil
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
		Index: d.index, Shards: d.shards, Splits: d.splits(), Read: d.read, TryRead: d.tryRead, ReadCached: d.readCached,
		Epochs: m.epochs, Kept: kept, Classes: m.shown.Classes, Only: m.cfg.View, Stats: m.stats,
	})
}

func (m *Mount) serve(tree *view.Tree) error {
	d, cfg := m.dataset, m.cfg
	m.history.start(m.count)
	init, ended, err := fusefs.Start(m.handover[connectionFile], fusefs.Config{
		Tree: tree, Counters: &m.counters, Log: cfg.Log, Point: m.Point(), Baseline: cfg.BaselineKernel,
		Streaming: d.cache.Streaming, Filling: d.cache.Filling, Interrupt: d.cache.Interrupt,
		Roomy: d.index.Total().Files*kernelEntrySize <= cache.AvailableMemory()/16,
		UID:   *cfg.UID, GID: *cfg.GID, Umask: cfg.Umask.Perm(), Status: m.statusJSON, DaemonPID: cmp.Or(cfg.Supervisor, os.Getpid()),
		Remote:   slices.ContainsFunc(d.shards, func(s index.Shard) bool { return s.Remote }),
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
