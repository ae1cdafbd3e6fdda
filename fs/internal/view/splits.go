package view

// This file shows splits/<split>/<label>/<file>. A split's directory is classes/ without the files
// of other splits' shards, so it needs no table of its own.

import (
	"sort"

	"shardfs/fs/internal/split"
	"shardfs/index"
)

// A directory below splits/ has the node of the index's directory that it filters. Above those 52
// bits it has a number for the name that its split was opened by, from 1.
const (
	splitShift     = 52
	firstSplitNode = index.Node(1) << splitShift
)

func isSplitNode(n index.Node) bool { return firstSplitNode <= n && n < firstPlanNode }

func splitNode(number int, filtered index.Node) index.Node {
	return index.Node(number+1)<<splitShift | filtered
}

func unpackSplitNode(n index.Node) (number int, filtered index.Node) {
	return int(n>>splitShift) - 1, n % firstSplitNode
}

// aliasesOf returns the other names that open a split. They are in no listing.
func aliasesOf(name string) []string {
	if name == "val" {
		return []string{"validation", "valid"}
	}
	return nil
}

func (t *Tree) addSplits() {
	top := t.add(&ownNode{})
	t.link(Root, Splits, top)
	newDir := func(s *split.Split) index.Node {
		t.splitDirs = append(t.splitDirs, s)
		return splitNode(len(t.splitDirs)-1, index.ClassesRoot())
	}
	for _, s := range t.cfg.ClassSplits {
		t.link(top, s.Name, newDir(s))
		for _, alias := range aliasesOf(s.Name) {
			t.linkUnlisted(top, alias, newDir(s)) // the kernel allows a directory only one name
		}
	}
}

func (t *Tree) statSplitNode(n index.Node) (Attr, error) {
	_, filtered := unpackSplitNode(n)
	a, err := t.cfg.Index.Stat(filtered)
	a.Node = n
	return t.withLinks(a), err
}

func (t *Tree) lookupInSplit(dir index.Node, name string) (Attr, error) {
	number, filtered := unpackSplitNode(dir)
	a, err := t.cfg.Index.Lookup(filtered, name)
	if err != nil || a.Node == 0 {
		return Attr{}, err
	}
	if a.Mode.IsDir() {
		a.Node = splitNode(number, a.Node)
		return t.withLinks(a), nil
	}
	next, ok := t.splitDirs[number].NextShard(a.Node.Shard())
	if !ok || next != a.Node.Shard() {
		return Attr{}, nil
	}
	return t.withLinks(a), nil
}

func (t *Tree) listSplit(dir index.Node, cursor uint64, yield func(name string, a Attr, cursor uint64) bool) error {
	number, filtered := unpackSplitNode(dir)
	for {
		skipTo := -1 // a shard
		err := t.cfg.Index.List(filtered, cursor, func(e index.Entry) bool {
			if e.Mode.IsDir() {
				e.Node = splitNode(number, e.Node)
			} else {
				next, ok := t.splitDirs[number].NextShard(e.Node.Shard())
				if !ok {
					return false
				}
				if next != e.Node.Shard() {
					skipTo = next
					return false
				}
			}
			cursor = e.Cursor
			return yield(e.Name, t.withLinks(e.Attr), e.Cursor)
		})
		if err != nil || skipTo < 0 {
			return err
		}
		cursor, err = t.skipToShard(filtered, cursor, skipTo)
		if err != nil {
			return err
		}
	}
}

// skipToShard returns the cursor from which a class lists the files of a shard and of later ones.
// A class's files are in the order of the shards, and its cursors count them.
func (t *Tree) skipToShard(class index.Node, cursor uint64, shard int) (_ uint64, err error) {
	isPast := func(skipped int) bool {
		past := true
		listErr := t.cfg.Index.List(class, cursor+uint64(skipped), func(e index.Entry) bool {
			past = e.Node.Shard() >= shard
			return false
		})
		if listErr != nil {
			err = listErr
		}
		return past
	}
	limit := 1
	for !isPast(limit) {
		limit *= 2
	}
	skipped := sort.Search(limit, isPast)
	return cursor + uint64(skipped), err
}

// parentInSplit is for a class's directory.
func (t *Tree) parentInSplit(dir index.Node) (entry, error) {
	number, filtered := unpackSplitNode(dir)
	parent, name, err := t.cfg.Index.Parent(filtered)
	return entry{splitNode(number, parent), name}, err
}

// EmptyClasses returns how many classes have no file in a split of Config.ClassSplits, and the name of one.
func (t *Tree) EmptyClasses(s *split.Split) (count int, first string, err error) {
	root := t.own[t.own[Root].children[Splits]].children[s.Name]
	listErr := t.List(root, 0, func(name string, class Attr, _ uint64) bool {
		isEmpty := true
		err = t.List(class.Node, 0, func(string, Attr, uint64) bool {
			isEmpty = false
			return false
		})
		if isEmpty {
			if count == 0 {
				first = name
			}
			count++
		}
		return err == nil
	})
	if listErr != nil {
		err = listErr
	}
	return count, first, err
}
