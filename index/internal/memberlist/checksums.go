package memberlist

import "shardfs/index/internal/section"

// ComputeChecksums gives content a checksum for each chunk. The first also covers the
// headers, which start at headerStart.
func (l *List) ComputeChecksums(c *section.Content, headerStart int64, read ReadFunc) error {
	c.HeaderBlocks = uint32((c.Offset - headerStart) / section.BlockSize)
	if c.StoredSize > section.ChecksumSpan {
		c.MoreSums = uint64(len(l.sums))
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
			l.sums = append(l.sums, crc)
		}
		if to == end {
			return nil
		}
		from = to
	}
}

// EarlierChecksums holds the checksums of a portable index, by the offset of the data that they
// cover. A scan that keeps them cannot make bytes that have changed since then look right.
type EarlierChecksums map[int64]memberChecksums

type memberChecksums struct {
	storedSize   int64
	headerBlocks uint32
	crcs         []uint32
}

// ChecksumsOf copies the checksums of a section whose shard holds at most maxContent bytes.
// It panics with table.Damage.
func ChecksumsOf(s *section.Section, maxContent int64) EarlierChecksums {
	earlier := EarlierChecksums{}
	for _, row := range s.Members() {
		header := row.HeaderChecksum()
		if header.Size > 0 { // a link, which a scan sees as an empty member
			earlier[header.End()] = memberChecksums{0, uint32(header.Size / section.BlockSize), []uint32{header.CRC}}
		}
		if row.Has(section.Symlink) {
			continue
		}
		start, _ := row.Bounds()
		m := memberChecksums{storedSize: row.StoredSize(), headerBlocks: uint32((row.Offset() - start) / section.BlockSize)}
		for chunk := range s.Chunks(row, maxContent) {
			m.crcs = append(m.crcs, chunk.CRC)
		}
		earlier[row.Offset()] = m
	}
	return earlier
}

// ReuseChecksums gives content its earlier checksums, and reports whether it has any.
func (l *List) ReuseChecksums(c *section.Content, earlier EarlierChecksums) bool {
	m, ok := earlier[c.Offset]
	if !ok || m.storedSize != c.StoredSize {
		return false
	}
	c.HeaderBlocks = m.headerBlocks
	c.FirstSum = m.crcs[0]
	if len(m.crcs) > 1 {
		c.MoreSums = uint64(len(l.sums))
		l.sums = append(l.sums, m.crcs[1:]...)
	}
	return true
}
