package index

import (
	"iter"
	"sort"
	"strconv"
	"strings"

	"shardfs/index/internal/table"
)

// Samples numbers samples from 0, in shard order and then member order.
type Samples struct {
	index    *Index
	labelled bool
}

// Samples returns all samples, or only those of the classes tree.
func (x *Index) Samples(labelled bool) Samples { return Samples{x, labelled} }

// Len returns how many there are.
func (s Samples) Len() int64 {
	f := s.index.current.Load()
	if s.labelled {
		return f.sum.Samples - int64(f.unlabelled)
	}
	return f.sum.Samples
}

// InSamples returns how many members belong to a sample, and their bytes.
func (x *Index) InSamples() (members, bytes int64, err error) {
	err = x.read(func(f *file) {
		members, bytes = f.sum.Files, f.sum.Bytes
		for i := range f.shards {
			members, bytes = members-int64(f.shards[i].outsiders), bytes-int64(f.shards[i].outsideBytes)
			for n := uint64(0); f.shards[i].revision == 1 && n < f.shards[i].members; n++ {
				if row := f.section(i).members.Row(n); row.Get(colFlags)&flagSample == 0 {
					members, bytes = members-1, bytes-int64(row.Get(colSize))
				}
			}
		}
	})
	return members, bytes, err
}

// A Detail is a part of a Sample that is worked out only on request.
type Detail uint8

// The details. WithClass is only for labelled samples, and WithMembers not for those.
const (
	WithPath Detail = 1 << iota
	WithClass
	WithExtent
	WithMembers
)

// A Sample is valid until the function that is given it returns.
type Sample struct {
	Main     Node
	Shard    int
	Position int64 // in the classes tree as ImageFolder sorts it, if labelled

	Path   []byte // of the main member, in its shard
	Class  []byte // its number, in decimal
	Extent Extent // of the main member

	Members  []Member
	IsRecord bool // with its Members: it is from a TFRecord
}

// A Member is one file of a Sample.
type Member struct {
	Node            Node
	Name, Extension string // the last part of its path, and what follows the key there
	Size            int64
}

// Visit calls visit for the samples of some runs, each given as its first and its length.
func (s Samples) Visit(runs iter.Seq2[int64, int64], details Detail, visit func(*Sample)) error {
	v := visitor{details: details}
	var next, end uint64
	emit := func(shard int, main uint64, row table.Row) bool {
		v.describe(shard, main, row)
		visit(&v.Sample)
		next++
		return next < end
	}
	walk := func(f *file) { // after a repair it goes on where it was
		if f != v.file {
			v = visitor{file: f, details: details}
		}
		for next < end {
			if s.labelled {
				v.labelledSample(next, emit)
			} else {
				v.walkSamples(next, s.index.cfg.Labels.main(), emit)
			}
		}
	}
	for first, n := range runs {
		next, end = uint64(first), uint64(first+n)
		if err := s.index.read(walk); err != nil {
			return err
		}
	}
	return nil
}

type visitor struct {
	Sample
	file    *file
	details Detail

	// Most of the cost of a sample would be checking the same pages again.
	order, members, names table.Cursor
	dirs, classes         memo
}

// A memo holds the texts of some keys.
type memo [256]struct {
	key  uint64 // plus 1
	text []byte
}

func (m *memo) get(key uint64, write func(out []byte) []byte) []byte {
	slot := &m[key%uint64(len(m))]
	if slot.key != key+1 {
		slot.key = 0 // write panics on damage
		slot.text, slot.key = write(slot.text[:0]), key+1
	}
	return slot.text
}

func (v *visitor) labelledSample(number uint64, emit func(int, uint64, table.Row) bool) {
	c := v.file.classTables()
	row := v.order.Row(&c.order, number)
	if v.Position = int64(row.Get(colPosition)); v.details&WithClass != 0 {
		class := row.Get(colClass)
		v.Class = v.classes.get(class, func(out []byte) []byte { return c.appendNumber(out, class) })
	}
	shard, main := int(row.Get(colPickShard)), row.Get(colPickMember)
	emit(shard, main, v.members.Row(&v.file.section(shard).members, main))
}

// appendNumber appends a class's label if all are whole numbers, and else its rank.
func (c *classes) appendNumber(out []byte, class uint64) []byte {
	if rank := c.dirs.Row(class).Get(colClassRank); rank != 0 {
		return strconv.AppendUint(out, rank-1, 10)
	}
	name := c.name(class)
	return append(append(out, strings.TrimLeft(name[:len(name)-1], "0")...), name[len(name)-1])
}

func (v *visitor) describe(shard int, main uint64, row table.Row) {
	s := v.file.section(shard)
	v.Main, v.Shard = makeNode(memberNode, shard, main), shard
	if v.details&WithExtent != 0 {
		v.Extent = v.file.extent(v.Main, row, true)
	}
	if v.details&WithPath == 0 {
		return
	}
	dir := row.Get(colParent)
	path := v.dirs.get(uint64(shard)<<32|dir, func(out []byte) []byte { return s.appendDir(out, dir) })
	v.Path = append(append(v.Path[:0], path...), v.names.Text(&s.text, row.Get(colNameAt), row.Get(colNameSize))...)
}

