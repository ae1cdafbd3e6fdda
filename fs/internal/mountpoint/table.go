package mountpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"shardfs/fs/internal/osutil"
)

// canonical returns a path as the mount table has it. It works on a dead mount
// too, which cannot be examined.
func canonical(point string) (string, error) {
	// A slash at the end would make an automounter mount the directory.
	for len(point) > 1 && point[len(point)-1] == '/' {
		point = point[:len(point)-1]
	}
	fd, err := unix.Open(point, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	return os.Readlink(osutil.DescriptorPath(uintptr(fd)))
}

// mountAt returns the topmost mount at a canonical path, or nil. It passes over a view on one of our mounts.
func mountAt(point string) (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != point, false })
	if err != nil || len(mounts) == 0 {
		return nil, err
	}
	top := mounts[len(mounts)-1]
	for _, below := range mounts {
		if top.FSType == viewType && below.ID == top.Parent && below.FSType == fsType {
			return below, nil
		}
	}
	return top, nil
}

// HasAutomounter reports whether an automounter's placeholder is at a canonical path,
// even under other mounts.
func HasAutomounter(path string) bool {
	placeholders, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter(autofsType)) // without the table there is none to see
	return slices.ContainsFunc(placeholders, func(m *mountinfo.Info) bool { return m.Mountpoint == path })
}

// A Listed is one of our mounts in the mount table.
type Listed struct{ Point, Source string }

// List returns the mounts that this process can see, of any user.
func List() (all []Listed, err error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(fsType))
	for _, m := range mounts {
		all = slices.DeleteFunc(all, func(covered Listed) bool { return covered.Point == m.Mountpoint })
		all = append(all, Listed{m.Mountpoint, m.Source})
	}
	return all, err
}

// Find returns the canonical path of the shardfs mount at point.
func Find(point string) (string, error) {
	path, err := canonical(point)
	if err != nil {
		// Root cannot enter another user's mount, but may remove it.
		dir, dirErr := canonical(filepath.Dir(filepath.Clean(point)))
		if errors.Is(err, fs.ErrNotExist) || dirErr != nil {
			return "", fmt.Errorf("%s: %w", point, err)
		}
		path = filepath.Join(dir, filepath.Base(point))
	}
	mount, err := mountAt(path)
	switch {
	case err != nil:
		return "", err
	case mount == nil:
		return "", fmt.Errorf("%s is not mounted", point)
	case mount.FSType == autofsType:
		return "", fmt.Errorf("%s is not mounted; an automounter mounts it when it is next used", point)
	case mount.FSType != fsType:
		return "", fmt.Errorf("%s is not a shardfs mount (it is %s)", point, mount.FSType)
	}
	return path, nil
}

// IsShardfs reports whether a directory is the root of a shardfs mount.
func IsShardfs(dir string) bool {
	path, err := canonical(dir)
	if err != nil {
		return false
	}
	mount, _ := mountAt(path)
	return mount != nil && mount.FSType == fsType
}
