// Package httpstore holds what all backends that speak HTTP share: which requests describe
// and read an object, and what the answers mean. How a request is addressed, signed and
// sent is left to each backend.
package httpstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/backend"
)

// A Request is one HEAD or GET of an object.
type Request struct {
	Method         string
	Range, IfMatch string // headers, if not empty

	// Version is the version that is being read, or nil while the object is being opened.
	// If it is set, our credentials have worked before. A refusal of them is then worth
	// retrying, since they may be about to be renewed.
	Version *backend.Info
}

// A Sender makes one attempt at a request. Any status but a success is an error from Refuse.
type Sender func(context.Context, Request) (*http.Response, error)

// NewObject returns the object that send makes requests for.
func NewObject(id string, send Sender) backend.Object { return &object{id: id, send: send} }

type object struct {
	id    string
	send  Sender
	stats atomic.Int32 // calls of Stat so far
}

func (o *object) ID() string { return o.id }

// Stat asks for one byte if HEAD is refused, as it is with a URL that is signed for GET.
func (o *object) Stat(ctx context.Context) (backend.Info, error) {
	// Some servers drop the connection at every HEAD, so each fourth attempt does without.
	if o.stats.Add(1)%4 == 0 {
		return o.statByGet(ctx)
	}
	response, err := o.send(ctx, Request{Method: http.MethodHead})
	refusal, refused := errors.AsType[*backend.Refusal](err)
	if refused && !refusal.Retryable {
		return o.statByGet(ctx)
	}
	if err != nil {
		return backend.Info{}, err
	}
	response.Body.Close()
	info, _, _, err := describe(response)
	if err == nil && info.Size > 0 {
		return info, nil
	}
	// Some servers give every HEAD a size of 0.
	byGet, err := o.statByGet(ctx)
	if err == nil && byGet.Size == 0 && info.Size == 0 && info.HasValidator() {
		return info, nil
	}
	return byGet, err
}

func (o *object) statByGet(ctx context.Context) (backend.Info, error) {
	response, err := o.send(ctx, Request{Method: http.MethodGet, Range: "bytes=0-0"})
	if HasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return backend.Info{ETag: "empty"}, nil
	}
	if err != nil {
		return backend.Info{}, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusPartialContent && response.ContentLength == 0 { // as Azurite answers
		return backend.Info{ETag: "empty"}, nil
	}
	_, _ = response.Body.Read(make([]byte, 2)) // so that the connection can be used again
	info, _, _, err := describe(response)
	return info, err
}

func (o *object) Read(ctx context.Context, version backend.Info, off, end int64) (backend.Body, error) {
	if version.Size == backend.UnknownSize {
		return o.readWhole(ctx)
	}
	request := Request{Method: http.MethodGet, Range: fmt.Sprintf("bytes=%d-%d", off, end-1), Version: &version}
	if strings.HasPrefix(version.ETag, `"`) { // a weak or unquoted ETag never matches
		request.IfMatch = version.ETag
	}
	response, err := o.send(ctx, request)
	if HasStatus(err, http.StatusPreconditionFailed) || HasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return backend.Body{}, backend.ErrChanged
	}
	if err != nil {
		return backend.Body{}, err
	}
	if err := CheckVersion(response, version); err != nil {
		response.Body.Close()
		return backend.Body{}, err
	}
	body := backend.Body{ReadCloser: response.Body, Ranged: response.StatusCode == http.StatusPartialContent}
	_, body.Off, body.End, _ = describe(response) // CheckVersion has reported any error
	if body.End < 0 {
		body.End = version.Size
	}
	return body, nil
}

func (o *object) readWhole(ctx context.Context) (backend.Body, error) {
	response, err := o.send(ctx, Request{Method: http.MethodGet}) //nolint:bodyclose // the caller closes it
	if err != nil {
		return backend.Body{}, err
	}
	return backend.Body{ReadCloser: response.Body, End: backend.UnknownSize}, nil
}

// Tune sets a transport up for many ranges at once.
func Tune(t *http.Transport, options backend.Options) {
	// HTTP/2 would put all ranges on one connection.
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	// Compression would change the bytes that a range counts.
	t.DisableCompression = true

	t.MaxConnsPerHost = options.MaxConnections
	t.MaxIdleConnsPerHost = options.MaxConnections
	t.MaxIdleConns = options.MaxConnections
	t.IdleConnTimeout = 90 * time.Second // or those of one burst would stay for as long as the mount

	// A dial goes on after its request is cancelled, and counts as a connection until it ends.
	dialTimeout := min(options.Timeout, 30*time.Second)
	t.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	t.TLSHandshakeTimeout = dialTimeout
}
