package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

func TestAnEpochIsRightWhenATenthOfRequestsFail(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 600, Size: 60_000, Shards: 12, Classes: 4}
	dir := t.TempDir()
	check(t, spec.WriteShards(filepath.Join(dir, "bucket")))
	const shards = "/bucket/train-{000000..000011}.tar"
	for name, test := range map[string]struct {
		order []int
		flags []string
	}{
		"in order":            {inOrder(spec.Files), []string{"--cache-size", "0", "--memory", "8MiB"}},
		"shuffled":            {seeded(0).Perm(spec.Files), []string{"--memory", "8MiB"}},
		"shuffled, not kept":  {seeded(1).Perm(spec.Files), []string{"--cache-size", "9MiB", "--memory", "2MiB"}},
		"through the AWS SDK": {seeded(2).Perm(spec.Files), []string{"--cache-size", "0", "--memory", "16MiB"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := store.Start(dir, store.Speed{Latency: 2 * time.Millisecond})
			t.Cleanup(s.Close)
			s.Intercept(store.Sometimes(uint64(len(name)), 0.1, store.Faults...))
			args := append(test.flags, s.URL+shards)
			if strings.Contains(name, "AWS") {
				args = append(test.flags, "--endpoint-url", s.URL, "s3:/"+shards)
			}
			m := mountFresh(t, args...)
			readEpoch(t, m.path("files"), spec, test.order, 8)
			if got := m.stats(); got.ReadErrors > 0 || got.SourceRetries == 0 {
				t.Errorf("%+v", got)
			}
		})
	}
}

// once gives the next request to a hook.
func once(hook store.Hook) store.Hook {
	var used atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if used.Swap(true) {
			serve(w, r)
		} else {
			hook(w, r, serve)
		}
	}
}

// exactly is a mount that fetches each file by itself.
func exactly(t *testing.T, s *store.Store, flags ...string) *mounted {
	t.Helper()
	return mountFresh(t, append(flags, "--cache-size", "0", "--memory", "1MiB", s.URL+"/")...)
}

func TestOneFaultCostsOneRequestAndNoByteTwice(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 200, Size: 10_240, Shards: 1, Classes: 1}
	s := serve(t, generateIndexed(t, spec))
	m := exactly(t, s)
	for n, fault := range store.Faults {
		before := m.stats()
		s.Intercept(once(fault))
		readEpoch(t, m.path("files"), spec, []int{n * 20}, 1)
		after := m.stats()
		equal(t, "bytes, with the header", after.SourceBytes-before.SourceBytes, int64(spec.Size)+512)
		atMost(t, "requests", after.SourceRequests-before.SourceRequests, 3) // a loaded machine may add a race
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	s := serve(t, generateIndexed(t, smallSpec))
	m := exactly(t, s)
	for n, after := range []func() string{
		func() string { return "1" },
		func() string { return time.Now().Add(2 * time.Second).UTC().Format(http.TimeFormat) },
	} {
		var mu sync.Mutex
		var refused time.Time
		s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			mu.Lock()
			defer mu.Unlock()
			if refused.IsZero() {
				refused = time.Now()
				w.Header().Set("Retry-After", after())
				w.WriteHeader(http.StatusTooManyRequests)
			} else if waited := time.Since(refused); waited < time.Second {
				t.Errorf("asked again after %v", waited)
			} else {
				serve(w, r)
			}
		})
		readEpoch(t, m.path("files"), smallSpec, []int{n * 50}, 1)
	}
}

func TestReadsWorkAgainAfterAnOutageLongerThanTheTimeout(t *testing.T) {
	t.Parallel()
	dir := generateIndexed(t, smallSpec)
	for name, outage := range map[string]store.Hook{"503": store.Status(503), "silent": store.Stall, "connection reset": store.Reset} {
		for _, cacheSize := range []string{"0", "1G"} {
			s := serve(t, dir)
			m := mountFresh(t, "--io-timeout", "1s", "--cache-size", cacheSize, s.URL+"/")
			s.Intercept(outage)
			began := time.Now()
			wantEIO(t, m.path("files", smallSpec.Name(7)))
			if waited := time.Since(began); waited < time.Second {
				t.Errorf("%s: gave up after %v", name, waited)
			}
			mentions(t, m.log(), s.URL+"/"+synthetic.ShardName(0), "gave up", name)
			s.Intercept(nil)
			readEpoch(t, m.path("files"), smallSpec, append([]int{7}, inOrder(smallSpec.Files)...), 1)
			m.unmount()
		}
	}
}

func TestUnmountDoesNotWaitForAStalledStore(t *testing.T) {
	s := serve(t, generateIndexed(t, smallSpec))
	var stalled atomic.Bool
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".tar") {
			stalled.Store(true)
			store.Stall(w, r, serve)
		} else {
			serve(w, r)
		}
	})
	m := mountFresh(t, "--preload", s.URL+"/")
	eventually(t, "a fetch stalls", stalled.Load)
	m.unmount()
}

