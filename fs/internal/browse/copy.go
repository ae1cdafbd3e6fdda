package browse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/iofs"
	"shardfs/fs/internal/ondemand"
	"shardfs/fs/internal/view"
	"shardfs/index"
	"strings"
	"time"
)

// Copy writes one member's bytes. The member is <stem>/<path>, or else a path below files/. It scans no more than it must.
func Copy(ctx context.Context, cfg dataset.Config, member string, out io.Writer) error {
	roster, err := openRoster(ctx, cfg)
	if err != nil {
		return err
	}
	defer roster.Source.Close()
	c := copier{ctx: ctx, roster: roster, out: out}
	member = strings.TrimPrefix(path.Clean("/"+member), "/")
	for i, shard := range roster.Shards {
		within, hasStem := strings.CutPrefix(member, shard.Stem+"/")
		if !hasStem {
			continue
		}
		if isFound, err := c.copyFirst([]int{i}, within); isFound || err != nil {
			return err
		}
	}
	// Which member has a marked name in files/ depends on all the shards.
	if !hasMark(member) {
		if isFound, err := c.copyFirst(roster.All(), member); isFound || err != nil {
			return err
		}
	}
	return c.copyFromWhole(member)
}

func hasMark(memberPath string) bool { return strings.Contains(memberPath, "~") }

type copier struct {
	ctx    context.Context
	roster *dataset.Roster
	out    io.Writer
}

var errCopied = errors.New("the member has been copied")

// copyFirst copies the member with a path from the first of some shards that has one.
func (c copier) copyFirst(shards []int, memberPath string) (isFound bool, err error) {
	var stem string
	err = list(c.ctx, c.roster, shards, index.ListOptions{Match: memberPath}, func(in *dataset.Selection, m index.Listed) error {
		if m.Path != memberPath {
			return nil
		}
		// The rest of the shard could still replace a file outside samples, take a marked name, or
		// show that a compressed stream is damaged.
		if m.Early && m.IsVerbatim && m.Key != "" && !hasMark(memberPath) {
			return cmp.Or(in.CopyStored(c.ctx, c.out, m.Shard, m.Offset, m.Size), errCopied)
		}
		stem = in.Shards[m.Shard].Stem
		return index.ErrStopAfterScan
	})
	switch {
	case errors.Is(err, errCopied):
		return true, nil
	case errors.Is(err, index.ErrStopAfterScan):
		return true, c.copyFromShard(stem + "/" + memberPath)
	}
	return false, err
}

// copyFromShard takes a path below by-shard/.
func (c copier) copyFromShard(name string) error {
	d, err := ondemand.New(c.roster, time.Now(), nil)
	if err != nil {
		return err
	}
	defer d.Close()
	tree, err := view.NewOnDemand(view.Config{Shards: c.roster.Shards, Only: view.ByShard}, d, time.Now())
	if err != nil {
		return err
	}
	return c.copyFile(iofs.New(c.ctx, tree), name)
}

// copyFromWhole also follows symlinks to directories, and explains a member that is not there.
func (c copier) copyFromWhole(member string) error {
	whole, err := open(c.ctx, c.roster.Source, view.Files)
	if err != nil {
		return err
	}
	defer whole.Close()
	err = c.copyFile(whole.FS, cmp.Or(member, "."))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no member %q; give its path below files/ or by-shard/, which shardfs ls helps to find", member)
	}
	return err
}

func (c copier) copyFile(files fs.FS, name string) error {
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{c.out}, file, make([]byte, 1<<20))
	return err
}
