package index

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"

	"shardfs/index/internal/file"
	"shardfs/index/internal/portable"
	"shardfs/index/internal/store"
	"shardfs/index/internal/tree"
)

// A Portable is an index that travels with its shards. It says nothing of where
// they are, and has a checksum for every member.
type Portable struct{ index *portable.Index }

// A Listing is a portable index that may describe a shard.
type Listing struct {
	Index *Portable

	// Name is what the index calls the shard, or the tar that it is nested in.
	Name string

	// Replaced says that the index is being written anew. It then replaces no
	// scan, and only shows shards that have been cut or changed.
	Replaced bool
}

// OpenPortable maps a portable index.
func OpenPortable(path string) (*Portable, error) { return newPortable(file.Open(path)) }

// FetchPortable maps a portable index that is not on this machine. It reads
// content only if cacheDir has no copy of that version.
func FetchPortable(location, version string, content io.Reader, cacheDir string, log *slog.Logger) (*Portable, error) {
	return newPortable(store.New(cacheDir, log).Fetch(location, version, content))
}

// A RangeFunc reads the bytes of a remote file from off up to end.
type RangeFunc = func(ctx context.Context, off, end int64) io.ReadCloser

// FetchPortableOnDemand is like FetchPortable, but fetches each shard's part of the index only when OpenShard or
// List needs it, and keeps none. isTransfer says that the error is one of read.
func FetchPortableOnDemand(
	ctx context.Context, location, version string, size int64, read RangeFunc, cacheDir string, log *slog.Logger,
) (p *Portable, isTransfer bool, err error) {
	p, err = newPortable(store.New(cacheDir, log).FetchCatalog(ctx, location, version, size, read))
	_, isTransfer = errors.AsType[file.FetchError](err)
	return p, isTransfer, err
}

func newPortable(f *file.File, err error) (*Portable, error) {
	if err != nil {
		return nil, err
	}
	index, err := portable.New(f)
	if err != nil {
		return nil, err
	}
	return &Portable{index}, nil
}

// Close releases the index.
func (p *Portable) Close() { p.index.File.Close() }

// Check reads all of the index, and returns the first damage in it.
func (p *Portable) Check() error { return p.index.File.Check() }

// Names lists the files that the index describes: its shards, or the tars that
// they are nested in.
func (p *Portable) Names() []string { return p.index.Names() }

// Nested lists the shards that the index describes inside an outer tar.
func (p *Portable) Nested(outer string) []string { return p.index.Nested(outer) }

// Lists reports whether name is among the Names.
func (p *Portable) Lists(name string) bool {
	_, ok := p.index.FirstIn(name)
	return ok
}

// FirstPart returns the Shard.FirstPart of one of the Names.
func (p *Portable) FirstPart(name string) string {
	row, ok := p.index.FirstIn(name)
	if !ok {
		return ""
	}
	return p.index.File.Shards[row].FirstPart
}

// Describes reports whether r is the file that the index has under a name, by its ends and
// the start of its first member. That tells apart datasets whose shards are named alike.
func (p *Portable) Describes(name string, r io.ReaderAt) bool { return p.index.Describes(name, r) }

// Export writes a portable index to path, whole or not at all. The index must
// have been opened with Checksums. The same shards give the same bytes.
func (x *Index) Export(path string) error {
	if !x.cfg.Checksums {
		return errors.New("the index has no checksums")
	}
	return portable.Write(path, func(out io.WriterAt) error {
		writeErr, damage := query(x, func(t *tree.Tree) error { return t.Export(io.NewOffsetWriter(out, 0)) })
		return cmp.Or(damage, writeErr)
	})
}
