package fs

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/frontend/fuse"
	"shardfs/fs/internal/headers"
	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/mountpoint"
)

// A Handover is the files with which another process of the same program can take a mount
// over when its server has died. They include the mount's description, with its credentials.
// Whoever holds them keeps the connection alive, and so its readers waiting, until Abandon.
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

// attachmentName is the name of the attachment's file, by which Unmount finds a mount's processes.
const attachmentName = "shardfs-attachment"

// An attachment describes a mount's connection. It is all that a supervisor needs to know.
type attachment struct {
	Mount  mountpoint.Mount
	Init   []byte // the kernel's first request
	Resend bool   // the kernel can resend unanswered requests
	Covers bool   // the mount was made anew, and a dead one may lie under it
}

// A checkpoint lets a new server show the same tree under the same inodes. It holds
// credentials, and so is only ever in memory.
type checkpoint struct {
	Config []byte // the MountConfig, as JSON

	// SentHeaders stand in for Config.Headers if a file of those is gone.
	SentHeaders []string

	Dataset dataset.Checkpoint
	Roster  *dataset.RosterCheckpoint // in its place, if the shards are scanned on demand
	Shown   shown
}

// save returns a file in memory that holds a value.
func save(name string, value any) (*os.File, error) {
	file, err := keep.NewFile(name)
	if err == nil {
		err = gob.NewEncoder(file).Encode(value)
	}
	return file, err
}

func load[T any](file *os.File) (value T, err error) {
	data, err := keep.ReadFile(file)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&value)
	}
	return value, err
}

// Handover returns the files that another server would need. They stay the mount's to close.
func (m *Mount) Handover() (Handover, error) {
	m.closing.Lock()
	defer m.closing.Unlock()
	if m.closed {
		return nil, ErrUnmounted
	}
	h := m.handover
	var err error
	if h[checkpointFile] == nil {
		err = m.saveCheckpoint()
	}
	if err == nil && h[attachmentFile] == nil {
		h[attachmentFile], err = save(attachmentName, m.attachment)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot save the mount's state: %w", err)
	}
	if m.dataset != nil {
		m.dataset.DropFileList()
	}
	return h, nil
}

func (m *Mount) saveCheckpoint() error {
	config, err := json.Marshal(m.cfg)
	if err != nil {
		return err
	}
	c := checkpoint{Config: config, SentHeaders: headers.Values(m.cfg.Headers), Shown: m.shown}
	if m.roster != nil {
		c.Roster = &m.roster.RosterCheckpoint
	} else {
		var indexed *os.File
		c.Dataset, indexed = m.dataset.Checkpoint()
		fd, err := unix.FcntlInt(indexed.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		m.handover[indexFile] = os.NewFile(uintptr(fd), indexed.Name())
	}
	m.handover[checkpointFile], err = save("shardfs-checkpoint", c)
	return err
}

func (h Handover) attachment() (attachment, error) {
	if len(h) != handoverFiles {
		return attachment{}, errors.New("the handover is incomplete")
	}
	return load[attachment](h[attachmentFile])
}

// openKept opens the records that servers leave each other, and makes their file if there is none.
func (h Handover) openKept() (*keep.Store, error) {
	if h[keptFile] == nil {
		file, err := keep.NewFile("shardfs-kept")
		if err != nil {
			return nil, err
		}
		h[keptFile] = file
	}
	kept, err := keep.Open(h[keptFile])
	if err == nil && h[connectionFile] == nil {
		// Nodes belong to a connection. The records of opened epochs are still of use.
		for slot := range keep.Take[struct{}](kept, keep.Node) {
			kept.Drop(slot)
		}
	}
	return kept, err
}

// Interrupted is called when a server has died, and again when the last of its threads has.
// It has the kernel send that server's unanswered requests to the next. Where the kernel
// cannot, it fails them and all later ones, and reports false: the next server then mounts anew.
func (h Handover) Interrupted() (resent bool) {
	a, err := h.attachment()
	if err == nil && a.Resend && fuse.Resend(h[connectionFile]) == nil {
		return true
	}
	h.Abandon()
	return false
}

// Abandon fails every request, now and later. The mount point stays, so that it does not
// pass for an empty dataset.
func (h Handover) Abandon() {
	a, err := h.attachment()
	if err == nil && h[connectionFile] != nil {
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
	mayHaveDead := a.Covers || h[connectionFile] == nil
	if err != nil || !mayHaveDead {
		return err
	}
	return mountpoint.ClearDead(a.Mount.Point)
}

// IsDying reports whether a server has ended, or will as soon as the kernel lets go of its threads.
func IsDying(pid int) bool { return mountpoint.IsDying(pid) }

// ErrUnmounted is the result of Resume and Handover for a mount that is gone.
var ErrUnmounted = errors.New("the mount has been removed")

// Resume serves a mount in place of the process that gave the handover. restarts counts this one.
//
// The mount's description comes from the handover. Of cfg, only what belongs to this process
// is used: Log, Progress, LogFile and Supervisor.
func Resume(ctx context.Context, cfg MountConfig, h Handover, restarts int) (*Mount, error) {
	a, err := h.attachment()
	if err != nil {
		return nil, err
	}
	c, err := load[checkpoint](h[checkpointFile])
	if err != nil {
		return nil, err
	}
	cfg, err = c.config(cfg)
	if err != nil {
		return nil, err
	}
	cfg.MountPoint = a.Mount.Point
	m := &Mount{cfg: cfg, shown: c.Shown, restarts: restarts, attachment: a, handover: h}
	if c.Roster != nil {
		// The sidecars are read when a shard is next entered, long after this call.
		untilClosed, stop := context.WithCancel(context.WithoutCancel(ctx))
		m.stopSidecars = stop
		m.roster = dataset.RestoreRoster(untilClosed, dataset.Config(cfg.Config), *c.Roster)
		m.source = m.roster.Source
		return m.start(ctx)
	}
	m.dataset, err = dataset.Restore(ctx, dataset.Config(cfg.Config), c.Dataset, h[indexFile])
	if err != nil {
		return nil, err
	}
	m.source = m.dataset.Source
	return m.start(ctx)
}

// config returns the stored description, with the settings of this process taken from own.
func (c checkpoint) config(own MountConfig) (MountConfig, error) {
	cfg := own
	err := json.Unmarshal(c.Config, &cfg)
	cfg.LogFile = own.LogFile
	cfg.Supervisor = own.Supervisor
	if headers.Values(cfg.Headers) == nil {
		cfg.Headers = c.SentHeaders
	}
	return cfg, err
}
