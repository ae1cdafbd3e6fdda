package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"shardfs/cache"
	"shardfs/test/internal/store"
)

// A backend is somewhere that shards can be kept. All must pass one suite.
type backend struct {
	access cache.Access
	url    func(name string) string // nil for a filesystem
	put    func(name string, data []byte) error
	dir    string
}

// directoryBackend keeps files in a directory, which start may serve.
func directoryBackend(start func(t *testing.T, dir string) (url string)) func(*testing.T) backend {
	return func(t *testing.T) backend {
		b := backend{dir: t.TempDir()}
		b.put = func(name string, data []byte) error {
			path := filepath.Join(b.dir, name)
			return errors.Join(os.WriteFile(path+".new", data, 0o644), os.Rename(path+".new", path))
		}
		if start != nil {
			base := start(t, b.dir)
			b.url = func(name string) string { return base + "/" + url.PathEscape(name) }
		}
		return b
	}
}

func storeBackend(hook store.Hook) func(*testing.T) backend {
	return directoryBackend(func(t *testing.T, dir string) string {
		s := serve(t, dir)
		s.Intercept(hook)
		return s.URL
	})
}

// signedRedirects sends each request to a URL that is good for its method, and
// only for the next few requests.
func signedRedirects() store.Hook {
	var clock atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		now, query := clock.Add(1), r.URL.Query()
		switch expires, err := strconv.ParseInt(query.Get("Expires"), 10, 64); {
		case err != nil:
			http.Redirect(w, r, fmt.Sprintf("%s?Expires=%d&Signature=%s", r.URL.EscapedPath(), now+20, r.Method), http.StatusFound)
		case expires < now || query.Get("Signature") != r.Method:
			w.WriteHeader(http.StatusForbidden)
		default:
			serve(w, r)
		}
	}
}

// An editingWriter changes the headers of the store's answer.
type editingWriter struct {
	http.ResponseWriter
	edit func(http.Header)
}

func (w editingWriter) WriteHeader(status int) {
	w.edit(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

func editing(edit func(http.Header)) store.Hook {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(editingWriter{w, edit}, r) }
}

var backends = map[string]func(*testing.T) backend{
	"file":             directoryBackend(nil),
	"nginx":            directoryBackend(func(t *testing.T, dir string) string { return startNginx(t, dir, "") }),
	"nginx, no ranges": directoryBackend(func(t *testing.T, dir string) string { return startNginx(t, dir, "max_ranges 0;") }),
	"signed redirects": storeBackend(signedRedirects()),
	"weak ETags":       storeBackend(editing(func(h http.Header) { h.Set("ETag", "W/"+h.Get("ETag")) })),
	"dates alone":      storeBackend(editing(func(h http.Header) { h.Del("ETag") })),
	"faults":           storeBackend(store.Sometimes(1, 0.2, store.Faults...)),
	"faults, no ranges": storeBackend(func() store.Hook {
		faults := store.Sometimes(2, 0.2, store.Reset, store.CutBody)
		return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			faults(w, r, func(w http.ResponseWriter, r *http.Request) { store.NoRanges(w, r, serve) })
		}
	}()),
	"HEAD fails": storeBackend(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Method == http.MethodHead {
			serve = func(w http.ResponseWriter, r *http.Request) { store.Reset(w, r, nil) }
		}
		serve(w, r)
	}),
	"conditions ignored": storeBackend(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		r.Header.Del("If-Match")
		serve(w, r)
	}),
	"short ranges": storeBackend(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		var first, last int64
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); err == nil {
			r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", first-first%1000, min(last, first+100_000)))
		}
		serve(w, r)
	}),
	"S3": func(t *testing.T) backend {
		m := startMinIO(t)
		return backend{
			access: cache.Access{Endpoint: m.url}, url: func(name string) string { return "s3://data/" + name },
			put: func(name string, data []byte) error { return m.put(context.Background(), name, data) },
		}
	},
	"presigned": func(t *testing.T) backend {
		m := startMinIO(t)
		return backend{url: m.presign, put: func(name string, data []byte) error { return m.put(context.Background(), name, data) }}
	},
}

func TestEverySourceConforms(t *testing.T) {
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conform(t, start(t))
		})
	}
}

func conform(t *testing.T, b backend) {
	const name = "a b+%41é#?.tar"
	rng := seeded(0)
	data := noise(rng, 5<<20+123)
	check(t, errors.Join(b.put(name, data), b.put("empty", nil)))
	b.access.Timeout = time.Minute
	storage := cache.NewStorage(b.access, slog.New(slog.DiscardHandler))
	t.Cleanup(storage.Close)
	locate := func(name string) cache.Location {
		if b.url == nil {
			return cache.Local(filepath.Join(b.dir, name))
		}
		l, err := cache.ParseURL(b.url(name))
		check(t, err)
		return l
	}
	open := func(name string) (*cache.Cache, error) {
		c, err := cache.Open(t.Context(), storage, []cache.Location{locate(name)}, cache.Config{Path: cache.Blocks, Memory: 2 << 20})
		if err == nil {
			t.Cleanup(c.Close)
		}
		return c, err
	}
	read := func(c *cache.Cache, off, size int) error {
		p := make([]byte, min(size, len(data)-off))
		err := c.Read(cache.Request{Offset: int64(off), Member: cache.Span{Start: int64(off), End: int64(off + len(p))}}, p)
		if err == nil && !bytes.Equal(p, data[off:][:len(p)]) {
			t.Errorf("%d bytes at %d are wrong", len(p), off)
		}
		return err
	}

	if _, err := open("missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing shard gives %v", err)
	}
	empty, err := open("empty")
	check(t, err)
	equal(t, "size of an empty shard", empty.Size(0), 0)

	c, err := open(name)
	check(t, err)
	equal(t, "size", c.Size(0), int64(len(data)))
	var readers errgroup.Group
	for r := range 4 {
		readers.Go(func() (err error) {
			for rng, n := seeded(r), 0; n < 15 && err == nil; n++ {
				err = read(c, pick(rng, 0, rng.IntN(len(data)), rng.IntN(20)<<18, len(data)-1), 1+awkwardSize(rng))
			}
			return err
		})
	}
	check(t, readers.Wait())
	for off := 0; off < len(data); off += 100_000 {
		check(t, read(c, off, 100_000))
	}

	content, version, err := storage.Fetch(t.Context(), locate(name))
	check(t, err)
	whole, err := io.ReadAll(content)
	check(t, errors.Join(err, content.Close()))
	equal(t, "the whole content is right", bytes.Equal(whole, data), true)
	equal(t, "version of the same content", version, c.Version(0))

	unread, err := open(name)
	check(t, err)
	check(t, b.put(name, noise(rng, len(data))))
	if err := read(unread, 1000, 1000); err == nil {
		t.Error("a replaced shard can still be read")
	} else {
		mentions(t, err.Error(), "changed")
	}
	replaced, err := open(name)
	check(t, err)
	if replaced.Version(0) == version {
		t.Error("a replaced shard has its old version")
	}
}
