package test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

// A cloud is a store that speaks some protocol, and has a dataset in top/data.
type cloud struct {
	*store.Store
	t        *testing.T
	env      []string
	url, dir string
	hook     store.Hook
}

func startCloud(t *testing.T, protocol store.Cloud) *cloud {
	root := t.TempDir()
	c := &cloud{Store: serve(t, root), t: t, url: protocol.URL("top/data"), dir: root + "/top/data"}
	check(t, os.MkdirAll(c.dir, 0o755))
	c.env = protocol.Env(c.Store)
	c.hook = protocol.Hook(c.Store)
	c.Intercept(c.hook)
	return c
}

func cloudNamed(t *testing.T, name string) *cloud {
	return startCloud(t, store.Clouds[slices.IndexFunc(store.Clouds, func(c store.Cloud) bool { return c.Name == name })])
}

func eachCloud(t *testing.T, test func(*testing.T, *cloud)) {
	for _, protocol := range store.Clouds {
		t.Run(protocol.Name, func(t *testing.T) { test(t, startCloud(t, protocol)) })
	}
}

// before passes requests through a hook first.
func (c *cloud) before(hook store.Hook) {
	c.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		hook(w, r, func(w http.ResponseWriter, r *http.Request) { c.hook(w, r, serve) })
	})
}

func (c *cloud) command(command string, args ...string) []string {
	return slices.Concat(c.env, []string{"SHARDFS_CACHE_DIR=" + c.t.TempDir(), shardfs, command}, args)
}

func (c *cloud) run(command string, args ...string) result {
	c.t.Helper()
	return run(c.t, "env", c.command(command, args...)...)
}

func (c *cloud) succeed(command string, args ...string) result {
	c.t.Helper()
	return succeed(c.t, "env", c.command(command, args...)...)
}

func (c *cloud) mount(args ...string) *mounted {
	c.t.Helper()
	m := &mounted{t: c.t, point: mountPoint(c.t)}
	m.warnings = c.succeed("mount", append(args, m.point)...).stderr
	return m
}

func TestEveryCommandWorksOnEveryCloud(t *testing.T) {
	t.Parallel()
	eachCloud(t, func(t *testing.T, c *cloud) {
		spec := synthetic.Spec{Files: 120, Size: 30_000, Shards: 6, Classes: 3}
		check(t, spec.WriteShards(c.dir+"/a b+é"))
		dir := c.url + "/a b+é"
		for _, shards := range []string{c.url, dir + "/", dir + "/train-", c.url + "/*/train-*.tar", dir + "/train-{000000..000005}.tar"} {
			equal(t, "lines for "+shards, strings.Count(c.succeed("ls", shards).stdout, "\n"), spec.Files)
		}
		wantRefusal(t, c.run("ls", c.url+"/nothing/"), 1, "cannot find shards")
		wantRefusal(t, c.run("ls", dir+"/9.tar"), 1, "9.tar", "check the URL")

		parts := t.TempDir()
		c.succeed("index", "--part", "0/1", "--output", parts, dir)
		c.succeed("index", "--merge", parts, "--output", c.dir+"/a b+é", dir)
		mentions(t, c.succeed("verify", "--json", dir).stdout, `"compared_shards":6`)
		mentions(t, c.succeed("doctor", "--json", dir).stdout, `"samples":120`)
		equal(t, "cat", c.succeed("cat", dir, spec.Name(77)).stdout, string(spec.Content(77)))

		c.before(store.Sometimes(1, 0.1, store.Status(503), store.Reset, store.CutBody))
		m := c.mount(dir)
		m.crash()
		readEpoch(t, m.path("files"), spec, seeded(1).Perm(spec.Files), 4)
		lazy := c.mount("--scan", "on-demand", dir)
		readFile(t, lazy.path("by-shard/train-000000", spec.Name(0)))
		lazy.crash()
		equal(t, "a file on demand", bytes.Equal(readFile(t, lazy.path("by-shard/train-000000", spec.Name(19))), spec.Content(19)), true)
	})
}

