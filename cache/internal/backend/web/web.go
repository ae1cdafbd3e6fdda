// Package web is the backend for http:// and https:// URLs. It owns their spelling, redirects,
// and the rules on which host gets which credentials. Package httpstore interprets the answers.
package web

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
)

// Scheme registers the backend.
var Scheme = &backend.Scheme{
	Names:    []string{"http", "https"},
	Parse:    parseURL,
	Escape:   escape,
	Unescape: unescape,
	Connect:  connect,
}

const maxRedirects = 10

// A client follows redirects by itself. An http.Client would pass most headers on to the
// next host, with the whole URL as the referrer, and would quote URLs in its errors.
type client struct {
	transport interface {
		http.RoundTripper
		CloseIdleConnections()
	}
	loadHeader func() (http.Header, error)
	renewable  bool
	hfToken    string

	mu     sync.Mutex
	header http.Header // nil until it is loaded
}

func connect(_ context.Context, options backend.Options) (backend.Backend, error) {
	return &client{
		transport:  httpstore.NewTransport(options),
		loadHeader: options.Header,
		renewable:  options.Renewable,
		hfToken:    strings.TrimSpace(options.Getenv("HF_TOKEN")),
	}, nil
}

func (c *client) Object(u backend.URL) backend.Object {
	r := &resource{client: c, url: requestURL(u)}
	return httpstore.NewObject(objectID(u), r.send)
}

func (c *client) List(context.Context, backend.URL, string) (backend.Page, error) {
	return backend.Page{}, backend.Permanent(errors.New("a web server cannot list its files"))
}

func (c *client) Close() { c.transport.CloseIdleConnections() }

// headers returns the user's headers. If a reload fails the old ones are kept, since their
// file may be half written.
func (c *client) headers(reload bool) (http.Header, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loadHeader != nil && (c.header == nil || reload) {
		header, err := c.loadHeader()
		if err == nil {
			c.header = header
		} else if c.header == nil {
			return nil, backend.Permanent(err)
		}
	}
	return c.header, nil
}

// A resource is one URL, and the target that it was last redirected to. Going straight to
// the target saves a round trip, and spares an origin that limits its rate.
type resource struct {
	client *client
	url    *url.URL
	target atomic.Pointer[url.URL]

	// acceptsGzip is set once Google Cloud Storage has been seen to decompress the object, which it
	// does unless gzip is accepted. It then ignores ranges.
	acceptsGzip atomic.Bool
}

func (r *resource) send(ctx context.Context, q httpstore.Request) (*http.Response, error) {
	target := r.target.Load()
	if target == nil {
		return r.sendToOrigin(ctx, q)
	}
	response, err := r.follow(ctx, q, target)
	if err == nil && (q.Version == nil || httpstore.CheckVersion(response, *q.Version) == nil) {
		return response, nil
	}
	// The target may be a signed URL that has expired, or a mirror that has gone away.
	r.target.Store(nil)
	if err == nil {
		response.Body.Close()
	} else if backend.Retryable(err) {
		return nil, err
	}
	return r.sendToOrigin(ctx, q)
}

// sendToOrigin reloads renewable headers after a 401, and then sends the request again.
func (r *resource) sendToOrigin(ctx context.Context, q httpstore.Request) (*http.Response, error) {
	response, err := r.follow(ctx, q, r.url)
	if !r.client.renewable || !httpstore.HasStatus(err, http.StatusUnauthorized) {
		return response, err
	}
	_, _ = r.client.headers(true) // only the first load can fail
	response, err = r.follow(ctx, q, r.url)
	refusal, refused := errors.AsType[*backend.Refusal](err)
	if refused && httpstore.HasStatus(err, http.StatusUnauthorized) {
		refusal.Retryable = q.Version != nil
	}
	return response, err
}

