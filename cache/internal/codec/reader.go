package codec

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// ErrMismatch reports a stream that no longer decodes to what was scanned.
var ErrMismatch = errors.New("the shard is damaged or has changed since it was indexed; " +
	"if it was changed on purpose, run shardfs index and mount again")

// A Stream opens the compressed bytes from off up to end.
type Stream func(off, end int64) io.ReadCloser

// Range reads the content from off up to end, and asks for nothing before the
// first Read. It yields no byte of a block before the whole has been checked.
func (m *Map) Range(ctx context.Context, stream Stream, budget *Budget, off, end int64) io.ReadCloser {
	return &reader{ctx: ctx, m: m, open: stream, budget: budget, pos: off, end: end}
}

type reader struct {
	ctx      context.Context
	m        *Map
	open     Stream
	budget   *Budget
	pos, end int64

	stream  io.Closer
	in      *input
	decoder decoder
	buf     []byte
	unread  []byte // of buf
}

func (r *reader) Read(p []byte) (n int, err error) {
	if r.pos >= r.end {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), r.end-r.pos)]
	if len(r.unread) == 0 {
		start := r.pos - r.pos%BlockSize
		size := int(min(BlockSize, r.m.Size()-start))
		if r.pos == start && len(p) >= size {
			if err := r.decode(p[:size], start); err != nil {
				return 0, err
			}
			r.pos += int64(size)
			return size, nil
		}
		if r.buf == nil {
			r.buf = make([]byte, size)
		}
		if err := r.decode(r.buf[:size], start); err != nil {
			return 0, err
		}
		r.unread = r.buf[r.pos-start : size]
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	r.pos += int64(n)
	return n, nil
}

// decode fills block with the block of content that starts at off, and checks it.
func (r *reader) decode(block []byte, off int64) error {
	want, err := r.m.block(off)
	if err != nil {
		return err
	}
	var skip int64
	if r.decoder == nil {
		skip, err = r.begin(off)
		if err != nil {
			return err
		}
	}
	for skip > 0 && err == nil && r.ctx.Err() == nil {
		n := min(skip, int64(len(block)))
		_, err = io.ReadFull(r.decoder, block[:n])
		skip -= n
	}
	if err == nil {
		_, err = io.ReadFull(r.decoder, block)
	}
	switch {
	case r.ctx.Err() != nil:
		err = r.ctx.Err()
	case err == nil && crc32.Checksum(block, castagnoli) == want.Sum:
		return nil
	case r.in.src.err != nil:
		err = r.in.src.err
	case !errors.As(err, new(waitError)):
		err = fmt.Errorf("its %s stream does not give the right bytes before byte %d: %w", r.m.header.Kind, r.in.pos(), ErrMismatch)
	}
	r.Close()
	return err
}

// begin starts a decoder, and returns how much content it yields before off.
func (r *reader) begin(off int64) (skip int64, err error) {
	row, err := r.m.pointFor(off)
	if err != nil {
		return 0, err
	}
	from, err := r.m.unpack(row)
	if err != nil {
		return 0, err
	}
	last, err := r.m.block(r.end - 1)
	if err != nil {
		return 0, err
	}
	stream := r.open(from.bit/8, last.StreamEnd)
	r.stream = stream
	r.in = newInput(stream, from.bit/8)
	if r.m.header.Kind != zstdKind {
		r.decoder = resumeDeflate(r.m.header.Kind, r.in, from)
	} else {
		r.decoder = &zstdDecoder{ctx: r.ctx, in: r.in, budget: r.budget, window: r.m.header.Window}
	}
	return off - from.content, nil
}

func (r *reader) Close() error {
	if r.decoder == nil {
		return nil
	}
	r.decoder.close()
	r.decoder = nil
	r.in.release()
	return r.stream.Close()
}
