package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// A format stores a tar a piece at a time. Each piece is encoded on its own, which
// is what lets pieces be made in parallel, and a reader start at any.
type format struct {
	extension, head string

	// encode is nil if pieces are stored as they are.
	encode func(out, tar []byte) ([]byte, error)

	newTail func() tail
}

// A tail is told of a shard's pieces in turn, and gives what follows the last.
type tail interface {
	add(tar, encoded []byte)
	bytes() []byte
}

var formats = map[string]*format{
	"":     {extension: ".tar", newTail: func() tail { return noTail{} }},
	"gzip": {".tar.gz", gzipHead, deflate, func() tail { return new(gzipTail) }},
	"zstd": {".tar.zst", "", zstdFrame, func() tail { return new(seekTable) }},
}

type noTail struct{}

func (noTail) add(_, _ []byte) {}
func (noTail) bytes() []byte   { return nil }

// A gzip shard is one member, because Python's tarfile streams no further than the
// end of the first. Its pieces are deflate blocks that refer to nothing before them.
const (
	gzipHead   = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"
	finalBlock = "\x03\x00" // with no content
)

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // only a level can be wrong
	return w
}}

func deflate(out, tar []byte) ([]byte, error) {
	w := deflaters.Get().(*flate.Writer)
	buf := bytes.NewBuffer(out)
	defer deflaters.Put(w)
	w.Reset(buf)
	_, err := w.Write(tar)
	err = errors.Join(err, w.Flush())
	return buf.Bytes(), err
}

type gzipTail struct{ sum, size uint32 }

func (t *gzipTail) add(tar, _ []byte) {
	t.sum = crc32.Update(t.sum, crc32.IEEETable, tar)
	t.size += uint32(len(tar))
}

func (t *gzipTail) bytes() []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte(finalBlock), t.sum), t.size)
}

var zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) { return zstd.NewWriter(nil, zstd.WithWindowSize(pieceSize)) })

func zstdFrame(out, tar []byte) ([]byte, error) {
	encoder, err := zstdEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(tar, out), nil
}

// A seekTable is that of zstd's seekable format, for other readers. It is a frame
// that decoders skip, and is little-endian:
//
//	| 0x184D2A5E | size u32 | for each frame: stored u32, content u32 | frames u32 | 0 u8 | 0x8F92EAB1 |
type seekTable struct{ rows []byte }

func (t *seekTable) add(tar, encoded []byte) {
	t.rows = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(t.rows, uint32(len(encoded))), uint32(len(tar)))
}

func (t *seekTable) bytes() []byte {
	const footerSize = 9
	out := binary.LittleEndian.AppendUint32([]byte("\x5e\x2a\x4d\x18"), uint32(len(t.rows)+footerSize))
	out = binary.LittleEndian.AppendUint32(append(out, t.rows...), uint32(len(t.rows)/8))
	return append(out, "\x00\xb1\xea\x92\x8f"...)
}
