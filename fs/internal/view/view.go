// Package view arranges an index as the tree that a mount shows. It owns the
// top of the tree and its virtual files; below a view's root it asks the index.
// It holds no shard data, and knows nothing of FUSE.
package view

import (
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"sync"
	"time"

	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/ondemand"
	"shardfs/fs/internal/order/epochs"
	"shardfs/fs/internal/split"
	"shardfs/index"
)

// The names of the views.
const (
	Files   = "files"
	ByShard = "by-shard"
	Samples = "samples"
	Classes = "classes"
	Splits  = "splits"
	Shards  = "shards"

	// Extracted shows only when it is mounted alone.
	Extracted = "tree"
)

// Names lists the views in the order that the root shows them.
func Names() []string { return []string{Samples, Files, ByShard, Classes, Splits, Shards, Extracted} }

// Root is the node of the mount point.
const Root index.Node = 1

// Attr describes a node. The zero Attr stands for no node.
type Attr struct {
	index.Attr
	Links uint32

	// Live is set on a file whose content differs from one open to the next.
	// Its size means nothing: call Live.
	Live bool
}

// Config is what a tree is made of.
type Config struct {
	Index  *index.Index
	Shards []index.Shard
	Splits []string // of each shard

	// ClassSplits are those of splits/, which there is only if they are set.
	ClassSplits []*split.Split

	// Extracted is set if that view is the one to show.
	Extracted *index.Extracted

	Cache Cache

	// OnRead, if set, is told when a thread starts on a member or a shard. It must not block.
	OnRead func(thread int, n index.Node)

	Epochs  *epochs.Epochs // nil if there are to be no plans
	Kept    *keep.Store    // holds the nodes below epochs/ across a restart
	Classes bool           // whether there is a classes view
	Only    string         // the view to show at the root, or "" for all
	Stats   func() []byte  // the content of stats.json; nil if there is to be none
}

// A Tree is the files and directories of a mount. It is safe for concurrent use. Only the
// nodes below epochs/ change after New, and only they take a lock.
type Tree struct {
	cfg     Config
	data    dataTree
	members members
	modTime int64

	onDemand *ondemand.Dataset // nil unless the tree is from NewOnDemand

	// own holds the nodes that are not the index's, by number. There are about
	// as many as there are directories of shards.
	own []*ownNode

	// root is the node that shows as Root. It is another if only one view is shown.
	root index.Node

	// above says where each own node, and each root of the index but those of shards, is listed.
	above      map[index.Node]entry
	shardViews []*shardView

	splitDirs []*split.Split // one for each name of a split

	// These are set if there are plans. planDirs has the directories that hold seeds, with the
	// number that epochs.Epochs has for their samples.
	planDirs    map[index.Node]uint8
	numberedDir index.Node

	planNodes *planNodes
}

// A dataTree has the directories and files below the roots of the views.
type dataTree interface {
	Stat(n index.Node) (index.Attr, error)
	Lookup(dir index.Node, name string) (index.Attr, error)
	List(dir index.Node, cursor uint64, yield func(index.Entry) bool) error
	Parent(dir index.Node) (parent index.Node, name string, err error)
	Readlink(n index.Node) (string, error)
}

// members reads and counts the members of the shards, as index.Index does.
type members interface {
	Read(n index.Node, p []byte, off int64, read index.ReadFunc) (int, error)
	Members() iter.Seq[index.Node]
	Total() index.Summary
}

type entry struct {
	dir  index.Node
	name string
}

// New returns the tree of a dataset.
func New(cfg Config) (*Tree, error) {
	files, err := cfg.Index.Stat(index.FilesRoot())
	if err != nil {
		return nil, err
	}
	t := emptyTree(cfg, cfg.Index, cfg.Index, files.ModTime)
	t.link(Root, "sizes.json", t.add(&ownNode{content: sync.OnceValues(t.sizes)}))
	if cfg.Stats != nil {
		t.link(Root, "stats.json", t.add(&ownNode{live: true}))
	}
	t.link(Root, Samples, t.addPaths(stemOf, index.SamplesRoot))
	t.link(Root, Files, index.FilesRoot())
	t.link(Root, ByShard, t.addPaths(stemOf, index.ShardRoot))
	if cfg.Classes {
		t.link(Root, Classes, index.ClassesRoot())
	}
	if cfg.ClassSplits != nil {
		t.addSplits()
	}
	if !cfg.Index.IsSubset() {
		t.link(Root, Shards, t.addShards())
	}
	if cfg.Extracted != nil {
		t.data = cfg.Extracted
		t.link(Root, Extracted, cfg.Extracted.Root())
	}
	if cfg.Epochs != nil {
		t.addEpochs()
	}
	return t, t.chooseRoot()
}

