// Package mem is a backend for tests, which keeps its objects in memory. It injects faults
// and counts what it serves. It starts no goroutine and waits only on timers and contexts,
// so it works under testing/synctest.
package mem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"shardfs/cache/internal/backend"
)

// Errors for a Fault to use.
var (
	// ErrUnavailable is a retryable refusal, like HTTP's 503.
	ErrUnavailable error = &backend.Refusal{Err: errors.New("the store is unavailable"), Retryable: true}

	// ErrDenied is a refusal that is not retryable, like HTTP's 403.
	ErrDenied error = &backend.Refusal{Err: fs.ErrPermission}

	// ErrReset is a connection that breaks.
	ErrReset = errors.New("the connection was reset")
)

// An Op is a kind of request.
type Op int

// The requests of a backend.
const (
	Stat Op = iota
	Read
	List
)

// A Request is one call that the store has received.
type Request struct {
	Op       Op
	Name     string // the prefix, for List
	Off, End int64  // for Read
}

// A Fault says how one request goes wrong. With the zero Fault, nothing does.
type Fault struct {
	Delay time.Duration // before the answer
	Stall bool          // no answer comes until the request's context ends
	Err   error         // is the answer

	// If After is positive, Stall and Err strike the body of a Read once it has
	// given that many bytes. They then leave other requests alone.
	After int64
}

// Options say what a store lacks. The zero Options give one that behaves like S3.
type Options struct {
	Latency    time.Duration // of every request
	NoRanges   bool          // every Read gets the whole object
	NoVersions bool          // objects have no ETag, so only a change of size is noticed
	NoSizes    bool          // Stat gives backend.UnknownSize
}

// A Store is a backend.Backend. The object "a/b" has the URL path "/a/b".
type Store struct {
	bytes atomic.Int64

	mu       sync.Mutex
	options  Options
	objects  map[string]content
	puts     int
	queued   []Fault
	hook     func(Request) Fault
	requests []Request
}

type content struct {
	data []byte
	etag string
}

// New returns an empty store.
func New() *Store { return &Store{objects: map[string]content{}} }

// Put creates an object, or replaces it with a new version. The store keeps data.
func (s *Store) Put(name string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.puts++
	s.objects[name] = content{data, fmt.Sprintf(`"%d"`, s.puts)}
}

// Remove deletes an object.
func (s *Store) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, name)
}

// SetOptions applies to later requests.
func (s *Store) SetOptions(o Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options = o
}

// Inject gives one fault to each of the next requests.
func (s *Store) Inject(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued = append(s.queued, faults...)
}

// Intercept has hook choose the fault of each later request that Inject has none for. A nil
// hook ends that. The store is locked while hook runs, so it must not block or call the store.
func (s *Store) Intercept(hook func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Always returns a hook that gives every request the same fault.
func Always(f Fault) func(Request) Fault { return func(Request) Fault { return f } }

// Requests returns the requests of one kind so far, failed ones included.
func (s *Store) Requests(op Op) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool { return r.Op != op })
}

// Bytes returns how many bytes have been read from bodies.
func (s *Store) Bytes() int64 { return s.bytes.Load() }

// receive records a request and applies its fault, except for what is meant for the body.
func (s *Store) receive(ctx context.Context, r Request) (Fault, Options, error) {
	s.mu.Lock()
	s.requests = append(s.requests, r)
	options := s.options
	var fault Fault
	if len(s.queued) > 0 {
		fault = s.queued[0]
		s.queued = s.queued[1:]
	} else if s.hook != nil {
		fault = s.hook(r)
	}
	s.mu.Unlock()

	err := backend.Sleep(ctx, options.Latency+fault.Delay)
	if err == nil && fault.After <= 0 {
		err = fault.strike(ctx)
	}
	return fault, options, err
}

func (f Fault) strike(ctx context.Context) error {
	if f.Stall {
		<-ctx.Done()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return f.Err
}

func (s *Store) lookup(name string, options Options) ([]byte, backend.Info, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.objects[name]
	if !ok {
		return nil, backend.Info{}, &backend.Refusal{Err: fs.ErrNotExist}
	}
	return c.data, c.info(options), nil
}

func (c content) info(options Options) backend.Info {
	info := backend.Info{Size: int64(len(c.data)), ETag: c.etag}
	if options.NoVersions {
		info.ETag = ""
	}
	if options.NoSizes {
		info.Size = backend.UnknownSize
	}
	return info
}

// pageSize is small, so that a short listing has several pages.
const pageSize = 3

// List implements backend.Backend.
func (s *Store) List(ctx context.Context, prefix backend.URL, token string) (backend.Page, error) {
	start := strings.TrimPrefix(prefix.Path, "/")
	_, options, err := s.receive(ctx, Request{Op: List, Name: start})
	if err != nil {
		return backend.Page{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var page backend.Page
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		if name < token || !strings.HasPrefix(name, start) {
			continue
		}
		if len(page.Entries) == pageSize {
			page.Next = name
			break
		}
		u := backend.URL{Origin: prefix.Origin, Path: "/" + name}
		page.Entries = append(page.Entries, backend.Entry{URL: u, Info: s.objects[name].info(options)})
	}
	return page, nil
}

// Close implements backend.Backend.
func (s *Store) Close() {}

// Object implements backend.Backend.
func (s *Store) Object(u backend.URL) backend.Object {
	return object{s, strings.TrimPrefix(u.Path, "/")}
}

type object struct {
	store *Store
	name  string
}

func (o object) ID() string { return "mem:" + o.name }

func (o object) Stat(ctx context.Context) (backend.Info, error) {
	_, options, err := o.store.receive(ctx, Request{Op: Stat, Name: o.name})
	if err != nil {
		return backend.Info{}, err
	}
	_, info, err := o.store.lookup(o.name, options)
	return info, err
}

func (o object) Read(ctx context.Context, version backend.Info, off, end int64) (backend.Body, error) {
	fault, options, err := o.store.receive(ctx, Request{Op: Read, Name: o.name, Off: off, End: end})
	if err != nil {
		return backend.Body{}, err
	}
	data, current, err := o.store.lookup(o.name, options)
	if err != nil {
		return backend.Body{}, err
	}
	size := int64(len(data))
	isPinned := version.Size != backend.UnknownSize
	if isPinned && (version.HasValidator() && version.ETag != current.ETag || version.Size != size || off >= size) {
		return backend.Body{}, backend.ErrChanged
	}
	answer := backend.Body{End: size}
	if isPinned && !options.NoRanges {
		answer = backend.Body{Off: off, End: min(end, size), Ranged: true}
	}
	data = data[answer.Off:answer.End]
	if fault.After > 0 && fault.After < int64(len(data)) && (fault.Stall || fault.Err != nil) {
		data = data[:fault.After]
	} else {
		fault = Fault{}
	}
	answer.ReadCloser = io.NopCloser(&body{ctx: ctx, store: o.store, data: bytes.NewReader(data), atEnd: fault})
	return answer, nil
}

type body struct {
	ctx   context.Context
	store *Store
	data  *bytes.Reader
	atEnd Fault
}

func (b *body) Read(p []byte) (int, error) {
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	if b.data.Len() == 0 {
		if err := b.atEnd.strike(b.ctx); err != nil {
			return 0, err
		}
	}
	n, err := b.data.Read(p)
	b.store.bytes.Add(int64(n))
	return n, err
}
