package file

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// networkTypes lists the filesystems on which a small read costs a round trip, by their
// names in the mount table.
var networkTypes = strings.Fields(`
	nfs nfs4 cifs smb3 smbfs ncpfs afs coda
	ceph lustre gpfs beegfs wekafs panfs pvfs2 dvs
	gfs2 ocfs2 cvfs acfs
	9p virtiofs vboxsf vmhgfs prl_fs
	fuse fuseblk`)

// networkSource matches the sources "host:/export" and "//host/share", which give away a
// network filesystem whose name is not known.
var networkSource = regexp.MustCompile(`^([^/]+:/|//[^/])`)

// networkMagics lists the same filesystems by the type that statfs gives. That serves where
// the mount table lacks a file's device, as in a chroot. It is not enough alone, since 9p
// gives the type of the server's own filesystem.
var networkMagics = []uint32{
	unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.SMB_SUPER_MAGIC,
	unix.NCP_SUPER_MAGIC, unix.AFS_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.CODA_SUPER_MAGIC,
	unix.CEPH_SUPER_MAGIC, unix.OCFS2_SUPER_MAGIC, unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC,
	0x0bd00bd0, // Lustre
	0x47504653, // GPFS
	0x19830326, // BeeGFS
	0x18031977, // WekaFS
	0xaad7aaea, // PanFS
	0x01161970, // GFS2
	0xbeefdead, // StorNext
	0x786f4256, // VirtualBox shared folders
	0xbacbacbc, // VMware shared folders
}

// lookupsAtOnce hides the round trip that finding a file on a network filesystem takes.
const lookupsAtOnce = 64

// OnNetwork reports, for each path, whether it is on a network or FUSE filesystem. A path that
// does not exist is judged by the nearest directory above it that does.
func OnNetwork(paths []string) []bool {
	mounts, _ := mountinfo.GetMounts(nil) // without them, statfs decides
	return onNetwork(paths, mounts, hasNetworkMagic)
}

// onNetwork finds the device of every file, since any one may be a link to another
// filesystem. It then examines each device once.
func onNetwork(paths []string, mounts []*mountinfo.Info, hasNetworkMagic func(path string) bool) []bool {
	existing := make([]string, len(paths))
	devices := make([]uint64, len(paths))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, path := range paths {
		lookups.Go(func() error {
			existing[i], devices[i] = nearestExisting(path)
			return nil
		})
	}
	_ = lookups.Wait() // none of them fails

	answers := make([]bool, len(paths))
	byDevice := map[uint64]bool{}
	for i, device := range devices {
		answer, known := byDevice[device]
		if !known {
			answer = isNetworkMount(mounts, device) || hasNetworkMagic(existing[i])
			byDevice[device] = answer
		}
		answers[i] = answer
	}
	return answers
}

// nearestExisting returns path, or else the nearest directory above it that can be
// examined, and the device that holds it.
func nearestExisting(path string) (string, uint64) {
	for {
		device, err := deviceOf(path)
		parent := filepath.Dir(path)
		if err == nil || parent == path {
			return path, device
		}
		path = parent
	}
}

// deviceOf follows links. It asks for no attribute, so a network filesystem only has to
// look up the name, which opening the file needs anyway.
func deviceOf(path string) (uint64, error) {
	var statx unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, 0, &statx)
	if err == nil || errors.Is(err, unix.ENOENT) {
		return unix.Mkdev(statx.Dev_major, statx.Dev_minor), err
	}
	// Old kernels and some sandboxes refuse statx.
	var stat unix.Stat_t
	err = unix.Stat(path, &stat)
	return stat.Dev, err
}

func isNetworkMount(mounts []*mountinfo.Info, device uint64) bool {
	for _, mount := range mounts {
		if unix.Mkdev(uint32(mount.Major), uint32(mount.Minor)) == device {
			name, _, _ := strings.Cut(mount.FSType, ".") // as in "fuse.sshfs"
			return slices.Contains(networkTypes, name) || networkSource.MatchString(mount.Source)
		}
	}
	return false
}

func hasNetworkMagic(path string) bool {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return err == nil && slices.Contains(networkMagics, uint32(stat.Type))
}
