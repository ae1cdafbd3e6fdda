// Package listing holds all entries of one directory, so that they can be sorted. A huge
// directory is kept in scratch, outside the daemon's memory bound.
package listing

import (
	"cmp"
	"io/fs"
	"unsafe"

	"shardfs/fs/internal/scratch"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A Tree is the part of view.Tree that a listing is read from.
type Tree interface {
	List(dir index.Node, cursor uint64, yield func(name string, a view.Attr, cursor uint64) bool) error
}

// An Entry is a line of a directory. It holds no pointer, so that it can be in scratch.
type Entry struct {
	Node    index.Node
	ModTime int64
	Mode    fs.FileMode

	nameLen   uint32
	nameStart int64
}

// CompareAsListed gives the order in which entries were added.
func CompareAsListed(a, b Entry) int { return cmp.Compare(a.nameStart, b.nameStart) }

// A Listing can be used for one directory after another, and must be closed.
type Listing struct {
	Entries []Entry

	scratchDir             string
	names                  []byte // each followed by a slash
	freeEntries, freeNames func()
	err                    error
	add                    func(string, view.Attr, uint64) bool // it is made once, since a closure allocates
}

// New returns an empty listing. scratchDir is for package scratch.
func New(scratchDir string) *Listing {
	l := &Listing{scratchDir: scratchDir, freeEntries: func() {}, freeNames: func() {}}
	l.add = func(name string, a view.Attr, _ uint64) bool {
		l.err = l.Add(name, a)
		return l.err == nil
	}
	return l
}

// Read replaces the entries with those of a directory.
func (l *Listing) Read(tree Tree, dir index.Node) error {
	l.Entries = l.Entries[:0]
	l.names = l.names[:0]
	l.err = nil
	if err := tree.List(dir, 0, l.add); err != nil {
		return err
	}
	return l.err
}

// Add appends an entry.
func (l *Listing) Add(name string, a view.Attr) error {
	if err := grow(&l.Entries, &l.freeEntries, 1, l.scratchDir); err != nil {
		return err
	}
	if err := grow(&l.names, &l.freeNames, len(name)+1, l.scratchDir); err != nil {
		return err
	}
	l.Entries = append(l.Entries, Entry{a.Node, a.ModTime, a.Mode, uint32(len(name)), int64(len(l.names))})
	l.names = append(append(l.names, name...), '/')
	return nil
}

// grow makes room for more values in an array.
func grow[T any](array *[]T, free *func(), more int, scratchDir string) error {
	if len(*array)+more <= cap(*array) {
		return nil
	}
	larger, freeLarger, err := scratch.Make[T](scratchDir, 2*(len(*array)+more))
	if err != nil {
		return err
	}
	*array = larger[:copy(larger, *array)]
	(*free)()
	*free = freeLarger
	return nil
}

// Name returns an entry's name. It is valid until the listing changes.
func (l *Listing) Name(e Entry) string { return unsafe.String(&l.names[e.nameStart], e.nameLen) }

// PathStart returns how the paths of an entry start: its name, and a slash if it is a directory.
func (l *Listing) PathStart(e Entry) string {
	if e.Mode.IsDir() {
		e.nameLen++
	}
	return l.Name(e)
}

// Close frees the listing.
func (l *Listing) Close() {
	l.freeEntries()
	l.freeNames()
}
