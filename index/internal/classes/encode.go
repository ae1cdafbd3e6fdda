package classes

import (
	"slices"
	"strconv"

	"shardfs/index/internal/loaders"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
)

// This file names the files of the classes, puts them in order, and writes the tables.

// classStarts returns where each class starts in the table of files, and where the last one ends.
func (b *builder) classStarts() []uint64 {
	starts := make([]uint64, len(b.classNames)+1)
	for _, f := range b.files.All() {
		starts[f.class+1]++
	}
	for class := range b.classNames {
		starts[class+1] += starts[class]
	}
	return starts
}

func (b *builder) fileName(f *pendingFile) string {
	s := b.sections.At(f.member.Shard())
	mark := b.merged.Mark(f.member.Shard(), f.member.Number())
	return FileName(s, s.Member(f.member.Number()), mark, uint64(f.repeat))
}

// numberTakenNames gives a ~N mark to each file that has the name of an earlier one in its class.
func (b *builder) numberTakenNames() {
	arena := b.arena.Sibling()
	defer arena.Close()
	keyOf := func(f *pendingFile) scratch.Key { return scratch.Key{Scope: uint64(f.class), Name: b.fileName(f)} }
	repeats := scratch.NewRepeats(arena, uint64(b.files.Len()))
	for _, f := range b.files.All() {
		repeats.Add(keyOf(f).Hash())
	}
	if !repeats.Find().Any() {
		return
	}
	taken := scratch.NewMap[struct{}](arena)
	for _, f := range b.files.All() {
		key := keyOf(f)
		if taken.Has(key) {
			b.catalog.Warnings.AddPath(warning.ClassFileNameTaken, key.Name)
		}
		for taken.Has(key) {
			f.repeat++
			key = keyOf(f)
		}
		taken.Add(key)
	}
}

// An arrangement has the files of all classes in the orders that the tables need.
type arrangement struct {
	byClass   []pendingFile // and within a class in member order
	byName    *table.Hash   // finds a row of byClass
	positions []uint64      // for each of builder.files, in the order of ImageFolder
}

// arrange takes the classStarts, and each class's place in sorted order.
func (b *builder) arrange(starts, ranks []uint64) arrangement {
	count := uint64(b.files.Len())
	byClass := scratch.NewScatter[pendingFile](b.arena, count)
	byName := table.NewHash(b.arena, count)
	sorter := scratch.NewSorter(b.arena, loaders.CompareAsPython)
	nextRow := slices.Clone(starts)
	for _, f := range b.files.All() {
		name := b.fileName(f)
		row := nextRow[f.class]
		nextRow[f.class]++
		byClass.Set(row, *f)
		byName.Add(fileHash(uint64(f.class), name), slotValue(row))
		sorter.Add(scratch.Key{Scope: ranks[f.class], Name: name})
		if !loaders.IsImage(name) {
			b.catalog.Warnings.Add(warning.NotImage, func() string { return strconv.Quote(b.classNames[f.class] + "/" + name) })
		}
	}
	positions := scratch.NewScatter[uint64](b.arena, count)
	position := uint64(0)
	for number := range sorter.Sorted() {
		positions.Set(number, position)
		position++
	}
	return arrangement{byClass.Array(), byName, positions.Array()}
}

func (b *builder) encode() (blob []byte, id uint64) {
	classByName := table.NewHash(b.arena, uint64(len(b.classNames)))
	ranks := make([]uint64, len(b.classNames))
	nameAt := make([]uint64, len(b.classNames))
	var text []byte
	for rank, class := range loaders.SortedAsPython(b.classNames) {
		ranks[class] = uint64(rank)
		nameAt[class] = uint64(len(text))
		text = append(text, b.classNames[class]...)
		classByName.Add(classHash(b.classNames[class]), slotValue(uint64(class)))
	}
	b.numberTakenNames()
	starts := b.classStarts()
	files := b.arrange(starts, ranks)

	var out table.Builder
	out.Table(len(b.classNames), classColumns, func(i int, row []uint64) {
		row[colNameAt] = nameAt[i]
		row[colNameSize] = uint64(len(b.classNames[i]))
		row[colFirstFile] = starts[i]
		row[colEndFile] = starts[i+1]
		row[colRank] = 0
		if !b.allNumbers {
			row[colRank] = ranks[i] + 1
		}
	})
	out.Hash(classByName)
	out.Table(len(files.byClass), fileColumns, func(i int, row []uint64) {
		f := &files.byClass[i]
		row[colShard] = uint64(f.member.Shard())
		row[colMember] = f.member.Number()
		row[colRepeat] = uint64(f.repeat)
	})
	out.Hash(files.byName)
	out.Table(b.files.Len(), sampleColumns, func(i int, row []uint64) {
		f := b.files.At(i)
		row[colShard] = uint64(f.member.Shard())
		row[colMember] = f.member.Number()
		row[colClass] = uint64(f.class)
		row[colPosition] = files.positions[i]
	})
	out.Column(b.labelDistances)
	out.Text(text)
	return out.Finish(b.arena)
}
