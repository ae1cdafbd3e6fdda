package index

import (
	"io/fs"
	"iter"
	"strings"

	"shardfs/index/internal/tree"
)

// A Node is a file or directory in one of the index's trees. Its value depends
// only on the shards, so it serves as an inode number: it is below 2^52, and at
// least MinNode. A member is the same node in every tree.
type Node uint64

// IsShardFile reports whether n came from ShardFile.
func (n Node) IsShardFile() bool { return tree.Node(n).IsShardFile() }

// Shard returns the number of a member's shard.
func (n Node) Shard() int { return tree.Node(n).Shard() }

// InShard returns the node that is in shard i what n is in its own shard.
func (n Node) InShard(i int) Node { return Node(tree.Node(n).InShard(i)) }

// Ordinal returns a member's number in its shard. It is the inverse of Index.Member.
func (n Node) Ordinal() int64 { return int64(tree.Node(n).Number()) }

// MinNode is the lowest Node; callers may number their own below it.
const MinNode = Node(tree.MinNode)

// FilesRoot is the root of all shards extracted into one directory.
func FilesRoot() Node { return Node(tree.FilesRoot()) }

// ShardRoot is the root of shard i extracted on its own.
func ShardRoot(i int) Node { return Node(tree.ShardRoot(i)) }

// SamplesRoot is the root of shard i with a directory for each sample.
func SamplesRoot(i int) Node { return Node(tree.SamplesRoot(i)) }

// ClassesRoot is the root of the tree that has a directory for each label.
func ClassesRoot() Node { return Node(tree.ClassesRoot()) }

// ShardFile is shard i as it is stored.
func ShardFile(i int) Node { return Node(tree.ShardFile(i)) }

// Attr describes a node. The zero Attr stands for no node.
type Attr struct {
	Node     Node
	Mode     fs.FileMode
	Size     int64
	ModTime  int64 // in nanoseconds since 1970
	InSample bool  // a member that the samples trees show
	InClass  bool  // a member that the classes tree shows
}

func (a *Attr) set(from tree.Attr) {
	a.Node = Node(from.Node)
	a.Mode = from.Mode
	a.Size = from.Size
	a.ModTime = from.ModTime
	a.InSample = from.InSample
	a.InClass = from.InClass
}

// Stat describes a node.
func (x *Index) Stat(n Node) (a Attr, err error) {
	err = x.trees.Do(func(t *tree.Tree) { a.set(t.Stat(tree.Node(n))) })
	return a, err
}

// Lookup finds a name in a directory. It returns the zero Attr if there is none.
func (x *Index) Lookup(dir Node, name string) (a Attr, err error) {
	err = x.trees.Do(func(t *tree.Tree) { a.set(t.Lookup(tree.Node(dir), name)) })
	return a, err
}

// An Entry is one line of a listing.
type Entry struct {
	Name string
	Attr

	// Cursor resumes the listing after this entry. It is above 0 and below 2^52.
	Cursor uint64
}

// List calls yield for the entries of a directory, in shard order and then
// member order, until it returns false. It starts after the entry with the
// given cursor, or at the beginning for 0. A cursor that belongs to no entry of
// the directory gives no entries.
func (x *Index) List(dir Node, cursor uint64, yield func(Entry) bool) error {
	return x.list((*tree.Tree).List, dir, cursor, yield)
}

// A lister is the List method of a tree.
type lister func(t *tree.Tree, dir tree.Node, cursor uint64, emit tree.EmitFunc)

func (x *Index) list(list lister, dir Node, cursor uint64, yield func(Entry) bool) error {
	emit := func(name string, a tree.Attr, next uint64) bool {
		cursor = next // a listing that runs again after a repair goes on from here
		entry := Entry{Name: strings.Clone(name), Cursor: next}
		entry.set(a)
		return yield(entry)
	}
	return x.trees.Do(func(t *tree.Tree) { list(t, tree.Node(dir), cursor, emit) })
}

// Parent returns the directory that holds a directory and its name there, or 0
// for a root.
func (x *Index) Parent(dir Node) (parent Node, name string, err error) {
	var found tree.Node
	err = x.trees.Do(func(t *tree.Tree) { found, name = t.Parent(tree.Node(dir)) })
	return Node(found), name, err
}

// Readlink returns the target of a node whose mode is that of a symlink.
func (x *Index) Readlink(n Node) (string, error) {
	return query(x, func(t *tree.Tree) string {
		s, row := t.Member(tree.Node(n))
		return strings.Clone(s.LinkTarget(row))
	})
}

// Members yields every member, in shard order and then member order.
func (x *Index) Members() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for shard := range x.cfg.Shards {
			for number := range uint64(x.Summary(shard).Files) {
				if !yield(Node(tree.MemberNode(shard, number))) {
					return
				}
			}
		}
	}
}

// Member returns the nth member of a shard, if it has that many.
func (x *Index) Member(shard int, n int64) (Node, bool) {
	if shard < 0 || shard >= len(x.cfg.Shards) || n < 0 || n >= x.Summary(shard).Files {
		return 0, false
	}
	return Node(tree.MemberNode(shard, uint64(n))), true
}
