// Package codec reads gzip, zlib and zstd streams at any offset. "Stream" means the
// compressed bytes here, and "content" the decoded ones.
//
// A Scan decodes a stream once and makes its Map, which lists the points at which decoding
// can start, and a checksum for each block of content. With the map, any block is decoded
// from the point before it, and checked. The package neither fetches streams nor stores maps.
package codec

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
)

// BlockSize is how much content one checksum covers.
const BlockSize = 256 << 10

// A kind is a compression format. These numbers are stored.
type kind uint64

const (
	gzipKind kind = 1 + iota
	zstdKind
	zlibKind
)

func (k kind) String() string {
	return [...]string{gzipKind: "gzip", zstdKind: "zstd", zlibKind: "zlib"}[k]
}

// detect returns the kind of the stream that starts with head, or 0.
func detect(head []byte) kind {
	isSkippableFrame := len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == skippableMagic
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		return gzipKind
	case bytes.HasPrefix(head, []byte(zstdMagic)), isSkippableFrame:
		return zstdKind
	case isZlibHeader(head):
		return zlibKind
	}
	return 0
}

// A point is a place from which a stream can be decoded.
type point struct {
	content int64 // offset in the content
	bit     int64 // offset in the stream, in bits

	// inside is set within a gzip member, where the content may refer to the
	// window before it. Other points are at the header of a member or frame.
	inside bool
	window []byte
}

// A decoder yields the content from some point on.
type decoder interface {
	io.Reader
	windowNeeded() int64 // the largest zstd window so far, or 0
	close()
}

// An input is the compressed side of a decoder.
type input struct {
	*bufio.Reader
	src trackedReader
}

// A trackedReader counts the bytes read and keeps the last read error, so that a source
// that fails is not taken for a stream that is damaged.
type trackedReader struct {
	r   io.Reader
	pos int64
	err error
}

func (t *trackedReader) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	t.pos += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		t.err = err
	}
	return n, err
}

const inputSize = 64 << 10

// newInput takes a stream from byte pos on.
func newInput(r io.Reader, pos int64) *input {
	in := &input{src: trackedReader{r: r, pos: pos}}
	in.Reader = buffers.Get().(*bufio.Reader)
	in.Reset(&in.src)
	return in
}

var buffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, inputSize) }}

func (in *input) release() {
	in.Reset(nil)
	buffers.Put(in.Reader)
}

func (in *input) pos() int64 { return in.src.pos - int64(in.Buffered()) }

var errTrailing = errors.New("other data follows the stream")

// skipPadding skips the zeros that writers to tapes and pipes pad a stream with.
// It returns io.EOF if nothing else follows.
func (in *input) skipPadding() error {
	for {
		if _, err := in.Peek(1); err != nil {
			return err
		}
		ahead, _ := in.Peek(in.Buffered())
		rest := bytes.TrimLeft(ahead, "\x00")
		_, _ = in.Discard(len(ahead) - len(rest)) // they are buffered
		if len(rest) > 0 {
			return nil
		}
	}
}

// noEOF turns io.EOF into io.ErrUnexpectedEOF.
func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
