package merge

import (
	"context"
	"iter"
	"slices"
	"strconv"

	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// This file gives marks to the names that would repeat in a merged directory.

// A name is what must not repeat in a merged directory: the name of an entry, or the key of a sample.
type name struct {
	dir   section.GlobalRef
	text  string
	isKey bool
}

func (n name) hash() uint64 { return section.NameHash(uint64(n.dir), n.text, n.isKey) }

func (n name) asKey() scratch.Key {
	scope := uint64(n.dir) << 1
	if n.isKey {
		scope |= 1
	}
	return scratch.Key{Scope: scope, Name: n.text}
}

// mergedDir returns the merged directory that a row of a shard lies in.
func (r *Result) mergedDir(shard int, row section.Row) section.GlobalRef {
	return r.chains[r.dirNumber(shard, row.Parent())].First
}

// nameOfDir returns the zero name for the root of a shard.
func (r *Result) nameOfDir(dir section.GlobalRef) name {
	if dir.Number() == 0 {
		return name{}
	}
	s := r.sections.At(dir.Shard())
	row := s.Dir(dir.Number())
	return name{dir: r.mergedDir(dir.Shard(), row), text: s.Name(row)}
}

// dirNames yields the merged directories below the root.
func (r *Result) dirNames(ctx context.Context) iter.Seq2[section.GlobalRef, name] {
	return func(yield func(section.GlobalRef, name) bool) {
		for dir := range r.dirs(ctx) {
			if dir.Number() > 0 && r.chain(dir).First == dir && !yield(dir, r.nameOfDir(dir)) {
				return
			}
		}
	}
}

// namesOf yields a sample's members, with the names that they have with a mark.
func (r *Result) namesOf(sample section.GlobalRef, mark string) iter.Seq2[section.GlobalRef, name] {
	return func(yield func(section.GlobalRef, name) bool) {
		shard := sample.Shard()
		s := r.sections.At(shard)
		for number, row := range s.SampleMembers(sample.Number()) {
			if !yield(section.MemberRef(number).In(shard), name{dir: r.mergedDir(shard, row), text: s.MarkedName(row, mark)}) {
				return
			}
		}
	}
}

// identity returns the key that a sample has with a mark, or the whole name of a file outside samples.
func (r *Result) identity(sample section.GlobalRef, mark string) name {
	s := r.sections.At(sample.Shard())
	row := s.Member(sample.Number())
	dir := r.mergedDir(sample.Shard(), row)
	if row.Has(section.InSample) {
		return name{dir, s.Key(row) + mark, true}
	}
	return name{dir, names.FirstDot.WithMark(s.Name(row), mark), false}
}

// appendClaims appends all the names that a sample takes with a mark.
func (r *Result) appendClaims(claims []name, sample section.GlobalRef, mark string) []name {
	if id := r.identity(sample, mark); id.isKey {
		claims = append(claims, id)
	}
	for _, name := range r.namesOf(sample, mark) {
		claims = append(claims, name)
	}
	return claims
}

func (r *Result) renameOf(sample section.GlobalRef) rename {
	return rename(r.renames[r.catalog.Starts[sample.Shard()].Member+sample.Number()])
}

// rename gives a sample its marks, and counts a warning.
func (r *Result) rename(sample section.GlobalRef, marks rename, why warning.Kind) {
	shard := sample.Shard()
	s := r.sections.At(shard)
	for number := range s.SampleMembers(sample.Number()) {
		r.renames[r.catalog.Starts[shard].Member+number] = uint32(marks)
	}
	r.catalog.Warnings.Add(why, func() string {
		return strconv.Quote(s.Path(s.Member(sample.Number()))) + " in " + r.catalog.Shards[shard].Name
	})
}

// markRepeats gives the mark of its shard's stem to each sample that has the identity of an earlier one.
func (r *Result) markRepeats(ctx context.Context, arena *scratch.Arena) {
	samples := scratch.NewList[section.GlobalRef](arena)
	repeats := scratch.NewRepeats(arena, uint64(len(r.renames)))
	for sample := range r.samples(ctx) {
		samples.Append(sample)
		repeats.Add(r.identity(sample, "").hash())
	}
	earlier := repeats.Find()
	for i, sample := range samples.All() {
		for other := range earlier.Than(uint64(i)) {
			id := r.identity(*sample, "")
			if r.identity(*samples.At(int(other)), "") != id {
				continue
			}
			why := warning.FileRepeats
			if id.isKey {
				why = warning.KeyRepeats
			}
			r.rename(*sample, withStem, why)
			break
		}
	}
}

// mayHaveTakenNames is a quick test for whether numberTakenNames has anything to do.
func (r *Result) mayHaveTakenNames(ctx context.Context, arena *scratch.Arena) bool {
	repeats := scratch.NewRepeats(arena, 2*uint64(len(r.renames))+uint64(len(r.chains)))
	for _, name := range r.dirNames(ctx) {
		repeats.Add(name.hash())
	}
	var claims []name
	for sample := range r.samples(ctx) {
		claims = r.appendClaims(claims[:0], sample, r.Mark(sample.Shard(), sample.Number()))
		for _, name := range claims {
			repeats.Add(name.hash())
		}
	}
	return repeats.Find().Any()
}

// numberTakenNames adds a ~N mark to each sample that has a name of a directory or of an earlier sample.
func (r *Result) numberTakenNames(ctx context.Context, arena *scratch.Arena) {
	if !r.mayHaveTakenNames(ctx, arena) {
		return
	}
	taken := scratch.NewMap[struct{}](arena)
	isTaken := func(n name) bool { return taken.Has(n.asKey()) }
	for _, name := range r.dirNames(ctx) {
		taken.Add(name.asKey())
	}
	var claims []name
	for sample := range r.samples(ctx) {
		stem := r.catalog.Shards[sample.Shard()].Stem
		marks := r.renameOf(sample)
		claims = r.appendClaims(claims[:0], sample, marks.mark(stem))
		for slices.ContainsFunc(claims, isTaken) {
			marks += nextNumber
			claims = r.appendClaims(claims[:0], sample, marks.mark(stem))
		}
		if marks >= nextNumber {
			r.rename(sample, marks, warning.NameTaken)
		}
		for _, name := range claims {
			taken.Add(name.asKey())
		}
	}
}
