// Package source gives the cache one pinned version of each file, wherever it is stored. It
// picks the backend for a location, puts a remote one behind package retry, and joins files
// that are stored in parts. It caches nothing, and leaves all protocols to the backends.
//
// No error of this package holds a query, a password, a header or a server's
// own text: any of them may be a secret.
package source

import (
	"context"
	"io"
	"io/fs"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/file"
	"shardfs/cache/internal/backend/retry"
)

// Config says how to reach remote sources. It is not an alias, because it is public as
// cache.Access, and apidiff knows a type by the package that declares it.
type Config backend.Config

type (
	// Counters are what some sources have done so far.
	Counters = backend.Counters

	// An Outage lasts from a request that fails or stalls until the next answer.
	Outage = retry.Outage

	// A Scanner reads a file from front to back.
	Scanner = file.Scanner
)

var (
	// ErrChanged reports that a file is no longer what it was when it was opened.
	ErrChanged = backend.ErrChanged

	// ErrOutage reports that faults outlasted the patience of a read.
	ErrOutage = retry.ErrOutage
)

// WithoutRetries returns a context whose reads give up, with ErrOutage, as soon as one
// request fails or stalls.
func WithoutRetries(ctx context.Context) context.Context { return retry.WithoutRetries(ctx) }

// WithAnyVersion returns a context whose remote reads take any version that has the right size, as
// replicas with ETags of their own give. The caller must check the bytes, and must not cache them.
func WithAnyVersion(ctx context.Context) context.Context { return retry.WithAnyVersion(ctx) }

// A Source is one version of one file. It is safe for concurrent use.
type Source interface {
	Size() int64

	// Version changes whenever the content at the source's location may have.
	Version() string

	// Range reads the bytes from off up to end, and asks for none before the
	// first Read. A Read retries for as long as patience without progress.
	Range(ctx context.Context, off, end int64, patience time.Duration) io.ReadCloser

	// Seeks is false once a range has been seen to cost all the bytes before it.
	Seeks() bool

	// Outage returns the outage that the source is in, or nil.
	Outage() *Outage

	// OutageError returns the ErrOutage of a read that has waited since the given time. It
	// returns nil unless the source, or the latest request to its host, is failing.
	OutageError(since time.Time) error
}

// Local is what a file on a mounted filesystem can do besides being a Source.
// file.File describes the methods.
type Local interface {
	Read(p []byte, off int64, anyVersion bool) error
	ReadOrNotify(p []byte, off int64, anyVersion bool, notify func()) error
	ReadUncached(p []byte, off int64, anyVersion bool) error
	RangeOfAnyVersion(ctx context.Context, off, end int64) io.ReadCloser
	Warm(off, n int64) (wasCold bool)
	Expect(off, n int64)
	Drop(off, n int64)
	Scan() (Scanner, error)
}

// A File is an opened source, and what is known about it.
type File struct {
	Source
	Local       Local // nil unless the file is on a mounted filesystem
	Unversioned bool  // its store gives no version, so Version holds for this process alone
}

// Pin returns the version that Client.Open or Reopen has fixed. It is zero for any other file.
func (f File) Pin() Pin {
	switch s := f.Source.(type) {
	case localSource:
		return pinOf(s.Info())
	case *remoteSource:
		return s.pin
	}
	return Pin{}
}

// A Pin is the version that a source was opened at. The zero Pin is of one that was missing.
type Pin struct {
	There bool
	Size  int64

	Inode        uint64
	Mtime, Ctime int64

	ETag, Modified, Encoding, Version string
}

func pinOf(i backend.Info) Pin {
	return Pin{
		There: true, Size: i.Size, Inode: i.Inode, Mtime: i.Mtime, Ctime: i.Ctime,
		ETag: i.ETag, Modified: i.Modified, Encoding: i.Encoding,
	}
}

func (p Pin) info() backend.Info {
	return backend.Info{
		Size: p.Size, Inode: p.Inode, Mtime: p.Mtime, Ctime: p.Ctime,
		ETag: p.ETag, Modified: p.Modified, Encoding: p.Encoding,
	}
}

// notRemote gives a source the methods that matter only for remote ones.
type notRemote struct{}

func (notRemote) Seeks() bool                 { return true }
func (notRemote) Outage() *Outage             { return nil }
func (notRemote) OutageError(time.Time) error { return nil }

type localSource struct {
	notRemote
	*file.File
}

// Range has no use for patience: a filesystem waits out its faults in the kernel.
func (s localSource) Range(ctx context.Context, off, end int64, _ time.Duration) io.ReadCloser {
	return s.RangeOfThisVersion(ctx, off, end)
}

// Missing stands in for a file that could not be opened. Every read fails with fs.ErrNotExist.
func Missing() File { return File{Source: missing{}} }

type missing struct{ notRemote }

func (missing) Size() int64              { return 0 }
func (missing) Version() string          { return "" }
func (missing) Read([]byte) (int, error) { return 0, fs.ErrNotExist }

func (m missing) Range(context.Context, int64, int64, time.Duration) io.ReadCloser {
	return io.NopCloser(m)
}
