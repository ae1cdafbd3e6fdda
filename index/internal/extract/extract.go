// Package extract works out the tree that tar leaves when it extracts all shards in order. It goes
// through the index's entries as tar would go through the shards', and reads no shard. The result
// is stored nowhere. Its functions panic with table.Damage.
package extract

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"shardfs/index/internal/file"
	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/tree"
)

const (
	root = 0

	// shownBits are the permissions that mean something in a read-only mount.
	shownBits = 0o555

	// maxHops is how many symlinks the kernel follows in one path.
	maxHops = 40
)

// A Tree does not change once it is built, and is safe for concurrent use.
type Tree struct {
	// entries has each name, in the scope of its directory's number. An entry keeps its number
	// when another file takes its name.
	entries *scratch.Map[entry]

	links []uint32 // how many names each member of the dataset has

	replaced, refused, outdated tally
}

type entry struct {
	member tree.Node // 0 for a directory
	next   int       // in its directory, or 0

	// These are for a directory.
	first, last int
	modTime     int64
	mode        fs.FileMode
}

type tally struct {
	count int
	first string
}

func (t *tally) add(example func() string) {
	if t.count == 0 {
		t.first = example()
	}
	t.count++
}

// An extractor fills a Tree.
type extractor struct {
	*Tree
	file  *file.File
	shard int
}

// Build returns a tree that lives in the arena.
func Build(ctx context.Context, f *file.File, arena *scratch.Arena) (*Tree, error) {
	x := extractor{file: f, Tree: &Tree{entries: scratch.NewMap[entry](arena), links: scratch.Make[uint32](arena, int(f.Total.Files))}}
	top, _ := x.entries.Add(scratch.Key{})
	*top = x.newDir()
	for x.shard = range f.Shards {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if info := &f.Shards[x.shard]; info.LacksExtras() {
			x.outdated.add(func() string { return info.Name })
		}
		s := f.Section(x.shard)
		for e := range s.Entries() {
			if e.IsDir {
				x.extractDir(e.Dir)
			} else {
				x.extractMember(s, e.Number, e.Row)
			}
		}
	}
	return x.Tree, nil
}

func (t *Tree) at(number int) *entry {
	_, e := t.entries.At(number)
	return e
}

// newDir returns a directory that no header describes.
func (x *extractor) newDir() entry { return entry{mode: shownBits, modTime: x.file.Newest} }

func (x *extractor) count(t *tally, p string) {
	t.add(func() string { return strconv.Quote(p) + " in " + x.file.Shards[x.shard].Name })
}

// findOrAdd returns the entry with a name in a directory. One that is new is an empty directory.
func (x *extractor) findOrAdd(dir int, name string) (number int, isNew bool) {
	key := scratch.Key{Scope: uint64(dir), Name: name}
	number = x.entries.Number(key)
	if number >= 0 {
		return number, false
	}
	number = x.entries.Len()
	added, _ := x.entries.Add(key)
	*added = x.newDir()
	parent := x.at(dir)
	if parent.first == 0 {
		parent.first = number
	} else {
		x.at(parent.last).next = number
	}
	parent.last = number
	return number, true
}

// walk returns the directory that a path leads to from another. It follows symlinks, and makes
// missing directories if create is set. It reports false if the path leads to no directory of the tree.
func (x *extractor) walk(dir int, p string, create bool, hops *int) (int, bool) {
	for name := range strings.SplitSeq(p, "/") {
		if name == "" || name == "." {
			continue
		}
		if name == ".." {
			if dir == root {
				return 0, false
			}
			key, _ := x.entries.At(dir)
			dir = int(key.Scope)
			continue
		}
		next := x.entries.Number(scratch.Key{Scope: uint64(dir), Name: name})
		if next < 0 && create {
			next, _ = x.findOrAdd(dir, name)
		}
		ok := next >= 0
		if ok && x.at(next).member != 0 {
			next, ok = x.follow(dir, x.at(next).member, hops)
		}
		if !ok {
			return 0, false
		}
		dir = next
	}
	return dir, true
}