// NewOnDemand returns the tree of shards that are scanned as they are entered. It has only the views
// that show each shard apart. Its methods may return an *ondemand.Pending. Of cfg, it uses only Shards, Only and Stats.
func NewOnDemand(cfg Config, d *ondemand.Dataset, modTime time.Time) (*Tree, error) {
	cfg.Cache = d.Cache()
	t := emptyTree(cfg, d, d, modTime.UnixNano())
	t.onDemand = d
	t.link(Root, "stats.json", t.add(&ownNode{live: true}))
	t.link(Root, Samples, t.addPaths(stemOf, index.SamplesRoot))
	t.link(Root, ByShard, t.addPaths(stemOf, index.ShardRoot))
	t.link(Root, Shards, t.addPaths(nameOf, index.ShardFile))
	return t, t.chooseRoot()
}

func stemOf(s index.Shard) string { return s.Stem }
func nameOf(s index.Shard) string { return s.Name }

// emptyTree returns a tree with an empty root.
func emptyTree(cfg Config, data dataTree, members members, modTime int64) *Tree {
	t := &Tree{
		cfg: cfg, data: data, members: members, modTime: modTime, own: make([]*ownNode, Root), above: map[index.Node]entry{},
		planNodes: newPlanNodes(cfg.Kept),
	}
	t.root = t.add(&ownNode{})
	return t
}

func (t *Tree) chooseRoot() error {
	if t.cfg.Only == "" {
		return nil
	}
	t.root = t.own[Root].children[t.cfg.Only]
	if t.root == 0 || !slices.Contains(Names(), t.cfg.Only) {
		return fmt.Errorf("there is no view %q", t.cfg.Only)
	}
	return nil
}

// resolve returns the node that n stands for, and its ownNode if it has one.
func (t *Tree) resolve(n index.Node) (index.Node, *ownNode) {
	if n == Root {
		n = t.root
	}
	if n < index.MinNode {
		return n, t.own[n]
	}
	return n, nil
}

// withLinks counts the paths to a member, so that du counts its bytes once. A
// directory has one link, which tells find that the count means nothing.
func (t *Tree) withLinks(a index.Attr) Attr {
	switch {
	case t.cfg.Extracted != nil && a.Node != 0 && !a.Mode.IsDir():
		return Attr{Attr: a, Links: t.cfg.Extracted.Links(a.Node)}
	case t.cfg.Only != "" || a.Mode.IsDir() || a.Node.IsShardFile():
		return Attr{Attr: a, Links: 1}
	case t.onDemand != nil && a.InSample:
		return Attr{Attr: a, Links: 2}
	case t.onDemand != nil:
		return Attr{Attr: a, Links: 1}
	case a.InClass && t.cfg.Classes && t.cfg.ClassSplits != nil:
		return Attr{Attr: a, Links: 5}
	case a.InClass && (t.cfg.Classes || t.cfg.ClassSplits != nil):
		return Attr{Attr: a, Links: 4}
	case a.InSample:
		return Attr{Attr: a, Links: 3}
	default:
		return Attr{Attr: a, Links: 2}
	}
}

// Stat describes a node.
func (t *Tree) Stat(n index.Node) (Attr, error) {
	if n >= firstPlanNode {
		return t.statPlanNode(n)
	}
	if isSplitNode(n) {
		return t.statSplitNode(n)
	}
	actual, own := t.resolve(n)
	if own == nil {
		a, err := t.data.Stat(actual)
		a.Node = n
		return t.withLinks(a), err
	}
	a := Attr{Attr: index.Attr{Node: n, Mode: 0o444, ModTime: t.modTime}, Links: 1, Live: own.live}
	if own.content != nil {
		content, err := own.content()
		a.Size = int64(len(content))
		return a, err
	}
	if !a.Live {
		a.Mode = fs.ModeDir | 0o555
	}
	return a, nil
}

