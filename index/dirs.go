package index

import (
	"iter"

	"shardfs/index/internal/table"
)

// This file holds the lookups and listings of each kind of directory.

// entryAttr describes a member, or a directory as one of the given kind.
func (f *file) entryAttr(dirKind nodeKind, at place, row table.Row) Attr {
	if at.ref().role() == asDir {
		return f.dirAttr(dirKind, at.shard(), at.ref().number())
	}
	return f.memberAttr(at.shard(), at.ref().number(), row)
}

// children yields the entries of a directory that come after a given one.
func (s *section) children(dir uint64, after ref) iter.Seq2[ref, table.Row] {
	return func(yield func(ref, table.Row) bool) {
		var r ref
		if after == 0 {
			r = ref(s.dirs.Row(dir).Get(colFirst))
		} else if row := s.row(after); row.Get(colParent) == dir {
			r = ref(row.Get(colNext))
		}
		for r != 0 {
			row := s.row(r)
			if !yield(r, row) {
				return
			}
			r = ref(row.Get(colNext))
		}
	}
}

func (f *file) listShard(dir Node, after place, emit emitFunc) {
	s := f.section(dir.shard())
	if after != 0 && after.shard() != dir.shard() {
		return
	}
	for r, row := range s.children(dir.number(), after.ref()) {
		if at := makePlace(dir.shard(), r); !emit(s.name(row), f.entryAttr(shardDirNode, at, row), at) {
			return
		}
	}
}

func (f *file) lookupInSample(shard int, head uint64, name string) Attr {
	s := f.section(shard)
	first := s.members.Row(head)
	if dotOf(first).keyOf(name) != s.key(first) {
		return Attr{}
	}
	r, row := s.find(first.Get(colParent), name, false)
	if r.role() != asMember || row.Get(colFlags)&flagSample == 0 {
		return Attr{}
	}
	return f.memberAttr(shard, r.number(), row)
}

// listSample reports whether it reached the end of the sample.
func (f *file) listSample(shard int, head uint64, after place, emit emitFunc) bool {
	s, from := f.section(shard), head
	if after != 0 {
		from = after.ref().number()
		if after != makePlace(shard, makeRef(asMember, from)) ||
			f.lookupInSample(shard, head, s.name(s.members.Row(from))).Node != makeNode(memberNode, shard, from) {
			return false
		}
	}
	for number, row := range s.group(from) {
		if at := makePlace(shard, makeRef(asMember, number)); at != after && !emit(s.name(row), f.memberAttr(shard, number, row), at) {
			return false
		}
	}
	return true
}

// A directory of a samples tree holds a directory for each key, and those of
// the shard's directories that lead to keys. Where a key and such a directory
// have one name, they are one directory, which lists the sample's members first.

func (f *file) lookupSamples(dir Node, name string) Attr {
	shard, s := dir.shard(), f.section(dir.shard())
	if head, row := s.find(dir.number(), name, true); head != 0 && row.Get(colFlags)&flagJoined == 0 {
		return f.dirAttr(sampleNode, shard, head.number())
	}
	if r, row := s.find(dir.number(), name, false); r.role() == asDir && row.Get(colFlags)&flagSample != 0 {
		return f.dirAttr(samplesDirNode, shard, r.number())
	}
	if own := ref(s.dirs.Row(dir.number()).Get(colOwnSample)); own != 0 {
		return f.lookupInSample(shard, own.number(), name)
	}
	return Attr{}
}

func (f *file) listSamples(dir Node, after place, emit emitFunc) {
	shard, s := dir.shard(), f.section(dir.shard())
	if after != 0 && after.shard() != shard {
		return
	}
	if own := ref(s.dirs.Row(dir.number()).Get(colOwnSample)); own != 0 && (after == 0 || after.ref().role() == asMember) {
		if !f.listSample(shard, own.number(), after, emit) {
			return
		}
		after = 0
	}
	for r, row := range s.children(dir.number(), after.ref()) {
		more := true
		switch flags := row.Get(colFlags); {
		case r.role() == asDir && flags&flagSample != 0:
			more = emit(s.name(row), f.dirAttr(samplesDirNode, shard, r.number()), makePlace(shard, r))
		case flags&(flagHead|flagJoined) == flagHead:
			more = emit(s.key(row), f.dirAttr(sampleNode, shard, r.number()), makePlace(shard, makeRef(asSample, r.number())))
		}
		if !more {
			return
		}
	}
}

func (f *file) part(shard int, dir uint64) part {
	row := f.mergedTables().parts.Row(f.bases[shard].dir + dir)
	return part{
		first: makePlace(int(row.Get(colFirstShard)), ref(row.Get(colFirstRef))),
		next:  makePlace(int(row.Get(colNextShard)), ref(row.Get(colNextRef))),
	}
}

// filesName returns the name that an entry shows with in the merged tree.
func (f *file) filesName(at place, row table.Row) string {
	if at.ref().role() == asDir {
		return f.section(at.shard()).name(row)
	}
	return f.section(at.shard()).markedName(row, f.filesMark(at.shard(), at.ref().number()))
}

func (f *file) filesMark(shard int, member uint64) string {
	return rename(f.mergedTables().renames.Row(f.bases[shard].member + member).Get(0)).mark(f.shards[shard].stem)
}

func (f *file) lookupFiles(dir Node, name string) Attr {
	first := makePlace(dir.shard(), makeRef(asDir, dir.number()))
	for at := range candidates(&f.mergedTables().slots, slotHash(uint64(first), name, false)) {
		row := f.section(at.shard()).row(at.ref())
		if f.filesName(at, row) == name && f.part(at.shard(), row.Get(colParent)).first == first {
			return f.entryAttr(filesDirNode, at, row)
		}
	}
	return Attr{}
}

func (f *file) listFiles(dir Node, after place, emit emitFunc) {
	first := makePlace(dir.shard(), makeRef(asDir, dir.number()))
	in := first
	if len(f.shards) == 0 {
		return
	}
	if after != 0 {
		parent := f.section(after.shard()).row(after.ref()).Get(colParent)
		if in = makePlace(after.shard(), makeRef(asDir, parent)); f.part(in.shard(), parent).first != first {
			return
		}
	}
	for ; in != 0; in, after = f.part(in.shard(), in.ref().number()).next, 0 {
		for r, row := range f.section(in.shard()).children(in.ref().number(), after.ref()) {
			at := makePlace(in.shard(), r)
			if r.role() == asDir && f.part(at.shard(), r.number()).first != at {
				continue // listed with an earlier shard
			}
			if !emit(f.filesName(at, row), f.entryAttr(filesDirNode, at, row), at) {
				return
			}
		}
	}
}
