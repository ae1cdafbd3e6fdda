package codec

import (
	"context"
	"errors"
	"fmt"
	"hash/adler32"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/s2"
)

const (
	// pointEvery is about how much content lies between the points of a gzip member.
	pointEvery = 4 * BlockSize

	// The windows of all points may take 1/windowShare of the stream's size. Where they
	// would take more, there are fewer points.
	windowShare = 100

	// Against decompression bombs, content is limited to freeContent plus maxRatio times
	// the stream so far.
	maxRatio    = 1000
	freeContent = 1 << 30
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An unsupportedError is about a stream that is sound but cannot be read. It has its own advice.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

// A Scan decodes a whole stream, checks it, and makes its map.
type Scan struct {
	kind    kind
	stream  io.ReaderAt
	in      *input
	decoder decoder
	size    int64 // of the content so far

	blocks  []blockRow
	points  []point // with their windows packed
	windows int64   // bytes in them

	nextDue  int64 // the offset in the content at which the next point in a member is wanted
	lastSeen int64 // the offset of the latest point, kept or not
}

// NewScan returns nil if the size bytes of r are not gzip, zlib or zstd.
func NewScan(ctx context.Context, r io.ReaderAt, size int64, budget *Budget) (*Scan, error) {
	s := &Scan{stream: r, in: newInput(io.NewSectionReader(r, 0, size), 0)}
	head, _ := s.in.Peek(4) // a file may be shorter
	s.kind = detect(head)
	switch s.kind {
	case gzipKind:
		s.decoder = &deflateDecoder{kind: gzipKind, in: s.in, onPoint: s.considerPoint, sum: crc32.NewIEEE()}
	case zlibKind:
		s.decoder = &deflateDecoder{kind: zlibKind, in: s.in, onPoint: s.considerPoint, sum: adler32.New()}
	case zstdKind:
		s.decoder = &zstdDecoder{ctx: ctx, in: s.in, budget: budget, onPoint: s.considerPoint}
	default:
		return nil, s.in.src.err
	}
	return s, nil
}

// Read yields the content. It gives io.EOF only if the whole stream is sound.
func (s *Scan) Read(p []byte) (int, error) {
	n, err := s.decoder.Read(p[:min(int64(len(p)), BlockSize-s.size%BlockSize)])
	if n > 0 {
		if s.size%BlockSize == 0 {
			s.blocks = append(s.blocks, blockRow{})
		}
		last := &s.blocks[len(s.blocks)-1]
		last.Sum = crc32.Update(last.Sum, castagnoli, p[:n])
		last.StreamEnd = s.in.pos()
		s.size += int64(n)
	}
	_, unsupported := errors.AsType[unsupportedError](err)
	switch {
	case s.size > freeContent+maxRatio*s.in.pos():
		return 0, fmt.Errorf("it exceeds the limit on decompression, of 1 GiB plus %d times its size; "+
			"if it is sound, decompress it first", maxRatio)
	case s.in.src.err != nil:
		return 0, s.in.src.err
	case err == nil || unsupported || errors.Is(err, io.EOF) || errors.Is(err, context.Canceled):
		return n, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return 0, fmt.Errorf("the %s stream is cut short at byte %d; copy the shard again", s.kind, s.in.src.pos)
	}
	return 0, fmt.Errorf("the %s stream is damaged before byte %d: %w; copy the shard again", s.kind, s.in.pos(), err)
}

// considerPoint keeps a point if it is of use. Reads start at multiples of the block size,
// so the best point inside a gzip member is the last one before such a multiple.
func (s *Scan) considerPoint(p point) {
	// Guess how far off the next point is from the distance to the previous one.
	lead := min((p.content-s.lastSeen)*3/2, BlockSize)
	s.lastSeen = p.content
	if p.inside {
		if p.content+lead < s.nextDue || s.windows > p.bit/8/windowShare+windowSize {
			return
		}
		following := make([]byte, windowSize+windowSize/4)
		n, _ := s.stream.ReadAt(following, p.bit/8) // with too few, the window stays whole
		p.window = s2.EncodeBetter(nil, sparseWindow(p, following[:n]))
		p.window = append([]byte(nil), p.window...) // without the encoder's spare room
		s.windows += int64(len(p.window))
	}
	last := len(s.points) - 1
	if last >= 0 && firstBlock(s.points[last].content) == firstBlock(p.content) {
		s.points = s.points[:last] // no block would start from it
	}
	s.points = append(s.points, p)
	s.nextDue = (p.content+BlockSize)/pointEvery*pointEvery + pointEvery
}

// firstBlock returns the first block that starts at or after an offset.
func firstBlock(content int64) int64 { return (content + BlockSize - 1) / BlockSize }

// Close releases the decoder.
func (s *Scan) Close() error {
	s.decoder.close()
	return nil
}
