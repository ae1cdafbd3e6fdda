// Package erofs writes the data views of a tree as an EROFS image. The image holds only
// metadata: each file points at its bytes in an untouched tar, so the kernel can serve it with
// no daemon. The package does not mount an image, and does not watch the tars.
package erofs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"

	"golang.org/x/sync/errgroup"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// Config describes an image.
type Config struct {
	Tree  *view.Tree
	Index *index.Index

	// Shards says where each shard of the index lies, and DeviceSizes how large those files are.
	Shards      []Place
	DeviceSizes []int64

	Settings

	// ScratchDir is for package scratch.
	ScratchDir string
}

// A Place is the start of a shard.
type Place struct {
	Device int
	Offset int64
}

// Settings are all that an image depends on besides its index.
type Settings struct {
	// Views are the directories of the tree's root that the image has. With none, it has the whole tree.
	Views []string

	UID, GID uint32
	Umask    fs.FileMode

	// OnlyUser, if set, is the one user who may enter the root.
	OnlyUser *uint32
}

// ErrUnfit is wrapped by the errors that say why EROFS cannot show a dataset.
var ErrUnfit = errors.New("the kernel cannot serve it")

// An image is one that is being written.
type image struct {
	Config
	out output

	metadataAt  int64
	firstMember []int64 // the number of each shard's first member, and then that of all members

	// spare has the writers of directories that are not at work.
	spare chan *dirWriter
}

func (m *image) nidAt(offset int64) uint64 { return uint64(offset-m.metadataAt) / nidUnit }

// rootAt is not the start of the metadata area, since programs take inode number 0 for none.
func (m *image) rootAt() int64 { return m.metadataAt + blockSize }

func (m *image) memberAt(shard int, ordinal int64) int64 {
	return m.rootAt() + blockSize + (m.firstMember[shard]+ordinal)*memberSlotSize
}

// write returns the size of the image. It leaves the bytes before the superblock alone, and may not write the last ones.
func write(ctx context.Context, file io.WriterAt, cfg Config) (size int64, err error) {
	m := &image{Config: cfg, firstMember: make([]int64, len(cfg.Shards)+1)}
	for shard := range cfg.Shards {
		m.firstMember[shard+1] = m.firstMember[shard] + cfg.Index.Summary(shard).Files
	}
	m.metadataAt = blocksFor(superblockAt+superblockSize+int64(len(cfg.DeviceSizes))*deviceSlotSize) * blockSize
	m.out.file = file
	m.out.extend(m.memberAt(len(cfg.Shards), 0))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.writeMembers(ctx) })
	group.Go(func() error { return m.writeDirectories(ctx, min(runtime.GOMAXPROCS(0)+1, 16)) })
	if err := group.Wait(); err != nil {
		return 0, err
	}
	size = m.out.end.Load()
	s := superblock{m.nidAt(m.rootAt()), m.firstMember[len(cfg.Shards)], size, m.metadataAt, cfg.DeviceSizes}
	_, err = file.WriteAt(s.encode(), superblockAt)
	return size, err
}

func (m *image) writeMembers(ctx context.Context) error {
	targets := segment{out: &m.out}
	slots := make([]byte, 0, segmentSize)
	at := m.memberAt(0, 0)
	flush := func() error {
		_, err := m.out.file.WriteAt(slots, at)
		at += int64(len(slots))
		clear(slots)
		slots = slots[:0]
		return errors.Join(err, ctx.Err())
	}
	for member := range m.Index.Members() {
		n, err := m.memberInode(member, &targets)
		if err == nil && len(slots)+memberSlotSize > cap(slots) {
			err = flush()
		}
		if err != nil {
			return err
		}
		slots = slots[:len(slots)+memberSlotSize]
		n.encode(slots[len(slots)-memberSlotSize:])
	}
	targets.flush()
	return errors.Join(flush(), targets.err)
}

func (m *image) newInode(mode fs.FileMode, modTime int64) inode {
	if mode.Type() != fs.ModeSymlink {
		mode &^= m.Umask
	}
	return inode{mode: mode, modTime: modTime, uid: m.UID, gid: m.GID, links: 1}
}

// memberInode puts the target of a symbolic link into a segment.
func (m *image) memberInode(member index.Node, targets *segment) (inode, error) {
	a, err := m.Tree.Stat(member)
	if err != nil {
		return inode{}, err
	}
	n := m.newInode(a.Mode, a.ModTime)
	n.links = a.Links
	n.size = a.Size
	if a.Mode.Type() == fs.ModeSymlink {
		target, err := m.Tree.Readlink(member)
		n.size = int64(len(target))
		n.dataAt = targets.reserve(max(blocksFor(n.size), 1) * blockSize)
		targets.put([]byte(target), n.dataAt)
		return n, err
	}
	offset, isVerbatim, err := m.Index.Locate(member)
	if err != nil || n.size == 0 {
		return n, err
	}
	place := m.Shards[member.Shard()]
	n.layout = inOneChunk
	n.device = place.Device
	n.dataAt = place.Offset + offset
	switch {
	case !isVerbatim || n.dataAt%blockSize != 0:
		return n, m.unfit(member, "is sparse")
	case n.size > maxMemberSize || n.dataAt+n.size > maxDeviceSize:
		return n, m.unfit(member, "is larger than 1 TiB, or lies past the first 2 TiB of its file")
	}
	return n, nil
}

func (m *image) unfit(member index.Node, why string) error {
	path, _ := m.Index.Path(member) // the message can do without it
	return fmt.Errorf("%w: member %q %s", ErrUnfit, path, why)
}
