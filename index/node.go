package index

import (
	"io/fs"
)

// A Node is a file or directory in one of the index's trees. Its value depends
// only on the shards, so it serves as an inode number: it is below 2^52, and at
// least MinNode. A member is the same node in every tree.
//
//	| kind: 4 bits | shard: 20 bits | row in the shard's section: 28 bits |
type Node uint64

// MinNode is the lowest Node; callers may number their own below it.
const MinNode Node = 1 << (shardBits + numberBits)

const (
	shardBits  = 20
	numberBits = 28

	maxShards  = 1 << shardBits
	maxMembers = 1 << numberBits // of one shard, and likewise its directories
)

type nodeKind uint64

const (
	memberNode     nodeKind = 1 + iota
	shardDirNode            // a directory of one shard
	samplesDirNode          // the same, showing the samples in it
	sampleNode              // the directory of one sample; the row is its head
	filesDirNode            // a merged directory; the row is its first part
	classesNode             // the directory of classes
	classNode               // the directory of one
	storedNode              // a shard itself, as a file
)

func makeNode(kind nodeKind, shard int, number uint64) Node {
	return Node(kind)*MinNode | Node(shard)<<numberBits | Node(number)
}

func (n Node) kind() nodeKind { return nodeKind(n / MinNode) }
func (n Node) shard() int     { return int(n>>numberBits) % maxShards }
func (n Node) number() uint64 { return uint64(n) % maxMembers }

// FilesRoot is the root of all shards extracted into one directory.
func FilesRoot() Node { return makeNode(filesDirNode, 0, 0) }

// ShardRoot is the root of shard i extracted on its own.
func ShardRoot(i int) Node { return makeNode(shardDirNode, i, 0) }

// SamplesRoot is the root of shard i with a directory for each sample.
func SamplesRoot(i int) Node { return makeNode(samplesDirNode, i, 0) }

// ClassesRoot is the root of the tree that has a directory for each label.
func ClassesRoot() Node { return makeNode(classesNode, 0, 0) }

// ShardFile is shard i as it is stored.
func ShardFile(i int) Node { return makeNode(storedNode, i, 0) }

// IsShardFile reports whether n came from ShardFile.
func (n Node) IsShardFile() bool { return n.kind() == storedNode }

// Attr describes a node. The zero Attr stands for no node.
type Attr struct {
	Node     Node
	Mode     fs.FileMode
	Size     int64
	ModTime  int64 // in nanoseconds since 1970
	InSample bool  // a member that the samples trees show
	InClass  bool  // a member that the classes tree shows
}

// dirAttr dates a directory by the newest member of its shard, or if it belongs to
// none, of all shards.
func (f *file) dirAttr(kind nodeKind, shard int, number uint64) Attr {
	a := Attr{Node: makeNode(kind, shard, number), Mode: fs.ModeDir | 0o555, ModTime: f.newest}
	if kind != filesDirNode && kind != classesNode && kind != classNode {
		a.ModTime = unpackTime(f.shards[shard].newest)
	}
	return a
}