func TestAReplacedObjectIsNeverMixedIn(t *testing.T) {
	t.Parallel()
	eachCloud(t, func(t *testing.T, c *cloud) {
		for n := range 5 {
			writeFile(t, fmt.Sprint(c.dir, "/", n, ".tar"), pack(tar.FormatUSTAR, member{name: fmt.Sprint(n, ".x"), data: "old"}))
		}
		cacheDir := t.TempDir()
		c.mount("--cache-dir", cacheDir, "--cache-size", "0", c.url)
		m := c.mount("--cache-dir", cacheDir, "--cache-size", "0", c.url)
		lazy := c.mount("--scan", "on-demand", c.url)
		check(t, os.Rename(writeFile(t, c.dir+"/new", pack(tar.FormatUSTAR, member{name: "3.x", data: "new"})), c.dir+"/3.tar"))
		m.crash()
		lazy.crash()
		if strings.HasPrefix(c.url, "hf:") { // they stay at their commit
			equal(t, "the file", string(readFile(t, m.path("files/3.x")))+string(readFile(t, lazy.path("by-shard/3/3.x"))), "oldold")
		} else {
			wantEIO(t, m.path("files/3.x"))
		}
		equal(t, "the file in a new mount", string(readFile(t, c.mount("--cache-dir", cacheDir, c.url).path("files/3.x"))), "new")
	})
}

func TestManyIndexedShardsMountWithFewRequests(t *testing.T) {
	t.Parallel()
	const shards = 20_000
	dir, shard := t.TempDir(), tarOf("a.x")
	for n := range shards {
		writeFile(t, filepath.Join(dir, "top/data", synthetic.ShardName(n)), shard)
	}
	succeed(t, shardfs, "index", "--cache-dir", t.TempDir(), dir+"/top/data")
	for i, protocol := range store.Clouds {
		s := serve(t, dir)
		s.Intercept(protocol.Hook(s))
		c := &cloud{Store: s, t: t, env: protocol.Env(s)}
		m := c.mount(protocol.URL("top/data") + []string{"/train-{000000..019999}.tar", ""}[min(i, 1)])
		equal(t, "shards", m.stats().Shards, shards)
		atMost(t, "requests to "+protocol.Name, s.Requests(), 99)
		equal(t, "a file", string(readFile(t, m.path("by-shard/train-012345/a.x"))), "a.x")
		m.unmount()
	}
}

func TestAListingWhoseETagsDifferIsNotTrusted(t *testing.T) {
	t.Parallel()
	c := cloudNamed(t, "s3")
	check(t, synthetic.Spec{Files: 8, Size: 20, Shards: 8, Classes: 1}.WriteShards(c.dir))
	c.before(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		w.Header().Set("ETag", `"of-the-object"`)
		serve(w, r)
	})
	equal(t, "samples", c.mount(c.url).stats().Samples, 8)
}

func TestKeysWithAnEmptyPartFindTheirSidecars(t *testing.T) {
	t.Parallel()
	c := cloudNamed(t, "s3")
	dir := c.dir + "/" + store.EmptyPart
	writeFile(t, dir+"/0.tar", tarOf("a.x"))
	succeed(t, shardfs, "index", dir)
	for _, shards := range []string{c.url, c.url + "//", c.url + "//0.tar", c.url + "//*.tar"} {
		mentions(t, c.succeed("verify", "--json", shards).stdout, `"compared_shards":1`)
	}
}