// follow returns the directory that a member in dir leads to, if it is a symlink.
func (x *extractor) follow(dir int, member tree.Node, hops *int) (int, bool) {
	link, isSymlink := asSymlink(x.file, member)
	*hops++
	if !isSymlink || *hops > maxHops || path.IsAbs(link.Text) {
		return 0, false
	}
	return x.walk(dir, link.Text, false, hops)
}

// claim returns the entry at a path, which it makes if need be. It returns nil if tar could not reach the path.
func (x *extractor) claim(p string) (e *entry, isNew bool) {
	dirPath, name := names.Split(p)
	dir, ok := x.walk(root, dirPath, true, new(int))
	if !ok {
		x.count(&x.refused, p)
		return nil, false
	}
	number, isNew := x.findOrAdd(dir, name)
	return x.at(number), isNew
}

func (x *extractor) linksOf(member tree.Node) *uint32 {
	return &x.links[x.file.Starts[member.Shard()].Member+member.Number()]
}

func (x *extractor) extractDir(dir section.Extra) {
	e, _ := x.claim(dir.Text) // the root is its own entry with the empty name
	if e == nil {
		return
	}
	if e.member != 0 {
		x.count(&x.replaced, dir.Text)
		*x.linksOf(e.member)--
	}
	e.member = 0
	e.mode = fs.FileMode(dir.Mode) & shownBits
	e.modTime = dir.ModTime
}

func (x *extractor) extractMember(s *section.Section, number uint64, row section.Row) {
	p := row.WithoutMarks(s.Path(row))
	member := tree.MemberNode(x.shard, number)
	if row.Has(section.FromLink) {
		member = x.resolveHardLink(member, row, s.Link(number))
	}
	if member == 0 {
		x.count(&x.refused, p)
		return
	}
	e, isNew := x.claim(p)
	switch {
	case e == nil || e.member == member:
		return
	case e.member == 0 && e.first != 0: // tar removes only an empty directory
		x.count(&x.refused, p)
		return
	case e.member != 0:
		*x.linksOf(e.member)--
	}
	if !isNew {
		x.count(&x.replaced, p)
	}
	e.member = member
	*x.linksOf(member)++
}

// resolveHardLink returns the member that a link is another name of, or 0 if its target is missing.
// For a symlink that is the link itself.
func (x *extractor) resolveHardLink(own tree.Node, row section.Row, link section.Extra) tree.Node {
	if link.Kind == section.SymbolicLink {
		return own
	}
	target := x.memberAt(link.Text)
	if link.Kind == section.OutsideHardLink || row.Has(section.Symlink) {
		return target
	}
	// The link has its target's content. The target itself may be outside a subset, or have been replaced.
	if target != 0 && target.Shard() == x.shard && x.file.Section(x.shard).Member(target.Number()).Offset() == row.Offset() {
		return target
	}
	return own
}

// memberAt returns the file or symlink that has a path so far, or 0.
func (x *extractor) memberAt(p string) tree.Node {
	p, isInside := names.Clean(p)
	dirPath, name := names.Split(p)
	dir, ok := x.walk(root, dirPath, false, new(int))
	e := x.entries.Get(scratch.Key{Scope: uint64(dir), Name: name})
	if !isInside || !ok || e == nil {
		return 0
	}
	return e.member
}

// Warnings says where paths repeat, and what the tree lacks.
func (t *Tree) Warnings() (warnings []string) {
	add := func(counted tally, format string) {
		if counted.count > 0 {
			warnings = append(warnings, fmt.Sprintf(format, counted.count, counted.first))
		}
	}
	add(t.replaced, "%d members repeat an earlier path (first: %s); the last one wins, as with tar, so this view hides the others")
	add(t.refused, "%d members are left out, as tar would leave them (first: %s); "+
		"a file is in the way of their directory, a directory is in their way, or the target of a hard link is missing")
	add(t.outdated, "the index of %d shards is of an earlier format (first: %s), which has no empty directories, no permissions, "+
		"no times of directories, and shows links to files as files; run shardfs index again")
	return warnings
}
