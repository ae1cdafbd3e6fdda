package fs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/frontend/erofs"
	"shardfs/fs/internal/frontend/fuse"
	"shardfs/fs/internal/kernelpath"
	"shardfs/fs/internal/mountpoint"
	"shardfs/fs/internal/view"
)

func (c MountConfig) wantsKernelViews() bool { return c.Cache.Path == cache.Kernel }

func refuseKernelViews(cause error) error {
	if cause == nil || errors.Is(cause, context.Canceled) {
		return cause
	}
	return fmt.Errorf("[Config.Path] kernel cannot be used: %w", cause)
}

// checkKernelViews finds what it can before the scan.
func (c MountConfig) checkKernelViews(src *dataset.Source) error {
	switch {
	case !c.wantsKernelViews():
		return nil
	case c.View == view.Shards:
		return refuseKernelViews(errors.New("it serves members, and [MountConfig.View] shards has none"))
	}
	if err := kernelpath.CheckFiles(src); err != nil {
		return refuseKernelViews(err)
	}
	return refuseKernelViews(mountpoint.CheckViews())
}

func (m *Mount) kernelConfig(tree *view.Tree) kernelpath.Config {
	c := m.cfg
	settings := erofs.Settings{UID: *c.UID, GID: *c.GID, Umask: c.Umask.Perm()}
	// Whoever enters a directory below the root has passed that, where FUSE checks the user.
	var paths []string
	switch c.View {
	case "":
		settings.Views = slices.DeleteFunc(tree.Names(view.Root), func(name string) bool {
			return name == view.Shards || !slices.Contains(view.Names(), name)
		})
		for _, name := range settings.Views {
			paths = append(paths, pathsToCover(tree, name)...)
		}
	case view.Splits:
		settings.Views = tree.Names(view.Root)
		paths = settings.Views
	default:
		paths = []string{"."}
		if !c.AllowOther {
			settings.OnlyUser = new(uint32(os.Getuid()))
		}
	}
	return kernelpath.Config{Dataset: m.dataset, Tree: tree, Cache: m.reader, Log: c.Log, Settings: settings, Paths: paths}
}

// pathsToCover leaves splits/ itself to FUSE, since it has names that are in no listing.
func pathsToCover(tree *view.Tree, name string) (paths []string) {
	if name != view.Splits {
		return []string{name}
	}
	splits, _ := tree.Lookup(view.Root, name) // the tree's own directories cannot fail
	for _, split := range tree.Names(splits.Node) {
		paths = append(paths, name+"/"+split)
	}
	return paths
}

// prepareKernelViews comes before the mount is attached, so that a refusal leaves nothing behind.
func (m *Mount) prepareKernelViews(ctx context.Context, tree *view.Tree) error {
	if !m.cfg.wantsKernelViews() || m.restarts > 0 {
		return nil
	}
	views, err := kernelpath.Prepare(ctx, m.kernelConfig(tree))
	if err == nil {
		m.keepKernelViews(views)
	}
	return refuseKernelViews(err)
}

func (m *Mount) keepKernelViews(views *kernelpath.Views) {
	m.kernelViews.Store(views)
	m.closers = append(m.closers, views.Close)
}

// attachKernelViews needs the mount to be served, since the kernel looks the views' names up in it.
func (m *Mount) attachKernelViews(tree *view.Tree) error {
	if !m.cfg.wantsKernelViews() {
		return nil
	}
	connection := m.handover[connectionFile]
	base := kernelpath.Base{
		Mount:      m.attachment.Mount,
		Options:    m.mountOptions(),
		Invalidate: func(name string) { fuse.InvalidateInRoot(connection, name) },
		Unmount:    func() { _ = m.Detach() }, // if that fails, the mount goes on without its view
	}
	if m.restarts == 0 {
		return refuseKernelViews(m.kernelViews.Load().Attach(base))
	}
	if views := kernelpath.Resume(m.kernelConfig(tree), base); views != nil {
		m.keepKernelViews(views)
	}
	return nil
}

func (m *Mount) kernelIsServing() bool { return m.kernelViews.Load().IsServing() }
