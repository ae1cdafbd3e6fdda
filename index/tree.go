package index

import (
	"iter"
	"strings"
)

// Stat describes a node.
func (x *Index) Stat(n Node) (a Attr, err error) {
	err = x.read(func(f *file) {
		switch n.kind() {
		case memberNode:
			a = f.memberAttr(n.shard(), n.number(), f.section(n.shard()).members.Row(n.number()))
		case storedNode:
			info := &f.shards[n.shard()]
			a = Attr{Node: n, Mode: 0o444, Size: int64(info.size), ModTime: unpackTime(info.newest)}
		default:
			a = f.dirAttr(n.kind(), n.shard(), n.number())
		}
	})
	return a, err
}

// Members yields every member, in shard order and then member order.
func (x *Index) Members() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for shard := range x.cfg.Shards {
			for number := range uint64(x.Summary(shard).Files) {
				if !yield(makeNode(memberNode, shard, number)) {
					return
				}
			}
		}
	}
}

// Lookup finds a name in a directory. It returns the zero Attr if there is none.
func (x *Index) Lookup(dir Node, name string) (a Attr, err error) {
	err = x.read(func(f *file) {
		switch dir.kind() {
		case filesDirNode:
			a = f.lookupFiles(dir, name)
		case shardDirNode:
			if r, row := f.section(dir.shard()).find(dir.number(), name, false); r != 0 {
				a = f.entryAttr(shardDirNode, makePlace(dir.shard(), r), row)
			}
		case samplesDirNode:
			a = f.lookupSamples(dir, name)
		case sampleNode:
			a = f.lookupInSample(dir.shard(), dir.number(), name)
		case classesNode, classNode:
			a = f.lookupClasses(dir, name)
		}
	})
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
	emit := func(name string, a Attr, at place) bool {
		cursor = uint64(at) // a listing that is run again after a repair goes on from here
		return yield(Entry{strings.Clone(name), a, cursor})
	}
	return x.read(func(f *file) {
		if dir.kind() == classesNode || dir.kind() == classNode {
			f.listClasses(dir, cursor, emit)
			return
		}
		after := place(cursor)
		if after != 0 && !f.holds(after) {
			return
		}
		switch dir.kind() {
		case filesDirNode:
			f.listFiles(dir, after, emit)
		case shardDirNode:
			f.listShard(dir, after, emit)
		case samplesDirNode:
			f.listSamples(dir, after, emit)
		case sampleNode:
			f.listSample(dir.shard(), dir.number(), after, emit)
		}
	})
}

type emitFunc func(name string, a Attr, at place) bool

// holds reports whether a place, which may be any number, is a row of the index.
func (f *file) holds(at place) bool {
	if at.shard() >= len(f.shards) || at.ref().role() == 0 {
		return false
	}
	if at.ref().role() == asDir {
		return at.ref().number() < f.shards[at.shard()].dirs
	}
	return at.ref().number() < f.shards[at.shard()].members
}

// Parent returns the directory that holds a directory and its name there, or 0
// for a root.
func (x *Index) Parent(dir Node) (parent Node, name string, err error) {
	err = x.read(func(f *file) {
		if dir.kind() == classNode {
			parent, name = ClassesRoot(), strings.Clone(f.classTables().name(dir.number()))
			return
		}
		if dir.number() == 0 && dir.kind() != sampleNode {
			return
		}
		s := f.section(dir.shard())
		if dir.kind() == sampleNode {
			head := s.members.Row(dir.number())
			parent, name = makeNode(samplesDirNode, dir.shard(), head.Get(colParent)), strings.Clone(s.key(head))
			return
		}
		row := s.dirs.Row(dir.number())
		parent, name = makeNode(dir.kind(), dir.shard(), row.Get(colParent)), strings.Clone(s.name(row))
		if dir.kind() == filesDirNode {
			first := f.part(parent.shard(), parent.number()).first
			parent = makeNode(filesDirNode, first.shard(), first.ref().number())
		}
	})
	return parent, name, err
}

// Readlink returns the target of a node whose mode is that of a symlink.
func (x *Index) Readlink(n Node) (target string, err error) {
	err = x.read(func(f *file) {
		s := f.section(n.shard())
		target = strings.Clone(s.linkTarget(s.members.Row(n.number())))
	})
	return target, err
}