func TestAHostThatIsNotThereFailsTheMount(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir())
	s.Close()
	wantRefusal(t, run(t, shardfs, "mount", s.URL+"/0.tar", mountPoint(t)), 1, s.URL+"/0.tar", "connection refused")
}

func TestASidecarThatCannotBeFetchedIsNotTakenForAbsent(t *testing.T) {
	s := serve(t, generateIndexed(t, smallSpec))
	for _, name := range []string{"sizes.json", "shardfs.index"} {
		s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.URL.Path == "/"+name {
				w.WriteHeader(http.StatusBadGateway)
			} else {
				serve(w, r)
			}
		})
		refuse(t, []string{"--io-timeout", "500ms", s.URL + "/" + synthetic.ShardName(0)}, name, "502")
	}
}

func TestAReplacedObjectGivesOldBytesOrEIO(t *testing.T) {
	spec := synthetic.Spec{Files: 16, Size: 2_000_000, Shards: 2, Classes: 1}
	for _, flags := range [][]string{{"--cache-size", "0", "--memory", "2MiB"}, {"--cache-size", "9MiB", "--memory", "2MiB"}} {
		dir := generate(t, spec)
		path := filepath.Join(dir, synthetic.ShardName(0))
		s := serve(t, dir)
		m := mountFresh(t, append(flags, s.URL+"/train-00000{0,1}.tar")...)
		succeed(t, shardfs, "cache", "clear", "--cache-dir", m.cacheDir())

		// The object changes while a body is cut, so that its rest would be of the new one.
		s.Intercept(once(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			store.CutBody(w, r, serve)
			other := bytes.Repeat([]byte{'x'}, len(readFile(t, path)))
			if err := errors.Join(os.WriteFile(path+".new", other, 0o644), os.Rename(path+".new", path)); err != nil {
				t.Error(err)
			}
		}))
		for i := range spec.Files {
			data, err := os.ReadFile(m.path("files", spec.Name(i)))
			if failed := errors.Is(err, unix.EIO); !bytes.HasPrefix(spec.Content(i), data) || failed != (spec.ShardOf(i) == 0) {
				t.Errorf("file %d: %d bytes and %v", i, len(data), err)
			}
		}
		mentions(t, m.log(), synthetic.ShardName(0), "changed")
	}
}

// A garblingWriter flips a bit of a body.
type garblingWriter struct{ http.ResponseWriter }

func (w garblingWriter) Write(p []byte) (int, error) {
	return w.ResponseWriter.Write(flipped(p, len(p)/2))
}

func TestAGarbledTransferIsNotKept(t *testing.T) {
	s := serve(t, generateIndexed(t, smallSpec))
	m := mountFresh(t, s.URL+"/")
	s.Intercept(once(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(garblingWriter{w}, r) }))
	readEpoch(t, m.path("files"), smallSpec, inOrder(smallSpec.Files), 1)
	equal(t, "read errors", m.stats().ReadErrors, 0)
}

func TestAnOutdatedIndexOfRemoteShardsGivesEIO(t *testing.T) {
	padded := func(names ...string) []byte { return append(tarOf(names...), make([]byte, 10240)...)[:10240] }
	dir := directoryOf(t, map[string][]byte{"0.tar": padded("a.x", "b.x"), "1.tar": padded("c.x"), "2.tar": padded("d.x")})
	succeed(t, shardfs, "index", dir)
	writeFile(t, filepath.Join(dir, "0.tar"), padded("a.x", "b.x", "added.x"))
	writeFile(t, filepath.Join(dir, "1.tar"), padded("C.x"))
	writeFile(t, filepath.Join(dir, "2.tar"), tarOf("D.x"))
	m := mountFresh(t, serve(t, dir).URL+"/")
	mentions(t, m.warnings, "out of date for 1 of 3 shards")
	equal(t, "a member of the scanned shard", string(readFile(t, m.path("files/D.x"))), "D.x")
	equal(t, "a member that has not changed", string(readFile(t, m.path("files/a.x"))), "a.x")
	wantEIO(t, m.path("files/b.x"))
	wantEIO(t, m.path("files/c.x"))
	mentions(t, m.log(), "run shardfs index")
}

// chunked answers with a body of no stated length.
func chunked(body []byte, header ...string) store.Hook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		_ = http.NewResponseController(w).Flush()
		_, _ = w.Write(body)
	}
}

