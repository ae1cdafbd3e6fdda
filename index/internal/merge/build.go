package merge

import (
	"context"
	"strconv"

	"shardfs/index/internal/file"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
)

// A Result holds the merged tables in memory.
type Result struct {
	catalog *file.Catalog
	chains  []DirChain
	renames []uint32
	byName  *table.Hash
}

// A merger fills a Result. It treats a file outside samples as a sample of one member.
type merger struct {
	*Result
	sections []*section.Section

	// These find samples by identity: the first sample that had each in its own shard, and
	// the renamed samples, by the identity that they show with.
	firstUses, renamed *table.Hash
}

// Build merges the sections of a catalog's shards, and adds to the catalog's warnings.
// It panics with table.Damage.
func Build(ctx context.Context, c *file.Catalog, sections []*section.Section) (*Result, error) {
	total := c.Starts[len(c.Shards)]
	result := &Result{
		catalog: c,
		chains:  make([]DirChain, total.Dir),
		renames: make([]uint32, total.Member),
		byName:  table.NewHash(total.Member + total.Dir),
	}
	m := &merger{Result: result, sections: sections, firstUses: table.NewHash(total.Member)}
	// Directories go first, because they keep their names over files.
	m.chainDirs()
	for shard, s := range sections {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for number, row := range s.Members() {
			if !row.Has(section.InSample) || row.Has(section.FirstInSample) {
				m.nameSample(section.SampleRef(number).In(shard))
			}
		}
	}
	return result, nil
}

// Encode returns the blob of the tables, and its ID.
func (r *Result) Encode() (blob []byte, id uint64) {
	var b table.Builder
	b.Table(len(r.chains), dirColumns, func(i int, row []uint64) {
		chain := r.chains[i]
		row[colFirstShard] = uint64(chain.First.Shard())
		row[colFirstRef] = uint64(chain.First.Ref())
		row[colNextShard] = uint64(chain.Next.Shard())
		row[colNextRef] = uint64(chain.Next.Ref())
	})
	b.Column(r.renames)
	b.Hash(r.byName)
	return b.Finish()
}

// Mark is like Tables.Mark.
func (r *Result) Mark(shard int, member uint64) string {
	return rename(r.renames[r.catalog.Starts[shard].Member+member]).mark(r.catalog.Shards[shard].Stem)
}

func (m *merger) markOf(entry section.GlobalRef) string {
	if entry.Ref().IsDir() {
		return ""
	}
	return m.Mark(entry.Shard(), entry.Number())
}

func (m *merger) chain(shard int, dir uint64) *DirChain {
	table.Require(dir < m.catalog.Shards[shard].Dirs, "an entry lies in a directory that its shard does not have")
	return &m.chains[m.catalog.Starts[shard].Dir+dir]
}

func (m *merger) chainDirs() {
	lastOfChain := make([]section.GlobalRef, len(m.chains)) // at the index of each chain's first directory
	for shard, s := range m.sections {
		for dir := range m.catalog.Shards[shard].Dirs {
			self := section.DirRef(dir).In(shard)
			first := section.DirRef(0).In(0)
			if dir > 0 {
				row := s.Dir(dir)
				parent := m.chain(shard, row.Parent()).First
				name := s.Name(row)
				first = m.lookup(parent, name)
				if first == 0 {
					first = self
					m.byName.Add(NameHash(parent, name), uint64(self))
				}
			}
			m.chain(shard, dir).First = first
			last := &lastOfChain[m.catalog.Starts[first.Shard()].Dir+first.Number()]
			if *last != 0 {
				m.chain(last.Shard(), last.Number()).Next = self
			}
			*last = self
		}
	}
}

// describe returns an entry's merged directory, its row and its name in its shard.
func (m *merger) describe(entry section.GlobalRef) (dir section.GlobalRef, row section.Row, name string) {
	s := m.sections[entry.Shard()]
	row = s.Row(entry.Ref())
	return m.chain(entry.Shard(), row.Parent()).First, row, s.Name(row)
}

