package section

// This file describes where a member's bytes are in the shard, and their checksums.

import (
	"hash/crc32"
	"iter"
	"sort"

	"shardfs/index/internal/table"
)

const (
	// ChecksumSpan is how much of a member one checksum covers, and so the least that a
	// checked read must fetch.
	ChecksumSpan = 64 << 10

	// BlockSize is the unit in which the size of a member's headers is stored.
	BlockSize = 512

	// MaxHeaderSize is more than the headers of any member that a scan accepts.
	MaxHeaderSize = 18 << 20

	// MaxGeneratedInput limits the stored bytes that a generated member is made from, in memory.
	MaxGeneratedInput = 64 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Checksum is a range of a shard and the CRC-32C of its bytes.
type Checksum struct {
	Offset, Size int64
	CRC          uint32
}

// ChecksumOf returns the checksum of data that lies at an offset of a shard.
func ChecksumOf(offset int64, data []byte) Checksum {
	return Checksum{offset, int64(len(data)), crc32.Checksum(data, castagnoli)}
}

// End returns the offset just past the range.
func (c Checksum) End() int64 { return c.Offset + c.Size }

// Matches reports whether data is what the range held.
func (c Checksum) Matches(data []byte) bool { return c == ChecksumOf(c.Offset, data) }

// Chunk returns the checksum of a member's ith chunk. The first also covers the member's headers.
func (s *Section) Chunk(row Row, i int64) Checksum {
	start, end := row.Bounds()
	from := row.Offset() + i*ChecksumSpan
	end = min(from+ChecksumSpan, end)
	if i == 0 {
		return Checksum{start, end - start, uint32(row.fields.Get(colFirstSum))}
	}
	crc := s.sums.Row(row.fields.Get(colMoreSums) + uint64(i) - 1).Get(0)
	return Checksum{from, end - from, uint32(crc)}
}

// Chunks yields the checksums of all a member's chunks. An empty member has one, for its headers,
// and a symlink has none. It stops after a chunk that ends past limit, the most that the shard can hold.
func (s *Section) Chunks(row Row, limit int64) iter.Seq[Checksum] {
	return func(yield func(Checksum) bool) {
		if row.Has(Symlink) {
			return
		}
		for i := range max(row.StoredSize()-1, 0)/ChecksumSpan + 1 {
			chunk := s.Chunk(row, i)
			if !yield(chunk) || chunk.End() > limit {
				return
			}
		}
	}
}

// DataDigest is a hash of all checksums, which does not depend on the section's revision. limit is as for Chunks.
func (s *Section) DataDigest(limit int64) (digest uint64) {
	const prime = 0x100000001b3
	for _, row := range s.Members() {
		digest = digest*prime + uint64(row.HeaderChecksum().CRC)
		for chunk := range s.Chunks(row, limit) {
			digest = digest*prime + uint64(chunk.CRC)
		}
	}
	return digest
}

// HasHeaderChecksums reports whether any member has a header checksum. It reads no row.
func (s *Section) HasHeaderChecksums() bool { return !s.members.IsZero(colHeaderChecksumSize) }

// A Run is a range of bytes that is copied from a member's stored data. The runs of a sparse
// member make up the member, with zeros between them. Those of a generated member make up the
// input that it is generated from.
type Run struct {
	Offset       int64 // in what the runs make up
	Size         int64
	StoredOffset int64 // in the member's stored data
}

func (s *Section) run(row Row, i uint64) Run {
	fields := s.runs.Row(row.fields.Get(colFirstRun) + i)
	r := Run{position(fields.Get(0)), position(fields.Get(1)), position(fields.Get(2))}
	table.Require(r.Size > 0 && r.StoredOffset+r.Size <= row.StoredSize(), errImpossibleSize)
	return r
}

// SparseRuns returns the runs of a sparse member, cut to the range from start to end. They
// follow one another in the stored data.
func (s *Section) SparseRuns(row Row, start, end int64) (runs []Run) {
	count := int(row.position(colRunCount))
	first := sort.Search(count, func(i int) bool {
		r := s.run(row, uint64(i))
		return r.Offset+r.Size > start
	})
	for i := first; i < count; i++ {
		r := s.run(row, uint64(i))
		if r.Offset >= end {
			break
		}
		if len(runs) > 0 {
			last := runs[len(runs)-1]
			table.Require(r.Offset >= last.Offset+last.Size && r.StoredOffset == last.StoredOffset+last.Size, errImpossibleSize)
		}
		from := max(r.Offset, start)
		to := min(r.Offset+r.Size, end)
		runs = append(runs, Run{from, to - from, r.StoredOffset + from - r.Offset})
	}
	return runs
}

// InputRuns returns the runs of a generated member, and the size of the input that they make up.
func (s *Section) InputRuns(row Row) (runs []Run, size int64) {
	for i := range row.fields.Get(colRunCount) {
		r := s.run(row, i)
		table.Require(r.Offset == size && r.Size <= MaxGeneratedInput-size, errImpossibleSize)
		runs = append(runs, r)
		size += r.Size
	}
	return runs, size
}
