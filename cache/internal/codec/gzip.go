package codec

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash"
	"io"

	"github.com/klauspost/compress/flate"
)

// A gzip stream is one or more members (RFC 1952):
//
//	| magic | flags u8 | 6 bytes | optional fields | deflate blocks | CRC-32 u32 | size u32 |
const (
	gzipMagic = "\x1f\x8b\x08"

	hasHeaderSum = 1 << 1
	hasExtra     = 1 << 2
	hasName      = 1 << 3
	hasComment   = 1 << 4

	// windowSize is how far back deflate can refer.
	windowSize = 32 << 10
)

// A deflateDecoder reads gzip and zlib streams, which wrap the same blocks. It parses
// the wrapping itself, because no library's reader starts inside a member.
type deflateDecoder struct {
	kind     kind
	in       *input
	flate    io.ReadCloser
	inMember bool
	content  int64

	// These are used only by a scan, which is told of every point and checks every member's trailer.
	onPoint func(point)
	sum     hash.Hash32
	size    uint32
}

func resumeDeflate(k kind, in *input, from point) *deflateDecoder {
	d := &deflateDecoder{kind: k, in: in, inMember: from.inside}
	if from.inside {
		d.flate = inflateFrom(in.Reader, from.bit, from.window)
	}
	return d
}

func inflateFrom(r flate.Reader, bit int64, window []byte) io.ReadCloser {
	return flate.NewReaderOpts(r, flate.WithResumeFrom(flate.InflateCheckpoint{BitOffset: uint8(bit % 8), Window: window}))
}

func (d *deflateDecoder) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if !d.inMember {
			err = d.begin()
			continue
		}
		n, err = d.flate.Read(p)
		d.content += int64(n)
		if d.onPoint != nil {
			_, _ = d.sum.Write(p[:n]) // a hash cannot fail
			d.size += uint32(n)
		}
		if errors.Is(err, io.EOF) {
			err = d.finish()
		}
	}
	return n, err
}

func (d *deflateDecoder) begin() error {
	if err := d.in.skipPadding(); err != nil {
		return err
	}
	header := point{content: d.content, bit: 8 * d.in.pos()}
	if err := d.skipHeader(); err != nil {
		return noEOF(err)
	}
	d.inMember = true
	switch {
	case d.onPoint != nil:
		d.sum.Reset()
		d.size = 0
		d.onPoint(header)
		start := d.in.pos()
		d.flate = flate.NewReaderOpts(d.in.Reader, flate.WithEobCallback(func(c flate.InflateCheckpoint) {
			if !c.Final {
				bit := 8*(start+c.CompressedOffset) + int64(c.BitOffset)
				d.onPoint(point{content: header.content + c.UncompressedOffset, bit: bit, inside: true, window: c.Window})
			}
		}))
	case d.flate == nil:
		d.flate = flate.NewReader(d.in.Reader)
	default:
		return d.flate.(flate.Resetter).Reset(d.in.Reader, nil)
	}
	return nil
}

func (d *deflateDecoder) skipHeader() error {
	if d.kind == zlibKind {
		return skipZlibHeader(d.in)
	}
	var fixed [10]byte
	n, err := io.ReadFull(d.in, fixed[:])
	n = min(n, len(gzipMagic))
	if string(fixed[:n]) != gzipMagic[:n] {
		return errTrailing
	}
	flags := fixed[3]
	if err == nil && flags&hasExtra != 0 {
		_, err = io.ReadFull(d.in, fixed[:2])
		if err == nil {
			_, err = d.in.Discard(int(binary.LittleEndian.Uint16(fixed[:])))
		}
	}
	for _, field := range []byte{hasName, hasComment} {
		if err == nil && flags&field != 0 {
			err = d.skipString()
		}
	}
	if err == nil && flags&hasHeaderSum != 0 {
		_, err = d.in.Discard(2)
	}
	return err
}

// skipString skips a field of any length that ends with a zero byte.
func (d *deflateDecoder) skipString() error {
	for {
		if _, err := d.in.ReadSlice(0); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// finish reads the trailer of a member.
func (d *deflateDecoder) finish() error {
	var buf [8]byte
	trailer := buf[:]
	if d.kind == zlibKind {
		trailer = buf[:zlibTrailerSize]
	}
	if _, err := io.ReadFull(d.in, trailer); err != nil {
		return noEOF(err)
	}
	d.inMember = false
	if d.onPoint != nil && !bytes.Equal(trailer, d.wantedTrailer()) {
		return errors.New("the content fails its checksum")
	}
	return nil
}

func (d *deflateDecoder) wantedTrailer() []byte {
	if d.kind == zlibKind {
		return binary.BigEndian.AppendUint32(nil, d.sum.Sum32())
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(d.size)<<32|uint64(d.sum.Sum32()))
}

func (d *deflateDecoder) windowNeeded() int64 { return 0 }
func (d *deflateDecoder) close()              {}

// markerWindows are two windows that differ in every byte. A pair of their bytes gives its own
// offset: the first has the low 8 bits, and the second the high 7. The top bit of the second
// is the opposite of the first's.
var markerWindows = func() (t [2][windowSize]byte) {
	for i := range windowSize {
		t[0][i] = byte(i)
		t[1][i] = byte(i>>8) | ^byte(i)&0x80
	}
	return t
}()

// sparseWindow returns a point's window with zeros for the bytes that are never
// referred to, so that it packs small. In a tar of images that is nearly all of them.
// It decodes what follows the point once with each of the markerWindows: where the
// results differ, a byte has come from the window.
func sparseWindow(p point, following []byte) []byte {
	var out [2][windowSize]byte
	var n int
	for i := range markerWindows {
		r := inflateFrom(bytes.NewReader(following), p.bit, markerWindows[i][:])
		var err error
		for n = 0; n < windowSize && err == nil; {
			var more int
			more, err = r.Read(out[i][n:])
			n += more
		}
		if n < windowSize && !errors.Is(err, io.EOF) {
			return p.window
		}
	}
	sparse := make([]byte, len(p.window))
	for i := range n {
		low, high := out[0][i], out[1][i]
		at := int(high&0x7f)<<8 + int(low) - (windowSize - len(sparse)) // a short window is the end of a full one
		if low != high && at >= 0 {
			sparse[at] = p.window[at]
		}
	}
	return sparse
}
