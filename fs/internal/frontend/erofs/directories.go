package erofs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"shardfs/fs/internal/listing"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// sharedDepth is how deep a directory may lie and still be handed to another writer. Deeper ones
// are often too small for that to pay.
const sharedDepth = 2

// A dirWriter writes directories, each with all below it. It is for one goroutine at a time.
type dirWriter struct {
	*image
	ctx      context.Context
	segment  segment
	listings []*listing.Listing // one for each depth
	encoded  []byte
}

func (m *image) writeDirectories(ctx context.Context, writers int) error {
	root, err := m.Tree.Stat(view.Root)
	if err != nil {
		return err
	}
	m.spare = make(chan *dirWriter, writers)
	for range writers {
		m.spare <- &dirWriter{image: m, ctx: ctx, segment: segment{out: &m.out}}
	}
	first := <-m.spare
	_, err = first.write(listing.Entry{Node: view.Root, Mode: root.Mode, ModTime: root.ModTime}, m.nidAt(m.rootAt()), 0)
	m.spare <- first
	close(m.spare)
	for w := range m.spare {
		w.segment.flush()
		if err == nil {
			err = w.segment.err
		}
		for _, l := range w.listings {
			l.Close()
		}
	}
	return err
}

// write returns the directory's nid. Its place is reserved before its subdirectories are
// written, since they name it, and is filled afterwards, since it names them.
func (w *dirWriter) write(dir listing.Entry, parentNID uint64, depth int) (nid uint64, err error) {
	l, err := w.read(dir.Node, depth)
	if err != nil {
		return 0, err
	}
	n := w.newInode(dir.Mode, dir.ModTime)
	n.size = sizeOf(l)
	tail := n.size % blockSize
	if tail > 0 && inodeSize+tail <= blockSize {
		n.layout = tailInline
	} else {
		tail = 0
	}
	if n.size > tail {
		n.dataAt = w.segment.reserve(blocksFor(n.size-tail) * blockSize)
	}
	at := w.rootAt()
	if depth > 0 {
		at = w.segment.reserve(inodeSize + tail)
	} else if w.OnlyUser != nil {
		n.uid = *w.OnlyUser
		n.mode = fs.ModeDir | 0o500
	}
	if err := w.replaceNodesByNIDs(l, w.nidAt(at), parentNID, depth); err != nil {
		return 0, err
	}
	w.put(l, n, at)
	return w.nidAt(at), w.segment.err
}

// read returns a directory's entries as EROFS has them: with "." and "..", and sorted by name.
func (w *dirWriter) read(dir index.Node, depth int) (*listing.Listing, error) {
	for len(w.listings) <= depth {
		w.listings = append(w.listings, listing.New(w.ScratchDir))
	}
	l := w.listings[depth]
	dot := view.Attr{Attr: index.Attr{Mode: fs.ModeDir}}
	if err := l.Read(w.Tree, dir); err != nil {
		return nil, err
	}
	if depth == 0 && w.Views != nil {
		l.Entries = slices.DeleteFunc(l.Entries, func(e listing.Entry) bool { return !slices.Contains(w.Views, l.Name(e)) })
	}
	if err := errors.Join(l.Add(".", dot), l.Add("..", dot), w.ctx.Err()); err != nil {
		return nil, err
	}
	for _, e := range l.Entries {
		if name := l.Name(e); len(name) > maxNameLen {
			path, _ := w.Tree.Path(dir) // the message can do without it
			return nil, fmt.Errorf("%w: the name %.60q... in %q is longer than %d bytes", ErrUnfit, name, path+"/", maxNameLen)
		}
	}
	slices.SortFunc(l.Entries, func(a, b listing.Entry) int { return strings.Compare(l.Name(a), l.Name(b)) })
	return l, nil
}

// nextBlock returns how many of some entries fit into one block, and how many of its bytes they take.
func nextBlock(l *listing.Listing, entries []listing.Entry) (count, used int) {
	for _, e := range entries {
		size := direntSize + len(l.Name(e))
		if used+size > blockSize {
			break
		}
		count++
		used += size
	}
	return count, used
}

func sizeOf(l *listing.Listing) (size int64) {
	for entries := l.Entries; len(entries) > 0; {
		count, used := nextBlock(l, entries)
		entries = entries[count:]
		size = blocksFor(size)*blockSize + int64(used)
	}
	return size
}

// replaceNodesByNIDs writes the subdirectories, which is how they get their nids.
func (w *dirWriter) replaceNodesByNIDs(l *listing.Listing, own, parent uint64, depth int) (err error) {
	var others *errgroup.Group
	if depth < sharedDepth {
		others = new(errgroup.Group)
		defer func() {
			if othersErr := others.Wait(); err == nil {
				err = othersErr
			}
		}()
	}
	for i := range l.Entries {
		e := &l.Entries[i]
		switch {
		case l.Name(*e) == ".":
			e.Node = index.Node(own)
		case l.Name(*e) == "..":
			e.Node = index.Node(parent)
		case !e.Mode.IsDir():
			e.Node = index.Node(w.nidAt(w.memberAt(e.Node.Shard(), e.Node.Ordinal())))
		case others != nil && w.handOver(others, e, own, depth+1):
		default:
			if err := w.writeEntry(e, own, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *dirWriter) writeEntry(dir *listing.Entry, parent uint64, depth int) error {
	nid, err := w.write(*dir, parent, depth)
	dir.Node = index.Node(nid)
	return err
}

// handOver has a spare writer write a directory. It reports false if none is spare.
func (m *image) handOver(group *errgroup.Group, dir *listing.Entry, parent uint64, depth int) bool {
	select {
	case w := <-m.spare:
		group.Go(func() error {
			defer func() { m.spare <- w }()
			return w.writeEntry(dir, parent, depth)
		})
		return true
	default:
		return false
	}
}

// put writes a directory's blocks, and then its inode.
func (w *dirWriter) put(l *listing.Listing, n inode, inodeAt int64) {
	var head [blockSize]byte
	headSize := inodeSize
	blocks := w.encoded[:0]
	at := n.dataAt
	for entries := l.Entries; len(entries) > 0; {
		count, used := nextBlock(l, entries)
		if count == len(entries) && n.layout == tailInline {
			appendBlock(head[:inodeSize], l, entries)
			headSize += used
			break
		}
		blocks = append(appendBlock(blocks, l, entries[:count]), make([]byte, blockSize-used)...)
		entries = entries[count:]
		if len(blocks) >= segmentSize {
			w.segment.put(blocks, at)
			at += int64(len(blocks))
			blocks = blocks[:0]
		}
	}
	if len(blocks) > 0 {
		w.segment.put(blocks, at)
	}
	n.encode(head[:])
	w.encoded = append(blocks[:0], head[:headSize]...)
	w.segment.put(w.encoded, inodeAt)
}

func appendBlock(b []byte, l *listing.Listing, entries []listing.Entry) []byte {
	nameAt := len(entries) * direntSize
	for _, e := range entries {
		b = appendDirent(b, uint64(e.Node), nameAt, e.Mode)
		nameAt += len(l.Name(e))
	}
	for _, e := range entries {
		b = append(b, l.Name(e)...)
	}
	return b
}
