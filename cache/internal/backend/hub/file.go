package hub

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"

	"golang.org/x/sync/singleflight"
)

// A file is read from wherever the Hub redirects to. It asks for that address without a range, which the
// signature could be bound to, and asks again only when the address is about to expire or has been refused.
type file struct {
	backend.Object
	client *client
	url    backend.URL

	resolving singleflight.Group
	target    atomic.Pointer[target]
}

// A target is where a file's bytes are.
type target struct {
	url     *url.URL
	info    backend.Info
	renewAt time.Time // zero if it is not known to expire
}

func (c *client) Object(u backend.URL) backend.Object {
	repo, _ := repoAndRevision(u)
	f := &file{client: c, url: u}
	f.Object = httpstore.NewObject(c.endpoint.Host+" "+originStart+repo+u.Path, f.send)
	return f
}

func (f *file) Stat(ctx context.Context) (backend.Info, error) {
	t, err := f.resolve(ctx, nil)
	if err != nil {
		return backend.Info{}, err
	}
	return t.info, nil
}

const resolveTimeout = 30 * time.Second

// resolve makes one request for all the ranges that need it at once. version is as in httpstore.Request.
func (f *file) resolve(ctx context.Context, version *backend.Info) (*target, error) {
	result := f.resolving.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resolveTimeout)
		defer cancel()
		t, err := f.askHub(ctx, version)
		f.target.Store(t)
		return t, err
	})
	select {
	case r := <-result:
		return r.Val.(*target), r.Err
	case <-ctx.Done():
		f.resolving.Forget("") // it may have stalled
		return nil, ctx.Err()
	}
}

func (f *file) askHub(ctx context.Context, version *backend.Info) (*target, error) {
	pinned, err := f.client.Pin(ctx, f.url)
	if err != nil {
		return nil, err
	}
	repo, _ := repoAndRevision(f.url)
	u := httpstore.Below(f.client.endpoint, "/datasets/"+repo+"/resolve/"+pinned.Query+httpstore.EscapePath(f.url.Path))
	response, err := f.client.send(ctx, httpstore.Request{Method: http.MethodHead, Version: version}, u, true)
	if err != nil {
		return nil, err
	}
	response.Body.Close()
	h := response.Header
	t := &target{url: response.Request.URL, info: backend.Info{Size: response.ContentLength}}
	if response.StatusCode/100 == 3 {
		t.url, _ = response.Location() // send has parsed it
		t.info.Size, err = strconv.ParseInt(h.Get("X-Linked-Size"), 10, 64)
		t.renewAt = renewalTime(t.url, httpstore.ServerTime(h))
	}
	t.info.ETag = httpstore.Quoted(strings.TrimPrefix(cmp.Or(h.Get("X-Linked-Etag"), h.Get("ETag")), "W/"))
	if err != nil || t.info.Size < 0 || t.info.ETag == "" {
		return nil, errors.New("the server does not give a file's size and hash, as the Hub does")
	}
	return t, nil
}

// renewalTime returns when nine tenths of a signed URL's life are over, by this machine's clock.
func renewalTime(signed *url.URL, serverNow time.Time) time.Time {
	query := signed.Query()
	var life time.Duration
	if end, err := strconv.ParseInt(query.Get("Expires"), 10, 64); err == nil {
		life = time.Unix(end, 0).Sub(serverNow)
	} else if seconds, err := strconv.Atoi(query.Get("X-Amz-Expires")); err == nil {
		life = time.Duration(seconds) * time.Second
	}
	if life <= 0 {
		return time.Time{}
	}
	return time.Now().Add(life / 10 * 9)
}

func (f *file) send(ctx context.Context, q httpstore.Request) (*http.Response, error) {
	if t := f.target.Load(); t != nil && (t.renewAt.IsZero() || time.Now().Before(t.renewAt)) {
		response, err := f.sendTo(ctx, q, t)
		if !httpstore.HasStatus(err, http.StatusForbidden) && (err == nil || backend.Retryable(err)) {
			return response, err
		}
		f.target.CompareAndSwap(t, nil)
	}
	t, err := f.resolve(ctx, q.Version)
	if err != nil {
		return nil, err
	}
	return f.sendTo(ctx, q, t)
}

// sendTo gives the response the Hub's ETag, since the store behind the Hub has one of its own.
func (f *file) sendTo(ctx context.Context, q httpstore.Request, t *target) (*http.Response, error) {
	q.IfMatch = ""
	response, err := f.client.send(ctx, q, t.url, false)
	if err != nil {
		return nil, err
	}
	response.Header.Set("ETag", t.info.ETag)
	return response, nil
}
