package tree

import (
	"io/fs"

	"shardfs/index/internal/file"
	"shardfs/index/internal/section"
)

// A Node is a file or directory in one of the trees. It serves as an inode number, so its layout must not change:
//
//	| kind: 4 bits | shard: 20 bits | row in the shard's section: 28 bits |
type Node uint64

// MinNode is the lowest Node.
const MinNode Node = file.MaxShards * section.MaxMembers

type nodeKind uint64

const (
	memberNode       nodeKind = 1 + iota
	shardDirNode              // a directory of one shard
	samplesDirNode            // the same, showing the samples in it
	sampleNode                // the directory of one sample; the row is its first member
	filesDirNode              // a merged directory; the row is the first directory of its chain
	classesNode               // the directory of classes
	classNode                 // the directory of one class
	shardFileNode             // a shard itself, as a file
	extractedDirNode          // a directory of package extract, which numbers it with all 48 bits
)

func makeNode(kind nodeKind, shard int, number uint64) Node {
	return Node(kind)*MinNode | Node(shard)*section.MaxMembers | Node(number)
}

func (n Node) kind() nodeKind { return nodeKind(n / MinNode) }

// Shard returns the shard that the node lies in, or is.
func (n Node) Shard() int { return int(n % MinNode / section.MaxMembers) }

// InShard returns the same node of another shard.
func (n Node) InShard(shard int) Node { return makeNode(n.kind(), shard, n.Number()) }

// Number returns the node's row.
func (n Node) Number() uint64 { return uint64(n % section.MaxMembers) }

// IsShardFile reports whether n came from ShardFile.
func (n Node) IsShardFile() bool { return n.kind() == shardFileNode }

// ExtractedDir is the directory with a number in the tree of package extract.
func ExtractedDir(number int) Node { return makeNode(extractedDirNode, 0, 0) + Node(number) }

// ExtractedNumber is the inverse of ExtractedDir. It reports false for any other node.
func (n Node) ExtractedNumber() (int, bool) { return int(n % MinNode), n.kind() == extractedDirNode }

// MemberNode is the member of a shard with the given number.
func MemberNode(shard int, number uint64) Node { return makeNode(memberNode, shard, number) }

// FilesRoot is the root of all shards extracted into one directory.
func FilesRoot() Node { return makeNode(filesDirNode, 0, 0) }

// ShardRoot is the root of one shard extracted on its own.
func ShardRoot(shard int) Node { return makeNode(shardDirNode, shard, 0) }

// SamplesRoot is the root of one shard with a directory for each sample.
func SamplesRoot(shard int) Node { return makeNode(samplesDirNode, shard, 0) }

// ClassesRoot is the root of the tree that has a directory for each label.
func ClassesRoot() Node { return makeNode(classesNode, 0, 0) }

// ShardFile is a shard as it is stored.
func ShardFile(shard int) Node { return makeNode(shardFileNode, shard, 0) }

// Attr is index.Attr, which documents the fields. It has only four of its own, because the compiler
// keeps no larger struct in registers, and copying one makes a lookup a fifth slower.
type Attr struct {
	Node          Node
	Size, ModTime int64
	AttrBits
}

// AttrBits holds the small fields of an Attr.
type AttrBits struct {
	Mode              fs.FileMode
	InSample, InClass bool
}

// dirAttr dates a directory by the newest member of its shard, or of all shards if it spans them.
func (t *Tree) dirAttr(kind nodeKind, shard int, number uint64) Attr {
	a := Attr{Node: makeNode(kind, shard, number), ModTime: t.Newest}
	a.Mode = fs.ModeDir | 0o555
	if kind != filesDirNode && kind != classesNode && kind != classNode {
		a.ModTime = t.Shards[shard].Newest
	}
	return a
}

func (t *Tree) memberAttr(shard int, number uint64, row section.Row) Attr {
	flags := row.Flags()
	a := Attr{Node: MemberNode(shard, number), Size: row.Size(), ModTime: row.ModTime()}
	a.InSample = flags&section.InSample != 0
	_, a.InClass = t.labelDistance(shard, number)
	switch {
	case flags&section.Symlink != 0:
		a.Mode = fs.ModeSymlink | 0o777
	case flags&section.Executable != 0:
		a.Mode = 0o555
	default:
		a.Mode = 0o444
	}
	return a
}

// entryAttr describes a member, or a directory as one of the given kind.
func (t *Tree) entryAttr(dirKind nodeKind, entry section.GlobalRef, row section.Row) Attr {
	if entry.Ref().IsDir() {
		return t.dirAttr(dirKind, entry.Shard(), entry.Number())
	}
	return t.memberAttr(entry.Shard(), entry.Number(), row)
}
