package console

import (
	"bufio"
	"io"
	"sync"
	"time"
)

// maxDelay is how long a TimelyWriter may hold bytes back.
const maxDelay = 20 * time.Millisecond

// A TimelyWriter buffers output that may come in floods or in drops, and shows each line soon.
type TimelyWriter struct {
	mu       sync.Mutex
	buffered *bufio.Writer
	isDue    bool // a flush has been scheduled
}

// NewTimelyWriter returns a writer, which must be flushed at the end.
func NewTimelyWriter(out io.Writer) *TimelyWriter {
	return &TimelyWriter{buffered: bufio.NewWriterSize(out, 64<<10)}
}

func (w *TimelyWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isDue {
		w.isDue = true
		time.AfterFunc(maxDelay, func() { _ = w.Flush() }) // the next call gets the error too
	}
	return w.buffered.Write(p)
}

// Flush writes what is buffered.
func (w *TimelyWriter) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isDue = false
	return w.buffered.Flush()
}
