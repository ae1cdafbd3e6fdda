package tree

// This file holds the lookup and the listing of each kind of directory.

import (
	"shardfs/index/internal/classes"
	"shardfs/index/internal/merge"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

func (t *Tree) lookupShard(dir Node, name string) Attr {
	ref, row := t.Section(dir.Shard()).Find(dir.Number(), name)
	if ref == 0 {
		return Attr{}
	}
	return t.entryAttr(shardDirNode, ref.In(dir.Shard()), row)
}

func (t *Tree) listShard(dir Node, after section.Ref, emit EmitFunc) {
	s := t.Section(dir.Shard())
	for ref, row := range s.Children(dir.Number(), after) {
		entry := ref.In(dir.Shard())
		if !emit(s.Name(row), t.entryAttr(shardDirNode, entry, row), uint64(entry)) {
			return
		}
	}
}

// lookupSample looks in the directory of the sample that starts with the member first.
func (t *Tree) lookupSample(shard int, first uint64, name string) Attr {
	s := t.Section(shard)
	firstRow := s.Member(first)
	if firstRow.Dot().Key(name) != s.Key(firstRow) {
		return Attr{}
	}
	ref, row := s.Find(firstRow.Parent(), name)
	if !ref.IsMember() || !row.Has(section.InSample) {
		return Attr{}
	}
	return t.memberAttr(shard, ref.Number(), row)
}

// listSample reports whether it reached the end of the sample.
func (t *Tree) listSample(shard int, first uint64, after section.Ref, emit EmitFunc) bool {
	s := t.Section(shard)
	from := first
	if after != 0 {
		from = after.Number()
		if !after.IsMember() || t.lookupSample(shard, first, s.Name(s.Member(from))).Node != MemberNode(shard, from) {
			return false
		}
	}
	for number, row := range s.SampleMembers(from) {
		ref := section.MemberRef(number)
		if ref != after && !emit(s.Name(row), t.memberAttr(shard, number, row), uint64(ref.In(shard))) {
			return false
		}
	}
	return true
}

// A directory of a samples tree holds a directory for each key, and those of
// the shard's directories that lead to keys. Where a key and such a directory
// have one name, they are one directory, which lists the sample's members first.

func (t *Tree) lookupSamples(dir Node, name string) Attr {
	shard := dir.Shard()
	s := t.Section(shard)
	ref, row := s.FindSample(dir.Number(), name)
	if ref != 0 && !row.Has(section.SharesDir) {
		return t.dirAttr(sampleNode, shard, ref.Number())
	}
	ref, row = s.Find(dir.Number(), name)
	if ref.IsDir() && row.Has(section.InSample) {
		return t.dirAttr(samplesDirNode, shard, ref.Number())
	}
	own := s.OwnSample(dir.Number())
	if own == 0 {
		return Attr{}
	}
	return t.lookupSample(shard, own.Number(), name)
}

func (t *Tree) listSamples(dir Node, after section.Ref, emit EmitFunc) {
	shard := dir.Shard()
	s := t.Section(shard)
	own := s.OwnSample(dir.Number())
	if own != 0 && (after == 0 || after.IsMember()) {
		if !t.listSample(shard, own.Number(), after, emit) {
			return
		}
		after = 0
	}
	for ref, row := range s.Children(dir.Number(), after) {
		more := true
		flags := row.Flags()
		switch {
		case ref.IsDir():
			if flags&section.InSample != 0 {
				more = emit(s.Name(row), t.dirAttr(samplesDirNode, shard, ref.Number()), uint64(ref.In(shard)))
			}
		case flags&(section.FirstInSample|section.SharesDir) == section.FirstInSample:
			more = emit(s.Key(row), t.dirAttr(sampleNode, shard, ref.Number()), uint64(section.SampleRef(ref.Number()).In(shard)))
		}
		if !more {
			return
		}
	}
}

// filesName returns the name that an entry of section s shows with in files/.
func (t *Tree) filesName(s *section.Section, entry section.GlobalRef, row section.Row) string {
	if entry.Ref().IsDir() {
		return s.Name(row)
	}
	return s.MarkedName(row, t.mergedTables().Mark(entry.Shard(), entry.Number()))
}

func (t *Tree) lookupFiles(dir Node, name string) Attr {
	merged := t.mergedTables()
	first := section.DirRef(dir.Number()).In(dir.Shard())
	for value := range merged.Candidates(merge.NameHash(first, name)) {
		entry := section.GlobalRef(value)
		s := t.Section(entry.Shard())
		row := s.Row(entry.Ref())
		if t.filesName(s, entry, row) == name && merged.Chain(entry.Shard(), row.Parent()).First == first {
			return t.entryAttr(filesDirNode, entry, row)
		}
	}
	return Attr{}
}

// listFiles goes along the chain of the shards' directories that have the merged directory's path.
func (t *Tree) listFiles(dir Node, after section.GlobalRef, emit EmitFunc) {
	if len(t.Shards) == 0 {
		return
	}
	merged := t.mergedTables()
	first := section.DirRef(dir.Number()).In(dir.Shard())
	shard, shardDir := dir.Shard(), dir.Number()
	if after != 0 {
		shard = after.Shard()
		shardDir = t.Section(shard).Row(after.Ref()).Parent()
	}
	chain := merged.Chain(shard, shardDir)
	if chain.First != first {
		return // the cursor is of another directory
	}
	for {
		s := t.Section(shard)
		for ref, row := range s.Children(shardDir, after.Ref()) {
			entry := ref.In(shard)
			if ref.IsDir() && merged.Chain(shard, ref.Number()).First != entry {
				continue // listed with an earlier shard
			}
			if !emit(t.filesName(s, entry, row), t.entryAttr(filesDirNode, entry, row), uint64(entry)) {
				return
			}
		}
		if chain.Next == 0 {
			return
		}
		after = 0
		shard, shardDir = chain.Next.Shard(), chain.Next.Number()
		chain = merged.Chain(shard, shardDir)
		table.Require(chain.First == first, errMalformed)
	}
}

func (t *Tree) lookupClasses(name string) Attr {
	class, ok := t.ClassTables().Find(name)
	if !ok {
		return Attr{}
	}
	return t.dirAttr(classNode, 0, class)
}

func (t *Tree) listClasses(skip uint64, emit EmitFunc) {
	tables := t.ClassTables()
	for class := skip; class < tables.Len(); class++ {
		if !emit(tables.Name(class), t.dirAttr(classNode, 0, class), class+1) {
			return
		}
	}
}

func (t *Tree) classEntry(f classes.File) (name string, a Attr) {
	s := t.Section(f.Shard)
	row := s.Member(f.Member)
	name = classes.FileName(s, row, t.mergedTables().Mark(f.Shard, f.Member), f.Repeat)
	return name, t.memberAttr(f.Shard, f.Member, row)
}

func (t *Tree) lookupClass(class uint64, name string) Attr {
	for f := range t.ClassTables().FileCandidates(class, name) {
		found, a := t.classEntry(f)
		if found == name {
			return a
		}
	}
	return Attr{}
}

func (t *Tree) listClass(class, skip uint64, emit EmitFunc) {
	tables := t.ClassTables()
	first, end := tables.Files(class)
	for i := skip; i < end-first; i++ {
		name, a := t.classEntry(tables.File(first + i))
		if !emit(name, a, i+1) {
			return
		}
	}
}
