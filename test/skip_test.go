package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"shardfs/test/internal/store"
)

func TestADamagedShardIsLeftOutWhole(t *testing.T) {
	t.Parallel()
	whole := tarOf("x.jpg", "y.jpg")
	dir := directoryOf(t, map[string][]byte{
		"0.tar": whole[:1100], "1.tar": tarOf("a.jpg"), "2.tar": []byte("<html>"), "4.tar": whole[:1024], "5.tar": tarOf("b.jpg"),
		"sizes.json": []byte(`{"0.tar": 2, "1.tar": 1, "2.tar": 1, "3.tar": 1, "4.tar": 2, "5.tar": 1}`),
	})
	url := serve(t, dir).URL
	for _, shards := range []string{dir, dir + "/{0..5}.tar", url + "/", url + "/{0..5}.tar"} {
		args := []string{"--on-error", "skip", "--cache-dir", t.TempDir(), shards}
		for range 2 {
			m := mount(t, args...)
			equal(t, "skipped", fmt.Sprint(slices.Sorted(slices.Values(m.stats().SkippedShards))), "[0.tar 2.tar 3.tar 4.tar]")
			equal(t, "warnings", strings.Count(m.warnings, "warning: skipping shard "), 4)
			equal(t, "sizes.json", fmt.Sprint(m.sizes()), "map[1.tar:1 5.tar:1]")
			equal(t, "the rest", shell(t, `cd "$1"; cat files/* by-shard/5/*; cmp shards/5.tar "$2"`, m.point, dir+"/5.tar"), "a.jpgb.jpgb.jpg")
		}
		equal(t, "a mount that does not skip", run(t, shardfs, append(append([]string{"mount"}, args[2:]...), mountPoint(t))...).code, 1)
	}
	refuse(t, []string{"--on-error", "skip", dir + "/{0,2}.tar"}, "no shard is left")
	refuse(t, []string{"--on-error", "skip", dir + "/1.tar", dir + "/mistyped"}, "mistyped does not exist")
}

func TestAGarbledTransferIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	dir := compress(t, catShard(t), "gzip")
	s, garbled := serve(t, dir), flipped(readFile(t, dir+"/train-000000.tar"), 50)
	garble := once(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(garbler{w, garbled}, r) })
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".tar") {
			garble(w, r, serve)
		} else {
			serve(w, r)
		}
	})
	m := mountFresh(t, "--on-error", "skip", s.URL+"/train-000000.tar")
	equal(t, "skipped, requests and a file", fmt.Sprint(m.stats().SkippedShards, m.stats().SourceRequests, string(readFile(t, m.path("files/README")))), "[] 2README")
}

// A garbler sends other bytes than it is given.
type garbler struct {
	http.ResponseWriter
	body []byte
}

func (g garbler) Write([]byte) (int, error) { return g.ResponseWriter.Write(g.body) }

func TestAPassingFaultIsNeverSkipped(t *testing.T) {
	t.Parallel()
	plain := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.jpg"), "1.tar": tarOf("b.jpg")})
	for _, dir := range []string{plain, compress(t, plain, "gzip")} {
		s := serve(t, dir)
		hangUp := func(http.ResponseWriter, *http.Request, http.HandlerFunc) { panic(http.ErrAbortHandler) }
		for _, fault := range []store.Hook{store.Status(http.StatusServiceUnavailable), store.Status(http.StatusForbidden), hangUp} {
			s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
				if r.URL.Path == "/1.tar" && r.Method == http.MethodGet {
					fault(w, r, serve)
				} else {
					serve(w, r)
				}
			})
			r := run(t, shardfs, "mount", "--on-error", "skip", "--io-timeout", "300ms", "--cache-dir", t.TempDir(), s.URL+"/{0,1}.tar", mountPoint(t))
			if r.code != 1 || strings.Contains(r.stderr, "skipping") {
				t.Errorf("%+v", r)
			}
		}
	}
}
