// Package store is an object store for the tests and the benchmarks: a loopback
// HTTP server with ranges and ETags, which can be slow, counts what it sends, and
// lets its user inject faults.
package store

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Speed is how slow a store is. Zero values set no limit.
type Speed struct {
	Latency         time.Duration // to the first byte
	Connection, All float64       // bytes a second
}

// Slow is about what one machine gets from a cloud's object store.
var Slow = Speed{Latency: 20 * time.Millisecond, Connection: 80e6, All: 200e6}

// A Hook stands between a request and the store, which serve calls on.
type Hook func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

// A Store serves the files below one directory.
type Store struct {
	URL string

	dir    string
	speed  Speed
	server *httptest.Server
	hook   atomic.Pointer[Hook]

	requests, gets, bytes atomic.Int64

	mu   sync.Mutex
	free time.Time // when all that has been sent would have left at Speed.All
}

// Start serves dir until Close.
func Start(dir string, speed Speed) *Store {
	s := &Store{dir: dir, speed: speed}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		time.Sleep(speed.Latency)
		if hook := s.hook.Load(); hook != nil && *hook != nil {
			(*hook)(w, r, s.serve)
		} else {
			s.serve(w, r)
		}
	}))
	s.URL = s.server.URL
	return s
}

// Close drops all connections and stops the store.
func (s *Store) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Intercept passes later requests through a hook, or with nil through none.
func (s *Store) Intercept(h Hook) { s.hook.Store(&h) }

// Sent returns the GETs of shards that have been served since the last call, and
// their bytes. Sidecars do not count.
func (s *Store) Sent() (gets, bytes int64) { return s.gets.Swap(0), s.bytes.Swap(0) }

// Requests returns how many requests of any kind have come since the last call.
func (s *Store) Requests() int64 { return s.requests.Swap(0) }

func (s *Store) serve(w http.ResponseWriter, r *http.Request) {
	file, err := os.Open(filepath.Join(s.dir, path.Clean("/"+r.URL.Path)))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.IsDir() {
		http.NotFound(w, r)
		return
	}
	if w.Header().Get("ETag") == "" { // a hook may have given one
		w.Header().Set("ETag", etagOf(info))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	counted := r.Method == http.MethodGet && !strings.HasSuffix(r.URL.Path, ".index") && !strings.HasSuffix(r.URL.Path, ".json")
	if counted {
		s.gets.Add(1)
	}
	http.ServeContent(pacedWriter{w, s, counted}, r, "", info.ModTime(), file)
}

func etagOf(info os.FileInfo) string {
	st := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf(`"%d-%d"`, st.Ino, st.Ctim.Nano())
}

type pacedWriter struct {
	http.ResponseWriter
	store   *Store
	counted bool
}

// ReadFrom is how ServeContent sends a body. It keeps the file in sight of
// net/http, whose sendfile leaves the machine's cores to the contenders.
func (w pacedWriter) ReadFrom(r io.Reader) (sent int64, err error) {
	const chunk = 128 << 10
	body := r.(*io.LimitedReader)
	began := time.Now()
	for sent < body.N && err == nil {
		n := min(chunk, body.N-sent)
		time.Sleep(time.Until(w.store.due(began, sent+n, n)))
		if w.counted {
			w.store.bytes.Add(n) // before the client can have them, and ask
		}
		n, err = io.CopyN(w.ResponseWriter, body.R, n)
		sent += n
	}
	return sent, err
}

// due returns when n more bytes may leave, which bring a response to total.
func (s *Store) due(began time.Time, total, n int64) time.Time {
	lasts := func(bytes int64, rate float64) time.Duration {
		if rate == 0 {
			return 0
		}
		return time.Duration(float64(bytes) / rate * float64(time.Second))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A sleep that ran over is made up for, but an idle link saves nothing up.
	if earliest := time.Now().Add(-5 * time.Millisecond); s.free.Before(earliest) {
		s.free = earliest
	}
	s.free = s.free.Add(lasts(n, s.speed.All))
	if own := began.Add(lasts(total, s.speed.Connection)); own.After(s.free) {
		return own
	}
	return s.free
}
