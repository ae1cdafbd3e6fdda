// Package merge owns the tables that lay all sections over one another, as files/ shows them.
// They join directories that have the same path, and mark names that repeat between shards.
// Repeats within one shard are marked before that, by package memberlist.
package merge

import (
	"iter"

	"shardfs/index/internal/file"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

// Columns of the table of directories.
const (
	colFirstShard = iota
	colFirstRef
	colNextShard
	colNextRef
	dirColumns
)

// A DirChain links the directories that have one path in different shards, in shard order.
// The first of them stands for the merged directory. Next is 0 in the last.
type DirChain struct{ First, Next section.GlobalRef }

// A rename says which marks a member's name takes in files/. The low bit stands for the mark
// of its shard's stem. The rest is a number, counted so that 1 stands for ~2.
type rename uint32

const (
	withStem   rename = 1
	nextNumber rename = 2
)

func (r rename) mark(stem string) string {
	number := names.NumberMark(uint64(r/nextNumber) + 1)
	if r&withStem == 0 {
		return number
	}
	return names.StemMark(stem) + number
}

// NameHash is the hash by which an entry of a merged directory is found.
func NameHash(dir section.GlobalRef, name string) uint64 {
	return section.NameHash(uint64(dir), name, false)
}

// Tables reads the merged tables of a file. Its methods panic with table.Damage.
type Tables struct {
	catalog *file.Catalog

	dirs    table.Table // a row for each directory of each shard
	renames table.Table // a row for each member of each shard
	byName  table.Table // a hash table from a merged directory and a marked name to a GlobalRef
}

// Open reads the headers of the tables.
func Open(f *file.File) *Tables {
	t := &Tables{catalog: &f.Catalog}
	f.Blob(f.Merged).Tables(&t.dirs, &t.renames, &t.byName)
	return t
}

// Chain returns the links of one shard's directory.
func (t *Tables) Chain(shard int, dir uint64) DirChain {
	const errBadChain table.Damage = "its directories are not chained in shard order"
	shards := t.catalog.Shards
	table.Require(shard < len(shards) && dir < shards[shard].Dirs, errBadChain)
	row := t.dirs.Row(t.catalog.Starts[shard].Dir + dir)
	first := section.Ref(row.Get(colFirstRef)).In(int(row.Get(colFirstShard)))
	next := section.Ref(row.Get(colNextRef)).In(int(row.Get(colNextShard)))
	table.Require(first.Shard() < shard || first == section.DirRef(dir).In(shard), errBadChain)
	table.Require(next == 0 || next.Shard() > shard, errBadChain)
	return DirChain{first, next}
}

// Mark returns the mark that a member's name takes in files/, which is usually none.
func (t *Tables) Mark(shard int, member uint64) string {
	r := rename(t.renames.Row(t.catalog.Starts[shard].Member + member).Get(0))
	return r.mark(t.catalog.Shards[shard].Stem)
}

// Candidates yields the GlobalRefs of the entries that may have a NameHash.
func (t *Tables) Candidates(hash uint64) iter.Seq[uint64] { return t.byName.Candidates(hash) }
