package source

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	// reservedDescriptors are left for all but shard files and connections: about 16 that a
	// mount always holds, and the disk cache's, of which a fill holds up to 32.
	reservedDescriptors = 64

	// minDescriptors allows 32 connections. Up to 16 may be held by streams that are idle.
	minDescriptors = 2 * reservedDescriptors
)

func descriptorLimit() uint64 {
	limit := unix.Rlimit{Cur: 256}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // the guess stands if this fails
	return limit.Cur
}

// CheckDescriptorLimit fails if the process may open too few files to serve many reads at once.
func CheckDescriptorLimit() error {
	limit := descriptorLimit()
	if limit < minDescriptors {
		return fmt.Errorf("the limit on open files is %d, and a mount needs at least %d; "+
			"raise it with ulimit -n, or LimitNOFILE in a systemd unit", limit, minDescriptors)
	}
	return nil
}

// shareDescriptors returns how many shard files, and how many connections to one host,
// may be open under a limit.
func shareDescriptors(limit uint64) (files, connections int) {
	total := int(min(limit, 1<<15))
	connections = min(total/4, 256)
	files = min(total/2, total-connections-reservedDescriptors)
	return max(files, total/8, 1), max(connections, 1)
}
