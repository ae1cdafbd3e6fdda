package memberlist

import (
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
)

// ComputeChecksums gives content a checksum for each chunk. The first also covers the
// headers, which start at headerStart.
func (l *List) ComputeChecksums(c *section.Content, headerStart int64, read ReadFunc) error {
	c.HeaderBlocks = uint32((c.Offset - headerStart) / section.BlockSize)
	if c.StoredSize > section.ChecksumSpan {
		c.MoreSums = uint64(l.lists.Sums.Len())
	}
	end := c.Offset + c.StoredSize
	from := headerStart
	for {
		to := min(max(from, c.Offset)+section.ChecksumSpan, end)
		data, err := read(from, int(to-from))
		if err != nil {
			return err
		}
		crc := section.ChecksumOf(from, data).CRC
		if from == headerStart {
			c.FirstSum = crc
		} else {
			l.lists.Sums.Append(crc)
		}
		if to == end {
			return nil
		}
		from = to
	}
}

// EarlierChecksums holds the checksums of a portable index, by the offset of the data that they
// cover. A scan that keeps them cannot make bytes that have changed since then look right.
type EarlierChecksums struct{ byOffset *scratch.Map[memberChecksums] }

func offsetKey(offset int64) scratch.Key { return scratch.Key{Scope: uint64(offset)} }

type memberChecksums struct {
	storedSize   int64
	headerBlocks uint32
	crcs         []uint32
}

// ChecksumsOf copies the checksums of a section whose shard holds at most maxContent bytes.
// It panics with table.Damage.
func ChecksumsOf(arena *scratch.Arena, s *section.Section, maxContent int64) *EarlierChecksums {
	byOffset := scratch.NewMap[memberChecksums](arena)
	keep := func(offset, storedSize, headerSize int64, crcs ...uint32) {
		m, _ := byOffset.Add(offsetKey(offset))
		*m = memberChecksums{storedSize, uint32(headerSize / section.BlockSize), scratch.Make[uint32](arena, len(crcs))}
		copy(m.crcs, crcs)
	}
	var crcs []uint32
	for _, row := range s.Members() {
		header := row.HeaderChecksum()
		if header.Size > 0 { // a link, which a scan sees as an empty member
			keep(header.End(), 0, header.Size, header.CRC)
		}
		if row.Has(section.Symlink) {
			continue
		}
		start, _ := row.Bounds()
		crcs = crcs[:0]
		for chunk := range s.Chunks(row, maxContent) {
			crcs = append(crcs, chunk.CRC)
		}
		keep(row.Offset(), row.StoredSize(), row.Offset()-start, crcs...)
	}
	return &EarlierChecksums{byOffset}
}

// ReuseChecksums gives content its earlier checksums, and reports whether it has any.
func (l *List) ReuseChecksums(c *section.Content, earlier *EarlierChecksums) bool {
	if earlier == nil {
		return false
	}
	m := earlier.byOffset.Get(offsetKey(c.Offset))
	if m == nil || m.storedSize != c.StoredSize {
		return false
	}
	c.HeaderBlocks = m.headerBlocks
	c.FirstSum = m.crcs[0]
	if len(m.crcs) > 1 {
		c.MoreSums = uint64(l.lists.Sums.Len())
		for _, crc := range m.crcs[1:] {
			l.lists.Sums.Append(crc)
		}
	}
	return true
}
