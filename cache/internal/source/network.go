package source

import "golang.org/x/sys/unix"

// networkFilesystems lists statfs types on which a small read costs a round trip.
var networkFilesystems = map[uint32]bool{
	unix.NFS_SUPER_MAGIC: true, unix.CIFS_SUPER_MAGIC: true, unix.SMB2_SUPER_MAGIC: true,
	unix.SMB_SUPER_MAGIC: true, unix.CEPH_SUPER_MAGIC: true, unix.FUSE_SUPER_MAGIC: true,
	unix.V9FS_MAGIC: true, unix.AFS_SUPER_MAGIC: true, unix.AFS_FS_MAGIC: true,
	0x0bd00bd0: true, // Lustre
	0x47504653: true, // GPFS
	0x19830326: true, // BeeGFS
	0x18031977: true, // WekaFS
	0xaad7aaea: true, // PanFS
}

// OnNetwork reports whether path is on a network or FUSE filesystem.
func OnNetwork(path string) bool {
	var st unix.Statfs_t
	return unix.Statfs(path, &st) == nil && networkFilesystems[uint32(st.Type)]
}

// CrossNetwork reports, for each location, whether a read of it crosses a network.
func CrossNetwork(locations []Location) []bool {
	far := make([]bool, len(locations))
	for i, l := range locations {
		if i > 0 && l.Dir() == locations[i-1].Dir() {
			far[i] = far[i-1]
		} else {
			far[i] = !l.IsLocal() || OnNetwork(l.Path())
		}
	}
	return far
}
