package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/file"
	"shardfs/cache/internal/backend/s3"
	"shardfs/cache/internal/backend/web"
)

// schemes lists the remote backends.
var schemes = backend.Registry{
	web.Scheme,
	s3.Scheme,
}

// A Client opens sources, and owns their descriptors and connections.
type Client struct {
	options backend.Options
	log     *slog.Logger
	files   *file.Backend
	remotes map[*backend.Scheme]*lazyBackend

	mu    sync.Mutex
	hosts map[string]*host // by origin
}

// A lazyBackend is connected when the first location needs it, since finding credentials can be slow.
type lazyBackend struct {
	once    sync.Once
	backend backend.Backend
	err     error
}

// NewClient returns a client that takes three quarters of the process's
// descriptors at most, if its sources are on one host.
func NewClient(cfg Config, log *slog.Logger) *Client {
	files, connections := shareDescriptors(descriptorLimit())
	remotes := map[*backend.Scheme]*lazyBackend{}
	for _, scheme := range schemes {
		remotes[scheme] = new(lazyBackend)
	}
	return &Client{
		options: backend.Options{Config: backend.Config(cfg), MaxConnections: connections},
		log:     log,
		files:   file.New(files),
		remotes: remotes,
		hosts:   map[string]*host{},
	}
}

// Timeout returns how long an outage is waited out.
func (c *Client) Timeout() time.Duration { return c.options.Timeout }

// backendFor returns the backend and the host of a location.
func (c *Client) backendFor(ctx context.Context, l Location) (backend.Backend, *host, error) {
	c.mu.Lock()
	h := c.hosts[l.url.Origin]
	if h == nil {
		h = newHost(l.url.Origin, c.Timeout(), c.log)
		c.hosts[l.url.Origin] = h
	}
	c.mu.Unlock()
	if l.IsLocal() {
		return c.files, h, nil
	}
	scheme := l.scheme()
	remote := c.remotes[scheme]
	remote.once.Do(func() { remote.backend, remote.err = scheme.Connect(ctx, c.options) })
	return remote.backend, h, remote.err
}

// Open pins the current version of the file at l. The file holds no descriptor yet.
func (c *Client) Open(ctx context.Context, l Location, counters *Counters) (File, error) {
	if l.IsLocal() {
		info, err := c.files.Object(l.url).Stat(ctx)
		if err != nil {
			return File{}, err
		}
		if err := backend.Sleep(ctx, info.SettlesIn); err != nil {
			return File{}, err
		}
		return c.Reopen(ctx, l, pinOf(info), counters)
	}
	b, h, err := c.backendFor(ctx, l)
	if err != nil {
		return File{}, err
	}
	return h.open(ctx, b.Object(l.url), counters)
}

// Reopen returns the file that another process has opened, without a request to its store.
// If it has changed since, its reads fail as they would have in that process.
func (c *Client) Reopen(ctx context.Context, l Location, pin Pin, counters *Counters) (File, error) {
	if !pin.There {
		return Missing(), nil
	}
	if l.IsLocal() {
		f := c.files.File(l.url.Path, pin.info(), counters)
		return File{Source: localSource{File: f}, Local: f}, nil
	}
	b, h, err := c.backendFor(ctx, l)
	if err != nil {
		return File{}, err
	}
	return h.reopen(b.Object(l.url), pin, counters), nil
}

// Fetch returns the content of a file that is not a shard, and its version. Unlike Open, it
// takes a file whose size the server does not say. The content has a method Size, and a method
// Range if the server does say.
func (c *Client) Fetch(ctx context.Context, l Location) (content io.ReadCloser, version string, err error) {
	f, err := c.Open(ctx, l, new(Counters))
	unsized, isUnsized := errors.AsType[*unsizedError](err)
	if isUnsized {
		data, err := unsized.host.ReadUnsized(ctx, unsized.object)
		if err != nil {
			return nil, "", err
		}
		return sized{io.NopCloser(bytes.NewReader(data)), int64(len(data))}, fmt.Sprintf("%.16x", sha256.Sum256(data)), nil
	}
	if err != nil {
		return nil, "", err
	}
	return ranged{sized{f.Range(ctx, 0, f.Size(), c.Timeout()), f.Size()}, f.Source, c.Timeout()}, f.Version(), nil
}

type ranged struct {
	sized
	source  Source
	timeout time.Duration
}

// Range reads a part of the same version. It still works after Close.
func (r ranged) Range(ctx context.Context, off, end int64) io.ReadCloser {
	return r.source.Range(ctx, off, end, r.timeout)
}

type sized struct {
	io.ReadCloser
	size int64
}

func (s sized) Size() int64 { return s.size }

// List returns the files whose locations start as prefix does. It fails unless prefix.CanList().
func (c *Client) List(ctx context.Context, prefix Location) ([]Location, error) {
	b, h, err := c.backendFor(ctx, prefix)
	if err != nil {
		return nil, err
	}
	entries, err := h.List(ctx, b, prefix.url)
	var found []Location
	for _, entry := range entries {
		found = append(found, Location{entry.URL})
	}
	return found, err
}

// Close releases the client. None of its sources may be in use.
func (c *Client) Close() {
	c.files.Close()
	for _, remote := range c.remotes {
		if remote.backend != nil {
			remote.backend.Close()
		}
	}
}