func TestARefusedIndexIsNotTakenForNone(t *testing.T) {
	t.Parallel()
	c := cloudNamed(t, "s3")
	writeFile(t, c.dir+"/0.tar", tarOf("a.x"))
	succeed(t, shardfs, "index", c.dir)
	refuseIndex := func(status int, code string) {
		c.before(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.URL.Path != "/top/data/shardfs.index" {
				serve(w, r)
				return
			}
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		})
	}
	refuseIndex(400, "InvalidRequest")
	for _, shards := range []string{c.url, c.URL + "/top/data/0.tar"} {
		mentions(t, c.mount(shards).warnings, "shardfs.index cannot be fetched, so reads are not checked", "400")
	}
	mentions(t, c.run("verify", c.url).stdout, "cannot be fetched")
	for code, status := range map[string]int{"AccessDenied": 403, "ExpiredToken": 400} {
		refuseIndex(status, code)
		for _, shards := range []string{"", "/0.tar", "/0*.tar"} {
			wantRefusal(t, c.run("verify", "--io-timeout", "100ms", c.url+shards), 1, "shardfs.index", code)
		}
	}
	refuseIndex(403, "InvalidObjectState")
	wantRefusal(t, c.run("ls", c.url+"/0.tar"), 1, "shardfs.index", "archived")

	c.before(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.URL.Path == "/top/data/0.tar" {
			serve(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	mentions(t, c.mount(c.url+"/0.tar").warnings, "reads are not checked", "will not say whether it exists")
}

func TestShardsInManyDirectoriesMountWithFewRequests(t *testing.T) {
	t.Parallel()
	eachCloud(t, func(t *testing.T, c *cloud) {
		for n := range 300 {
			writeFile(t, fmt.Sprintf("%s/%03d/%d.tar", c.dir, n/3, n%3), tarOf(fmt.Sprint(n, ".x")))
		}
		succeed(t, shardfs, "index", c.dir)
		equal(t, "shards", c.mount(c.url+"/{000..099}/{0..2}.tar").stats().Shards, 300)
		atMost(t, "requests", c.Requests(), 20)
	})
}

func TestReplicasWithETagsOfTheirOwnAreReadWhereTheIndexVouches(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 60, Size: 50_000, Shards: 2, Classes: 1}
	dir := generate(t, spec)
	succeed(t, "gzip", filepath.Join(dir, synthetic.ShardName(1)))
	succeed(t, shardfs, "index", dir)
	s := serve(t, dir)
	var requests atomic.Int64
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		w.Header().Set("ETag", fmt.Sprintf(`"request-%d"`, requests.Add(1)))
		serve(w, r)
	})
	m := mount(t, "--cache-dir", t.TempDir(), s.URL+"/")
	shell(t, `printf X | dd of="$1" bs=1 seek=600 conv=notrunc 2>&1`, filepath.Join(dir, synthetic.ShardName(0)))
	readEpoch(t, m.path("files"), spec, inOrder(spec.Files)[1:], 2)
	mentions(t, m.log(), "replicas")
	wantEIO(t, m.path("files", spec.Name(0)))
	wantEIO(t, m.path("shards", synthetic.ShardName(0)))
}

// As Google Cloud Storage does, the server decompresses unless gzip is accepted.
func TestObjectsThatAreStoredWithGzipAreReadOverPlainHTTP(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 40, Size: 50_000, Shards: 2, Classes: 1}
	plain, stored := generate(t, spec), t.TempDir()
	writeFile(t, plain+"/sizes.json", []byte(`{"train-000000.tar": 20, "train-000001.tar": 20}`))
	shell(t, `cd "$1"; for f in *; do gzip <$f >"$2/$f"; done`, plain, stored)
	s := serve(t, stored)
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		data, err := os.ReadFile(plain + r.URL.Path)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("X-Goog-Stored-Content-Encoding", "gzip")
		if r.Header.Get("Accept-Encoding") == "gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			serve(w, r)
			return
		}
		w.(http.Flusher).Flush()
		_, _ = w.Write(data)
	})
	m := mount(t, "--cache-dir", t.TempDir(), "--cache-size", "0", "--memory", "1M", s.URL+"/")
	readEpoch(t, m.path("files"), spec, seeded(1).Perm(spec.Files), 2)
	equal(t, "a warning of ranges", strings.Contains(m.warnings+m.log(), "ranges"), false)
}

func startHub(t *testing.T, configure func(*store.Hub)) (*cloud, *store.Hub) {
	c := cloudNamed(t, "hf")
	hub := store.NewHub(c.Store)
	configure(hub)
	c.hook = hub.Serve
	c.Intercept(c.hook)
	return c, hub
}

