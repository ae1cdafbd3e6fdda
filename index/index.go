// Package index knows what is where: it scans shards, gives every member its
// names, stores the result and looks things up in it. It reads shards through
// readers that it is handed and opens none itself. docs/index-format.md
// describes what it stores.
//
// This package only declares the API. The work is done below internal/, where
// build makes an index file, tree looks things up in it and reader reads members.
package index

import (
	"context"
	"errors"
	"os"

	"shardfs/index/internal/build"
	"shardfs/index/internal/file"
	"shardfs/index/internal/reader"
	"shardfs/index/internal/repair"
	"shardfs/index/internal/subset"
	"shardfs/index/internal/tree"
	"shardfs/index/internal/warning"
)

// An Index describes a fixed list of shards. It is safe for concurrent use.
type Index struct {
	cfg      build.Config
	borrowed int
	trees    *repair.Index
	reader   *reader.Reader
}

// Open returns the index of cfg.Shards. It scans only the shards for which
// neither a portable index nor a cached one has a current section.
func Open(ctx context.Context, cfg Config) (*Index, error) {
	settings := cfg.buildConfig()
	built, err := build.Open(ctx, settings, cfg.buildOptions())
	if err != nil {
		return nil, err
	}
	if len(built.Kept) < len(settings.Shards) {
		settings.Set = settings.Subset(built.Kept)
	}
	return newIndex(settings, built), nil
}

// OpenShard is Open for a single shard. The result has only the trees of ShardRoot and SamplesRoot, and no
// classes. A scan is kept in the cache directory, where Open finds it too.
func OpenShard(ctx context.Context, cfg Config) (*Index, error) {
	if len(cfg.Shards) != 1 {
		return nil, errors.New("OpenShard takes one shard")
	}
	settings := cfg.buildConfig()
	singles, err := build.NewSingles(ctx, settings, cfg.buildOptions())
	if err != nil {
		return nil, err
	}
	defer singles.Close()
	f, err := singles.Open(ctx, 0, nil)
	if err != nil {
		return nil, err
	}
	return newIndex(settings, build.Result{File: f}), nil
}

func newIndex(cfg build.Config, built build.Result) *Index {
	rebuild := func(damaged *file.File) (*file.File, error) { return build.Repair(context.Background(), cfg, damaged) }
	trees := repair.New(built.File, !built.IsPortable, rebuild, cfg.Log)
	return &Index{cfg: cfg, borrowed: built.Borrowed, trees: trees, reader: reader.New(trees, cfg.Shards)}
}

// Close releases the index. No other call may be under way or follow.
func (x *Index) Close() { x.trees.Close() }

// query returns what op finds in the index. If op meets damage, it runs again after a repair.
func query[T any](x *Index, op func(*tree.Tree) T) (result T, err error) {
	err = x.trees.Do(func(t *tree.Tree) { result = op(t) })
	return result, err
}

// A Handle and its file let another process open the very same index, whatever has
// become of the file's name since.
type Handle struct {
	Path, CopyPath string
	Size           int

	// Catalog is passed on because the one in the file may have been damaged since it was read.
	Catalog []byte

	// Subset is empty unless the index is of one. A repair needs it.
	Subset []byte
}

// Handle returns what Reopen needs. The file belongs to the index, and the caller must not close it.
func (x *Index) Handle() (Handle, *os.File) {
	h, fd := x.trees.File().Handle()
	return Handle{Path: h.Path, CopyPath: h.CopyPath, Size: h.Size, Catalog: h.Catalog, Subset: x.cfg.Selection.Encode()}, fd
}

// Reopen takes the Config of the shards that the index is of, and leaves fd open. A
// part of the file that is gone or damaged is repaired when it is needed.
func Reopen(cfg Config, h Handle, fd *os.File) (*Index, error) {
	f, err := file.Reopen(file.Handle{Path: h.Path, CopyPath: h.CopyPath, Size: h.Size, Catalog: h.Catalog}, fd)
	if err != nil {
		return nil, err
	}
	settings := cfg.buildConfig()
	settings.Labels.DirDepth = int(f.Classes.DirDepth)
	settings.Selection, err = subset.Decode(h.Subset)
	if err != nil {
		f.Close()
		return nil, err
	}
	return newIndex(settings, build.Result{File: f}), nil
}

// A Summary is what the index knows of a shard as a whole.
type Summary struct {
	Files   int64
	Samples int64
	Bytes   int64 // in its files

	// Digest covers the names, sizes and order of its files and nothing else.
	Digest uint64

	// Unfinished is set if a shard lacks a proper end marker, and so may be cut.
	// It is always set for a TFRecord file, which has no marker, and never in a Total.
	Unfinished bool
}

// Summary describes shard i.
func (x *Index) Summary(i int) Summary { return Summary(x.trees.File().Shards[i].Summary()) }

// Total describes all shards together. Its digest covers their names as well.
func (x *Index) Total() Summary { return Summary(x.trees.File().Total) }

// Borrowed returns how many shards needed no scan because of a portable index.
func (x *Index) Borrowed() int { return x.borrowed }

// InSamples returns how many members belong to a sample, and their bytes.
func (x *Index) InSamples() (members, bytes int64, err error) {
	err = x.trees.Do(func(t *tree.Tree) { members, bytes = t.InSamples() })
	return members, bytes, err
}

// Streamed returns how many samples a streaming reader yields from shard i. That
// is more than it has if their members lie apart, and fewer if they are links.
func (x *Index) Streamed(i int) (int64, error) {
	return query(x, func(t *tree.Tree) int64 { return t.StreamedSamples(i) })
}

// WidsSamples returns how many samples the wids library finds in shard i. It returns -1
// if wids cannot read the shard, or would lose or mix up some of its files.
func (x *Index) WidsSamples(i int) (int64, error) {
	return query(x, func(t *tree.Tree) int64 { return t.WidsSamples(i) })
}

// NotForWids returns the shards that wids cannot read, unless one of the Warnings says so already.
func (x *Index) NotForWids() []int { return x.trees.File().NotForWids() }

// Warnings returns one message for each kind of oddity that the shards have.
func (x *Index) Warnings() []string { return x.trees.File().AllWarnings().Messages(isAboutShards) }

// EndWarnings returns those of the Warnings that say that members may be missing.
func (x *Index) EndWarnings() []string {
	return x.trees.File().AllWarnings().Messages(warning.Kind.MayLoseMembers)
}

func isAboutShards(kind warning.Kind) bool { return !kind.IsAboutClasses() }

// An Oddity is one of the Warnings in its parts.
type Oddity struct {
	Evidence, Consequence string
	IsRepeat              bool // of keys
}

// Oddities returns the Warnings in their parts.
func (x *Index) Oddities() (all []Oddity) {
	for _, w := range x.trees.File().AllWarnings().Warnings(isAboutShards) {
		isRepeat := w.Kind == warning.MemberRepeats || w.Kind == warning.KeyRepeats
		all = append(all, Oddity{w.Evidence, w.Consequence, isRepeat})
	}
	return all
}