func TestAnAnswerThatIsNotTheShardIsNeverServed(t *testing.T) {
	t.Parallel()
	dir, junk := generate(t, smallSpec), noise(seeded(0), 1<<20) // no index, whose checksums would help
	for name, test := range map[string]struct{ usual, odd store.Hook }{
		"compressed": {editing(func(h http.Header) { h.Set("ETag", `W/"1"`) }), chunked(junk, "ETag", `W/"1"`, "Content-Encoding", "gzip")},
		"unmarked":   {editing(func(http.Header) {}), chunked(junk)},
		"web page":   {editing(func(http.Header) {}), chunked(junk, "ETag", `"2"`, "Content-Type", "text/html")},
		"no versions": {editing(func(h http.Header) {
			h.Del("ETag")
			h.Del("Last-Modified")
		}), chunked(junk)},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, dir)
			s.Intercept(test.usual)
			m := mountFresh(t, "--cache-size", "0", "--memory", "1MiB", s.URL+"/train-00000{0..2}.tar")
			odd := once(test.odd)
			s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
				odd(w, r, func(w http.ResponseWriter, r *http.Request) { test.usual(w, r, serve) })
			})
			readEpoch(t, m.path("files"), smallSpec, inOrder(3), 1)
			equal(t, "read errors", m.stats().ReadErrors, 0)
		})
	}
}

func TestARedirectsTargetThatTurnsIntoAPageIsGivenUp(t *testing.T) {
	s := serve(t, generateIndexed(t, smallSpec))
	var link atomic.Int64
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		switch current := fmt.Sprint(link.Load()); r.URL.RawQuery {
		case "":
			http.Redirect(w, r, r.URL.Path+"?"+current, http.StatusFound)
		case current:
			serve(w, r)
		default:
			w.Header().Set("ETag", `"page"`)
			fmt.Fprint(w, "the link has expired")
		}
	})
	m := exactly(t, s)
	link.Add(1)
	readEpoch(t, m.path("files"), smallSpec, inOrder(3), 1)
}

func TestOneAnswerWithoutARangeIsForgiven(t *testing.T) {
	s := serve(t, generateIndexed(t, largerSpec))
	m := exactly(t, s)
	s.Intercept(once(store.NoRanges))
	readEpoch(t, m.path("files"), largerSpec, append([]int{0}, seeded(0).Perm(largerSpec.Files)[:50]...), 1)
	atMost(t, "bytes read", m.stats().SourceBytes, 4<<20)
}

func TestASidecarOfNoStatedLengthIsRead(t *testing.T) {
	s := serve(t, generate(t, smallSpec))
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.URL.Path == "/sizes.json" {
			chunked([]byte(`{"train-000000.tar": 40, "train-000002.tar": 40}`))(w, r, nil)
		} else {
			serve(w, r)
		}
	})
	equal(t, "shards", mountFresh(t, s.URL+"/").stats().Shards, 2)
}

// A tricklingWriter sends a byte now and then.
type tricklingWriter struct{ http.ResponseWriter }

func (w tricklingWriter) Write(p []byte) (n int, err error) {
	for ; n < len(p) && err == nil; n++ {
		time.Sleep(20 * time.Millisecond)
		_, err = w.ResponseWriter.Write(p[n : n+1])
		err = errors.Join(err, http.NewResponseController(w.ResponseWriter).Flush())
	}
	return n, err
}

func TestATrickleCountsAsAStall(t *testing.T) {
	t.Parallel()
	s := serve(t, generateIndexed(t, smallSpec))
	m := exactly(t, s, "--io-timeout", "3s")
	trickle := func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(tricklingWriter{w}, r) }
	s.Intercept(once(trickle))
	readEpoch(t, m.path("files"), smallSpec, []int{0}, 1)
	s.Intercept(trickle)
	wantEIO(t, m.path("files", smallSpec.Name(60)))
}

func TestPythonsOpenAndReadShareOneSlowFetch(t *testing.T) {
	t.Parallel()
	s := serve(t, generateIndexed(t, smallSpec))
	m := exactly(t, s)
	var first atomic.Bool
	opened := make(chan struct{})
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if first.Swap(true) {
			store.Stall(w, r, serve)
			return
		}
		select {
		case <-opened:
			serve(w, r)
		case <-r.Context().Done():
		}
	})
	f, err := os.Open(m.path("files", smallSpec.Name(0)))
	check(t, err)
	defer f.Close()
	_, _ = unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS) // it starts the fetch, and gives up waiting
	close(opened)
	_, err = io.ReadAll(f)
	check(t, err)
}

func TestUnmountDoesNotWaitForTheReadOfAKilledReader(t *testing.T) {
	s := serve(t, generateIndexed(t, smallSpec))
	m := exactly(t, s)
	s.Intercept(store.Status(http.StatusServiceUnavailable))
	reader := exec.Command("cat", m.path("files", smallSpec.Name(0)))
	check(t, reader.Start())
	eventually(t, "the read waits", func() bool { return m.stats().SourceRetries > 0 })
	check(t, reader.Process.Kill())
	_ = reader.Wait()
	m.unmount()
}

func TestAPreloadThatFailsSaysWhy(t *testing.T) {
	s := serve(t, generateIndexed(t, smallSpec))
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".tar") {
			w.WriteHeader(http.StatusForbidden)
		} else {
			serve(w, r)
		}
	})
	m := preloaded(t, "--cache-dir", t.TempDir(), s.URL+"/")
	mentions(t, m.warnings+m.log(), "warning: preloading has ended with 0 B of", "403")
}
