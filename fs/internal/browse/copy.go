package browse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/iofs"
	"shardfs/fs/internal/ondemand"
	"shardfs/fs/internal/shardset"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// Copy writes one member's bytes. The member is <stem>/<path>, or else a path below files/. It scans no more than it must.
func Copy(ctx context.Context, cfg dataset.Config, member string, out io.Writer) error {
	roster, err := openRoster(ctx, cfg)
	if err != nil {
		return err
	}
	defer roster.Source.Close()
	shards, err := ondemand.New(roster, time.Now(), nil)
	if err != nil {
		return err
	}
	defer shards.Close()
	shards.AllowDanglingLinks()
	tree, err := view.NewOnDemand(view.Config{Shards: roster.Shards, Only: view.ByShard}, shards, time.Now())
	if err != nil {
		return err
	}
	c := copier{ctx: ctx, roster: roster, byShard: iofs.New(ctx, tree), out: out}
	err = c.copy(strings.TrimPrefix(path.Clean("/"+member), "/"))
	if errors.Is(err, errNoMember) {
		return fmt.Errorf("there is no member %q; give its path below files/ or by-shard/, which shardfs ls helps to find", member)
	}
	return err
}

type copier struct {
	ctx     context.Context
	roster  *dataset.Roster
	byShard fs.FS
	out     io.Writer
}

var (
	errNoMember = errors.New("there is no such member")
	errStop     = errors.New("the search is over")
	errCopied   = errors.New("the member has been copied")
)

func hasMark(memberPath string) bool { return strings.Contains(memberPath, "~") }

func (c copier) copy(member string) error {
	i := slices.IndexFunc(c.roster.Shards, func(s index.Shard) bool { return strings.HasPrefix(member, s.Stem+"/") })
	if i >= 0 {
		err := c.copyWithStem(i, member)
		// A tar may hold a directory that is named as it is. Otherwise a mistake must not cost a scan of all shards.
		stem := c.roster.Shards[i].Stem
		if !errors.Is(err, errNoMember) || !exists(c.byShard, stem+"/"+stem) {
			return err
		}
	}
	// Which member has a marked name in files/ depends on all the shards.
	if !hasMark(member) {
		stem, err := c.findOrCopy(c.roster.All(), member)
		switch {
		case errors.Is(err, errCopied):
			return nil
		case err != nil:
			return err
		case stem != "":
			return c.copyFile(c.byShard, stem+"/"+member)
		}
	}
	return c.copyFromWhole(member)
}

func exists(files fs.FS, name string) bool {
	_, err := fs.Stat(files, name)
	return err == nil
}

func (c copier) copyWithStem(shard int, member string) error {
	_, err := c.findOrCopy([]int{shard}, strings.TrimPrefix(member, c.roster.Shards[shard].Stem+"/"))
	if errors.Is(err, errCopied) {
		return nil
	}
	if err != nil {
		return err
	}
	return c.copyFile(c.byShard, member)
}

// identityOf returns a member's key, or its path if it is clearly in no sample. In files/, only
// the first shard that has that shows it without a mark.
func (c copier) identityOf(memberPath string) string {
	dir, name := path.Split(memberPath)
	dot := strings.IndexByte(name, '.')
	if c.roster.Source.Config.LastDot {
		dot = strings.LastIndexByte(name, '.')
	}
	if dot < 0 || shardset.HasHiddenPart(memberPath) {
		return memberPath
	}
	return dir + name[:dot]
}

// findOrCopy returns the stem of the first of some shards that has a member's identity, or "". If it meets the
// member itself during a scan, and the rest of the shard cannot matter, it copies it and returns errCopied.
func (c copier) findOrCopy(shards []int, memberPath string) (stem string, err error) {
	identity := c.identityOf(memberPath)
	isInSample := identity != memberPath
	err = list(c.ctx, c.roster, shards, index.ListOptions{Match: identity}, func(in *dataset.Selection, m index.Listed) error {
		if cmp.Or(m.Key, m.Path) != identity || (m.Key != "") != isInSample {
			return nil
		}
		stem = cmp.Or(stem, in.Shards[m.Shard].Stem)
		// The rest of the shard could still replace a file outside samples, take a marked name, or
		// show that a compressed stream is damaged.
		switch {
		case stem != in.Shards[m.Shard].Stem:
			return errStop
		case !m.Early || !m.IsVerbatim || !isInSample || hasMark(memberPath):
			return index.ErrStopAfterScan
		case m.Path == memberPath:
			return cmp.Or(in.CopyStored(c.ctx, c.out, m.Shard, m.Offset, m.Size), errCopied)
		}
		return nil
	})
	if errors.Is(err, index.ErrStopAfterScan) || errors.Is(err, errStop) {
		err = nil
	}
	return stem, err
}

// copyFromWhole also follows symlinks to directories.
func (c copier) copyFromWhole(member string) error {
	whole, err := open(c.ctx, c.roster.Source, view.Files)
	if err != nil {
		return err
	}
	defer whole.Close()
	return c.copyFile(whole.FS, cmp.Or(member, "."))
}

func (c copier) copyFile(files fs.FS, name string) error {
	file, err := files.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return errNoMember
	}
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{c.out}, file, make([]byte, 1<<20))
	return err
}
