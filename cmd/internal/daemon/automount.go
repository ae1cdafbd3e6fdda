package daemon

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// While an automounter such as systemd mounts a directory, the kernel blocks every process
// that touches the directory, except those in the automounter's process group. The mount
// helper is started in that group. A daemon that left it before mounting would wait for
// its own mount.

// inAutomounterGroup reports whether this process is in the process group of an automounter
// that manages point.
func inAutomounterGroup(point string) bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("autofs")) // without the table, mounting fails later
	return managesMountPoint(mounts, unix.Getpgrp(), point)
}

// managesMountPoint reports whether a process group owns an autofs mount at or above point.
// An automounter always names the point by its canonical path.
func managesMountPoint(autofsMounts []*mountinfo.Info, group int, point string) bool {
	return slices.ContainsFunc(autofsMounts, func(mount *mountinfo.Info) bool {
		covers := strings.HasPrefix(filepath.Clean(point)+"/", mount.Mountpoint+"/")
		options := strings.Split(mount.VFSOptions, ",")
		return covers && slices.Contains(options, fmt.Sprint("pgrp=", group))
	})
}

// LeaveAutomounter moves this process to a session of its own, if Spawn has left it in an
// automounter's process group. Call it once point is mounted: in that group, the process
// would get the automounter's signals, and could not trigger its other mounts.
func LeaveAutomounter(point string) error {
	if !inAutomounterGroup(point) {
		return nil
	}
	_, err := unix.Setsid()
	if err != nil {
		return fmt.Errorf("cannot leave the automounter's process group: %w", err)
	}
	return nil
}
