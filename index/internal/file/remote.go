package file

import (
	"context"
	"encoding/binary"
	"io"
	"os"
	"strings"
)

// This file opens a remote index without downloading it. Its parts are fetched into a sparse file.

// A RangeFunc reads the bytes of a remote index from off up to end.
type RangeFunc func(ctx context.Context, off, end int64) io.ReadCloser

// firstFetch covers the catalog of a few hundred shards.
const firstFetch = 64 << 10

// A FetchError is a transfer that has failed, and says nothing of the index.
type FetchError struct{ error }

func (e FetchError) Unwrap() error { return e.error }

// LoadRemote fetches the catalog of a remote index into an empty file, which the caller may close afterwards.
func LoadRemote(ctx context.Context, sparse *os.File, origin Origin, size int64, read RangeFunc) (*File, error) {
	if size < int64(footerSize) {
		return nil, errNotIndex
	}
	fetchedFrom := max(size-firstFetch, 0)
	if err := fetchInto(ctx, sparse, read, fetchedFrom, size); err != nil {
		return nil, err
	}
	footer := make([]byte, footerSize)
	footerAt := size - int64(footerSize)
	if _, err := sparse.ReadAt(footer, footerAt); err != nil {
		return nil, err
	}
	catalogSize := binary.LittleEndian.Uint64(footer)
	if !strings.HasSuffix(string(footer), Magic) || catalogSize > uint64(footerAt) {
		return nil, errNotIndex
	}
	if err := fetchInto(ctx, sparse, read, footerAt-int64(catalogSize), fetchedFrom); err != nil {
		return nil, err
	}
	f, err := Load(sparse, origin)
	if err == nil {
		f.remote = read
	}
	return f, err
}

func fetchInto(ctx context.Context, sparse *os.File, read RangeFunc, off, end int64) error {
	if off >= end {
		return nil
	}
	body := read(ctx, off, end)
	defer body.Close()
	if _, err := io.CopyN(io.NewOffsetWriter(sparse, off), body, end-off); err != nil {
		return FetchError{err}
	}
	return nil
}

// IsWhole is false for a file from LoadRemote, whose blobs read as damaged until they are fetched.
func (f *File) IsWhole() bool { return f.remote == nil }

// Fetch makes a blob readable.
func (f *File) Fetch(ctx context.Context, b Blob) error {
	if f.IsWhole() || f.CheckBlob(b) == nil {
		return nil
	}
	return fetchInto(ctx, f.fd, f.remote, int64(b.Offset), int64(b.Offset+b.Size))
}
