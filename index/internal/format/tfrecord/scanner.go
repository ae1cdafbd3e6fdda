package tfrecord

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"

	"shardfs/index/internal/window"
)

// A record is little-endian, and its checksums are masked CRC-32Cs:
//
//	| size u64 | checksum of the size u32 | data | checksum of the data u32 |
const (
	headerSize = 12

	// footerSize is that of the checksum after a record's data.
	footerSize = 4

	maxRecord = 1 << 30

	remedy = "copy or write the shard again"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksumMatches(sum, data []byte) bool {
	return binary.LittleEndian.Uint32(sum) == bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15)+0xa282ead8
}

// isHeader reports whether head is the start of a record.
func isHeader(head []byte) bool {
	return len(head) >= headerSize && checksumMatches(head[8:], head[:8])
}

// A Record holds bytes that are valid until the next call of Next.
type Record struct {
	Offset       int64 // of its data
	Data, Footer []byte
}

// A scanner walks the records of one file, and checks each.
type scanner struct {
	in     *window.Window
	pos    int64
	number int
}

// newScanner returns a scanner at the first record.
func newScanner(in *window.Window) *scanner { return &scanner{in: in} }

// Next returns the next record, or io.EOF after the last.
func (s *scanner) Next() (Record, error) {
	s.in.Hold(s.pos)
	head, err := s.in.Read(s.pos, headerSize, window.StreamRead)
	switch {
	case err != nil:
		return Record{}, err
	case len(head) == 0:
		return Record{}, io.EOF
	case len(head) < headerSize:
		return Record{}, s.damage("is cut short")
	case !isHeader(head):
		return Record{}, s.damage("has a bad checksum of its size")
	}
	size := binary.LittleEndian.Uint64(head)
	at := s.pos + headerSize
	if size > maxRecord {
		return Record{}, fmt.Errorf("record %d at byte %d exceeds the limit of 1 GiB; pack such data as tar shards", s.number, s.pos)
	}
	n := int(size) + footerSize
	if int64(n) > s.in.Size()-at {
		return Record{}, s.damage("is cut short")
	}
	body, err := s.in.Read(at, n, max(n+headerSize, window.StreamRead))
	switch {
	case err != nil:
		return Record{}, err
	case len(body) < n:
		return Record{}, s.damage("is cut short")
	case !checksumMatches(body[size:], body[:size]):
		return Record{}, s.damage("has a bad checksum of its data")
	}
	s.pos = at + int64(n)
	s.number++
	return Record{at, body[:size], body[size:]}, nil
}

// Recover moves on to the next record after Next has failed, and reports false if
// there is none.
func (s *scanner) Recover() bool {
	s.number++
	for {
		s.pos++
		s.in.Hold(s.pos)
		head, err := s.in.Read(s.pos, headerSize, window.StreamRead)
		if err != nil || len(head) < headerSize {
			return false
		}
		if isHeader(head) {
			return true
		}
	}
}

func (s *scanner) damage(what string) error {
	return fmt.Errorf("record %d at byte %d %s; %s", s.number, s.pos, what, remedy)
}
