// Package fs mounts a set of shards, and has an entry point for each of the other commands.
// It owns the public types and the life of a mount, and leaves the rest to its internal packages:
// dataset opens the shards, view arranges them as a tree, frontend/fuse serves that to the
// kernel, and order prefetches along epoch plans and predicted orders.
package fs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/frontend"
	"shardfs/fs/internal/frontend/fuse"
	"shardfs/fs/internal/kernelcache"
	"shardfs/fs/internal/kernelpath"
	"shardfs/fs/internal/mountpoint"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/epochs"
	"shardfs/fs/internal/order/plan"
	"shardfs/fs/internal/order/predict"
	"shardfs/fs/internal/status"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A Mount is a dataset that is being served.
type Mount struct {
	cfg        MountConfig
	source     *dataset.Source
	dataset    *dataset.Dataset // one of these two is set
	roster     *dataset.Roster
	shown      shown
	restarts   int
	attachment attachment
	handover   Handover
	fileLists  []fileList // until the mount is served

	stopSidecars func() // nil unless the roster has been restored

	reader      *cache.Reader // nil if the shards are scanned on demand
	cache       mountCache
	about       status.Config
	monitor     *status.Monitor
	predictor   *predict.Predictor // nil if no order is to be predicted
	kernelViews atomic.Pointer[kernelpath.Views]
	counters    frontend.Counters
	canResend   atomic.Bool

	closing sync.RWMutex
	closers []func() // in the order that their parts were made
	closed  bool
	done    chan struct{}
}

// A mountCache is the part of cache.Reader that every mount has.
type mountCache interface {
	kernelcache.Pattern
	Interrupt()
	Memory() int64
	Overhead() int64
}

// shown is what the first server of a mount decided to show. Later servers show the same.
type shown struct {
	dataset.ClassViews
	WholePlans  bool // epochs/ has plans of all samples, and not only of each split
	Fingerprint string
	Since       time.Time
}

// Start indexes the shards, mounts them and returns once the mount is usable.
// The calling process must not read the mount itself: that can deadlock.
func Start(ctx context.Context, cfg MountConfig) (*Mount, error) {
	cfg = cfg.withDefaults()
	if err := cache.CheckDescriptorLimit(); err != nil {
		return nil, err
	}
	point, err := cfg.check()
	if err != nil {
		return nil, err
	}
	if cfg.ScanOnDemand {
		return startOnDemand(ctx, cfg, point)
	}
	fileLists, err := readFileLists(cfg.FileLists)
	if err != nil {
		return nil, err
	}
	scope, err := cfg.readScope()
	if err != nil {
		return nil, err
	}
	src, err := dataset.Resolve(ctx, dataset.Config(cfg.Config))
	if err != nil {
		return nil, err
	}
	d, shown, err := openForMount(ctx, src, scope, cfg, point)
	if err != nil {
		src.Close()
		return nil, err
	}
	cfg.Config = Config(src.Config)
	cfg.Label = dataset.AbsoluteLabel(cfg.Label)
	m := &Mount{cfg: cfg, source: src, dataset: d, shown: shown, handover: make(Handover, handoverFiles), fileLists: fileLists}
	return m.start(ctx)
}

// openForMount opens a source, warns of its oddities, and decides what its mount shows.
func openForMount(ctx context.Context, src *dataset.Source, scope dataset.Scope, cfg MountConfig, point string) (*dataset.Dataset, shown, error) {
	if err := checkNothingHidden(point, src.Set, cfg.CacheDir); err != nil {
		return nil, shown{}, err
	}
	if err := cfg.checkKernelViews(src); err != nil {
		return nil, shown{}, err
	}
	d, err := dataset.Open(ctx, src, scope)
	if err != nil {
		return nil, shown{}, err
	}
	if cfg.View == view.Extracted {
		d.WarnOfGaps() // the other warnings are that view's own
	} else {
		d.WarnOfOddities()
	}
	views, err := d.ChooseClassViews(cfg.classNeed(), cfg.DropUnlabelled)
	if err != nil {
		d.Close()
		return nil, shown{}, err
	}
	if cfg.View == "" && !d.Index.IsSubset() || cfg.View == view.Shards {
		d.WarnOfWids()
	}
	cfg.warnIfNotEmpty(point)
	return d, shown{
		ClassViews:  views,
		WholePlans:  src.SweptSplits() == nil,
		Fingerprint: cfg.fingerprint(d.Index, views.Classes),
		Since:       time.Now(),
	}, nil
}

