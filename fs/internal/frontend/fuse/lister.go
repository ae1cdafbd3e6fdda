package fuse

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/osutil"
)

// listingSize holds about a thousand entries.
const listingSize = 32 << 10

// A lister is the kernelcache.Lister. It lists the daemon's own mount, on a thread that has a
// descriptor table of its own. A thread that waits for an answer from FUSE cannot be killed. If
// it held the connection open, killing the daemon would not end that, and both would hang.
type lister struct {
	point    string
	requests chan listRequest
	done     chan bool // whether the thread could start, and then the end of each request
}

type listRequest struct {
	path   string
	offset int64
}

// startLister returns nil if the thread cannot be set apart.
func startLister(point string) *lister {
	l := &lister{point: point, requests: make(chan listRequest), done: make(chan bool)}
	go osutil.OnOwnThread(l.run)
	if !<-l.done {
		l.close()
		return nil
	}
	return l
}

func (l *lister) close() { close(l.requests) }

func (l *lister) List(path string, offset uint64) {
	l.requests <- listRequest{l.point + path, int64(offset)}
	<-l.done
}

// run must make only bare system calls, since its descriptors mean other files to other threads.
func (l *lister) run() {
	l.done <- dropDescriptors()
	buf := make([]byte, listingSize)
	for r := range l.requests {
		r.list(buf)
		l.done <- true
	}
}

// list reads the entries only for their effect on the kernel's cache, and ignores errors.
func (r listRequest) list(buf []byte) {
	fd, err := unix.Open(r.path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	_, err = unix.Seek(fd, r.offset, unix.SEEK_SET)
	if err == nil {
		_, _ = unix.Getdents(fd, buf)
	}
}

// dropDescriptors leaves the calling thread with only the Go runtime's descriptors.
func dropDescriptors() bool {
	const table = "/proc/thread-self/fd/"
	if unix.Unshare(unix.CLONE_FILES) != nil {
		return false
	}
	// os.ReadDir is safe here: a directory is not handed to the poller.
	entries, err := os.ReadDir(table)
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		target, err := os.Readlink(table + e.Name())
		if err == nil && !strings.HasPrefix(target, "anon_inode:") {
			_ = unix.Close(fd)
		}
	}
	return err == nil
}
