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
	if m.restarts > 0 && mountpoint.HasAutomounter(m.Point()) {
		return m.leaveToAutomounter()
	}
	m.handover[attachmentFile].Close() // it may be nil
	m.attachment, m.handover[attachmentFile] = attachment{Covers: m.restarts > 0}, nil
	m.handover[connectionFile], m.attachment.Mount, err = mountpoint.Attach(m.cfg.MountPoint, mountpoint.Options{
		Source:     cmp.Or(m.cfg.Source, m.dataset.set.Dir.String()),
		MaxRead:    fusefs.MaxRead,
		AllowOther: m.cfg.AllowOther,
		NoExec:     m.cfg.NoExec,
		Extra:      m.cfg.KernelOptions,
		Cover:      m.restarts > 0,
	})
	if m.cfg.isAlreadyMounted(err) {
		// Another command, or an automounter, has mounted it since the first check.
		return ErrAlreadyMounted
	}
	return err
}

// leaveToAutomounter removes the dead mount, so that the next reader makes the automounter
// mount again. Covering the dead mount would not be safe: when the mount is stopped, systemd
// and the supervisor would both unmount the dead one, and the slower would remove the
// automounter's own mount instead.
func (m *Mount) leaveToAutomounter() error {
	m.cfg.Log.Info("the automounter will mount " + m.Point() + " again when it is next used")
	err := mountpoint.ClearDead(m.Point())
	if err != nil {
		return err
	}
	return ErrUnmounted
}
