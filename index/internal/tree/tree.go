// Package tree shows one index file as directory trees: files/, by-shard/, samples/ and classes/.
// It owns node numbers, lookups, listings and the numbering of samples. It reads no shard and takes
// no lock. Its methods panic with table.Damage, which package repair handles.
package tree

import (
	"strings"
	"sync/atomic"

	"shardfs/index/internal/classes"
	"shardfs/index/internal/file"
	"shardfs/index/internal/merge"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

const errMalformed table.Damage = "its directories do not form a tree"

// A Tree is safe for concurrent use.
type Tree struct {
	*file.File

	// These are opened at their first use.
	merged  atomic.Pointer[merge.Tables]
	classes atomic.Pointer[classes.Tables]
}

// New returns the trees of a file. It reads nothing.
func New(f *file.File) *Tree { return &Tree{File: f} }

func (t *Tree) mergedTables() *merge.Tables { return openOnce(&t.merged, t.File, merge.Open) }

// ClassTables returns the tables of classes, which are empty if no sample has a label.
func (t *Tree) ClassTables() *classes.Tables { return openOnce(&t.classes, t.File, classes.Open) }

// openOnce needs no lock: if two callers both open the tables, they get equal ones.
func openOnce[T any](kept *atomic.Pointer[T], f *file.File, open func(*file.File) *T) *T {
	tables := kept.Load()
	if tables == nil {
		tables = open(f)
		kept.Store(tables)
	}
	return tables
}

// Member returns a member's section and its row there.
func (t *Tree) Member(n Node) (*section.Section, section.Row) {
	s := t.Section(n.Shard())
	return s, s.Member(n.Number())
}

// Stat describes a node.
func (t *Tree) Stat(n Node) Attr {
	switch n.kind() {
	case memberNode:
		_, row := t.Member(n)
		return t.memberAttr(n.Shard(), n.Number(), row)
	case shardFileNode:
		info := &t.Shards[n.Shard()]
		return Attr{Node: n, Size: info.Size, ModTime: info.Newest, AttrBits: AttrBits{Mode: 0o444}}
	}
	return t.dirAttr(n.kind(), n.Shard(), n.Number())
}

// Lookup finds a name in a directory. It returns the zero Attr if there is none.
func (t *Tree) Lookup(dir Node, name string) Attr {
	switch dir.kind() {
	case filesDirNode:
		return t.lookupFiles(dir, name)
	case shardDirNode:
		return t.lookupShard(dir, name)
	case samplesDirNode:
		return t.lookupSamples(dir, name)
	case sampleNode:
		return t.lookupSample(dir.Shard(), dir.Number(), name)
	case classesNode:
		return t.lookupClasses(name)
	case classNode:
		return t.lookupClass(dir.Number(), name)
	}
	return Attr{}
}

// An EmitFunc takes one entry of a listing, and returns false to end the listing. The name may
// alias the mapping. The cursor resumes the listing after this entry.
type EmitFunc func(name string, a Attr, cursor uint64) bool

// List emits the entries of a directory that follow the cursor, or all of them for 0. A cursor
// that belongs to no entry of the directory gives no entries.
func (t *Tree) List(dir Node, cursor uint64, emit EmitFunc) {
	// In classes/ a cursor counts entries. Everywhere else it is the GlobalRef of an entry.
	after := section.GlobalRef(cursor)
	kind := dir.kind()
	switch {
	case kind == classesNode:
		t.listClasses(cursor, emit)
	case kind == classNode:
		t.listClass(dir.Number(), cursor, emit)
	case after != 0 && !t.has(after):
	case kind == filesDirNode:
		t.listFiles(dir, after, emit)
	case after != 0 && after.Shard() != dir.Shard():
	case kind == shardDirNode:
		t.listShard(dir, after.Ref(), emit)
	case kind == samplesDirNode:
		t.listSamples(dir, after.Ref(), emit)
	case kind == sampleNode:
		t.listSample(dir.Shard(), dir.Number(), after.Ref(), emit)
	}
}

// has reports whether a ref, which may be any number, names a row of the index.
func (t *Tree) has(g section.GlobalRef) bool {
	r := g.Ref()
	switch {
	case g.Shard() >= len(t.Shards):
		return false
	case r.IsDir():
		return r.Number() < t.Shards[g.Shard()].Dirs
	}
	return (r.IsMember() || r.IsSample()) && r.Number() < t.Shards[g.Shard()].Members
}

// Parent returns the directory that holds a directory, and its name there. It returns 0 for a root.
func (t *Tree) Parent(dir Node) (parent Node, name string) {
	shard := dir.Shard()
	switch {
	case dir.kind() == classNode:
		return ClassesRoot(), strings.Clone(t.ClassTables().Name(dir.Number()))
	case dir.kind() == sampleNode:
		s, first := t.Member(dir)
		table.Require(first.Parent() < t.Shards[shard].Dirs, errMalformed)
		return makeNode(samplesDirNode, shard, first.Parent()), strings.Clone(s.Key(first))
	case dir.Number() == 0:
		return 0, ""
	}
	s := t.Section(shard)
	row := s.Dir(dir.Number())
	name = strings.Clone(s.Name(row))
	if dir.kind() == filesDirNode {
		first := t.mergedTables().Chain(shard, row.Parent()).First
		table.Require(first.Ref().IsDir() && t.has(first), errMalformed)
		return makeNode(filesDirNode, first.Shard(), first.Number()), name
	}
	return makeNode(dir.kind(), shard, row.Parent()), name
}

// labelDistance is classes.Tables.LabelDistance for a member of a shard.
func (t *Tree) labelDistance(shard int, number uint64) (distance int64, inClass bool) {
	if t.Classes.Blob.Size == 0 {
		return 0, false
	}
	return t.ClassTables().LabelDistance(t.Starts[shard].Member + number)
}

// LabelMember returns the other member whose data gave a member its class, or 0 if there is none.
func (t *Tree) LabelMember(n Node) Node {
	distance, inClass := t.labelDistance(n.Shard(), n.Number())
	if !inClass || distance == 0 {
		return 0
	}
	number := n.Number() + uint64(distance)
	table.Require(number < t.Shards[n.Shard()].Members, "a label lies outside its shard")
	return MemberNode(n.Shard(), number)
}