// start serves the mount's dataset. If it cannot, it closes that and the handover.
func (m *Mount) start(ctx context.Context) (*Mount, error) {
	m.done = make(chan struct{})
	m.closers = []func(){m.handover.Close, m.source.Close}
	newTree := m.newTree
	if m.roster != nil {
		newTree = m.newTreeOnDemand
	}
	tree, err := newTree(ctx)
	if err == nil {
		err = m.prepareKernelViews(ctx, tree)
	}
	if err == nil && m.handover[connectionFile] == nil {
		err = m.attach()
	}
	var ended <-chan struct{}
	if err == nil {
		ended, err = m.serve(tree)
	}
	if err != nil {
		m.close()
		return nil, err
	}
	err = m.attachKernelViews(tree)
	go func() {
		<-ended
		m.close()
		close(m.done)
	}()
	if err != nil {
		return nil, errors.Join(err, m.Detach())
	}
	return m, nil
}

// newTree makes the reader, and all that stands between it and the front end.
func (m *Mount) newTree(ctx context.Context) (*view.Tree, error) {
	d := m.dataset
	m.closers = append(m.closers, d.Close)
	kept, err := m.handover.openKept()
	if err != nil {
		return nil, err
	}
	m.reader, err = d.NewReader()
	if err != nil {
		return nil, err
	}
	m.closers = append(m.closers, m.reader.Close)
	m.cache = m.reader
	if m.cfg.Preload {
		m.reader.Preload()
	}
	tracker := order.NewTracker(order.Config{
		Prefetcher: order.PrefetchWith(m.reader),
		OnShortage: func(need, room int64) { m.cfg.Log.Warn(epochs.DescribeShortage(need, room)) },
	})
	m.closers = append(m.closers, tracker.Close)
	m.startMonitor(status.Config{
		Cache: m.reader, Prediction: m.describePrediction, KernelServes: m.kernelIsServing,
		Shards: len(d.Shards), Skipped: d.Skipped, Total: d.Index.Total, Fingerprint: m.shown.Fingerprint,
	})
	splits, err := d.DivideIntoSplits()
	if err != nil {
		return nil, err
	}
	cfg := view.Config{
		Index: d.Index, Shards: d.Shards, Splits: d.Splits(), Cache: m.reader, OnRead: tracker.Reading,
		Kept: kept, Classes: m.shown.Classes, ClassSplits: m.shown.SplitDirs(splits), Only: m.cfg.View, Stats: m.monitor.StatsJSON,
	}
	if m.cfg.View == "" {
		cfg.Epochs = epochs.New(epochs.Config{
			Index: d.Index, Tracker: tracker, Log: m.cfg.Log, Kept: kept,
			Sets: m.shown.planSets(splits), Window: m.cfg.ShuffleWindow, Tail: plan.Tail(m.cfg.EpochTail),
		})
	}
	if m.cfg.View == view.Extracted {
		cfg.Extracted, err = m.extract(ctx)
		if err != nil {
			return nil, err
		}
	}
	tree, err := view.New(cfg)
	if err != nil {
		return nil, err
	}
	if m.restarts == 0 {
		warnOfEmptyClasses(m.cfg.Log, tree, cfg.ClassSplits)
	}
	return tree, m.startPredictor(ctx, tree, tracker, kept, cfg.Epochs)
}

func (m *Mount) startMonitor(about status.Config) {
	about.Counters = &m.counters
	about.Restarts = m.restarts
	m.about = about
	m.monitor = status.NewMonitor(about)
	m.closers = append(m.closers, m.monitor.Close)
}

func (m *Mount) extract(ctx context.Context) (*index.Extracted, error) {
	extracted, err := m.dataset.Index.Extract(ctx)
	if err != nil {
		return nil, err
	}
	m.closers = append(m.closers, extracted.Close)
	if m.restarts == 0 {
		for _, warning := range extracted.Warnings() {
			m.cfg.Log.Warn(warning)
		}
	}
	return extracted, nil
}

// attach mounts a new connection. After a restart, that takes the place of the dead one.
func (m *Mount) attach() error {
	isRemount := m.restarts > 0
	if isRemount && !mountpoint.IsDead(m.Point()) {
		return ErrUnmounted
	}
	if isRemount && mountpoint.HasAutomounter(m.Point()) {
		return m.leaveToAutomounter()
	}
	connection, mount, err := mountpoint.Attach(m.cfg.MountPoint, m.mountOptions())
	if m.cfg.isAlreadyMounted(err) {
		// Another command, or an automounter, has mounted it since the first check.
		return ErrAlreadyMounted
	}
	if err != nil {
		return err
	}
	m.attachment = attachment{Mount: mount, Covers: isRemount}
	m.handover[connectionFile] = connection
	m.handover[attachmentFile].Close() // it describes the dead connection, or is nil
	m.handover[attachmentFile] = nil
	return nil
}

