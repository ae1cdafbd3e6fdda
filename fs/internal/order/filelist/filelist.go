// Package filelist works out the lists of files that a loader's Dataset may be indexing: all the
// files below some directory, in some order, or those that a user has named. It knows nothing of shuffles.
package filelist

import (
	"context"
	"fmt"

	"shardfs/fs/internal/scratch"
	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A Tree is the part of view.Tree that lists are made from.
type Tree interface {
	List(dir index.Node, cursor uint64, yield func(name string, a view.Attr, cursor uint64) bool) error
	Lookup(dir index.Node, name string) (view.Attr, error)
	Path(dir index.Node) (string, error)
}

// Config says where a catalog looks for lists.
type Config struct {
	Index  *index.Index
	Shards int
	Tree   Tree

	// Views are the roots of the views that a loader may walk, the likeliest first.
	Views []index.Node

	// ScratchDir is for package scratch.
	ScratchDir string
}

// A Catalog finds the lists of one mount. It is for one goroutine.
type Catalog struct {
	cfg Config

	// firstMember has the number of each shard's first member, and at its end the number of all members.
	firstMember []int64

	given []*List
}

// New returns a catalog, which must be closed.
func New(cfg Config) *Catalog {
	c := &Catalog{cfg: cfg, firstMember: make([]int64, cfg.Shards+1)}
	for shard := range cfg.Shards {
		c.firstMember[shard+1] = c.firstMember[shard] + cfg.Index.Summary(shard).Files
	}
	return c
}

// Close frees the lists that users have given.
func (c *Catalog) Close() {
	for _, l := range c.given {
		l.free()
	}
}

// An Arrangement is a way in which a list's files are ordered.
type Arrangement uint8

// The arrangements.
const (
	// ImageFolder has a directory's files before its subdirectories, and sorts both by name.
	// The files of the top directory itself are in no class, and are left out.
	ImageFolder Arrangement = iota

	SortedPaths // as sorted() puts strings
	SortedNames // as sorted() puts pathlib's paths, which it compares name by name
	Listing     // as os.walk and glob give them: a directory's files and then its subdirectories, unsorted
	Stored      // as they lie in the shards
	Given       // by a user
)

// An ID names a list. It is of a fixed size, and means the same to every server of a mount.
type ID struct {
	Arrangement Arrangement
	Root        index.Node // 0 for Stored; for Given, the list's number
	Filter      Filter
}

// A List is files in an order. It is safe for concurrent use.
type List struct {
	name    string
	members []index.Node // 0 where a given list names a file that is not there
	numbers []uint32     // for each member of the dataset, its index in the list plus one
	catalog *Catalog
	isGiven bool
	frees   []func()
}

// Build returns a list of n files, which must be released.
func (c *Catalog) Build(ctx context.Context, id ID, n uint32) (*List, error) {
	if id.Arrangement == Given {
		if int(id.Root) >= len(c.given) || c.given[id.Root].Len() != int64(n) {
			return nil, fmt.Errorf("file list %d has changed", id.Root)
		}
		return c.given[id.Root], nil
	}
	l, err := c.newList(c.describe(id), int(n))
	if err != nil {
		return nil, err
	}
	var count int
	w := walk{ctx: ctx, catalog: c, arrangement: id.Arrangement}
	w.onFile = func(member index.Node, name string) {
		if !id.Filter.accepts(name) {
			return
		}
		if count < int(n) {
			l.set(count, member)
		}
		count++
	}
	err = w.run(id.Root, id.Arrangement == ImageFolder)
	if err == nil && count != int(n) {
		err = fmt.Errorf("%s has %d files, not %d", l.name, count, n)
	}
	if err != nil {
		l.free()
		return nil, err
	}
	return l, nil
}

func (c *Catalog) newList(name string, n int) (*List, error) {
	members, freeMembers, err := scratch.Make[index.Node](c.cfg.ScratchDir, n)
	if err != nil {
		return nil, err
	}
	numbers, freeNumbers, err := scratch.Make[uint32](c.cfg.ScratchDir, int(c.firstMember[c.cfg.Shards]))
	if err != nil {
		freeMembers()
		return nil, err
	}
	return &List{name: name, members: members, numbers: numbers, catalog: c, frees: []func(){freeMembers, freeNumbers}}, nil
}

func (c *Catalog) describe(id ID) string {
	files := id.Filter.String()
	if id.Arrangement == Stored {
		return "the " + files + " in the order of the shards"
	}
	path, _ := c.cfg.Tree.Path(id.Root) // the description can do without it
	where := "the mount point"
	if path != "" {
		where = path[1:] + "/"
	}
	how := "sorted"
	if id.Arrangement == Listing {
		how = "as they are listed"
	}
	return fmt.Sprintf("the %s in %s, %s", files, where, how)
}

// slot returns where the list keeps a member's index, or nil if the node is no member.
func (l *List) slot(member index.Node) *uint32 {
	if member < index.MinNode || member.IsShardFile() {
		return nil
	}
	return &l.numbers[l.catalog.firstMember[member.Shard()]+member.Ordinal()]
}

// set gives a member that is in the list twice the lower of its indexes.
func (l *List) set(i int, member index.Node) {
	l.members[i] = member
	if slot := l.slot(member); slot != nil && *slot == 0 {
		*slot = uint32(i + 1)
	}
}

// String describes the list to a user.
func (l *List) String() string { return l.name }

// Len returns the number of files.
func (l *List) Len() int64 { return int64(len(l.members)) }

// Member returns the file at an index, or 0 if the mount has no such file.
func (l *List) Member(i int64) index.Node { return l.members[i] }

// Number returns the index of a member.
func (l *List) Number(member index.Node) (i int64, ok bool) {
	slot := l.slot(member)
	if slot == nil || *slot == 0 {
		return 0, false
	}
	return int64(*slot) - 1, true
}

// Release says that the list is no longer used.
func (l *List) Release() {
	if !l.isGiven {
		l.free()
	}
}

func (l *List) free() {
	for _, free := range l.frees {
		free()
	}
}
