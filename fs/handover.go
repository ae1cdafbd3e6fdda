package fs

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"shardfs/cache"
	"shardfs/fs/internal/fusefs"
	"shardfs/fs/internal/headers"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/mountpoint"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A Handover is the files with which another process of the same program can take a
// mount over when its server has died. Whoever holds them keeps the mount's connection
// alive, and so its readers waiting, until Abandon.
type Handover []*os.File

// The files of a Handover.
const (
	connectionFile = iota
	attachmentFile
	checkpointFile
	indexFile
	keptFile
	handoverFiles
)

// An attachment is the little that a supervisor needs to know.
type attachment struct {
	Mount  mountpoint.Mount
	Init   []byte // the kernel's first request
	Resend bool
	Covers bool // it was made anew
}

// A checkpoint is all that was found out about the dataset. With it a new server shows
// the same snapshot under the same inodes, and reads no list, directory or shard first.
type checkpoint struct {
	// These settings may have been relative to a directory, or read from a pipe.
	CacheDir, Label string
	Headers         []string
	UID, GID        uint32

	// SentHeaders stand in for Headers if a file of those is gone.
	SentHeaders []string

	Dir     cache.Location
	Files   []shardset.Shard
	Pins    []cache.Pin
	Shards  []index.Shard
	Layouts []cache.Layout
	Skipped []string
	Index   index.Handle

	MapVersion uint64
	Shown      shown
}

func saved(name string, value any) (*os.File, error) {
	file, err := keep.NewFile(name)
	if err == nil {
		err = gob.NewEncoder(file).Encode(value)
	}
	return file, err
}

func duplicate(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

func restore(file *os.File, value any) error {
	data, err := keep.ReadFile(file)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(data)).Decode(value)
}

// Handover returns files that stay the mount's.
func (m *Mount) Handover() (Handover, error) {
	m.closing.Lock()
	defer m.closing.Unlock()
	if m.closed {
		return nil, ErrUnmounted
	}
	h, d := m.handover, m.dataset
	var err error
	if h[checkpointFile] == nil {
		c := checkpoint{
			Dir: d.set.Dir, Files: d.set.Shards, Pins: d.files.Pins(), Shards: d.shards, Layouts: d.layouts, Skipped: d.skipped,
			MapVersion: d.labels.MapVersion, Shown: m.shown, CacheDir: d.cfg.CacheDir, Label: absoluteLabel(d.cfg.Label), Headers: d.cfg.Headers,
			SentHeaders: headers.Values(d.cfg.Headers), UID: *m.cfg.UID, GID: *m.cfg.GID,
		}
		var indexed *os.File
		c.Index, indexed = d.index.Handle()
		if h[indexFile], err = duplicate(indexed); err == nil {
			h[checkpointFile], err = saved("shardfs-checkpoint", c)
		}
	}
	if err == nil && h[attachmentFile] == nil {
		h[attachmentFile], err = saved(attachmentName, m.attachment)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot save the mount's state: %w", err)
	}
	return h, nil
}

func (h Handover) attachment() (a attachment, err error) {
	if len(h) != handoverFiles {
		return a, errors.New("the handover is incomplete")
	}
	err = restore(h[attachmentFile], &a)
	return a, err
}

// Interrupted is for when a server has died, and again when the last of its threads has.
// It has the requests that it took sent to the next. Where the kernel cannot do that, it
// fails them and all later ones, and reports false: the next server then mounts anew.
func (h Handover) Interrupted() (resent bool) {
	a, err := h.attachment()
	if err == nil && a.Resend && fusefs.Resend(h[connectionFile]) == nil {
		return true
	}
	h.Abandon()
	return false
}

// Abandon fails every request, now and later. The mount point stays, so that it does not
// pass for an empty dataset.
func (h Handover) Abandon() {
	if a, err := h.attachment(); err == nil && h[connectionFile] != nil {
		a.Mount.Cut(h[connectionFile])
		h[connectionFile] = nil
	}
}

// Close closes the files.
func (h Handover) Close() {
	for _, file := range h {
		file.Close() // it may be nil
	}
}

// HasEnded reports whether someone else has unmounted or cut the connection.
func (h Handover) HasEnded() bool {
	return h[connectionFile] != nil && mountpoint.HasEnded(h[connectionFile])
}

// Detach takes the mount out of the tree, unless that has been done, and any dead one that it covered.
func (h Handover) Detach() error {
	a, err := h.attachment()
	if err == nil && h[connectionFile] != nil {
		err = a.Mount.Detach(h[connectionFile])
	}
	if err != nil || !a.Covers && h[connectionFile] != nil {
		return err
	}
	return mountpoint.ClearDead(a.Mount.Point)
}

// IsDying reports whether a server has ended, or will as soon as the kernel lets go of its threads.
func IsDying(pid int) bool { return mountpoint.IsDying(pid) }

// ErrUnmounted is the result of Resume and Handover for a mount that is gone.
var ErrUnmounted = errors.New("the mount has been removed")

// Resume serves a mount in place of the process that gave the handover, and takes its
// config. restarts counts this one.
func Resume(ctx context.Context, cfg MountConfig, h Handover, restarts int) (*Mount, error) {
	a, err := h.attachment()
	var c checkpoint
	if err == nil {
		err = restore(h[checkpointFile], &c)
	}
	if err != nil {
		return nil, err
	}
	cfg.CacheDir, cfg.Label, cfg.Headers, cfg.MountPoint = c.CacheDir, c.Label, c.Headers, a.Mount.Point
	if cfg.UID, cfg.GID = &c.UID, &c.GID; headers.Values(c.Headers) == nil {
		cfg.Headers = c.SentHeaders
	}
	m := &Mount{cfg: cfg.withDefaults(), shown: c.Shown, attachment: a, handover: h, restarts: restarts}
	if m.dataset, err = c.reopen(ctx, m.cfg.Config, h[indexFile]); err != nil {
		return nil, err
	}
	if err := m.start(); err != nil {
		return nil, err
	}
	return m, nil
}

func (c *checkpoint) reopen(ctx context.Context, cfg Config, indexed *os.File) (_ *dataset, err error) {
	d := &dataset{cfg: cfg, set: &shardset.Set{Dir: c.Dir, Shards: c.Files}, shards: c.Shards, layouts: c.Layouts, skipped: append([]string{}, c.Skipped...)}
	d.labels = cfg.labelsAsOf(c.MapVersion)
	d.connect(ctx)
	tiers := d.cacheConfig()
	tiers.Pins = c.Pins
	if d.files, err = cache.OpenFiles(ctx, d.storage, d.locations(), tiers); err == nil {
		d.index, err = index.Reopen(d.indexConfig(d.shards, d.layouts), c.Index, indexed)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}
