package filelist

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"unsafe"

	"shardfs/fs/internal/order/scratch"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A walk visits the files below a directory in one arrangement.
type walk struct {
	ctx         context.Context
	catalog     *Catalog
	arrangement Arrangement

	// onFile must not keep the name.
	onFile func(member index.Node, name string)

	// onDir, if set, is called before a directory's entries. The function that it returns is
	// called before each subdirectory, and after the last entry with isEnd set.
	onDir func(dir index.Node) func(isEnd bool)

	// These say, after a walk in the ImageFolder arrangement, whether others would differ from it.
	listingDiffers, sortsDiffer bool
}

// An entry is a line of a directory. It holds no pointer, so that a huge directory can be in scratch.
type entry struct {
	node      index.Node
	nameStart int64 // in the directory's names; it also gives the order of the listing
	nameLen   uint32
	isDir     bool
}

type directory struct {
	entries []entry
	names   []byte // each followed by a slash if it is a directory's
	frees   []func()
}

func (d *directory) name(e entry) string {
	return unsafe.String(&d.names[e.nameStart], e.nameLen)
}

// pathKey is how an entry's paths start: its name, and the slash after a directory's.
func (d *directory) pathKey(e entry) string {
	if e.isDir {
		e.nameLen++
	}
	return d.name(e)
}

func (d *directory) free() {
	for _, free := range d.frees {
		free()
	}
}

// run leaves out the files of root itself if skipTop is set and root has subdirectories.
func (w *walk) run(root index.Node, skipTop bool) error {
	if w.arrangement == Stored {
		return w.runStored()
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}
	d, err := w.read(root)
	defer d.free()
	if err != nil {
		return err
	}
	w.arrange(d)
	skipTop = skipTop && slices.ContainsFunc(d.entries, func(e entry) bool { return e.isDir })
	notify := func(bool) {}
	if w.onDir != nil {
		notify = w.onDir(root)
	}
	for _, e := range d.entries {
		if !e.isDir {
			if !skipTop {
				w.onFile(e.node, d.name(e))
			}
			continue
		}
		notify(false)
		if err := w.run(e.node, false); err != nil {
			return err
		}
	}
	notify(true)
	return nil
}

func (w *walk) runStored() error {
	x := w.catalog.cfg.Index
	for member := range x.Members() {
		p, err := x.Path(member)
		if err = cmp.Or(err, w.ctx.Err()); err != nil {
			return err
		}
		w.onFile(member, path.Base(p))
	}
	return nil
}

// read lists a directory twice, first to measure it. It leaves out symbolic links, which lead nowhere.
func (w *walk) read(dir index.Node) (*directory, error) {
	d := &directory{}
	cfg := &w.catalog.cfg
	list := func(visit func(name string, a view.Attr)) error {
		return cfg.Tree.List(dir, 0, func(name string, a view.Attr, _ uint64) bool {
			if a.Mode.IsDir() || a.Mode.IsRegular() {
				visit(name, a)
			}
			return true
		})
	}
	var count, nameBytes int
	err := list(func(name string, _ view.Attr) {
		count++
		nameBytes += len(name) + 1
	})
	if err != nil {
		return d, err
	}
	entries, freeEntries, err := scratch.Make[entry](cfg.ScratchDir, count)
	if err != nil {
		return d, err
	}
	d.frees = append(d.frees, freeEntries)
	names, freeNames, err := scratch.Make[byte](cfg.ScratchDir, nameBytes)
	if err != nil {
		return d, err
	}
	d.frees = append(d.frees, freeNames)

	d.entries = entries[:0]
	d.names = names[:0]
	return d, list(func(name string, a view.Attr) {
		d.entries = append(d.entries, entry{a.Node, int64(len(d.names)), uint32(len(name)), a.Mode.IsDir()})
		d.names = append(append(d.names, name...), '/')
	})
}

func (w *walk) arrange(d *directory) {
	filesFirst := func(a, b entry) int {
		switch {
		case a.isDir == b.isDir:
			return 0
		case b.isDir:
			return -1
		}
		return 1
	}
	byName := func(a, b entry) int { return strings.Compare(d.name(a), d.name(b)) }
	byPath := func(a, b entry) int { return strings.Compare(d.pathKey(a), d.pathKey(b)) }
	asListed := func(a, b entry) int { return cmp.Or(filesFirst(a, b), cmp.Compare(a.nameStart, b.nameStart)) }
	switch w.arrangement {
	case SortedPaths:
		slices.SortFunc(d.entries, byPath)
	case SortedNames:
		slices.SortFunc(d.entries, byName)
	case Listing:
		slices.SortFunc(d.entries, asListed)
	default:
		slices.SortFunc(d.entries, func(a, b entry) int { return cmp.Or(filesFirst(a, b), byName(a, b)) })
		w.listingDiffers = w.listingDiffers || !slices.IsSortedFunc(d.entries, asListed)
		isMixed := len(d.entries) > 0 && d.entries[0].isDir != d.entries[len(d.entries)-1].isDir
		w.sortsDiffer = w.sortsDiffer || isMixed || !slices.IsSortedFunc(d.entries, byPath)
	}
}