// Lookup finds a name in a directory. It returns the zero Attr if there is none.
// The caller passes each node that it gets to Forget when it is done with it.
func (t *Tree) Lookup(dir index.Node, name string) (Attr, error) {
	dir, own := t.resolve(dir)
	_, holdsSeeds := t.planDirs[dir]
	switch {
	case own != nil && own.child(name) != 0:
		return t.Stat(own.child(name))
	case dir >= firstPlanNode || holdsSeeds:
		return t.lookupInEpochs(dir, name)
	case isSplitNode(dir):
		return t.lookupInSplit(dir, name)
	case dir == t.numberedDir:
		return t.lookupNumbered(name)
	case own == nil:
		a, err := t.data.Lookup(dir, name)
		return t.withLinks(a), err
	}
	return Attr{}, nil
}

// List calls yield for the entries of a directory after the one with the given
// cursor, or for all if it is 0, until yield returns false.
func (t *Tree) List(dir index.Node, cursor uint64, yield func(name string, a Attr, cursor uint64) bool) error {
	dir, own := t.resolve(dir)
	if dir >= firstPlanNode {
		return nil
	}
	if isSplitNode(dir) {
		return t.listSplit(dir, cursor, yield)
	}
	if own == nil {
		return t.data.List(dir, cursor, func(e index.Entry) bool { return yield(e.Name, t.withLinks(e.Attr), e.Cursor) })
	}
	for ; cursor < uint64(len(own.listed)); cursor++ {
		child := own.listed[cursor]
		a, err := t.statForListing(child)
		if err != nil || !yield(t.nameIn(own, child), a, cursor+1) {
			return err
		}
	}
	return nil
}

// statForListing shows a shard as empty rather than ask its store for the size. A front end looks empty files up.
func (t *Tree) statForListing(n index.Node) (Attr, error) {
	if t.onDemand != nil && n.IsShardFile() {
		return Attr{Attr: index.Attr{Node: n, Mode: 0o444}}, nil
	}
	return t.Stat(n)
}

// Parent returns the directory that holds a directory, and its name there.
func (t *Tree) Parent(dir index.Node) (parent index.Node, name string, err error) {
	if dir >= firstPlanNode {
		node, err := t.planNodes.get(dir)
		if err != nil {
			return 0, "", err
		}
		return node.Dir, node.entry().name, nil
	}
	e, known := t.entryOf(dir)
	if !known && isSplitNode(dir) {
		e, err = t.parentInSplit(dir)
	} else if !known && dir != Root {
		e.dir, e.name, err = t.data.Parent(dir)
	}
	if dir == Root || e.dir == t.root {
		e.dir = Root
	}
	return e.dir, e.name, err
}

// Path returns a directory's path from the mount point, with a slash before
// each name.
func (t *Tree) Path(dir index.Node) (path string, err error) {
	for dir != Root && err == nil {
		var name string
		dir, name, err = t.Parent(dir)
		path = "/" + name + path
	}
	return path, err
}

// Readlink returns a symlink's target.
func (t *Tree) Readlink(n index.Node) (string, error) { return t.data.Readlink(n) }

// Members yields every member, in the order of the shards' bytes.
func (t *Tree) Members() iter.Seq[index.Node] { return t.members.Members() }

// Live returns the live file, and its JSON as of now.
func (t *Tree) Live() (Attr, []byte) {
	a, _ := t.Stat(t.own[Root].children["stats.json"]) // an own node without content cannot fail
	return a, t.cfg.Stats()
}

// Names lists a directory that the tree itself holds, such as the root of all views. It returns nil for any other.
func (t *Tree) Names(dir index.Node) (names []string) {
	if _, own := t.resolve(dir); own != nil {
		for _, child := range own.listed {
			names = append(names, t.nameIn(own, child))
		}
	}
	return names
}

// RepeatingViews returns the roots of the views that each show all samples, unless one view is mounted alone.
func (t *Tree) RepeatingViews() []index.Node {
	if t.cfg.Only != "" || t.onDemand != nil {
		return nil
	}
	views := t.own[Root].children
	return []index.Node{views[Samples], views[Files], views[ByShard]}
}

// Only returns Config.Only.
func (t *Tree) Only() string { return t.cfg.Only }

// Total sums the summaries of all shards.
func (t *Tree) Total() index.Summary { return t.members.Total() }

// PendingFor returns what a call about a node has to wait for, after such a call has returned an *ondemand.Pending.
func (t *Tree) PendingFor(n index.Node) *ondemand.Pending {
	n, _ = t.resolve(n)
	return t.onDemand.PendingFor(n)
}
