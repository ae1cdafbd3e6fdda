package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/backendtest"
	"shardfs/cache/internal/backend/mem"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newClient(t *testing.T) *Client {
	c := NewClient(Config{Timeout: time.Minute, Env: map[string]string{}}, slog.New(slog.DiscardHandler))
	t.Cleanup(c.Close)
	return c
}

func read(t *testing.T, f File, off, end int64) ([]byte, error) {
	r := f.Range(t.Context(), off, end, time.Minute)
	defer r.Close()
	return io.ReadAll(r)
}

func TestEachSchemeSpellsItsOwnURLs(t *testing.T) {
	for _, c := range []struct {
		text, printed, sibling string
		isHTTP                 bool
	}{
		{"HTTPS://u:p@H/a%20b//c.tar?secret", "https://h/a b/c.tar", "/a%20b/s%20%3F", true},
		{"s3://b/a%20b/c?.tar", "s3://b/a%20b/c?.tar", "/a%20b/s ?", false},
		{"s3://b", "s3://b/", "/s ?", false},
	} {
		l := must(ParseURL(c.text))
		if l.String() != c.printed || l.Dir().Join("s ?").url.Path != c.sibling || l.IsHTTP() != c.isHTTP || l.CanList() == c.isHTTP {
			t.Errorf("%s prints as %s, and has the sibling %s", c.text, l, l.Dir().Join("s ?").url.Path)
		}
		var decoded Location
		if err := decoded.GobDecode(must(l.GobEncode())); err != nil || decoded != l {
			t.Errorf("%s comes back as %#v: %v", c.text, decoded, err)
		}
	}
	for text, want := range map[string]string{
		"ftp://h/a":         "ftp: URLs are not supported; use http://, https://, s3://, gs://, az://, abfss://, abfs:// or hf://, or mount the storage",
		"http:/h":           "a URL must start with http://",
		"http://u:secret@/": "an http:// URL is malformed; check its host, its port and its % escapes",
		"s3://u:secret@b/":  "an s3:// URL must start with the name of a bucket, or the ARN of an access point",
	} {
		if _, err := ParseURL(text); err == nil || err.Error() != want {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

// Users' disk caches and indexes are keyed by versions.
func TestVersionsKeepTheirSpelling(t *testing.T) {
	const date = "Mon, 01 Jan 2024 00:00:00 GMT"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", r.URL.Query().Get("etag")+`"e"`)
		w.Header().Set("Last-Modified", date)
		_, _ = w.Write([]byte("abc"))
	}))
	defer server.Close()
	c := newClient(t)
	for query, key := range map[string]string{
		"?sig=1":   `"` + server.URL + `/a?" 3 "\"e\"" "" `,
		"?etag=W/": `"` + server.URL + `/a?etag=W/" 3 "W/\"e\"" "` + date + `" `,
	} {
		l := must(ParseURL(server.URL + "/a" + query))
		f := must(c.Open(t.Context(), l, new(Counters)))
		again := must(c.Reopen(t.Context(), l, f.Pin(), new(Counters)))
		want := fmt.Sprintf("%.16x", sha256.Sum256([]byte(key)))
		if f.Version() != want || again.Version() != want || string(must(read(t, again, 1, 3))) != "bc" {
			t.Errorf("%s has the versions %s and %s, want %s", query, f.Version(), again.Version(), want)
		}
	}
	local := must(c.Reopen(t.Context(), LocalPath("/a"), Pin{There: true, Inode: 1, Size: 2, Mtime: 3, Ctime: 4}, nil))
	if local.Version() != "1 2 3 4" {
		t.Errorf("a local file has the version %q", local.Version())
	}
}

func TestAFileWithoutAVersionIsNewEachTime(t *testing.T) {
	store := mem.New()
	store.SetOptions(mem.Options{NoVersions: true})
	store.Put("a", []byte("a"))
	first := must(FromBackend(t.Context(), store, "a", time.Minute, new(Counters)))
	second := must(FromBackend(t.Context(), store, "a", time.Minute, new(Counters)))
	if !first.Unversioned || first.Version() == second.Version() || !Join([]Part{{"a", first}}).Unversioned {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestOnlyFetchTakesAFileOfUnknownSize(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		_, _ = w.Write([]byte("abc"))
	}))
	defer server.Close()
	c := newClient(t)
	l := must(ParseURL(server.URL + "/a"))
	if _, err := c.Open(t.Context(), l, new(Counters)); err == nil || !strings.Contains(err.Error(), "how large") {
		t.Errorf("Open gives %v", err)
	}
	content, version, err := c.Fetch(t.Context(), l)
	if err != nil || string(must(io.ReadAll(content))) != "abc" || version != fmt.Sprintf("%.16x", sha256.Sum256([]byte("abc"))) {
		t.Errorf("Fetch gives the version %s: %v", version, err)
	}
}

