package index

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"unsafe"

	"shardfs/index/internal/build"
	"shardfs/index/internal/file"
	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/portable"
	"shardfs/index/internal/source"
)

// A Shard is one archive to be indexed.
type Shard struct {
	Name string // its path below the directory that all the shards share
	Stem string // what marks its members where names repeat
	Size int64  // or Unwritten

	// Location says where the shard is, and Version changes whenever its bytes
	// may have. A cached section is reused only while both are the same.
	Location string
	Version  string

	// Remote says that reading the shard is costly. Only its size is then compared with
	// a portable index until members are read, and a scan is announced, shared between
	// processes and resumed after an interruption.
	Remote bool

	// Outer is the name of the tar that a nested shard lies in, from byte Offset on.
	// Location is then that tar's, a slash and a path within it.
	Outer  string
	Offset int64

	// These are set if the shard's file has been joined from parts. FirstPart is the file
	// name of the first. NextPart is that of the one which would follow the last. The error
	// for a shard that is cut short says that this part may be missing.
	FirstPart, NextPart string
}

// Unwritten is the Size of a shard that is still being written. Config.Open then
// waits until the size is known, and returns a Reader that has a method Size.
const Unwritten = source.Unwritten

// A Decoder yields the content of a compressed shard. After io.EOF, Map returns
// bytes that the index keeps for it and does not look into.
type Decoder interface {
	io.ReadCloser
	Map() []byte
}

// A Reader reads one shard. If it has a method Forget, that is called before a shard
// that seems damaged is read again, and should drop what is cached of the shard.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// Config says what to index, and what may be reused.
type Config struct {
	Shards []Shard // must not change for as long as the index is open

	// Open opens Shards[i]. Its reads must fail once the shard has changed. It
	// is called for as long as the index is open, to repair damage.
	Open func(ctx context.Context, i int) (Reader, error)

	// Decode, if set, returns a decoder for the size bytes of r, or nil if they are
	// not compressed.
	Decode func(ctx context.Context, r io.ReaderAt, size int64) (Decoder, error)

	// LastDot ends a key at the last dot of a file name, and not at the first.
	LastDot bool

	// Labels says how samples are sorted into classes.
	Labels Labels

	// Judge, if set, returns an error if what was found in Shards[i] shows it to be damaged.
	Judge func(i int, found Summary) error

	// Skip, if set, is called for each damaged shard, which is then left out of the
	// index. A shard that cannot be read is still an error.
	Skip func(i int, damage error)

	// CacheDir holds the cached indexes. If it is empty or cannot be written,
	// the index is kept in memory.
	CacheDir string

	// Portable, if set, stands in for a scan of the shards that it describes.
	// It must stay open for as long as the index.
	//
	// Deprecated: Use Listings.
	Portable *Portable

	// Listings, if set, returns the portable indexes that may replace a scan of Shards[i], the
	// one to prefer first. They must stay open for as long as the index. Portable is then ignored.
	Listings func(i int) []Listing

	// Checksums makes the scan read all data, so that Export can be called.
	// Portable then replaces no scan, and serves only to find cut shards.
	Checksums bool

	// Parts, if set, are all the parts of the shards, in order. Open then scans nothing, and fails if
	// one was written with another Job or other Stamps.
	Parts []Part

	// ForExtraction says that only Index.Extract is going to be shown. A link to nothing is then never
	// damage, and a cached index that is too old for Extract is not reused.
	ForExtraction bool

	// Log, if set, takes warnings and notices.
	Log *slog.Logger

	// Progress, if set, is told the bytes scanned so far and in all.
	Progress func(done, total int64)
}

// Labels says how samples are sorted into classes.
type Labels struct {
	// Source is cls, json:FIELD, shard, dir, regex:EXPR or map:NAME. If it is empty
	// it means cls, except that a portable index of format version 1, which holds no
	// labels, is used as it is.
	Source string

	// Main lists, without dots, the extensions of the member that stands for a
	// sample. It is DefaultMain if empty.
	Main []string

	// Map gives the labels of a map source, by key or path. MapVersion changes
	// whenever they do.
	Map        func() (map[string]string, error)
	MapVersion uint64

	// Names, if set, returns the names of the numbered labels in a shard, or nil if those are to
	// stay numbers. It is given the shard's Name, or its Outer if it has one. A number that has
	// no name in the list is an error. NamesVersion changes whenever the lists do.
	Names        func(shard string) []string
	NamesVersion uint64
}

// DefaultMain returns the extensions of common images.
func DefaultMain() []string { return labels.DefaultMain() }

// CheckLabelSource returns an error unless text can be Labels.Source.
func CheckLabelSource(text string) error { return labels.CheckSource(text) }

// asSourceShards converts a slice without a copy. The conversion of one shard proves that the layouts are the same.
func asSourceShards(shards []Shard) []source.Shard {
	return unsafe.Slice((*source.Shard)(unsafe.SliceData(shards)), len(shards))
}

// buildConfig returns the settings that an index needs for as long as it is open.
func (cfg Config) buildConfig() build.Config {
	open, decode := cfg.Open, cfg.Decode
	set := source.Set{
		Shards: asSourceShards(cfg.Shards),
		Open:   func(ctx context.Context, i int) (source.Reader, error) { return open(ctx, i) },
	}
	if decode != nil {
		set.Decode = func(ctx context.Context, r io.ReaderAt, size int64) (source.Decoder, error) {
			return decode(ctx, r, size)
		}
	}
	return build.Config{
		Set:       set,
		KeyDot:    names.KeyDot(cfg.LastDot),
		Labels:    labels.Config{Settings: labels.Settings(cfg.Labels)},
		Checksums: cfg.Checksums,
		CacheDir:  cfg.CacheDir,
		Log:       cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)),
	}
}

// buildOptions returns the settings that matter only until the index is open.
func (cfg Config) buildOptions() build.Options {
	opts := build.Options{Listings: cfg.listings(), Skip: cfg.Skip, Progress: cfg.Progress, ForExtraction: cfg.ForExtraction}
	for _, part := range cfg.Parts {
		opts.Parts = append(opts.Parts, build.Part(part))
	}
	if cfg.Judge != nil {
		opts.Judge = func(i int, found file.Summary) error { return cfg.Judge(i, Summary(found)) }
	}
	return opts
}

func (cfg Config) listings() func(i int) []portable.Listing {
	if cfg.Listings == nil {
		return cfg.listingsOfPortable()
	}
	return func(i int) (converted []portable.Listing) {
		for _, l := range cfg.Listings(i) {
			converted = append(converted, portable.Listing{Index: l.Index.index, Name: l.Name, Replaced: l.Replaced})
		}
		return converted
	}
}
