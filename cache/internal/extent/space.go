package extent

import (
	"iter"
	"sort"
)

// An AddressSpace lays sources end to end, each from a block boundary, so that one number
// is a position in a whole dataset. Read-ahead can then run on from one shard into the next.
type AddressSpace struct {
	sizes []int64 // of every source
	bases []int64 // of every source; those that are not in the space lie beyond its end

	chunksBefore []int64 // each source, in the order of bases

	order []int // the sources that are in the space
	bytes int64
	end   int64
}

// NewAddressSpace lays out the sources that order names, each where it is first named.
// sizes has the size of every source.
func NewAddressSpace(sizes []int64, order []int) *AddressSpace {
	s := &AddressSpace{sizes: sizes, bases: make([]int64, len(sizes)), chunksBefore: make([]int64, len(sizes))}
	s.order = make([]int, 0, min(len(order), len(sizes)))
	placed := make([]bool, len(sizes))
	var next, chunks int64
	place := func(source int) {
		placed[source] = true
		s.bases[source] = next
		s.chunksBefore[source] = chunks
		chunks += (sizes[source] + ChunkSize - 1) / ChunkSize
		next += (sizes[source] + BlockSize - 1) / BlockSize * BlockSize
	}
	for _, source := range order {
		if !placed[source] {
			place(source)
			s.order = append(s.order, source)
			s.bytes += sizes[source]
		}
	}
	s.end = next
	for source := range sizes {
		if !placed[source] {
			place(source)
		}
	}
	return s
}

// Sources returns how many sources there are, in the space or not.
func (s *AddressSpace) Sources() int { return len(s.sizes) }

// Bytes returns the total size of the sources in the space.
func (s *AddressSpace) Bytes() int64 { return s.bytes }

// End returns the position after the last source in the space.
func (s *AddressSpace) End() int64 { return s.end }

// Position returns where an offset of a source lies.
func (s *AddressSpace) Position(source int, off int64) int64 { return s.bases[source] + off }

// ChunkNumber numbers the chunks of all sources from 0, and returns the number of the one that holds an offset.
func (s *AddressSpace) ChunkNumber(source int, off int64) int64 {
	return s.chunksBefore[source] + off/ChunkSize
}

// Block returns the block that holds an offset. The last block of a source may be short.
func (s *AddressSpace) Block(source int, off int64) Extent { return s.aligned(source, off, BlockSize) }

// Chunk returns the chunk that holds an offset. The last chunk of a source may be short.
func (s *AddressSpace) Chunk(source int, off int64) Extent { return s.aligned(source, off, ChunkSize) }

func (s *AddressSpace) aligned(source int, off, unit int64) Extent {
	off -= off % unit
	return Extent{source, off, min(unit, s.sizes[source]-off)}
}

// Chunks yields the positions from start up to end, split at the boundaries of sources and of chunks.
func (s *AddressSpace) Chunks(start, end int64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		after := sort.Search(len(s.order), func(i int) bool { return s.bases[s.order[i]] > start })
		for _, source := range s.order[max(after-1, 0):] {
			base := s.bases[source]
			if base >= end {
				return
			}
			from := max(start-base, 0)
			to := min(end-base, s.sizes[source])
			for chunk := range (Extent{source, from, to - from}).Split(ChunkSize) {
				if !yield(chunk) {
					return
				}
			}
		}
	}
}
