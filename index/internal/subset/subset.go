// Package subset works out which samples some lists of keys stand for. It reads an index, and
// writes none: package build makes the subset's index from the Selection.
package subset

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"iter"
	"math/bits"
	"strings"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/file"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
)

// A Selection is some of the samples of an index.
type Selection struct {
	// Shards has a bit for each sample of each shard.
	Shards [][]byte

	// HasOthers is as in section.Choice.
	HasOthers bool
}

// None returns the selection that has no sample of a file.
func None(f *file.File) *Selection {
	s := &Selection{Shards: make([][]byte, len(f.Shards))}
	for i := range f.Shards {
		s.Shards[i] = make([]byte, (f.Shards[i].Samples+7)/8)
	}
	return s
}

// All returns the selection that has all of a file.
func All(f *file.File) *Selection {
	s := None(f)
	s.HasOthers = true
	for shard := range f.Shards {
		for sample := range f.Shards[shard].Samples {
			s.add(shard, sample)
		}
	}
	return s
}

func (s *Selection) add(shard int, sample uint64) { s.Shards[shard][sample/8] |= 1 << (sample % 8) }

// Remove takes out the samples of another selection of the same file.
func (s *Selection) Remove(other *Selection) {
	for shard, bitmap := range s.Shards {
		for i := range bitmap {
			bitmap[i] &^= other.Shards[shard][i]
		}
	}
}

// Len returns the number of samples.
func (s *Selection) Len() (n int64) {
	for _, bitmap := range s.Shards {
		for _, b := range bitmap {
			n += int64(bits.OnesCount8(b))
		}
	}
	return n
}

// Choice returns the part of the selection that lies in one shard.
func (s *Selection) Choice(shard int) section.Choice {
	bitmap := s.Shards[shard]
	has := func(sample uint64) bool {
		return sample/8 < uint64(len(bitmap)) && bitmap[sample/8]&(1<<(sample%8)) != 0
	}
	return section.Choice{HasSample: has, HasOthers: s.HasOthers}
}

// Version returns the version of a shard's part of the subset, given that of its whole section.
func (s *Selection) Version(shard int, whole uint64) uint64 {
	return xxh3.HashSeed(s.Shards[shard], xxh3.HashString(fmt.Sprint(whole, s.HasOthers)))
}

// Hash is the same for equal selections.
func (s *Selection) Hash() (hash uint64) {
	for shard := range s.Shards {
		hash = xxh3.HashSeed(binary.LittleEndian.AppendUint64(nil, s.Version(shard, 0)), hash)
	}
	return hash
}

// Encode returns what Decode takes. The selection may be nil.
func (s *Selection) Encode() []byte {
	var out bytes.Buffer
	if s != nil {
		_ = gob.NewEncoder(&out).Encode(s) // neither the type nor the buffer can fail
	}
	return out.Bytes()
}

// Decode is the inverse of Encode.
func Decode(data []byte) (s *Selection, err error) {
	if len(data) > 0 {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&s)
	}
	return s, err
}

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
	m := matcher{Match: Match{Selection: None(f)}, file: f, takenBy: scratch.NewMap[section.GlobalRef](arena)}
	for key := range keys {
		m.takenBy.Add(scratch.Key{Name: key})
	}
	for shard := range f.Shards {
		if err := ctx.Err(); err != nil {
			return Match{}, err
		}
		m.matchShard(shard, mainExtensions)
	}
	m.Keys = int64(m.takenBy.Len())
	for number := range m.takenBy.Len() {
		key, sample := m.takenBy.At(number)
		if *sample != 0 {
			continue
		}
		if m.Unmatched == 0 {
			m.FirstUnmatched = strings.Clone(key.Name)
		}
		m.Unmatched++
	}
	return m.Match, nil
}

type matcher struct {
	Match
	file    *file.File
	takenBy *scratch.Map[section.GlobalRef] // the main member of the sample that each key fits, or 0
	speller section.Speller
}

func (m *matcher) matchShard(shard int, mainExtensions []string) {
	s := m.file.Section(shard)
	info := &m.file.Shards[shard]
	var rows section.Cursor
	next := uint64(0)
	for sample := range info.Samples {
		first, _ := rows.NextSample(s, next)
		next = first + 1
		main, _ := s.MainMember(first, mainExtensions, info.Traits.PrefixedExtensions)
		for spellings := range m.speller.Spellings(s, info.Stem, first, main) {
			if m.take(spellings, section.MemberRef(main).In(shard)) {
				m.add(shard, sample)
				break
			}
		}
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