// follow sends a request to u, and then to wherever it is redirected.
func (r *resource) follow(ctx context.Context, q httpstore.Request, u *url.URL) (*http.Response, error) {
	for redirects := range maxRedirects {
		response, err := r.roundTrip(ctx, q, u)
		if err != nil {
			return nil, err
		}
		if response.StatusCode/100 == 2 {
			if u != r.url {
				r.target.Store(u)
			}
			return response, nil
		}
		if response.ContentLength > 0 && response.ContentLength < 4<<10 {
			_, _ = io.Copy(io.Discard, response.Body) // so that the connection can be used again
		}
		response.Body.Close()
		next := response.Header.Get("Location")
		if response.StatusCode/100 != 3 || next == "" {
			refusal := httpstore.Refuse(response, "", r.advice())
			if q.Version != nil && redirects > 0 && response.StatusCode == http.StatusForbidden {
				refusal.Retryable = true // the redirect's signature may have expired on the way
			}
			return nil, refusal
		}
		u, err = u.Parse(next)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" {
			return nil, backend.Permanent(errors.New("the server redirects to something that is no HTTP URL"))
		}
	}
	return nil, backend.Permanent(errors.New("the server redirects in a circle"))
}

// roundTrip makes a request, and makes it once more if the answer shows that a store needs it otherwise.
func (r *resource) roundTrip(ctx context.Context, q httpstore.Request, u *url.URL) (*http.Response, error) {
	request, err := r.newRequest(ctx, q, u)
	if err != nil {
		return nil, err
	}
	response, err := r.client.transport.RoundTrip(request)
	if err != nil {
		return nil, httpstore.TransportError(err)
	}
	header := response.Header
	wasDecompressed := header.Get("X-Goog-Stored-Content-Encoding") == "gzip" && header.Get("Content-Encoding") != "gzip"
	switch {
	case wasDecompressed && request.Header.Get("Accept-Encoding") != "gzip":
		r.acceptsGzip.Store(true)
	case response.StatusCode/100 == 3 && header.Get("X-Linked-Size") != "" && q.Range != "":
		q.Range = "" // Hugging Face may sign its redirect for that range alone
	default:
		return response, nil
	}
	response.Body.Close()
	return r.roundTrip(ctx, q, u)
}

// newRequest adds the user's headers and password only if u is on the site that the user named.
func (r *resource) newRequest(ctx context.Context, q httpstore.Request, u *url.URL) (*http.Request, error) {
	request := &http.Request{Method: q.Method, URL: u, Header: http.Header{"User-Agent": {"shardfs"}}}
	user := u.User
	if sameSite(r.url, u) {
		header, err := r.client.headers(false)
		if err != nil {
			return nil, err
		}
		maps.Copy(request.Header, header)
		request.Host = header.Get("Host")
		user = r.url.User
	}
	switch {
	case request.Header.Get("Authorization") != "":
	case user != nil:
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	case r.client.hfToken != "" && isHuggingFace(r.url) && isHuggingFace(u):
		request.Header.Set("Authorization", "Bearer "+r.client.hfToken)
	}
	request.Header.Set("Accept-Encoding", "identity")
	if r.acceptsGzip.Load() {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	for name, value := range map[string]string{"Range": q.Range, "If-Match": q.IfMatch} {
		request.Header.Del(name)
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return request.WithContext(ctx), nil
}

// sameSite reports whether what was meant for one URL may be sent to another: it
// has the same host and port, and is no less secure.
func sameSite(meant, other *url.URL) bool {
	return strings.EqualFold(meant.Host, other.Host) && (meant.Scheme == other.Scheme || other.Scheme == "https")
}

func isHuggingFace(u *url.URL) bool {
	return u.Scheme == "https" && strings.EqualFold(strings.TrimSuffix(u.Host, ":443"), "huggingface.co")
}

func (r *resource) advice() string {
	switch {
	case isHuggingFace(r.url):
		return "set HF_TOKEN to a token that may read the dataset"
	case r.url.RawQuery != "":
		return "if the URL is signed, it may have expired"
	}
	return "give valid credentials with [Config.Headers]"
}
