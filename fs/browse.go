package fs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	iofs "io/fs"
	"log/slog"
	"strconv"

	"shardfs/fs/internal/browse"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/jsontext"
	"shardfs/index"
)

// A Dataset is the tree of a mount as an io/fs.FS, without stats.json and epochs/. It needs no FUSE and no
// privilege, and is safe for concurrent use. Its files also implement io.Seeker and io.ReaderAt.
type Dataset struct{ whole *browse.Whole }

// Open indexes the shards as a mount does. ctx is for this call only. Without cfg.Log, warnings go to slog.Default.
func Open(ctx context.Context, cfg Config) (*Dataset, error) {
	whole, err := browse.Open(ctx, cfg.withLog())
	if err != nil {
		return nil, err
	}
	return &Dataset{whole: whole}, nil
}

func (c Config) withLog() dataset.Config {
	c.Log = cmp.Or(c.Log, slog.Default())
	return dataset.Config(c)
}

// Open implements io/fs.FS.
func (d *Dataset) Open(name string) (iofs.File, error) { return d.whole.Open(name) }

// Stat implements io/fs.StatFS.
func (d *Dataset) Stat(name string) (iofs.FileInfo, error) { return d.whole.Stat(name) }

// Lstat implements io/fs.ReadLinkFS.
func (d *Dataset) Lstat(name string) (iofs.FileInfo, error) { return d.whole.Lstat(name) }

// ReadLink implements io/fs.ReadLinkFS.
func (d *Dataset) ReadLink(name string) (string, error) { return d.whole.ReadLink(name) }

// Close ends the calls that are under way. Later ones, also those of open files, fail with io/fs.ErrClosed.
func (d *Dataset) Close() error {
	d.whole.Close()
	return nil
}

// A Member is a file in a shard.
type Member struct {
	Shard string // the shard's name

	// Path is below the shard's directory in by-shard/. Key is empty for a file outside samples. Label is
	// empty if the sample has none, or if none was asked for.
	Path, Key, Label string

	// Offset is where the data starts in the decoded shard, or -1 for a symlink that leads to no file.
	Offset, Size int64
}

// MarshalJSON writes null for what a member lacks, and spells bytes that are not UTF-8 as sizes.json does.
func (m Member) MarshalJSON() ([]byte, error) {
	textOrNull := func(text string) []byte {
		if text == "" {
			return []byte("null")
		}
		return jsontext.AppendString(nil, text)
	}
	offset := "null"
	if m.Offset >= 0 {
		offset = strconv.FormatInt(m.Offset, 10)
	}
	return fmt.Appendf(nil, `{"shard":%s,"path":%s,"key":%s,"offset":%s,"size":%d,"label":%s}`,
		textOrNull(m.Shard), textOrNull(m.Path), textOrNull(m.Key), offset, m.Size, textOrNull(m.Label)), nil
}

// List calls yield for the members of the shards in order, until that fails. It uses an index where
// there is one, and otherwise yields members as it scans.
func List(ctx context.Context, cfg Config, opts index.ListOptions, yield func(Member) error) error {
	return browse.List(ctx, cfg.withLog(), opts, func(shard string, m index.Listed) error {
		return yield(Member{Shard: shard, Path: m.Path, Key: m.Key, Label: m.Label, Offset: m.Offset, Size: m.Size})
	})
}

// CopyMember writes the bytes of one member, and scans no further than it must. The member
// is a path below by-shard/, or else below files/.
func CopyMember(ctx context.Context, cfg Config, member string, out io.Writer) error {
	return browse.Copy(ctx, cfg.withLog(), member, out)
}
