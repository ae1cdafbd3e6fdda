package retry

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/backend"
)

// An Object reads one version of a backend's object. It is safe for concurrent use.
type Object struct {
	host     *Host
	stored   backend.Object
	version  backend.Info
	counters *backend.Counters

	outage atomic.Pointer[Outage] // set from a fault until the next answer
}

// Object returns a reader of the given version of an object on this host. It makes no request.
func (h *Host) Object(stored backend.Object, version backend.Info, counters *backend.Counters) *Object {
	h.hasAnswered.Store(true) // this process or an earlier server has had info from it
	return &Object{host: h, stored: stored, version: version, counters: counters}
}

// Size returns the size of the version that is read.
func (o *Object) Size() int64 { return o.version.Size }

// Seeks is false while the host answers a request for a range with the whole object.
func (o *Object) Seeks() bool { return !o.host.ignoresRanges.Load() }

// Range reads the bytes from off up to end, and asks for none before the first Read.
// A Read fails with ErrOutage if it makes no progress for as long as patience.
func (o *Object) Range(ctx context.Context, off, end int64, patience time.Duration) io.ReadCloser {
	return &stream{object: o, ctx: ctx, pos: off, end: end, patience: patience}
}

type anyVersionKey struct{}

// WithAnyVersion returns a context whose reads take any version that has the right size. It is for a caller that has checksums.
func WithAnyVersion(ctx context.Context) context.Context {
	return context.WithValue(ctx, anyVersionKey{}, true)
}

// A response is the body of one request. It may start before the range that was asked
// for, and end before or after it.
type response struct {
	body     *bufio.Reader
	closer   io.Closer
	pos, end int64
	cancel   context.CancelFunc // of the attempt that got it
}

func (r *response) close() {
	if r != nil {
		r.cancel()
		r.closer.Close()
	}
}

// request makes one attempt at a range, and returns once its first byte has arrived.
func (o *Object) request(ctx context.Context, off, end int64) (*response, error) {
	o.counters.Requests.Add(1)
	version := o.version
	if ctx.Value(anyVersionKey{}) != nil {
		version = backend.Info{Size: version.Size, Encoding: version.Encoding}
	}
	body, err := o.stored.Read(ctx, version, off, end)
	if err != nil {
		return nil, err
	}
	if body.Off > off || body.End <= off {
		body.Close()
		return nil, errors.New("the server sends other bytes than were asked for")
	}
	// A CDN may ignore ranges only while it lacks the object, so this can change back.
	if body.Ranged {
		o.host.ignoresRanges.Store(false)
	} else if body.End-body.Off == o.Size() && end-off < o.Size() {
		o.host.recordIgnoredRange()
	}
	buffered := bufio.NewReaderSize(body, 1)
	if _, err := buffered.Peek(1); err != nil {
		body.Close()
		return nil, err
	}
	return &response{body: buffered, closer: body, pos: body.Off, end: body.End}, nil
}
