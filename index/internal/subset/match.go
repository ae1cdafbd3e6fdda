package subset

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"shardfs/index/internal/file"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
)

// A Match is the samples that one list of keys fits.
type Match struct {
	*Selection

	// Keys counts the distinct keys, and Unmatched those that fit no sample.
	Keys, Unmatched int64
	FirstUnmatched  string

	// Ambiguity is set if a key fits two samples.
	Ambiguity error
}

// Find looks up each sample of a file in a list of keys, as package classes does in a label map.
// It panics with table.Damage.
func Find(ctx context.Context, f *file.File, keys iter.Seq[string], mainExtensions []string, scratchDir string) (Match, error) {
	arena := scratch.New(scratchDir)
	defer arena.Close()
	m := matcher{
		Match:          Match{Selection: None(f)},
		file:           f,
		mainExtensions: mainExtensions,
		takenBy:        scratch.NewMap[section.GlobalRef](arena),
	}
	for key := range keys {
		m.takenBy.Add(scratch.Key{Name: key})
		m.hasMountPaths = m.hasMountPaths || strings.HasPrefix(key, byShard)
	}
	m.Keys = int64(m.takenBy.Len())
	if err := m.visitSamples(ctx, m.matchSample); err != nil {
		return Match{}, err
	}
	m.countUnmatched()
	if m.Unmatched == 0 || m.Len() == 0 {
		return m.Match, nil
	}
	// A sample takes only its most exact spelling, so a key that is left may be another of them.
	if err := m.visitSamples(ctx, m.takeOtherSpellings); err != nil {
		return Match{}, err
	}
	m.countUnmatched()
	return m.Match, nil
}

type matcher struct {
	Match
	file           *file.File
	mainExtensions []string
	takenBy        *scratch.Map[section.GlobalRef] // the main member of the sample that each key fits, or 0
	speller        section.Speller
	hasMountPaths  bool // some key starts with byShard
}

// byShard starts the path that a member has in a mount, as an epoch plan gives it.
const byShard = "by-shard/"

// A candidate is a sample that a key may fit.
type candidate struct {
	section     *section.Section
	shard       int
	number      uint64 // within the shard
	first, main uint64 // the numbers of those members
}

func (c candidate) ref() section.GlobalRef { return section.MemberRef(c.main).In(c.shard) }

func (c candidate) mountPaths(stem string) []string {
	var paths []string
	for _, row := range c.section.SampleMembers(c.first) {
		paths = append(paths, byShard+stem+"/"+c.section.Path(row))
	}
	return paths
}

func (m *matcher) visitSamples(ctx context.Context, visit func(candidate)) error {
	for shard := range m.file.Shards {
		if err := ctx.Err(); err != nil {
			return err
		}
		s := m.file.Section(shard)
		info := &m.file.Shards[shard]
		var rows section.Cursor
		next := uint64(0)
		for number := range info.Samples {
			first, _ := rows.NextSample(s, next)
			next = first + 1
			main, _ := s.MainMember(first, m.mainExtensions, info.Traits.PrefixedExtensions)
			visit(candidate{section: s, shard: shard, number: number, first: first, main: main})
		}
	}
	return nil
}

// spellings yields the names of a sample in groups, the most exact first: the paths of its members
// in a mount, and then the names that a label map may use.
func (m *matcher) spellings(c candidate) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		stem := m.file.Shards[c.shard].Stem
		if m.hasMountPaths && !yield(c.mountPaths(stem)) {
			return
		}
		for names := range m.speller.Spellings(c.section, stem, c.first, c.main) {
			if !yield(names) {
				return
			}
		}
	}
}

// matchSample selects a sample if the list has one of its names. It tries the most exact first.
func (m *matcher) matchSample(c candidate) {
	for names := range m.spellings(c) {
		if m.take(names, c.ref()) {
			m.add(c.shard, c.number)
			return
		}
	}
}

// takeOtherSpellings gives a selected sample those of its names that no sample has taken.
func (m *matcher) takeOtherSpellings(c candidate) {
	if !m.has(c.shard, c.number) {
		return
	}
	for names := range m.spellings(c) {
		for _, name := range names {
			owner := m.takenBy.Get(scratch.Key{Name: name})
			if owner != nil && *owner == 0 {
				*owner = c.ref()
			}
		}
	}
}

func (m *matcher) countUnmatched() {
	m.Unmatched = 0
	m.FirstUnmatched = ""
	for number := range m.takenBy.Len() {
		key, owner := m.takenBy.At(number)
		if *owner != 0 {
			continue
		}
		if m.Unmatched == 0 {
			m.FirstUnmatched = strings.Clone(key.Name)
		}
		m.Unmatched++
	}
}

// take gives a sample those of its names that are in the list, and reports whether any is.
func (m *matcher) take(names []string, sample section.GlobalRef) (isListed bool) {
	for _, name := range names {
		owner := m.takenBy.Get(scratch.Key{Name: name})
		if owner == nil {
			continue
		}
		if *owner != 0 && *owner != sample && m.Ambiguity == nil {
			m.Ambiguity = m.ambiguous(name, *owner, sample)
		}
		*owner = sample
		isListed = true
	}
	return isListed
}

func (m *matcher) ambiguous(key string, earlier, later section.GlobalRef) error {
	pathOf := func(member section.GlobalRef) string {
		s := m.file.Section(member.Shard())
		return s.Path(s.Member(member.Number()))
	}
	shards := m.file.Shards
	return fmt.Errorf("%q is ambiguous: it fits %q in %s and %q in %s; write each as its path below by-shard/, such as %q", key,
		pathOf(earlier), shards[earlier.Shard()].Name, pathOf(later), shards[later.Shard()].Name, shards[later.Shard()].Stem+"/"+pathOf(later))
}
