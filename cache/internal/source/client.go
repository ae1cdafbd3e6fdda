package source

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/azure"
	"shardfs/cache/internal/backend/file"
	"shardfs/cache/internal/backend/gcs"
	"shardfs/cache/internal/backend/hub"
	"shardfs/cache/internal/backend/s3"
	"shardfs/cache/internal/backend/web"
)

// schemes lists the remote backends.
var schemes = backend.Registry{
	web.Scheme,
	s3.Scheme,
	gcs.Scheme,
	azure.Scheme,
	hub.Scheme,
}

// A Client opens sources, and owns their descriptors and connections.
type Client struct {
	options backend.Options
	allowed allowedDirs
	log     *slog.Logger
	files   *file.Backend
	remotes map[*backend.Scheme]*lazyBackend

	mu    sync.Mutex
	hosts map[string]*host // by origin
}

// A lazyBackend is connected when the first location needs it, since finding credentials can be slow.
type lazyBackend struct {
	mu       sync.Mutex
	backend  backend.Backend
	failure  error
	failedAt time.Time
}

// connectPause is how long a failure to connect stands, so that the files that are opened together share it.
const connectPause = 2 * time.Second

func (l *lazyBackend) get(ctx context.Context, scheme *backend.Scheme, options backend.Options) (backend.Backend, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backend != nil {
		return l.backend, nil
	}
	if time.Since(l.failedAt) < connectPause {
		return nil, l.failure
	}
	b, err := scheme.Connect(ctx, options)
	switch {
	case err == nil:
		l.backend = b
	case ctx.Err() == nil:
		l.failure = err
		l.failedAt = time.Now()
	}
	return l.backend, err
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
		allowed: parseAllowedDirs(cfg.Within),
		log:     log,
		files:   file.New(files),
		remotes: remotes,
		hosts:   map[string]*host{},
	}
}

// Timeout returns how long an outage is waited out.
func (c *Client) Timeout() time.Duration { return c.options.Timeout }

func (c *Client) hostOf(l Location) *host {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.hosts[l.url.Origin]
	if h == nil {
		h = newHost(l.url.Origin, c.Timeout(), c.log)
		c.hosts[l.url.Origin] = h
	}
	return h
}

// backendFor returns the backend and the host of a location.
func (c *Client) backendFor(ctx context.Context, l Location) (backend.Backend, *host, error) {
	if l.IsLocal() {
		return c.files, c.hostOf(l), nil
	}
	if err := c.allowed.check(l); err != nil {
		return nil, nil, err
	}
	b, err := c.remotes[l.scheme()].get(ctx, l.scheme(), c.options)
	return b, c.hostOf(l), err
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
	object := b.Object(l.url)
	info, isKnown, err := h.listings.lookUp(l.url)
	switch {
	case err != nil:
		return File{}, err
	case isKnown:
		info.Encoding = cmp.Or(info.Encoding, backend.UnknownEncoding)
		return h.openAt(object, info, counters), nil
	}
	return h.open(ctx, object, counters)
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

// Pin returns a location that stays with what l names now, if l names a branch, and otherwise l.
func (c *Client) Pin(ctx context.Context, l Location) (Location, error) {
	if l.IsLocal() || !l.scheme().HasBranches {
		return l, nil
	}
	b, h, err := c.backendFor(ctx, l)
	if err != nil {
		return l, err
	}
	u, err := h.Pin(ctx, b.(backend.Pinner), l.url)
	if err != nil {
		return l, err
	}
	return Location{u}, nil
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
