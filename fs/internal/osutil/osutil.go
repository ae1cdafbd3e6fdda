// Package osutil holds the small helpers around package os that several packages share.
package osutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// Cause strips the operation and the path from an error of package os, for a message that gives them itself.
func Cause(err error) error {
	switch err.(type) { //nolint:errorlint // only the outermost is to go
	case *os.PathError, *os.LinkError:
		return errors.Unwrap(err)
	}
	return err
}

// IsDir reports whether a path is a directory, or a link to one.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsFile reports whether a path is a regular file, or a link to one.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// ShellQuote returns text as one word of a shell's command.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// UnixMode returns the st_mode of a directory, a symbolic link or a regular file.
func UnixMode(mode fs.FileMode) uint32 {
	perm := uint32(mode.Perm())
	switch mode.Type() {
	case fs.ModeDir:
		return syscall.S_IFDIR | perm
	case fs.ModeSymlink:
		return syscall.S_IFLNK | perm
	default:
		return syscall.S_IFREG | perm
	}
}

// DescriptorPath names the very file that a descriptor has open.
func DescriptorPath(fd uintptr) string { return fmt.Sprint("/proc/self/fd/", fd) }

// OnOwnThread calls f on a thread that ends when f returns, so that f may change what the thread
// shares with the others. It returns once f has.
func OnOwnThread(f func()) {
	var done sync.WaitGroup
	done.Go(func() {
		// The thread is not unlocked, so it ends with this goroutine.
		runtime.LockOSThread()
		if syscall.Gettid() != syscall.Getpid() {
			f()
			return
		}
		// The first thread will not do, since it cannot end, and /proc/self shows its state. While
		// this goroutine occupies it, the next gets another.
		defer runtime.UnlockOSThread()
		OnOwnThread(f)
	})
	done.Wait()
}
