package cache

import (
	"context"
	"io"

	"shardfs/cache/internal/blockstore"
)

// A Scanner reads one shard. The prefetcher does not see its reads.
type Scanner interface {
	io.ReaderAt
	io.Closer
}

// Scan opens a span of file i for one pass from front to back. Offsets count from the span's
// start. A remote file is streamed once, and the tiers keep what they have room for. A gap of
// 2 MiB or more between reads is not fetched.
//
// The scanner also has a method Forget(), which drops what the tiers hold of the span.
func (f *Files) Scan(ctx context.Context, i int, span Span) (Scanner, error) {
	if err := f.checkOpened(i); err != nil {
		return nil, err
	}
	part := span.in(f.whole(i))
	if f.Remote(i) {
		remote := f.tiers.store.Scan(ctx, part)
		return spanScanner{io.NewSectionReader(remote, part.Off, part.Size), remote, remote.Forget}, nil
	}
	local, err := f.files[i].Local.Scan()
	if err != nil {
		return nil, err
	}
	return spanScanner{io.NewSectionReader(local, part.Off, part.Size), local, func() {}}, nil
}

type spanScanner struct {
	io.ReaderAt
	io.Closer
	forget func()
}

func (s spanScanner) Forget() { s.forget() }

// Skim opens file i for a few small reads that lie far apart. It fetches no more than those.
func (f *Files) Skim(ctx context.Context, i int) (Scanner, error) {
	if err := f.checkOpened(i); err != nil {
		return nil, err
	}
	if !f.Remote(i) {
		return f.Scan(ctx, i, Span{End: f.Size(i)})
	}
	return skimmer{f.tiers.store.Scan(ctx, f.whole(i))}, nil
}

type skimmer struct{ scanner *blockstore.Scanner }

func (s skimmer) ReadAt(p []byte, off int64) (int, error) { return s.scanner.SkimAt(p, off) }
func (s skimmer) Close() error                            { return s.scanner.Close() }