func TestAMissingFileFailsEveryRead(t *testing.T) {
	f := must(newClient(t).Reopen(t.Context(), LocalPath("/a"), Pin{}, nil))
	_, err := read(t, f, 0, 0)
	if f != Missing() || f.Size() != 0 || !f.Seeks() || f.Outage() != nil || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%+v gives %v", f, err)
	}
}

func TestOnlyURLsAndNetworkFilesystemsCrossANetwork(t *testing.T) {
	got := CrossNetwork([]Location{must(ParseURL("s3://b/a")), LocalPath("/proc/version")})
	if !slices.Equal(got, []bool{true, false}) || OnNetwork("/proc") {
		t.Errorf("got %v", got)
	}
}

func TestAJoinedFileIsInTheOutageOfAnyPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := mem.New()
		var parts []Part
		for _, name := range []string{"a", "b"} {
			store.Put(name, []byte(name))
			parts = append(parts, Part{name, must(FromBackend(t.Context(), store, name, time.Minute, new(Counters)))})
		}
		f := Join(parts)
		start := time.Now()
		if f.Local != nil || f.Outage() != nil || f.OutageError(start) != nil {
			t.Fatal("a sound remote file is local, or failing")
		}
		store.Intercept(mem.Always(mem.Fault{Err: mem.ErrUnavailable}))
		if _, err := read(t, f, 1, 2); !errors.Is(err, ErrOutage) || !strings.HasPrefix(err.Error(), "part b: ") {
			t.Errorf("the read gives %v", err)
		}
		if f.Outage() == nil || !errors.Is(f.OutageError(start), ErrOutage) {
			t.Fatal("the outage of its second part goes unseen")
		}
		ended, stop := f.Outage().Watch()
		defer stop()
		store.Intercept(nil)
		<-ended
		if f.Outage() != nil || string(must(read(t, f, 0, 2))) != "ab" {
			t.Error("it has not recovered")
		}
	})
}

func TestJoinedLocalPartsReadAsOneFile(t *testing.T) {
	for seed := range uint64(4) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c := newClient(t)
		dir := LocalPath(t.TempDir())
		var data []byte
		for i := range 5 {
			part := backendtest.Noise(byte(i), (i+int(seed))%3*rng.IntN(9000))
			data = append(data, part...)
			if err := os.WriteFile(dir.Join(fmt.Sprint("part", i)).Path(), part, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		var parts []Part
		for _, l := range must(c.List(t.Context(), dir.Join("part"))) {
			parts = append(parts, Part{l.Path(), must(c.Open(t.Context(), l, new(Counters)))})
		}
		f := Join(parts)
		if f.Size() != int64(len(data)) || f.Version() == Join(parts[1:]).Version() || !f.Seeks() {
			t.Fatalf("seed %d: %d bytes of the version %s", seed, f.Size(), f.Version())
		}
		scanner := must(f.Local.Scan())
		for range 100 {
			off := rng.Int64N(f.Size())
			n := 1 + rng.Int64N(f.Size()-off)
			f.Local.Drop(off, n)
			f.Local.Expect(off, n)
			f.Local.Warm(off, n)
			plain := make([]byte, n)
			notified := make([]byte, n)
			if err := errors.Join(f.Local.Read(plain, off, false), f.Local.ReadOrNotify(notified, off, false, func() {})); err != nil {
				t.Fatal(err)
			}
			for way, got := range [][]byte{
				plain, notified, must(read(t, f, off, off+n)),
				must(io.ReadAll(f.Local.RangeOfAnyVersion(t.Context(), off, off+n))),
				must(io.ReadAll(io.NewSectionReader(scanner, off, n))),
			} {
				if !bytes.Equal(got, data[off:off+n]) {
					t.Fatalf("seed %d: way %d of reading %d bytes at %d is wrong", seed, way, n, off)
				}
			}
		}
		scanner.Close()
	}
}

func TestDescriptorsAreSharedWithinTheLimit(t *testing.T) {
	for _, limit := range []int{minDescriptors, 256, 1024, 1 << 20} {
		files, connections := shareDescriptors(uint64(limit))
		if files < 16 || connections < 32 || files+connections+reservedDescriptors > limit {
			t.Errorf("%d files and %d connections under a limit of %d", files, connections, limit)
		}
	}
}

func TestAFailureToConnectIsNotKeptForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		scheme := &backend.Scheme{Connect: func(context.Context, backend.Options) (backend.Backend, error) {
			if attempts++; attempts == 1 {
				return nil, errors.New("there are no credentials")
			}
			return mem.New(), nil
		}}
		var lazy lazyBackend
		_, first := lazy.get(t.Context(), scheme, backend.Options{})
		_, soon := lazy.get(t.Context(), scheme, backend.Options{})
		time.Sleep(connectPause)
		_, later := lazy.get(t.Context(), scheme, backend.Options{})
		if first == nil || soon == nil || later != nil {
			t.Errorf("got %v, %v and %v", first, soon, later)
		}
	})
}
