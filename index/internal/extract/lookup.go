package extract

import (
	"io/fs"
	"strings"

	"shardfs/index/internal/file"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/tree"
)

// Root is the top of the tree.
func Root() tree.Node { return tree.ExtractedDir(root) }

// asSymlink returns the target and the time of a member that tar extracts as a symlink.
func asSymlink(f *file.File, member tree.Node) (link section.Extra, ok bool) {
	s := f.Section(member.Shard())
	row := s.Member(member.Number())
	switch {
	case row.Has(section.FromLink):
		link = s.Link(member.Number())
		return link, link.Kind == section.SymbolicLink || row.Has(section.Symlink)
	case row.Has(section.Symlink): // before revision 3
		return section.Extra{Text: s.LinkTarget(row), ModTime: row.ModTime()}, true
	}
	return link, false
}

// Stat describes a member or a directory. f is the file that the tree was built from, or its repair.
func (t *Tree) Stat(f *file.File, n tree.Node) tree.Attr {
	a := tree.Attr{Node: n}
	if number, isDir := n.ExtractedNumber(); isDir {
		a.Mode = fs.ModeDir | t.at(number).mode
		a.ModTime = t.at(number).modTime
		return a
	}
	if link, ok := asSymlink(f, n); ok {
		a.Mode = fs.ModeSymlink | 0o777
		a.Size = int64(len(link.Text))
		a.ModTime = link.ModTime
		return a
	}
	row := f.Section(n.Shard()).Member(n.Number())
	a.Size = row.Size()
	a.ModTime = row.ModTime()
	info := &f.Shards[n.Shard()]
	switch {
	case info.Traits.Archive && !info.LacksExtras():
		a.Mode = fs.FileMode(row.Mode()) & shownBits
	case row.Has(section.Executable):
		a.Mode = 0o555
	default:
		a.Mode = 0o444
	}
	return a
}

// Links returns how many names a member has.
func (t *Tree) Links(f *file.File, member tree.Node) uint32 {
	return t.links[f.Starts[member.Shard()].Member+member.Number()]
}

// Readlink returns the target of a symlink.
func Readlink(f *file.File, member tree.Node) string {
	link, _ := asSymlink(f, member)
	return strings.Clone(link.Text)
}

func (t *Tree) nodeOf(number int) tree.Node {
	if member := t.at(number).member; member != 0 {
		return member
	}
	return tree.ExtractedDir(number)
}

// Lookup is like tree.Tree.Lookup.
func (t *Tree) Lookup(f *file.File, dir tree.Node, name string) tree.Attr {
	scope, isDir := dir.ExtractedNumber()
	number := t.entries.Number(scratch.Key{Scope: uint64(scope), Name: name})
	if !isDir || number <= root {
		return tree.Attr{}
	}
	return t.Stat(f, t.nodeOf(number))
}

// List is like tree.Tree.List. A cursor is the number of an entry.
func (t *Tree) List(f *file.File, dir tree.Node, cursor uint64, emit tree.EmitFunc) {
	scope, isDir := dir.ExtractedNumber()
	if !isDir || cursor >= uint64(t.entries.Len()) {
		return
	}
	next := t.at(scope).first
	if cursor != 0 {
		key, after := t.entries.At(int(cursor))
		if key.Scope != uint64(scope) {
			return
		}
		next = after.next
	}
	for next != 0 {
		key, e := t.entries.At(next)
		if !emit(key.Name, t.Stat(f, t.nodeOf(next)), uint64(next)) {
			return
		}
		next = e.next
	}
}

// Parent is like tree.Tree.Parent.
func (t *Tree) Parent(dir tree.Node) (parent tree.Node, name string) {
	number, isDir := dir.ExtractedNumber()
	if !isDir || number == root {
		return 0, ""
	}
	key, _ := t.entries.At(number)
	return tree.ExtractedDir(int(key.Scope)), strings.Clone(key.Name)
}
