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
	"regexp"
	"strconv"
	"strings"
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

// A stamp is what a response says of the whole object.
type stamp struct {
	size           int64 // negative if it does not say
	etag, modified string
	date           time.Time
}

// ErrNoSize reports a URL that leads to a page made on request, and to no file.
var ErrNoSize error = lasting{errors.New("the server does not say how large it is; " +
	"if it is a directory, put shardfs.index or sizes.json in it")}

func (o *object) open(ctx context.Context) (err error) {
	if o.stamp, err = ask(ctx, o.host, o.stat); err != nil {
		return err
	}
	s, once := o.stamp, ""
	if s.isStrong() {
		s.modified = "" // the same bytes may have been uploaded again
	}
	if s.etag == "" && s.modified == "" {
		once = rand.Text()
		o.host.noVersions.Do(func() {
			o.host.log.Warn(o.host.name + " sends neither ETag nor Last-Modified, so nothing from it is reused by a later mount, " +
				"and only shardfs.index can show that a shard was replaced")
		})
	}
	o.version = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %d %q %q %s", o.identity, s.size, s.etag, s.modified, once)))
	return sleep(ctx, o.stamp.settlesIn())
}

// stat asks for one byte if HEAD fails, as it does with a URL signed for GET.
func (o *object) stat(ctx context.Context) (stamp, error) {
	r, err := o.request(ctx, query{method: http.MethodHead})
	if err == nil {
		r.Body.Close()
		if s, _, _, err := describe(r); err == nil && s.size > 0 {
			return s, nil
		}
	} else if _, refused := errors.AsType[*refusal](err); !refused || mayPass(err) {
		return stamp{}, err
	}
	r, err = o.request(ctx, query{method: http.MethodGet, bytes: "bytes=0-0"})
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
		err = ErrNoSize
	}
	return s, err
}

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

var contentRange = regexp.MustCompile(`^bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}|\*)$`)

// describe returns a response's stamp, and which bytes its body holds.
func describe(r *http.Response) (s stamp, off, end int64, err error) {
	s = stamp{r.ContentLength, r.Header.Get("ETag"), r.Header.Get("Last-Modified"), serverTime(r.Header)}
	m := contentRange.FindStringSubmatch(r.Header.Get("Content-Range"))
	if m == nil {
		if r.StatusCode != http.StatusOK {
			err = fmt.Errorf("the server answers %d and does not say which bytes it sends", r.StatusCode)
		}
		return s, 0, s.size, err
	}
	off, _ = strconv.ParseInt(m[1], 10, 64) // the pattern allows only numbers that fit
	last, _ := strconv.ParseInt(m[2], 10, 64)
	if s.size, err = strconv.ParseInt(m[3], 10, 64); err != nil {
		s.size = -1
	}
	if last < off || r.ContentLength >= 0 && r.ContentLength != last+1-off {
		return s, 0, 0, errors.New("the server's Content-Range and Content-Length disagree")
	}
	return s, off, last + 1, nil
}

func (s stamp) isStrong() bool { return s.etag != "" && !strings.HasPrefix(s.etag, "W/") }

// settlesIn returns how long a further write could still leave the stamp as it
// is. Dates count whole seconds, and nginx makes its ETag from one.
func (s stamp) settlesIn() time.Duration {
	modified, err := http.ParseTime(s.modified)
	if err != nil || s.isStrong() && !strings.Contains(s.etag, strconv.FormatInt(modified.Unix(), 16)) || s.date.Sub(modified).Abs() >= time.Second {
		return 0
	}
	return time.Second
}

// check makes sure that a response is of the version that was opened.
func (s stamp) check(now stamp) error {
	tag := func(s stamp) string { return strings.Trim(strings.TrimPrefix(s.etag, "W/"), `"`) }
	tagged, dated := s.etag != "" && now.etag != "", s.modified != "" && now.modified != ""
	switch {
	case now.size >= 0 && now.size != s.size, tagged && tag(now) != tag(s):
		return ErrChanged
	case tagged && s.isStrong():
		return nil
	case dated && now.modified != s.modified:
		return ErrChanged
	case !tagged && !dated && s.etag+s.modified != "":
		return errors.New("the server's answer does not say which version of the shard it holds")
	}
	return nil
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
	now, from, to, err := describe(r)
	if err == nil {
		err = o.stamp.check(now)
	}
	if err != nil {
		return err
	}
	if to < 0 {
		to = o.stamp.size
	}
	if got.pos, got.end = from, to; from > off || to <= off {
		return errors.New("the server sends other bytes than were asked for")
	}
	if r.StatusCode == http.StatusOK && to-from == o.stamp.size && end-off < o.stamp.size && !o.host.rangeless.Swap(true) {
		o.host.log.Warn(o.host.name + " does not serve ranges, so each shard is read from its start; " +
			"reads out of order will be slow unless the shards fit the disk cache")
	}
	_, err = got.body.Peek(1)
	return err
}
