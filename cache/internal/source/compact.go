package source

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sort"
	"time"

	"github.com/zeebo/xxh3"
)

// A UsedSpan is a range of a file. At is where it lies in the compact file.
type UsedSpan struct{ Start, End, At int64 }

// Compact returns the file that is some spans of another end to end. A cache that reads it
// fetches and keeps none of the bytes between them. The spans must be in order, and must not be
// empty or overlap. Compact fills in their At, and keeps them.
func Compact(whole File, spans []UsedSpan) File {
	c := &compact{whole: whole}
	c.parts = []Part{{File: whole}}
	digest := xxh3.New()
	var record []byte
	for i := range spans {
		span := &spans[i]
		span.At = c.size
		c.size += span.End - span.Start
		record = binary.AppendVarint(binary.AppendVarint(record[:0], span.Start), span.End)
		_, _ = digest.Write(record) // a hash cannot fail
	}
	c.spansHash = digest.Sum128()
	c.pieceAt = func(off int64) overlap {
		span := spans[sort.Search(len(spans), func(i int) bool { return spans[i].At > off })-1]
		return overlap{off: span.Start + off - span.At, end: span.End}
	}
	file := File{Source: c, Unversioned: whole.Unversioned}
	if whole.Local != nil {
		file.Local = &joinedFiles{&c.joined, []Local{whole.Local}}
	}
	return file
}

type compact struct {
	joined
	whole     File
	spansHash xxh3.Uint128
}

func (c *compact) Version() string {
	return fmt.Sprintf("%s %x", c.whole.Version(), c.spansHash.Bytes())
}

// requestsAhead is how many spans of one range are requested at once, since each takes a round trip.
const requestsAhead = 4

func (c *compact) Range(ctx context.Context, off, end int64, patience time.Duration) io.ReadCloser {
	end = min(end, c.size)
	ctx, cancel := context.WithCancel(ctx)
	r := &compactRange{compact: c, ctx: ctx, cancel: cancel, patience: patience, requested: off, end: end}
	return closer{&joinedRange{joined: &c.joined, open: r.next, pos: off, end: end}, r.close}
}

// A closer has a second step to its Close.
type closer struct {
	io.ReadCloser
	then func()
}

func (c closer) Close() error {
	defer c.then()
	return c.ReadCloser.Close()
}

// A compactRange opens the spans of one range, in their order.
type compactRange struct {
	*compact
	ctx      context.Context
	cancel   context.CancelFunc
	patience time.Duration

	requested, end int64
	ahead          []chan io.ReadCloser // each gives a body whose first byte has arrived

	// stream serves all spans if the file cannot seek. It has been read up to streamPos.
	stream    io.ReadCloser
	streamPos int64
}

func (r *compactRange) next(span overlap) io.ReadCloser {
	for r.requested < r.end && len(r.ahead) < requestsAhead && r.stream == nil && r.Seeks() {
		r.request(r.overlapAt(r.requested, r.end))
	}
	if len(r.ahead) == 0 {
		return r.fromStream(span)
	}
	body := <-r.ahead[0]
	r.ahead = r.ahead[1:]
	return body
}

func (r *compactRange) request(span overlap) {
	r.requested += span.size()
	ready := make(chan io.ReadCloser, 1)
	r.ahead = append(r.ahead, ready)
	go func() {
		body := r.whole.Range(r.ctx, span.off, span.end, r.patience)
		buffered := bufio.NewReaderSize(body, 16)
		if _, err := buffered.Peek(1); err != nil {
			body.Close()
			ready <- failedBody{err}
			return
		}
		ready <- readCloser{buffered, body}
	}()
}

func (r *compactRange) fromStream(span overlap) io.ReadCloser {
	if r.stream == nil {
		r.stream = r.whole.Range(r.ctx, span.off, r.pieceAt(r.end-1).off+1, r.patience)
		r.streamPos = span.off
	}
	if _, err := io.CopyN(io.Discard, r.stream, span.off-r.streamPos); err != nil {
		return failedBody{err}
	}
	r.streamPos = span.end
	return io.NopCloser(io.LimitReader(r.stream, span.size()))
}

func (r *compactRange) close() {
	r.cancel()
	for _, ready := range r.ahead {
		(<-ready).Close()
	}
	r.ahead = nil
	if r.stream != nil {
		r.stream.Close()
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}

type failedBody struct{ err error }

func (b failedBody) Read([]byte) (int, error) { return 0, b.err }
func (failedBody) Close() error               { return nil }
