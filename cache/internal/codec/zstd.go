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

	// window is the most that any frame needs. A scan works that out, and sets passed.
	window int64
	passed func(point)

	frameStart, frameWindow int64
}

func (d *zstdDecoder) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if !d.inFrame {
			err = d.begin()
			continue
		}
		n, err = d.lease.zstd.Read(p)
		if d.content += int64(n); errors.Is(err, io.EOF) {
			d.inFrame, err = false, nil
			d.window = max(d.window, min(d.frameWindow, windowFor(d.content-d.frameStart)))
		}
	}
	return n, err
}

// windowFor returns a window that is enough for any frame of this much content.
func windowFor(content int64) int64 { return 1 << bits.Len64(uint64(max(content, BlockSize)-1)) }

func (d *zstdDecoder) begin() error {
	if err := d.in.ended(); err != nil {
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
		return needed(err)
	case h.DictionaryID != 0:
		return refusal("it was compressed with a zstd dictionary; compress it again without one")
	case window > maxWindow:
		return refusal(fmt.Sprintf("its zstd window of %s exceeds the limit of 2 GiB; compress it again with a smaller one", humanize.IBytes(window)))
	}
	f := &frame{in: d.in, header: bytes.Clone(head[:h.HeaderSize]), hasSum: h.HasCheckSum}
	if d.passed != nil {
		d.passed(point{content: d.content, bit: 8 * d.in.pos()})
	} else if int64(window) > d.window && !h.SingleSegment {
		// A writer that reads from a pipe declares its window whatever the size.
		window = uint64(windowFor(d.window))
		f.header[5] = byte(bits.Len64(window)-11) << 3
	}
	_, _ = d.in.Discard(h.HeaderSize) // it is buffered
	if d.lease == nil || d.lease.window < int64(window) {
		d.close()
		if d.lease, err = d.budget.take(d.ctx, max(int64(window), BlockSize)); err != nil {
			return err
		}
	}
	d.inFrame, d.frameStart, d.frameWindow = true, d.content, int64(window)
	return d.lease.zstd.ResetWithOptions(f, zstd.IgnoreChecksum(d.passed == nil)) // a map has checksums of its own
}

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
	left   int // of the block, with its header and after the last the checksum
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
		h, err := f.in.Peek(3)
		if err != nil {
			return 0, needed(err)
		}
		f.left, f.last = 3+(int(h[0])|int(h[1])<<8|int(h[2])<<16)>>3, h[0]&1 != 0
		if repeatsOneByte := h[0]>>1&3 == 1; repeatsOneByte {
			f.left = 3 + 1
		}
		if f.last && f.hasSum {
			f.left += 4
		}
	}
	n, err := f.in.Read(p[:min(len(p), f.left)])
	f.left -= n
	return n, needed(err)
}
