package codec

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/s2"
	"github.com/zeebo/xxh3"
)

// A map is stored in the index, with its fields little-endian and unpadded:
//
//	| header | a blockRow for each block of content | a pointRow for each point | windows |
//
// Rows are read as they are needed, so an open map takes no memory.
type header struct {
	Kind    kind
	ID      uint64 // XXH3-64 of all that follows the header
	Size    int64  // of the content
	Longest int64  // the most content between a point and the end of the last block that uses it
	Window  int64  // the most that a zstd frame needs
	Points  int64
}

type blockRow struct {
	Sum       uint32 // CRC-32C of the content
	Point     uint32 // the index of the last point that is not after the block's start
	StreamEnd int64  // how much of the stream it takes to get to the block's end
}

type pointRow struct {
	Content, Bit int64
	SeekRangeEnd int64 // of the last block that has this point
	WindowAt     int64
	WindowSize   int32 // packed with S2; 0 at a member's or a frame's header
}

var (
	headerSize   = int64(binary.Size(header{}))
	blockRowSize = int64(binary.Size(blockRow{}))
	pointRowSize = int64(binary.Size(pointRow{}))
)

// Map returns the map of a stream that has been read to its end.
func (s *Scan) Map() []byte {
	h := header{Kind: s.kind, Size: s.size, Window: s.decoder.windowNeeded(), Points: int64(len(s.points))}
	var windows []byte
	points := make([]pointRow, len(s.points))
	for i, p := range s.points {
		end := firstBlock(s.size)
		if i+1 < len(points) {
			end = firstBlock(s.points[i+1].content)
		}
		for block := firstBlock(p.content); block < end; block++ {
			s.blocks[block].Point = uint32(i)
		}
		points[i] = pointRow{p.content, p.bit, min(end*BlockSize, s.size), int64(len(windows)), int32(len(p.window))}
		h.Longest = max(h.Longest, points[i].SeekRangeEnd-p.content)
		windows = append(windows, p.window...)
	}
	body := append(appendRows(appendRows(nil, s.blocks), points), windows...)
	h.ID = xxh3.Hash(body)
	return append(appendRows(nil, h), body...)
}

func appendRows(data []byte, rows any) []byte {
	data, err := binary.Append(data, binary.LittleEndian, rows)
	if err != nil {
		panic(err) // they are of fixed size
	}
	return data
}

// A Map is what a scan has learnt of a stream. It is safe for concurrent use.
type Map struct {
	stored io.ReaderAt
	header header
}

var errMalformed = errors.New("the index has a malformed map of it; run shardfs index again")

// OpenMap reads the header of what Scan.Map returned.
func OpenMap(stored io.ReaderAt) (*Map, error) {
	m := &Map{stored: stored}
	if err := m.read(0, &m.header); err != nil {
		return nil, err
	}
	h := m.header
	if h.Kind < gzipKind || h.Kind > zlibKind || h.Size < 0 || h.Size > 1<<50 || h.Window < 0 || h.Window > maxWindow {
		return nil, errMalformed
	}
	return m, nil
}

// Size returns the size of the content.
func (m *Map) Size() int64 { return m.header.Size }

// ID differs between maps whose content does.
func (m *Map) ID() uint64 { return m.header.ID }

// Memory returns what a reader takes of a Budget.
func (m *Map) Memory() int64 {
	if m.header.Kind != zstdKind {
		return 0
	}
	return m.header.Window + decoderSize
}

// Seeks reports whether a block can be read without decoding much of the stream.
func (m *Map) Seeks() bool {
	return m.header.Longest <= 64<<20 && (m.header.Kind != zstdKind || m.header.Longest < m.header.Size)
}

// SeekRange returns the blocks that are decoded from the same seek point as the one
// that holds an offset.
func (m *Map) SeekRange(off int64) (start, end int64, err error) {
	p, err := m.pointFor(off)
	return firstBlock(p.Content) * BlockSize, p.SeekRangeEnd, err
}

func (m *Map) read(at int64, row any) error {
	err := binary.Read(io.NewSectionReader(m.stored, at, int64(binary.Size(row))), binary.LittleEndian, row)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errMalformed
	}
	return err
}

func (m *Map) block(off int64) (b blockRow, err error) {
	err = m.read(headerSize+off/BlockSize*blockRowSize, &b)
	return b, err
}

func (m *Map) pointAt(n int64) int64 {
	return headerSize + firstBlock(m.header.Size)*blockRowSize + n*pointRowSize
}

func (m *Map) pointFor(off int64) (p pointRow, err error) {
	b, err := m.block(off)
	if err == nil {
		err = m.read(m.pointAt(int64(b.Point)), &p)
	}
	coversBlock := p.Content <= off-off%BlockSize && off < p.SeekRangeEnd
	if err == nil && (!coversBlock || p.Content < 0 || p.SeekRangeEnd > m.header.Size || p.Bit < 0) {
		err = errMalformed
	}
	return p, err
}

func (m *Map) unpack(row pointRow) (point, error) {
	p := point{content: row.Content, bit: row.Bit, inside: row.WindowSize != 0}
	if !p.inside {
		return p, nil
	}
	at := m.pointAt(m.header.Points) + row.WindowAt
	packed, err := io.ReadAll(io.NewSectionReader(m.stored, at, int64(max(row.WindowSize, 0))))
	if err != nil {
		return p, err
	}
	size, err := s2.DecodedLen(packed)
	if err != nil || size > windowSize {
		return p, errMalformed
	}
	p.window, err = s2.Decode(nil, packed)
	if err != nil {
		return p, errMalformed
	}
	return p, nil
}
