package httpstore

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"shardfs/cache/internal/backend"
)

// This file has what the backends share that send their own requests.

// NewTransport returns a tuned transport that uses the process's proxies.
func NewTransport(options backend.Options) *http.Transport {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	Tune(transport, options)
	return transport
}

// ParseEndpoint parses the address of a service. name says in the error where that comes from.
func ParseEndpoint(name, text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s must be a URL such as https://host.example.com", name)
	}
	return u, nil
}

// Below returns the URL of a path below an endpoint. The path is escaped already, and is not cleaned.
func Below(endpoint *url.URL, escapedPath string) *url.URL {
	u := *endpoint
	u.RawPath = endpoint.EscapedPath() + escapedPath
	u.Path, _ = url.PathUnescape(u.RawPath) // the caller has escaped it
	return &u
}

// EscapePath escapes each part of a path.
func EscapePath(p string) string { return strings.ReplaceAll(url.PathEscape(p), "%2F", "/") }

// To returns the request for a URL. It asks for the bytes as they are stored.
func (q Request) To(ctx context.Context, u *url.URL) *http.Request {
	header := http.Header{"User-Agent": {"shardfs"}, "Accept-Encoding": {"identity"}}
	if q.Range != "" {
		header.Set("Range", q.Range)
	}
	if q.IfMatch != "" {
		header.Set("If-Match", q.IfMatch)
	}
	return (&http.Request{Method: q.Method, URL: u, Header: header}).WithContext(ctx)
}

// maxDocument bounds a page of a listing, and maxErrorBody what is read of an error.
const (
	maxDocument  = 64 << 20
	maxErrorBody = 8 << 10
)

// ReadError returns the start of a response's body, and closes that. It leaves the connection fit to be used again.
func ReadError(r *http.Response) []byte {
	defer r.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxErrorBody)) // the status tells enough
	return body
}

// ReadDocument parses a response's body, and closes that.
func ReadDocument(r *http.Response, unmarshal func([]byte, any) error, into any) error {
	defer r.Body.Close()
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		body, err = gzip.NewReader(body)
		if err != nil {
			return errMalformed
		}
	}
	data, err := io.ReadAll(io.LimitReader(body, maxDocument))
	if err != nil {
		return TransportError(err)
	}
	if unmarshal(data, into) != nil { // its error could quote the answer
		return errMalformed
	}
	return nil
}

var errMalformed = errors.New("the server's answer is not of the kind that this store gives; check its address")

// Quoted returns an ETag of a listing as a header has it.
func Quoted(etag string) string {
	if etag == "" || strings.HasSuffix(etag, `"`) {
		return etag
	}
	return `"` + etag + `"`
}
