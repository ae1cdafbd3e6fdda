package view

import (
	"iter"
	"path"
	"slices"
	"strings"

	"shardfs/index"
)

// This file holds the top of the tree. A dataset may have a million shards, so a
// shard's entry takes only a few bytes: its name and its node follow from its number.

// An ownNode is a directory or a virtual file that the tree itself holds, and not the index.
type ownNode struct {
	listed   []index.Node
	children map[string]index.Node // all but the shards

	shardView    *shardView // set in the directories of such a view
	shardsByName []int32

	content func() ([]byte, error)
	live    bool
}

// A shardView is directories that have a node for each shard, under a path.
type shardView struct {
	top    index.Node
	pathOf func(shard int) string
	nodeOf func(shard int) index.Node
}

func (v *shardView) nameOf(shard int32) string { return path.Base(v.pathOf(int(shard))) }

// child returns 0 if the directory has no such name.
func (d *ownNode) child(name string) index.Node {
	compare := func(shard int32, name string) int { return strings.Compare(d.shardView.nameOf(shard), name) }
	if i, found := slices.BinarySearchFunc(d.shardsByName, name, compare); found {
		return d.shardView.nodeOf(int(d.shardsByName[i]))
	}
	return d.children[name]
}

func (t *Tree) add(n *ownNode) index.Node {
	t.own = append(t.own, n)
	return index.Node(len(t.own) - 1)
}

func (t *Tree) link(dir index.Node, name string, child index.Node) {
	t.own[dir].listed = append(t.own[dir].listed, child)
	t.linkUnlisted(dir, name, child)
}

// linkUnlisted adds a name that only a lookup finds.
func (t *Tree) linkUnlisted(dir index.Node, name string, child index.Node) {
	d := t.own[dir]
	if d.children == nil {
		d.children = map[string]index.Node{}
	}
	d.children[name] = child
	t.above[child] = entry{dir, name}
}

// addPaths makes a shardView, and returns its top.
func (t *Tree) addPaths(pathOf func(index.Shard) string, nodeOf func(int) index.Node) index.Node {
	v := &shardView{pathOf: func(i int) string { return pathOf(t.cfg.Shards[i]) }, nodeOf: nodeOf}
	v.top = t.add(&ownNode{shardView: v})
	t.shardViews = append(t.shardViews, v)
	for i := range t.cfg.Shards {
		dir := v.top
		for name := range dirsAbove(v.pathOf(i)) {
			if t.own[dir].children[name] == 0 {
				t.link(dir, name, t.add(&ownNode{shardView: v}))
			}
			dir = t.own[dir].children[name]
		}
		d := t.own[dir]
		d.listed = append(d.listed, nodeOf(i))
		d.shardsByName = append(d.shardsByName, int32(i))
	}
	for _, d := range t.own[v.top:] {
		slices.SortFunc(d.shardsByName, func(a, b int32) int { return strings.Compare(v.nameOf(a), v.nameOf(b)) })
	}
	return v.top
}

// dirsAbove yields all parts of a path but the last.
func dirsAbove(p string) iter.Seq[string] {
	return strings.FieldsFuncSeq(p[:strings.LastIndexByte(p, '/')+1], func(r rune) bool { return r == '/' })
}

// entryOf returns where an own node or a root of the index is listed.
func (t *Tree) entryOf(n index.Node) (e entry, known bool) {
	if e, known := t.above[n]; known || !IsData(n) {
		return e, known
	}
	for _, v := range t.shardViews {
		if n != v.nodeOf(n.Shard()) {
			continue
		}
		e = entry{v.top, v.nameOf(int32(n.Shard()))}
		for name := range dirsAbove(v.pathOf(n.Shard())) {
			e.dir = t.own[e.dir].children[name]
		}
		return e, true
	}
	return entry{}, false
}

// nameIn returns the name of a node that a directory lists.
func (t *Tree) nameIn(d *ownNode, child index.Node) string {
	if d.shardView != nil && IsData(child) {
		return d.shardView.nameOf(int32(child.Shard()))
	}
	return t.above[child].name
}