func TestTheHubsOwnLibraryTakesTheMock(t *testing.T) {
	t.Parallel()
	python := needPython(t, "huggingface_hub")
	c, _ := startHub(t, func(h *store.Hub) { h.Token = "hf_right" })
	for n := range 1100 {
		writeFile(t, fmt.Sprint(c.dir, "/d/", n, ".tar"), []byte(fmt.Sprint("shard ", n)))
	}
	writeFile(t, c.dir+"/sizes.json", []byte("{}"))
	out := succeed(t, "env", append(c.env, "HF_HUB_OFFLINE=0", "HF_HUB_DISABLE_XET=1", "HF_HOME="+t.TempDir(), python, "-c", `
import huggingface_hub as hub
api, repo = hub.HfApi(token="hf_right"), {"repo_id": "top/data", "repo_type": "dataset"}
commit = api.dataset_info("top/data", revision="main", expand=["sha"]).sha
print(sum(hasattr(e, "lfs") and e.lfs is not None for e in api.list_repo_tree(**repo, recursive=True, revision=commit)))
for name in "d/7.tar", "sizes.json":
    print(open(api.hf_hub_download(**repo, filename=name, revision=commit)).read())
for token, wrong in (False, {}), (None, {"revision": "none"}), (None, {"filename": "none"}), (None, {"repo_id": "no/ne"}):
    try:
        api.hf_hub_download(**{**repo, "filename": "d/8.tar", **wrong}, token=token)
    except Exception as error:
        print(type(error).__name__.removeprefix("Remote"))
`)...).stdout
	equal(t, "output", strings.Join(strings.Fields(out), " "),
		"1100 shard 7 {} GatedRepoError RevisionNotFoundError EntryNotFoundError RepositoryNotFoundError")
}

func TestTheHubsLoginIsUsedAndItsRefusalsAreExplained(t *testing.T) {
	t.Parallel()
	c, hub := startHub(t, func(h *store.Hub) { h.Token = "hf_first" })
	spec := synthetic.Spec{Files: 8, Size: 20, Shards: 8, Classes: 1}
	check(t, spec.WriteShards(c.dir))
	wantRefusal(t, c.run("ls", c.url), 1, "gated", "accept its terms", "hf auth login")
	wantRefusal(t, c.run("ls", c.url+"@v2/"), 1, "no such branch")
	wantRefusal(t, c.run("ls", "hf://datasets/top/other"), 1, "check the dataset's name")
	wantRefusal(t, c.run("ls", "hf://top/data"), 1, "hf://datasets/owner/name")

	saved := writeFile(t, t.TempDir()+"/token", []byte("hf_first\n"))
	c.env = append(c.env, "HF_TOKEN_PATH=", "HF_HOME="+filepath.Dir(saved))
	wantRefusal(t, c.run("ls", "--no-sign-request", c.url), 1, "gated")
	m := c.mount("--scan", "on-demand", c.url+"@main")
	var limited atomic.Pointer[time.Time]
	c.before(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if limited.CompareAndSwap(nil, new(time.Now())) {
			w.Header().Set("RateLimit", `"resolvers";r=0;t=1`)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if time.Since(*limited.Load()) < time.Second {
			t.Error("a request came before the limit's window had ended")
		}
		if r.Header.Get("Authorization") == "Bearer hf_first" {
			t.Error("the old login was sent")
		}
		if r.Header.Get("Authorization") == "Bearer hf_second" {
			r.Header.Set("Authorization", "Bearer "+hub.Token)
		}
		serve(w, r)
	})
	writeFile(t, saved, []byte("hf_second"))
	readFile(t, m.path("by-shard/train-000003", spec.Name(3)))
	equal(t, "a secret in the log", regexp.MustCompile("hf_|secret").MatchString(m.warnings+m.log()), false)
}

func TestARangeCostsOneRequestAfterASignedURLHasExpired(t *testing.T) {
	t.Parallel()
	c, hub := startHub(t, func(h *store.Hub) { h.Life = 2 * time.Second })
	spec := synthetic.Spec{Files: 400, Size: 100_000, Shards: 1, Classes: 1}
	check(t, spec.WriteShards(c.dir))
	succeed(t, shardfs, "index", c.dir)
	byHand := c.URL + "/datasets/top/data/resolve/main/train-000000.tar"
	for shards, extra := range map[string]int64{c.url: 1, byHand: 3} {
		m := c.mount("--cache-size", "0", shards)
		readFile(t, m.path("files", spec.Name(0)))
		time.Sleep(hub.Life + time.Second)
		c.Requests()
		before := m.stats().SourceRequests
		readEpoch(t, m.path("files"), spec, []int{50, 100, 150, 200, 250, 300, 350}, 1)
		atMost(t, "requests besides the ranges", c.Requests()-(m.stats().SourceRequests-before), extra)
	}
}
