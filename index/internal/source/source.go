// Package source describes the shards that an index is made from, and how to open them. It
// reads nothing itself: the caller of package index supplies the readers and the decoders.
package source

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

// Shard is index.Shard, which documents the fields.
type Shard struct {
	Name, Stem          string
	Size                int64
	Location, Version   string
	Remote              bool
	Outer               string
	Offset              int64
	FirstPart, NextPart string
}

// Unwritten is the Size of a shard that is still being written.
const Unwritten = -1

// FileName returns the name of the file that holds the shard.
func (s *Shard) FileName() string { return cmp.Or(s.Outer, s.Name) }

// BaseDir returns the directory that the shard's name is relative to, with a slash at its end.
func (s *Shard) BaseDir() string {
	outerAt := strings.Index(s.Location, "/"+s.Outer+"/")
	if s.Outer != "" && outerAt >= 0 {
		return s.Location[:outerAt+1]
	}
	return strings.TrimSuffix(s.Location, s.Name)
}

// VersionHash changes whenever the shard moves or its bytes may have changed.
func (s *Shard) VersionHash() uint64 { return xxh3.HashString(s.Location + "\x00" + s.Version) }

// Reader is index.Reader.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// Decoder is index.Decoder.
type Decoder interface {
	io.ReadCloser
	Map() []byte
}

// A Set is a list of shards with the means to read them. The fields are those of index.Config.
type Set struct {
	Shards []Shard
	Open   func(ctx context.Context, i int) (Reader, error)
	Decode func(ctx context.Context, r io.ReaderAt, size int64) (Decoder, error)
}

// Subset returns a copy that has only the shards with the given numbers.
func (s Set) Subset(numbers []int) Set {
	shards := make([]Shard, len(numbers))
	for i, number := range numbers {
		shards[i] = s.Shards[number]
	}
	openInWhole := s.Open
	open := func(ctx context.Context, i int) (Reader, error) { return openInWhole(ctx, numbers[i]) }
	return Set{shards, open, s.Decode}
}

// ForEach runs work for the shards in parallel, and stops at the first error. There are
// more workers than cores, because a scan of large members mostly waits for the disk.
func (s Set) ForEach(ctx context.Context, work func(ctx context.Context, i int) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(min(4*runtime.GOMAXPROCS(0), 32))
	for i := 0; i < len(s.Shards) && inner.Err() == nil; i++ {
		group.Go(func() error { return work(inner, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Progress adds up the bytes that parallel scans have read.
type Progress struct {
	Report func(done, total int64) // may be nil

	done, total atomic.Int64
}

// Expect adds to the bytes that are to be read.
func (p *Progress) Expect(bytes int64) { p.total.Add(bytes) }

// Advance adds to the bytes that have been read.
func (p *Progress) Advance(bytes int64) {
	done := p.done.Add(bytes)
	if p.Report != nil {
		p.Report(done, p.total.Load())
	}
}