// appendDir appends a directory's path, with a slash after each name.
func (s *section) appendDir(out []byte, dir uint64) []byte {
	if dir == 0 {
		return out
	}
	row := s.dirs.Row(dir)
	return append(append(s.appendDir(out, row.Get(colParent)), s.name(row)...), '/')
}

// walkSamples yields main members from a sample on, to the end of its shard.
func (v *visitor) walkSamples(number uint64, extensions []string, yield func(int, uint64, table.Row) bool) {
	f := v.file
	shard := sort.Search(len(f.shards), func(i int) bool { return f.bases[i+1].sample > number })
	s, skip := f.section(shard), number-f.bases[shard].sample
	for head := s.milestone(skip / milestoneEvery); head < s.members.Len(); head++ {
		row := v.members.Row(&s.members, head)
		switch main := head; {
		case row.Get(colFlags)&flagHead == 0:
		case skip%milestoneEvery > 0:
			skip--
		default:
			if v.details&WithMembers != 0 {
				v.listMembers(shard, head)
			}
			if row.Get(colSibling) != 0 {
				main, row = s.mainOf(head, extensions, f.shards[shard].format)
			}
			if !yield(shard, main, row) {
				return
			}
		}
	}
}

func (v *visitor) listMembers(shard int, head uint64) {
	s := v.file.section(shard)
	v.Members, v.IsRecord = v.Members[:0], v.file.shards[shard].format == recordFormat
	for number, row := range s.group(head) {
		name := v.names.Text(&s.text, row.Get(colNameAt), row.Get(colNameSize))
		v.Members = append(v.Members, Member{makeNode(memberNode, shard, number), name, dotOf(row).extension(name), int64(row.Get(colSize))})
	}
}

// A section lists the head of every milestoneEvery-th sample.
const milestoneEvery = 16

func (s *section) milestone(n uint64) uint64 {
	if s.milestones.Len() > 0 {
		return s.milestones.Row(n).Get(0)
	}
	// A section of revision 1 has none.
	heads := s.derivedMilestones.Load()
	if heads == nil {
		heads = new(milestonesOf(int(s.members.Len()), func(i int) bool { return s.members.Row(uint64(i)).Get(colFlags)&flagHead != 0 }))
		s.derivedMilestones.Store(heads)
	}
	return uint64((*heads)[n])
}

func milestonesOf(members int, isHead func(int) bool) (heads []uint32) {
	samples := 0
	for i := range members {
		if isHead(i) {
			if samples++; samples%milestoneEvery == 1 {
				heads = append(heads, uint32(i))
			}
		}
	}
	return heads
}

// Number returns the sample that a node is a member of. Of a labelled sample it
// knows only the main member.
func (s Samples) Number(n Node) (number int64, ok bool) {
	if n.kind() != memberNode {
		return 0, false
	}
	err := s.index.read(func(f *file) {
		if s.labelled {
			number, ok = f.labelledNumber(n)
		} else {
			number, ok = f.sampleNumber(n)
		}
	})
	return number, ok && err == nil
}

func (f *file) labelledNumber(n Node) (int64, bool) {
	if f.roleOf(n.shard(), n.number()) == 0 {
		return 0, false
	}
	number, _ := f.sampleNumber(n)
	if f.unlabelled == 0 {
		return number, true
	}
	order := &f.classTables().order
	return int64(sort.Search(int(order.Len()), func(i int) bool {
		row := order.Row(uint64(i))
		other, _ := f.sampleNumber(makeNode(memberNode, int(row.Get(colPickShard)), row.Get(colPickMember)))
		return other >= number
	})), true
}

func (f *file) sampleNumber(n Node) (int64, bool) {
	s, head := f.section(n.shard()), n.number()
	switch row := s.members.Row(head); row.Get(colFlags) & (flagSample | flagHead) {
	case 0:
		return 0, false
	case flagSample:
		r, _ := s.find(row.Get(colParent), s.key(row), true)
		head = r.number()
	}
	stones := int(f.shards[n.shard()].samples+milestoneEvery-1) / milestoneEvery
	stone := uint64(sort.Search(stones, func(i int) bool { return s.milestone(uint64(i)) > head }) - 1)
	number := f.bases[n.shard()].sample + stone*milestoneEvery
	for member := s.milestone(stone); member < head; member++ {
		if s.members.Row(member).Get(colFlags)&flagHead != 0 {
			number++
		}
	}
	return int64(number), true
}

// Member returns the nth member of a shard, if it has that many.
func (x *Index) Member(shard int, n int64) (Node, bool) {
	if shard < 0 || shard >= len(x.cfg.Shards) || n < 0 || n >= x.Summary(shard).Files {
		return 0, false
	}
	return makeNode(memberNode, shard, uint64(n)), true
}

// Ordinal is the inverse of Member.
func (n Node) Ordinal() int64 { return int64(n.number()) }
