// Package mounter starts and stops the daemons behind volumes, by running the shardfs command.
// Local does so in its own process's container, and Client asks a Local in another one.
//
// All that a mounter knows is in the state directory, so it may be killed at any time.
package mounter

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"shardfs/cmd/internal/csi/volume"
)

// A Mounter keeps one mount for each ID. Its calls are idempotent.
type Mounter interface {
	// Mount returns once the mount is usable. If ctx ends first, the mount goes on starting.
	Mount(ctx context.Context, id string, spec volume.Spec) error

	// Unmount removes a mount, or gives up starting it. Its cache stays.
	Unmount(ctx context.Context, id string) error

	// Ping reports whether the other calls could work.
	Ping(ctx context.Context) error
}

// A StartError is what shardfs mount said when it failed.
type StartError struct {
	Message string
	IsUsage bool // a flag was wrong
}

func (e *StartError) Error() string { return e.Message }

// ErrUnreachable reports that a Client's server does not answer.
var ErrUnreachable = errors.New("the mounter does not answer; check its pod on this node")

// Dirs is the path of the state directory.
type Dirs string

// Mounts returns the directory with an entry for each mount that is starting, running or dead.
func (d Dirs) Mounts() string { return filepath.Join(string(d), "mounts") }

// Caches returns the directory with the cache directory of each mount. Those are apart, so that no volume
// can read or spoil what was fetched with the credentials of another.
func (d Dirs) Caches() string { return filepath.Join(string(d), "caches") }

// Point returns the mount point of a mount.
func (d Dirs) Point(id string) string { return d.file(id, "mnt") }

// Socket returns where Serve listens.
func (d Dirs) Socket() string { return filepath.Join(string(d), "mounter.sock") }

func (d Dirs) file(id, name string) string { return filepath.Join(d.Mounts(), id, name) }
func (d Dirs) cache(id string) string      { return filepath.Join(d.Caches(), id) }

// IsServing reports whether a daemon answers at a path. It waits for one that is being restarted.
func IsServing(ctx context.Context, path string) (bool, error) {
	answer := make(chan bool, 1)
	go func() {
		var info unix.Statfs_t
		err := unix.Statfs(path, &info)
		for errors.Is(err, unix.EINTR) {
			err = unix.Statfs(path, &info)
		}
		answer <- err == nil && info.Type == unix.FUSE_SUPER_MAGIC
	}()
	select {
	case isServing := <-answer:
		return isServing, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// Detach takes every mount at a path out of the tree, without a request to any daemon.
func Detach(path string) error {
	for {
		err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) { // nothing is mounted there
			return nil
		}
		if err != nil {
			return &os.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
}
