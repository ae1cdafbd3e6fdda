package section

import (
	"iter"
	"path"
)

// A Speller lists the names by which a user's file may mean a sample. It reuses its memory.
type Speller struct{ paths, spelt []string }

// Spellings yields the names of a sample in groups, the most exact first: with its shard's stem, as
// paths, and as file names. Each group has the main member, the key and the other members. It is
// valid until the next.
func (sp *Speller) Spellings(s *Section, stem string, first, main uint64) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		mainRow := s.Member(main)
		mainPath := s.Path(mainRow)
		sp.paths = append(sp.paths[:0], mainPath, mainRow.Dot().KeyPath(mainPath))
		for number, row := range s.SampleMembers(first) {
			if number != main {
				sp.paths = append(sp.paths, s.Path(row))
			}
		}
		withStem := func(p string) string { return stem + "/" + p }
		for _, spell := range [...]func(string) string{withStem, path.Clean, path.Base} {
			sp.spelt = sp.spelt[:0]
			for _, p := range sp.paths {
				sp.spelt = append(sp.spelt, spell(p))
			}
			if !yield(sp.spelt) {
				return
			}
		}
	}
}
