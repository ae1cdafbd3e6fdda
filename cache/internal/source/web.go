package source

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
)

const maxRedirects = 10

// web sends requests for http and https locations. It follows redirects by
// itself: net/http would pass most headers on to the next host, with the whole
// URL as the referrer, and would quote URLs in its errors.
type web struct {
	client interface {
		http.RoundTripper
		CloseIdleConnections()
	}
	load      func() (http.Header, error)
	renewable bool
	hfToken   string

	mu     sync.Mutex
	header http.Header // nil until it is loaded
}

func newWeb(cfg Config, tune func(*http.Transport)) *web {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	tune(transport)
	return &web{client: transport, load: cfg.Header, renewable: cfg.Renewable, hfToken: strings.TrimSpace(os.Getenv("HF_TOKEN"))}
}

// headers returns the user's headers. If a reload fails the old ones stand: their
// file may be half written.
func (w *web) headers(reload bool) (http.Header, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.load != nil && (w.header == nil || reload) {
		header, err := w.load()
		if err == nil {
			w.header = header
		} else if w.header == nil {
			return nil, lasting{err}
		}
	}
	return w.header, nil
}

// A resource is one URL, and where it was last redirected to. Going there at
// once saves a round trip, and spares an origin that limits its rate.
type resource struct {
	web    *web
	url    *url.URL
	target atomic.Pointer[url.URL]
}

func (w *web) resource(l Location) *resource { return &resource{web: w, url: l.url()} }

func (r *resource) request(ctx context.Context, q query) (*http.Response, error) {
	if target := r.target.Load(); target != nil {
		response, err := r.follow(ctx, q, target)
		if err == nil && (q.vouch == nil || q.vouch(response) == nil) {
			return response, nil
		}
		// A signed URL expires, and a mirror goes away.
		if r.target.Store(nil); err == nil {
			response.Body.Close()
		} else if mayPass(err) {
			return nil, err
		}
	}
	response, err := r.follow(ctx, q, r.url)
	if hasStatus(err, http.StatusUnauthorized) && r.web.renewable {
		_, _ = r.web.headers(true) // an error has been met by now, or leaves the old ones
		response, err = r.follow(ctx, q, r.url)
		if e, ok := errors.AsType[*refusal](err); ok && e.status == http.StatusUnauthorized {
			e.passes = q.opened
		}
	}
	return response, err
}

func (r *resource) follow(ctx context.Context, q query, u *url.URL) (*http.Response, error) {
	for redirects := range maxRedirects {
		request, err := r.compose(ctx, q, u)
		if err != nil {
			return nil, err
		}
		response, err := r.web.client.RoundTrip(request)
		if err != nil {
			return nil, withoutServerText(err)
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
			e := refuse(response)
			e.advice = r.advice()
			// A signature that was made a moment ago may have run out on the way.
			e.passes = q.opened && redirects > 0 && e.status == http.StatusForbidden
			return nil, e
		}
		if u, err = u.Parse(next); err != nil || u.Scheme != "http" && u.Scheme != "https" {
			return nil, lasting{errors.New("the server redirects to something that is no HTTP URL")}
		}
	}
	return nil, lasting{errors.New("the server redirects in a circle")}
}

func (r *resource) compose(ctx context.Context, q query, u *url.URL) (*http.Request, error) {
	request := (&http.Request{Method: q.method, URL: u, Header: http.Header{"User-Agent": {"shardfs"}}}).WithContext(ctx)
	user := u.User
	if sameSite(r.url, u) {
		header, err := r.web.headers(false)
		if err != nil {
			return nil, err
		}
		maps.Copy(request.Header, header)
		request.Host, user = header.Get("Host"), r.url.User
	}
	if password, _ := user.Password(); request.Header.Get("Authorization") == "" {
		if user != nil {
			request.SetBasicAuth(user.Username(), password)
		} else if r.web.hfToken != "" && isHuggingFace(r.url) && isHuggingFace(u) {
			request.Header.Set("Authorization", "Bearer "+r.web.hfToken)
		}
	}
	request.Header.Set("Accept-Encoding", "identity")
	for name, value := range map[string]string{"Range": q.bytes, "If-Match": q.ifMatch} {
		if request.Header.Del(name); value != "" {
			request.Header.Set(name, value)
		}
	}
	return request, nil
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

// withoutServerText cuts an error of net/http where it starts to quote a malformed
// response, which could be an echo of the request.
func withoutServerText(err error) error {
	if before, _, quotes := strings.Cut(err.Error(), `"`); quotes && mayPass(err) {
		return errors.New(strings.TrimRight(before, ": "))
	}
	return err
}
