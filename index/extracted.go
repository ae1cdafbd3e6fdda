package index

import (
	"context"
	"errors"

	"shardfs/index/internal/extract"
	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/tree"
	"shardfs/index/internal/warning"
)

// StaysLink is the PAX comment of a symlink that is to be a link in every tree. Without it, a link
// to a file of the same shard stands for that file, except in an Extracted.
const StaysLink = names.StaysLink

// An Extracted is the tree that tar leaves when it extracts all shards in order. Its files are the
// index's members, and its methods are like those of Index. It is safe for concurrent use.
type Extracted struct {
	index *Index
	tree  *extract.Tree
	arena *scratch.Arena
}

// Extract goes through all members. The result must be closed before the index is.
func (x *Index) Extract(ctx context.Context) (*Extracted, error) {
	e := &Extracted{index: x, arena: scratch.New(x.cfg.CacheDir)}
	var err error
	damage := x.trees.Do(func(t *tree.Tree) { e.tree, err = extract.Build(ctx, t.File, e.arena) })
	if err := errors.Join(damage, err); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// Close releases the tree.
func (e *Extracted) Close() { e.arena.Close() }

// Root returns the top directory.
func (e *Extracted) Root() Node { return Node(extract.Root()) }

// Warnings takes the place of Index.Warnings.
func (e *Extracted) Warnings() []string {
	return append(e.index.trees.File().AllWarnings().Messages(warning.Kind.AffectsExtraction), e.tree.Warnings()...)
}

// Stat describes a node.
func (e *Extracted) Stat(n Node) (a Attr, err error) {
	err = e.index.trees.Do(func(t *tree.Tree) { a.set(e.tree.Stat(t.File, tree.Node(n))) })
	return a, err
}

// Links returns how many names a member has.
func (e *Extracted) Links(member Node) uint32 {
	return e.tree.Links(e.index.trees.File(), tree.Node(member))
}

// Lookup finds a name in a directory.
func (e *Extracted) Lookup(dir Node, name string) (a Attr, err error) {
	err = e.index.trees.Do(func(t *tree.Tree) { a.set(e.tree.Lookup(t.File, tree.Node(dir), name)) })
	return a, err
}

// List lists a directory, in the order that its names first came up.
func (e *Extracted) List(dir Node, cursor uint64, yield func(Entry) bool) error {
	list := func(t *tree.Tree, dir tree.Node, cursor uint64, emit tree.EmitFunc) {
		e.tree.List(t.File, dir, cursor, emit)
	}
	return e.index.list(list, dir, cursor, yield)
}

// Parent returns the directory that holds a directory, and its name there.
func (e *Extracted) Parent(dir Node) (parent Node, name string, err error) {
	found, name := e.tree.Parent(tree.Node(dir))
	return Node(found), name, nil
}

// Readlink returns the target of a symlink.
func (e *Extracted) Readlink(n Node) (string, error) {
	return query(e.index, func(t *tree.Tree) string { return extract.Readlink(t.File, tree.Node(n)) })
}
