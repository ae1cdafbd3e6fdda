package fs

import (
	"cmp"

	"shardfs/fs/internal/fusefs"
	"shardfs/fs/internal/mountpoint"
)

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
