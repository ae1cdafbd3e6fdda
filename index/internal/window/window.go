// Package window buffers the part of a shard that a scanner is at, whether the
// shard can be read at any offset or only from front to back. It does not look at the bytes.
package window

import (
	"errors"
	"io"
	"math"
	"slices"
)

// StreamRead is a read that fits a core's cache.
const StreamRead = 128 << 10

// A Window is not safe for concurrent use.
type Window struct {
	file   io.ReaderAt // one of these two is set
	stream io.Reader

	size int64
	buf  []byte
	off  int64 // of buf
	held int64 // see Hold
}

// OnFile returns a window on the size bytes of r.
func OnFile(r io.ReaderAt, size int64) *Window { return &Window{file: r, size: size} }

// OnStream returns a window that cannot go back, except to what is held.
func OnStream(r io.Reader) *Window { return &Window{stream: r, size: math.MaxInt64} }

// IsStream reports whether the window came from OnStream.
func (w *Window) IsStream() bool { return w.stream != nil }

// Size returns the size, which for a stream is huge until its end has been met.
func (w *Window) Size() int64 { return w.size }

// Hold tells a window on a stream to keep the bytes from off on. It may drop earlier ones.
func (w *Window) Hold(off int64) { w.held = off }

// Read returns the n bytes at off, or fewer at the end. They are valid until the
// next call. If it must fetch them from a file, it reads ahead bytes if that is more.
func (w *Window) Read(off int64, n, ahead int) ([]byte, error) {
	end := min(off+int64(n), w.size)
	if off < end && (off < w.off || end > w.off+int64(len(w.buf))) {
		var err error
		if w.stream != nil {
			err = w.slide(min(off, w.held), end)
		} else {
			err = w.fetch(off, int(min(int64(max(n, ahead)), w.size-off)))
		}
		if err != nil {
			return nil, err
		}
	}
	if off >= w.size || n == 0 {
		return nil, nil
	}
	return w.buf[off-w.off:][:min(int64(n), w.size-off)], nil
}

func (w *Window) fetch(off int64, n int) error {
	w.buf = slices.Grow(w.buf[:0], n)
	got, err := w.file.ReadAt(w.buf[:n], off)
	w.buf = w.buf[:got]
	w.off = off
	if !errors.Is(err, io.EOF) {
		return err
	}
	if got < n {
		return io.ErrUnexpectedEOF // io.EOF would pass for the shard's end
	}
	return nil
}

// slide makes the buffer cover the range from start to end, or to the stream's end. It grows
// only as bytes arrive, so a false length in a header costs no memory.
func (w *Window) slide(start, end int64) error {
	if start < w.off {
		panic("window: a stream cannot go back")
	}
	for w.off+int64(len(w.buf)) < end {
		drop := min(start-w.off, int64(len(w.buf)))
		if drop > 0 {
			w.buf = w.buf[:copy(w.buf, w.buf[drop:])]
			w.off += drop
		}
		w.buf = slices.Grow(w.buf, StreamRead)
		// Reading no further than is needed leaves nothing to move down.
		want := min(max(end-w.off-int64(len(w.buf)), 4<<10), StreamRead)
		n, err := w.stream.Read(w.buf[len(w.buf):][:want])
		w.buf = w.buf[:len(w.buf)+n]
		if errors.Is(err, io.EOF) {
			w.size = w.off + int64(len(w.buf))
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}
