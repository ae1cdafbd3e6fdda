package source

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// A query is one request for an object.
type query struct {
	method  string
	bytes   string // the Range header, if any
	ifMatch string

	// opened says that the object has been read before. A refusal of our
	// credentials may then pass, since they are renewed while we run.
	opened bool

	// vouch, if set, judges an answer from where the object was last found.
	vouch func(*http.Response) error
}

// An object is a shard that is read over HTTP, from a web server or from S3.
type object struct {
	host     *host
	identity string
	counters *Counters

	// request makes one attempt. Any status but a success is a refusal.
	request func(context.Context, query) (*http.Response, error)

	stamp   stamp
	version string
}

func (o *object) file() File {
	s := o.stamp
	pin := Pin{There: true, Size: s.size, ETag: s.etag, Modified: s.modified, Encoding: s.encoding, Version: o.version}
	return File{Source: o, Pin: pin, Unversioned: !s.isVersioned()}
}

var errNoSize = lasting{errors.New("the server does not say how large it is; " +
	"if it is a directory, put shardfs.index or sizes.json in it")}

func (o *object) open(ctx context.Context) (err error) {
	var attempts atomic.Int32
	o.stamp, err = ask(ctx, o.host, func(ctx context.Context) (stamp, error) {
		return o.stat(ctx, attempts.Add(1)%4 != 0) // some servers fail at every HEAD
	})
	if err != nil {
		return err
	}
	s, once := o.stamp, ""
	if s.isStrong() {
		s.modified = "" // the same bytes may have been uploaded again
	}
	if !s.isVersioned() {
		once = rand.Text()
		o.host.noVersions.Do(func() {
			o.host.log.Warn(o.host.name + " sends neither ETag nor Last-Modified, so nothing from it is reused by a later mount, " +
				"and only shardfs.index can show that a shard was replaced")
		})
	}
	o.version = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %d %q %q %s", o.identity, s.size, s.etag, s.modified, once)))
	return sleep(ctx, o.stamp.settlesIn())
}

// stat asks for one byte if HEAD is refused, as it is with a URL signed for GET.
func (o *object) stat(ctx context.Context, head bool) (stamp, error) {
	if head {
		r, err := o.request(ctx, query{method: http.MethodHead})
		if err == nil {
			r.Body.Close()
			if s, _, _, err := describe(r); err == nil && s.size > 0 {
				return s, nil
			}
		} else if _, refused := errors.AsType[*refusal](err); !refused || mayPass(err) {
			return stamp{}, err
		}
	}
	r, err := o.request(ctx, query{method: http.MethodGet, bytes: "bytes=0-0"})
	if hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return stamp{etag: "empty"}, nil
	}
	if err != nil {
		return stamp{}, err
	}
	defer r.Body.Close()
	_, _ = r.Body.Read(make([]byte, 2)) // so that the connection can be used again
	s, _, _, err := describe(r)
	if err == nil && s.size < 0 {
		err = errNoSize
	}
	return s, err
}

func (o *object) Size() int64     { return o.stamp.size }
func (o *object) Version() string { return o.version }
func (o *object) Seeks() bool     { return !o.host.rangeless.Load() }

func (o *object) Range(ctx context.Context, off, end int64, patience time.Duration) io.ReadCloser {
	return &stream{object: o, ctx: ctx, pos: off, end: end, patience: patience}
}

// A reply is the body of one response. It may start before what was asked for,
// and end before or after it.
type reply struct {
	body     *bufio.Reader
	pos, end int64
	close    func()
	cancel   context.CancelFunc
}

// get makes one attempt at a range, and returns once its first byte is there.
func (o *object) get(ctx context.Context, off, end int64) (*reply, error) {
	q := query{method: http.MethodGet, bytes: fmt.Sprintf("bytes=%d-%d", off, end-1), opened: true}
	q.vouch = o.stamp.vouch
	if strings.HasPrefix(o.stamp.etag, `"`) { // no other kind can match
		q.ifMatch = o.stamp.etag
	}
	o.counters.Requests.Add(1)
	r, err := o.request(ctx, q) //nolint:bodyclose // the reply closes it
	if hasStatus(err, http.StatusPreconditionFailed) || hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return nil, ErrChanged
	}
	if err != nil {
		return nil, err
	}
	got := &reply{body: bufio.NewReaderSize(r.Body, 1), close: func() { r.Body.Close() }}
	if err := o.accept(got, r, off, end); err != nil {
		got.close()
		return nil, err
	}
	return got, nil
}

func (o *object) accept(got *reply, r *http.Response, off, end int64) error {
	if err := o.stamp.vouch(r); err != nil {
		return err
	}
	_, from, to, _ := describe(r) // vouch has met any error
	if to < 0 {
		to = o.stamp.size
	}
	if got.pos, got.end = from, to; from > off || to <= off {
		return errors.New("the server sends other bytes than were asked for")
	}
	// A CDN may ignore ranges only while it lacks the object, so this can change back.
	if r.StatusCode == http.StatusPartialContent {
		o.host.rangeless.Store(false)
	} else if to-from == o.stamp.size && end-off < o.stamp.size {
		o.host.rangeless.Store(true)
		o.host.noRanges.Do(func() {
			o.host.log.Warn(o.host.name + " does not serve ranges, so each shard is read from its start; " +
				"reads out of order will be slow unless the shards fit the disk cache")
		})
	}
	_, err := got.body.Peek(1)
	return err
}
