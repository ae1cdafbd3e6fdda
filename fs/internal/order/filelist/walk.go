package filelist

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"shardfs/fs/internal/listing"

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

// run leaves out the files of root itself if skipTop is set and root has subdirectories.
func (w *walk) run(root index.Node, skipTop bool) error {
	if w.arrangement == Stored {
		return w.runStored()
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}
	d := listing.New(w.catalog.cfg.ScratchDir)
	defer d.Close()
	if err := d.Read(w.catalog.cfg.Tree, root); err != nil {
		return err
	}
	// Symbolic links lead nowhere.
	d.Entries = slices.DeleteFunc(d.Entries, func(e listing.Entry) bool { return e.Mode.Type() == fs.ModeSymlink })
	w.arrange(d)
	skipTop = skipTop && slices.ContainsFunc(d.Entries, func(e listing.Entry) bool { return e.Mode.IsDir() })
	notify := func(bool) {}
	if w.onDir != nil {
		notify = w.onDir(root)
	}
	for _, e := range d.Entries {
		if !e.Mode.IsDir() {
			if !skipTop {
				w.onFile(e.Node, d.Name(e))
			}
			continue
		}
		notify(false)
		if err := w.run(e.Node, false); err != nil {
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
		err = cmp.Or(err, w.ctx.Err())
		if err != nil {
			return err
		}
		w.onFile(member, path.Base(p))
	}
	return nil
}

func (w *walk) arrange(d *listing.Listing) {
	filesFirst := func(a, b listing.Entry) int {
		switch {
		case a.Mode.IsDir() == b.Mode.IsDir():
			return 0
		case b.Mode.IsDir():
			return -1
		}
		return 1
	}
	byName := func(a, b listing.Entry) int { return strings.Compare(d.Name(a), d.Name(b)) }
	byPath := func(a, b listing.Entry) int { return strings.Compare(d.PathStart(a), d.PathStart(b)) }
	asListed := func(a, b listing.Entry) int { return cmp.Or(filesFirst(a, b), listing.CompareAsListed(a, b)) }
	switch w.arrangement {
	case SortedPaths:
		slices.SortFunc(d.Entries, byPath)
	case SortedNames:
		slices.SortFunc(d.Entries, byName)
	case Listing:
		slices.SortFunc(d.Entries, asListed)
	default:
		slices.SortFunc(d.Entries, func(a, b listing.Entry) int { return cmp.Or(filesFirst(a, b), byName(a, b)) })
		w.listingDiffers = w.listingDiffers || !slices.IsSortedFunc(d.Entries, asListed)
		isMixed := len(d.Entries) > 0 && d.Entries[0].Mode.IsDir() != d.Entries[len(d.Entries)-1].Mode.IsDir()
		w.sortsDiffer = w.sortsDiffer || isMixed || !slices.IsSortedFunc(d.Entries, byPath)
	}
}