// lookup returns the entry that shows under a name in a merged directory so far, or 0.
func (m *merger) lookup(dir section.GlobalRef, name string) section.GlobalRef {
	return section.GlobalRef(m.byName.Find(NameHash(dir, name), func(value uint64) bool {
		entry := section.GlobalRef(value)
		entryDir, row, ownName := m.describe(entry)
		return entryDir == dir && row.Dot().WithMark(ownName, m.markOf(entry)) == name
	}))
}

// An identity is what must not repeat in a directory: the key of a sample, or
// the whole name of a file outside samples.
type identity struct {
	dir   section.GlobalRef
	text  string
	isKey bool
}

func (id identity) hash() uint64 { return section.NameHash(uint64(id.dir), id.text, id.isKey) }

// identify returns the identity that a sample has with the given mark.
func (m *merger) identify(sample section.GlobalRef, mark string) identity {
	dir, row, name := m.describe(sample)
	if row.Has(section.InSample) {
		return identity{dir, row.Dot().Key(name) + mark, true}
	}
	return identity{dir, names.FirstDot.WithMark(name, mark), false}
}

// firstUse returns the first sample that had an identity in its own shard, or 0.
func (m *merger) firstUse(id identity) section.GlobalRef {
	return section.GlobalRef(m.firstUses.Find(id.hash(), func(value uint64) bool {
		return m.identify(section.GlobalRef(value), "") == id
	}))
}

// nameSample finds the mark with which all names of a sample are free, and takes those names.
func (m *merger) nameSample(sample section.GlobalRef) {
	shard := sample.Shard()
	s := m.sections[shard]
	info := &m.catalog.Shards[shard]
	example := func() string { return strconv.Quote(s.Path(s.Row(sample.Ref()))) + " in " + info.Name }

	var r rename
	id := m.identify(sample, "")
	switch {
	case m.firstUse(id) == 0:
		m.firstUses.Add(id.hash(), uint64(sample))
	case id.isKey:
		r = withStem
		m.catalog.Warnings.Add(warning.KeyRepeats, example)
	default:
		r = withStem
		m.catalog.Warnings.Add(warning.FileRepeats, example)
	}
	mark := r.mark(info.Stem)
	for !m.isFree(sample, id, mark) {
		r += nextNumber
		mark = r.mark(info.Stem)
	}
	if r >= nextNumber {
		m.catalog.Warnings.Add(warning.NameTaken, example)
	}

	for number, row := range s.SampleMembers(sample.Number()) {
		m.renames[m.catalog.Starts[shard].Member+number] = uint32(r)
		m.byName.Add(NameHash(id.dir, s.MarkedName(row, mark)), uint64(section.MemberRef(number).In(shard)))
	}
	if r != 0 {
		if m.renamed == nil {
			m.renamed = table.NewHash(uint64(len(m.renames)))
		}
		m.renamed.Add(m.identify(sample, mark).hash(), uint64(sample))
	}
}

// isFree reports whether a sample, whose own identity is id, can show with the given mark.
func (m *merger) isFree(sample section.GlobalRef, id identity, mark string) bool {
	if mark != "" {
		id = m.identify(sample, mark)
		first := m.firstUse(id)
		if first != 0 && m.markOf(first) == "" {
			return false
		}
	}
	showsWithID := func(value uint64) bool {
		other := section.GlobalRef(value)
		return m.identify(other, m.markOf(other)) == id
	}
	if m.renamed != nil && m.renamed.Find(id.hash(), showsWithID) != 0 {
		return false
	}
	s := m.sections[sample.Shard()]
	for _, row := range s.SampleMembers(sample.Number()) {
		if m.lookup(id.dir, s.MarkedName(row, mark)) != 0 {
			return false
		}
	}
	return true
}
