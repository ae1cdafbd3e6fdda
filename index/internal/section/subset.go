package section

import (
	"iter"
	"math"

	"shardfs/index/internal/scratch"
)

// A Choice says which members of a section a subset has.
type Choice struct {
	// HasSample is asked about each sample, by its number.
	HasSample func(number uint64) bool

	// HasOthers keeps the files outside samples, and the directories that hold nothing.
	HasOthers bool
}

// Subset writes a section that has only some of the members, as Writer.Finish does. They keep
// their names, their checksums and their places in the shard.
func (s *Section) Subset(arena *scratch.Arena, choice Choice) (data []byte, id uint64, counts Counts) {
	const dropped = math.MaxUint32
	numbers := scratch.Make[uint32](arena, int(s.Len())) // in the subset
	usedDirs := scratch.NewMap[struct{}](arena)
	usedDirs.Add(scratch.Key{})
	kept := uint32(0)
	sample := uint64(0)
	for number, row := range s.Members() {
		if row.Has(FirstInSample) {
			if !choice.HasSample(sample) {
				for member := range s.SampleMembers(number) {
					numbers[member] = dropped
				}
			}
			sample++
		}
		if numbers[number] == dropped || !row.Has(InSample) && !choice.HasOthers {
			numbers[number] = dropped
			continue
		}
		numbers[number] = kept
		kept++
		for dir := row.Parent(); dir != 0; dir = s.Dir(dir).Parent() {
			if _, isNew := usedDirs.Add(scratch.Key{Name: s.Path(s.Dir(dir))}); !isNew {
				break
			}
		}
	}

	w := NewWriter(arena)
	lists := NewLists(arena)
	lists.StreamMap = []byte(s.streamMap.Text(0, s.streamMap.Len()))
	for label := range s.labels.Len() {
		lists.Labels.Append(arena.String(s.LabelText(label)))
	}
	for entry := range s.Entries() {
		switch {
		case entry.IsDir && (choice.HasOthers || usedDirs.Has(scratch.Key{Name: entry.Dir.Text})):
			w.AddExtra(entry.Dir)
		case !entry.IsDir && numbers[entry.Number] != dropped:
			s.copyMember(w, entry.Number, lists)
			if step := entry.Row.NextInSample(); step != 0 {
				w.SetNextInSample(numbers[entry.Number], numbers[entry.Number+step])
			}
		}
	}
	return w.Finish(lists)
}

// An Entry is a member, or a directory that the tar lists.
type Entry struct {
	IsDir  bool
	Dir    Extra
	Number uint64
	Row    Row
}

// Entries yields the members and the listed directories, in the order of the tar.
func (s *Section) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		next := uint64(0)
		yieldMembersUpTo := func(end uint64) bool {
			for ; next < end; next++ {
				if !yield(Entry{Number: next, Row: s.Member(next)}) {
					return false
				}
			}
			return true
		}
		for dir := range s.Directories() {
			if !yieldMembersUpTo(uint64(dir.Member)) || !yield(Entry{IsDir: true, Dir: dir}) {
				return
			}
		}
		yieldMembersUpTo(s.Len())
	}
}

func (s *Section) copyMember(w *Writer, number uint64, lists Lists) {
	row := s.Member(number)
	flags := row.Flags() &^ SharesDir // the writer works that out again
	markSize := uint8(row.fields.Get(colMarkSize))
	m := scratch.Copy(w.arena, &Member{Path: w.arena.String(s.Path(row))})
	m.ModTime = row.ModTime()
	if header := row.HeaderChecksum(); header.Size > 0 {
		m.HeaderChecksum = scratch.Copy(w.arena, &header)
	}
	if row.Has(FromLink) {
		w.AddExtra(s.Link(number))
	}
	if row.Has(Symlink) {
		w.AddSymlink(m, s.LinkTarget(row), flags, markSize)
		return
	}
	m.Content = Content{
		Offset: row.Offset(), Size: row.Size(), ModTime: row.ModTime(), StoredSize: row.StoredSize(),
		FirstSum: uint32(row.fields.Get(colFirstSum)), HeaderBlocks: uint32(row.fields.Get(colHeaderBlocks)),
		Label: row.Label(), Mode: row.Mode(), Generated: row.Has(Generated),
	}
	if s.sums.Len() > 0 && m.StoredSize > ChecksumSpan {
		m.MoreSums = uint64(lists.Sums.Len())
		for i := range (m.StoredSize - 1) / ChecksumSpan {
			lists.Sums.Append(s.Chunk(row, i+1).CRC)
		}
	}
	if row.Has(Sparse | Generated) {
		m.Runs = scratch.Copy(w.arena, &RunRange{First: uint64(lists.Runs.Len()), Count: row.fields.Get(colRunCount)})
		for i := range m.Runs.Count {
			lists.Runs.Append(s.run(row, i))
		}
	}
	w.Add(m, flags, markSize)
}
