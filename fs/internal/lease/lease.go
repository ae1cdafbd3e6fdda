// Package lease holds read leases on files. The kernel tells the holder of one when someone opens
// the file for writing or truncates it, and keeps that writer waiting until the lease is given up,
// or for /proc/sys/fs/lease-break-time.
package lease

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"
)

// A Set is files that are open with a lease on each. It is for one goroutine at a time.
type Set struct {
	files   []*os.File
	signals chan os.Signal
}

// NewSet returns an empty set, which must be closed.
func NewSet() *Set {
	s := &Set{signals: make(chan os.Signal, 1)}
	signal.Notify(s.signals, unix.SIGIO)
	return s
}

// Open opens a file for reading, and takes a lease on it. The set owns the file.
func (s *Set) Open(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// Without an owner, the signal would go to the calling thread, and be lost once that has ended.
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETOWN, os.Getpid())
	if err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	}
	if err == nil {
		s.files = append(s.files, file)
		return file, nil
	}
	file.Close()
	if errors.Is(err, unix.EAGAIN) {
		return nil, fmt.Errorf("%s is open for writing", path)
	}
	return nil, fmt.Errorf("cannot take a lease on %s, which needs its owner or CAP_LEASE, and a filesystem that has leases: %w", path, err)
}

// Drop closes one of the set's files.
func (s *Set) Drop(file *os.File) {
	s.files = slices.DeleteFunc(s.files, func(other *os.File) bool { return other == file })
	release(file)
}

// release does not leave it to the close, since a child that is being started may share the descriptor.
func release(file *os.File) {
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // the kernel may have ended it
	file.Close()
}

// Signalled receives when a writer may be waiting. The signal may be for another set of this process.
func (s *Set) Signalled() <-chan os.Signal { return s.signals }

// Broken returns the path of a file that a writer has come to, or "".
func (s *Set) Broken() string {
	for _, file := range s.files {
		kind, err := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
		if err != nil || kind != unix.F_RDLCK {
			return file.Name()
		}
	}
	return ""
}

// Close gives up all leases, which lets the writers go on.
func (s *Set) Close() {
	for _, file := range s.files {
		release(file)
	}
	s.files = nil
	signal.Stop(s.signals)
}
