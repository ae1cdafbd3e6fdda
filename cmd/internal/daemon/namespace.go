package daemon

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// EnterMountNamespace moves the calling goroutine, for good, to the mount namespace that a
// file such as /proc/PID/ns/mnt names. A daemon that this goroutine then spawns runs in that
// namespace, and finds its shards and its cache directory there.
func EnterMountNamespace(path string) error {
	namespace, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot open the mount namespace: %w", err)
	}
	defer namespace.Close()

	// A thread may change its mount namespace only if it shares its root and working
	// directory with no other thread.
	runtime.LockOSThread()
	err = unix.Unshare(unix.CLONE_FS)
	if err == nil {
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)
	}
	if err != nil {
		return fmt.Errorf("cannot enter the mount namespace %s: %w", path, err)
	}
	_, err = os.Stat("/proc/self/exe")
	if err != nil {
		return fmt.Errorf("cannot run in the mount namespace %s, whose /proc is missing or a container's; "+
			"run shardfs inside the container, or mount outside it and share the mount with it", path)
	}
	return nil
}
