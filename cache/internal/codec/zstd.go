package codec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
)

// A zstd stream is frames (RFC 8878), some of which hold no content, such as a
// seek table. A map has no need of that table.
const (
	zstdMagic      = "\x28\xb5\x2f\xfd"
	skippableMagic = "\x2a\x4d\x18"

	// maxWindow is what zstd --long=31 takes, the most that it can.
	maxWindow = 2 << 30

	blockHeaderSize = 3
	runLengthBlock  = 1 // a type of block
)

// A zstdDecoder hands the library one frame at a time, so that it knows where
// each starts and how much memory it takes.
type zstdDecoder struct {
	ctx     context.Context
	in      *input
	budget  *Budget
	lease   *lease
	inFrame bool
	content int64

	window  int64       // the most that any frame needs: a scan works it out, and a reader is given it
	onPoint func(point) // is set only by a scan

	frameStart, frameWindow int64 // of the current frame
}

func (d *zstdDecoder) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if !d.inFrame {
			err = d.begin()
			continue
		}
		n, err = d.lease.zstd.Read(p)
		d.content += int64(n)
		if errors.Is(err, io.EOF) {
			err = nil
			d.inFrame = false
			d.window = max(d.window, min(d.frameWindow, windowFor(d.content-d.frameStart)))
		}
	}
	return n, err
}

// windowFor returns a window that is enough for any frame of this much content.
func windowFor(content int64) int64 { return 1 << bits.Len64(uint64(max(content, BlockSize)-1)) }

// begin reads the header of the next frame, and readies a decoder unless the frame is skippable.
func (d *zstdDecoder) begin() error {
	if err := d.in.skipPadding(); err != nil {
		return err
	}
	head, _ := d.in.Peek(zstd.HeaderMaxSize) // Decode says if it is too short
	var h zstd.Header
	err := h.Decode(head)
	window := h.WindowSize
	if h.SingleSegment {
		window = h.FrameContentSize
	}
	switch {
	case errors.Is(err, zstd.ErrMagicMismatch):
		return errTrailing
	case err != nil:
		return err
	case h.Skippable:
		_, err := d.in.Discard(h.HeaderSize + int(h.SkippableSize))
		return noEOF(err)
	case h.DictionaryID != 0:
		return unsupportedError("it was compressed with a zstd dictionary; compress it again without one")
	case window > maxWindow:
		return unsupportedError(fmt.Sprintf("its zstd window of %s exceeds the limit of 2 GiB; compress it again with a smaller one",
			humanize.IBytes(window)))
	}
	f := &frame{in: d.in, header: bytes.Clone(head[:h.HeaderSize]), hasSum: h.HasCheckSum}
	if d.onPoint != nil {
		d.onPoint(point{content: d.content, bit: 8 * d.in.pos()})
	} else if int64(window) > d.window && !h.SingleSegment {
		// A writer that reads from a pipe declares a large window even for little content.
		// To save memory, rewrite the header with the window that the scan found to be enough.
		window = uint64(windowFor(d.window))
		f.header[5] = byte(bits.Len64(window)-11) << 3
	}
	_, _ = d.in.Discard(h.HeaderSize) // it is buffered
	if d.lease == nil || d.lease.window < int64(window) {
		d.close()
		d.lease, err = d.budget.take(d.ctx, max(int64(window), BlockSize))
		if err != nil {
			return err
		}
	}
	d.inFrame = true
	d.frameStart = d.content
	d.frameWindow = int64(window)
	return d.lease.zstd.ResetWithOptions(f, zstd.IgnoreChecksum(d.onPoint == nil)) // a map has checksums of its own
}

func (d *zstdDecoder) windowNeeded() int64 { return d.window }

func (d *zstdDecoder) close() {
	d.lease.end()
	d.lease = nil
}

// A frame reads one frame and no further. After the header come blocks:
//
//	| last: 1 bit | type: 2 bits | size: 21 bits | data |
type frame struct {
	in     *input
	header []byte
	hasSum bool
	left   int // bytes of the current block, counting its header and, for the last block, the checksum
	last   bool
}

func (f *frame) Read(p []byte) (int, error) {
	if len(f.header) > 0 {
		n := copy(p, f.header)
		f.header = f.header[n:]
		return n, nil
	}
	if f.left == 0 {
		if f.last {
			return 0, io.EOF
		}
		h, err := f.in.Peek(blockHeaderSize)
		if err != nil {
			return 0, noEOF(err)
		}
		f.last = h[0]&1 != 0
		size := (int(h[0]) | int(h[1])<<8 | int(h[2])<<16) >> 3
		if h[0]>>1&3 == runLengthBlock {
			size = 1 // the byte that is repeated
		}
		f.left = blockHeaderSize + size
		if f.last && f.hasSum {
			f.left += 4
		}
	}
	n, err := f.in.Read(p[:min(len(p), f.left)])
	f.left -= n
	return n, noEOF(err)
}
