// Package source reads the bytes of shards from where they are stored, and
// makes sure that they are of the version first seen. It caches nothing.
//
// No error of this package holds a query, a password, a header or a server's
// own text: any of them may be a secret.
package source

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// ErrChanged reports that a shard is no longer what it was when it was opened.
var ErrChanged = errors.New("the shard has been changed, replaced or touched since it was opened; mount again")

// A Source is one version of one shard. It is safe for concurrent use.
type Source interface {
	Size() int64

	// Version changes whenever the content at the source's location may have.
	Version() string

	// Range reads the bytes from off up to end, and asks for none before the
	// first Read. A Read waits out passing faults for as long as patience.
	Range(ctx context.Context, off, end int64, patience time.Duration) io.ReadCloser

	// Seeks is false once a range has been seen to cost all the bytes before it.
	Seeks() bool

	// Outage returns the outage that the source is in, or nil.
	Outage() *Outage

	// GiveUp returns the ErrOutage of a read that has waited since the given time. It
	// returns nil unless the source, or the latest request to its host, is failing.
	GiveUp(since time.Time) error
}

// A File is an opened source, and what is known about it.
type File struct {
	Source
	Pin         Pin   // Pin.There is false only for Missing
	Local       Local // nil unless the file is on a mounted filesystem
	Unversioned bool  // its version holds for this process alone
}

// Missing stands in for a file that could not be opened.
func Missing() File { return File{Source: missing{}} }

type missing struct{}

func (missing) Size() int64              { return 0 }
func (missing) Version() string          { return "" }
func (missing) Seeks() bool              { return true }
func (missing) Outage() *Outage          { return nil }
func (missing) GiveUp(time.Time) error   { return nil }
func (missing) Read([]byte) (int, error) { return 0, fs.ErrNotExist }

func (m missing) Range(context.Context, int64, int64, time.Duration) io.ReadCloser {
	return io.NopCloser(m)
}

// Counters are what some sources have done so far.
type Counters struct {
	Bytes, Requests atomic.Int64
	Retries         atomic.Int64 // requests that followed a failed or stalled one
}

// Config says how to reach remote sources.
type Config struct {
	// Header, if set, returns what is sent to the hosts of http and https
	// locations. It is called at first use, and if Renewable after every 401.
	Header    func() (http.Header, error)
	Renewable bool

	Endpoint  string // of an S3 service other than the one that AWS's settings name
	Anonymous bool   // S3 requests are not signed

	// Env, if not nil, takes the place of the process's environment as the source of
	// credentials and of the settings of stores, such as AWS_ACCESS_KEY_ID and HF_TOKEN.
	Env map[string]string

	// Timeout is how long an outage is waited out.
	Timeout time.Duration
}

// A Client opens sources, and owns their descriptors and connections.
type Client struct {
	cfg  Config
	log  *slog.Logger
	pool *pool
	web  *web
	s3   *s3Service

	mu    sync.Mutex
	hosts map[string]*host
}

// NewClient returns a client that takes three quarters of the process's
// descriptors at most, if its sources are on one host.
func NewClient(cfg Config, log *slog.Logger) *Client {
	files, connections := shareDescriptors(descriptorLimit())
	tune := func(t *http.Transport) {
		// HTTP/2 would put all ranges on one connection, and compression would
		// change the bytes that they count.
		t.Protocols = new(http.Protocols)
		t.Protocols.SetHTTP1(true)
		t.DisableCompression = true
		t.MaxConnsPerHost, t.MaxIdleConnsPerHost, t.MaxIdleConns = connections, connections, connections
		// A dial outlives the request that began it, and holds a place meanwhile.
		wait := min(cfg.Timeout, 30*time.Second)
		t.DialContext, t.TLSHandshakeTimeout = (&net.Dialer{Timeout: wait}).DialContext, wait
	}
	return &Client{
		cfg: cfg, log: log, pool: newPool(files),
		web: newWeb(cfg, tune), s3: newS3Service(cfg, tune), hosts: map[string]*host{},
	}
}

// Timeout returns how long an outage is waited out.
func (c *Client) Timeout() time.Duration { return c.cfg.Timeout }

// Open fixes the version of the file at l. The source holds no descriptor.
func (c *Client) Open(ctx context.Context, l Location, counters *Counters) (File, error) {
	if l.IsLocal() {
		f, err := openFile(l.raw, c.pool, counters)
		if err != nil {
			return File{}, err
		}
		return f.file(), nil
	}
	o, err := c.object(ctx, l, counters)
	if err != nil {
		return File{}, err
	}
	err = o.open(ctx)
	return o.file(), err
}

func (c *Client) object(ctx context.Context, l Location, counters *Counters) (*object, error) {
	o := &object{host: c.host(l), counters: counters}
	if l.IsHTTP() {
		o.identity, o.request = l.identity(), c.web.resource(l).request
		return o, nil
	}
	b, err := c.s3.bucket(ctx, l)
	if err != nil {
		return nil, err
	}
	o.identity, o.request = b.endpoint+" "+l.identity(), b.requester(l) //nolint:bodyclose // no request is made here
	return o, nil
}

// List returns the objects whose s3:// URLs start as prefix does.
func (c *Client) List(ctx context.Context, prefix Location) ([]Location, error) {
	b, err := c.s3.bucket(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return b.list(ctx, c.host(prefix), prefix)
}

func (c *Client) host(l Location) *host {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hosts[l.origin] == nil {
		c.hosts[l.origin] = &host{name: l.origin, timeout: c.cfg.Timeout, log: c.log}
	}
	return c.hosts[l.origin]
}

// Close releases the client. None of its sources may be in use.
func (c *Client) Close() {
	c.pool.closeAll()
	c.web.client.CloseIdleConnections()
	c.s3.close()
}
