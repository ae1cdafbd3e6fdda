package tree

import (
	"sort"

	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

// A Detail is a part of a Sample that is worked out only on request.
type Detail uint8

// The details. See index.Detail.
const (
	WithPath Detail = 1 << iota
	WithClass
	WithExtent
	WithMembers
)

// Sample is index.Sample, which documents the fields.
type Sample struct {
	Main        Node
	Shard       int
	Position    int64
	Path, Class []byte
	Extent      Extent
	Members     []Member
	IsRecord    bool
}

// Member is index.Member, which documents the fields.
type Member struct {
	Node            Node
	Name, Extension string
	Size            int64
}

// A SampleWalker describes samples by their numbers, and is fastest for consecutive ones.
// It serves one operation on one tree.
type SampleWalker struct {
	tree           *Tree
	details        Detail
	mainExtensions []string
	sample         Sample

	// Most of the cost of a sample would be checking the same pages again.
	rows                   section.Cursor
	labelledRows           table.Cursor
	dirPaths, classNumbers textCache
}

// NewSampleWalker returns a walker that fills in the given details.
func (t *Tree) NewSampleWalker(details Detail, mainExtensions []string) *SampleWalker {
	return &SampleWalker{tree: t, details: details, mainExtensions: mainExtensions}
}

// Walks reports whether the walker is for the given tree.
func (w *SampleWalker) Walks(t *Tree) bool { return w.tree == t }

// A textCache keeps the texts of some keys.
type textCache [256]struct {
	keyPlusOne uint64
	text       []byte
}

func (c *textCache) get(key uint64, appendText func(out []byte) []byte) []byte {
	slot := &c[key%uint64(len(c))]
	if slot.keyPlusOne != key+1 {
		slot.keyPlusOne = 0 // in case appendText panics
		slot.text = appendText(slot.text[:0])
		slot.keyPlusOne = key + 1
	}
	return slot.text
}

// WalkLabelled visits the labelled samples from first up to end. Each is valid until visit returns.
func (w *SampleWalker) WalkLabelled(first, end uint64, visit func(*Sample)) {
	for number := first; number < end; number++ {
		tables := w.tree.ClassTables()
		labelled := tables.Sample(&w.labelledRows, number)
		w.sample.Position = labelled.Position
		if w.details&WithClass != 0 {
			appendNumber := func(out []byte) []byte { return tables.AppendNumber(out, labelled.Class) }
			w.sample.Class = w.classNumbers.get(labelled.Class, appendNumber)
		}
		s := w.tree.Section(labelled.Shard)
		w.describe(s, labelled.Shard, labelled.Main, w.rows.Member(s, labelled.Main))
		visit(&w.sample)
	}
}

// WalkAll is like WalkLabelled, but counts and visits all samples.
func (w *SampleWalker) WalkAll(first, end uint64, visit func(*Sample)) {
	starts := w.tree.Starts
	for first < end {
		shard := sort.Search(len(w.tree.Shards), func(i int) bool { return starts[i+1].Sample > first })
		s := w.tree.Section(shard)
		count := min(end, starts[shard+1].Sample) - first
		member, row := w.rows.FirstMember(s, first-starts[shard].Sample)
		for i := range count {
			if i > 0 {
				member, row = w.rows.NextSample(s, member+1)
			}
			w.describeFromFirst(s, shard, member, row)
			visit(&w.sample)
		}
		first += count
	}
}

// describeFromFirst describes the sample that starts with the given member.
func (w *SampleWalker) describeFromFirst(s *section.Section, shard int, first uint64, row section.Row) {
	traits := w.tree.Shards[shard].Traits
	if w.details&WithMembers != 0 {
		w.sample.IsRecord = traits.Records
		w.sample.Members = w.sample.Members[:0]
		for number, row := range s.SampleMembers(first) {
			name := w.rows.Name(s, row)
			member := Member{MemberNode(shard, number), name, row.Dot().Extension(name), row.Size()}
			w.sample.Members = append(w.sample.Members, member)
		}
	}
	main := first
	if row.NextInSample() != 0 {
		main, row = s.MainMember(first, w.mainExtensions, traits.PrefixedExtensions)
	}
	w.describe(s, shard, main, row)
}

// describe fills in what depends on a sample's main member.
func (w *SampleWalker) describe(s *section.Section, shard int, main uint64, row section.Row) {
	w.sample.Main = MemberNode(shard, main)
	w.sample.Shard = shard
	if w.details&WithExtent != 0 {
		w.sample.Extent = w.tree.Extent(w.sample.Main, row, true)
	}
	if w.details&WithPath != 0 {
		dir := row.Parent()
		dirPath := w.dirPaths.get(uint64(shard)<<32|dir, func(out []byte) []byte { return s.AppendDirPath(out, dir) })
		w.sample.Path = append(w.sample.Path[:0], dirPath...)
		w.sample.Path = append(w.sample.Path, w.rows.Name(s, row)...)
	}
}

// SampleNumber returns the number of the sample that a node is a member of, if it is one.
func (t *Tree) SampleNumber(n Node) (int64, bool) {
	if n.kind() != memberNode {
		return 0, false
	}
	return t.sampleNumber(n.Shard(), n.Number())
}

func (t *Tree) sampleNumber(shard int, member uint64) (int64, bool) {
	number, ok := t.Section(shard).SampleNumber(member)
	if !ok {
		return 0, false
	}
	return int64(t.Starts[shard].Sample + number), true
}

// LabelledNumber returns the number of the labelled sample that a node is the main member of, if it is one.
func (t *Tree) LabelledNumber(n Node) (int64, bool) {
	if n.kind() != memberNode {
		return 0, false
	}
	_, inClass := t.labelDistance(n.Shard(), n.Number())
	if !inClass {
		return 0, false
	}
	number, _ := t.SampleNumber(n)
	if t.Classes.Unlabelled == 0 {
		return number, true
	}
	var cursor table.Cursor
	return int64(sort.Search(int(t.Total.Samples)-int(t.Classes.Unlabelled), func(i int) bool {
		labelled := t.ClassTables().Sample(&cursor, uint64(i))
		other, _ := t.sampleNumber(labelled.Shard, labelled.Main)
		return other >= number
	})), true
}