func (m *Mount) mountOptions() mountpoint.Options {
	return mountpoint.Options{
		Source:     cmp.Or(m.cfg.Source, m.source.Set.Dir.String()),
		MaxRead:    fuse.MaxRead,
		AllowOther: m.cfg.AllowOther,
		NoExec:     m.cfg.NoExec,
		Extra:      m.cfg.KernelOptions,
		Cover:      m.restarts > 0,
	}
}

// leaveToAutomounter removes the dead mount, so that the next reader makes the automounter
// mount again. Covering the dead mount would not be safe: when the mount is stopped, systemd
// and the supervisor would both unmount the dead one, and the slower would remove the
// automounter's own mount instead.
func (m *Mount) leaveToAutomounter() error {
	m.cfg.Log.Info("the automounter will mount " + m.Point() + " again when it is next used")
	if err := mountpoint.ClearDead(m.Point()); err != nil {
		return err
	}
	return ErrUnmounted
}

// serve starts the front end. The channel is closed when that ends.
func (m *Mount) serve(tree *view.Tree) (<-chan struct{}, error) {
	cfg := m.cfg
	init, ended, err := fuse.Start(m.handover[connectionFile], fuse.Config{
		Tree:        tree,
		Pattern:     m.cache,
		Counters:    &m.counters,
		TopWalk:     frontend.NewTopWalk(tree.RepeatingViews(), cfg.Log),
		Log:         cfg.Log,
		Point:       m.Point(),
		Prime:       m.roster == nil && kernelcache.HasRoomForEntries(tree.Total().Files, cache.AvailableMemory()),
		Remote:      m.roster != nil || m.isRemote(),
		Interrupt:   m.cache.Interrupt,
		UID:         *cfg.UID,
		GID:         *cfg.GID,
		Umask:       cfg.Umask.Perm(),
		Status:      m.statusJSON,
		DaemonPID:   cmp.Or(cfg.Supervisor, os.Getpid()),
		EarlierInit: m.attachment.Init,
		Restarts:    m.restarts,
		Baseline:    cfg.BaselineKernel,
	})
	if err != nil {
		if m.restarts == 0 {
			_ = m.Detach() // the first error is the one to report
		}
		return nil, fmt.Errorf("cannot serve %s: %w", cfg.MountPoint, err)
	}
	m.attachment.Init = init
	m.attachment.Resend = fuse.CanResend(init) && !cfg.BaselineKernel
	m.canResend.Store(m.attachment.Resend)
	return ended, nil
}

func (m *Mount) isRemote() bool {
	return slices.ContainsFunc(m.dataset.Shards, func(s index.Shard) bool { return s.Remote })
}

func (m *Mount) close() {
	m.closing.Lock()
	defer m.closing.Unlock()
	m.closed = true
	for _, closePart := range slices.Backward(m.closers) {
		closePart()
	}
}

// Config returns the description of the mount, with its defaults filled in. The caller
// must not change its slices or its map.
func (m *Mount) Config() MountConfig { return m.cfg }

// Point returns the canonical path of the mount point.
func (m *Mount) Point() string { return m.attachment.Mount.Point }

// LogPath returns where in the cache directory the mount's log belongs, or "" if there is none.
func (m *Mount) LogPath() string {
	if m.cfg.CacheDir == "" {
		return ""
	}
	name := fmt.Sprintf("%.50s-%08x.log", filepath.Base(m.Point()), uint32(xxh3.HashString(m.Point())))
	return filepath.Join(dataset.LogDir(m.cfg.CacheDir), name)
}

// Memory returns the bytes of shard data that the process holds.
func (m *Mount) Memory() int64 { return m.cache.Memory() }

// Overhead returns how far the window of one zstd frame can take the process past
// its memory bound.
func (m *Mount) Overhead() int64 { return m.cache.Overhead() }

// Done is closed once the mount is gone and its resources are released.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Detach takes the mount out of the tree. Files that are still open in it keep
// it alive, and Done open, until they are closed.
func (m *Mount) Detach() error { return m.attachment.Mount.Detach(m.handover[connectionFile]) }
