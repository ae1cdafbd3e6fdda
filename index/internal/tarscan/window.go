package tarscan

import (
	"errors"
	"io"
)

const (
	headerRead = 2 << 10   // a PAX header, its records and the header after them
	streamRead = 128 << 10 // fits a core's cache

	// smallStride is the distance between members below which copying their
	// data costs less than a system call for each header.
	smallStride = 6 << 10
)

// A window buffers one stretch of the archive.
type window struct {
	r      io.ReaderAt
	size   int64
	buf    []byte
	off    int64 // of buf in the archive
	stride int64 // moving average of the distance between members
}

// read returns the n bytes at off. If it must fetch them, it fetches up to ahead.
func (w *window) read(off int64, n, ahead int) ([]byte, error) {
	if off < w.off || off+int64(n) > w.off+int64(len(w.buf)) {
		want := max(n, int(min(int64(ahead), w.size-off)))
		if cap(w.buf) < want {
			w.buf = make([]byte, want)
		}
		got, err := w.r.ReadAt(w.buf[:want], off)
		w.buf, w.off = w.buf[:got], off
		if errors.Is(err, io.EOF) {
			err = nil
			if got < want {
				err = io.ErrUnexpectedEOF // io.EOF would pass for the archive's end
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return w.buf[off-w.off:][:n], nil
}

func (w *window) observe(stride int64) {
	w.stride += (min(stride, streamRead) - w.stride) / 8
}

func (w *window) strideIsSmall() bool { return w.stride < smallStride }
