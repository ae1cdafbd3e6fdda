package test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

var smallSpec = synthetic.Spec{Files: 120, Size: 20_000, Shards: 3, Classes: 4}

// mountFresh mounts with a cache directory of its own.
func mountFresh(t *testing.T, args ...string) *mounted {
	t.Helper()
	return mount(t, append([]string{"--cache-dir", t.TempDir()}, args...)...)
}

func TestShardsOnNginxShowAsTheyDoLocally(t *testing.T) {
	dir := t.TempDir()
	for _, sub := range []string{"indexed", "counted", "bare"} {
		check(t, smallSpec.WriteShards(filepath.Join(dir, sub)))
	}
	succeed(t, shardfs, "index", filepath.Join(dir, "indexed"))
	local := mount(t, filepath.Join(dir, "bare"))
	writeFile(t, filepath.Join(dir, "counted/sizes.json"), readFile(t, local.path("sizes.json")))
	url, want := startNginx(t, dir, "location /moved/ { rewrite ^/moved/(.*) /bare/$1 redirect; }"), walk(t, local.path("by-shard"))
	list := writeFile(t, filepath.Join(dir, "list.txt"), []byte(url+"/bare/train-000002.tar\r\n"+url+"/bare/train-00000{0,1}.tar?download=true\r\n"))

	for _, args := range [][]string{
		{url + "/indexed/"}, {url + "/indexed"}, {url + "/indexed/train-*.tar"}, {url + "/counted/"}, {url + "/counted"},
		{url + "/bare/train-{000000..000002}.tar"}, {url + "/moved/train-{000000..000002}.tar"}, {"@" + list},
		{"--index", url + "/indexed/shardfs.index", url + "/bare/"},
	} {
		m := mountFresh(t, args...)
		sameFiles(t, walk(t, m.path("by-shard")), want)
		equal(t, "fingerprint", m.stats().Fingerprint, local.stats().Fingerprint)
		equal(t, "read path", m.stats().ReadPath, "blocks")
		m.unmount()
	}
	writeFile(t, filepath.Join(dir, "counted/sizes.json"), []byte(`{"train-000000.tar": 40, "train-000001.tar": 40}`))
	equal(t, "shards that only --index lists", mount(t, "--index", url+"/indexed/shardfs.index", url+"/counted/").stats().Shards, 3)
	refuse(t, []string{url + "/bare/"}, url+"/bare", "shardfs.index or sizes.json")
	refuse(t, []string{url + "/bare"}, url+"/bare", "shardfs.index or sizes.json")
	refuse(t, []string{url + "/indexed/val-*.tar"}, "matches no shard")
	refuse(t, []string{"--index", url + "/bare/shardfs.index", url + "/counted/"}, url+"/bare/shardfs.index", "404")
	refuse(t, []string{url + "/bare/train-000000.tar", url + "/bare/train-000000.tar?v=2"}, "one name")
	refuse(t, []string{"--read-path", "direct", url + "/counted/"}, "only for files")
	check(t, os.Remove(filepath.Join(dir, "counted", synthetic.ShardName(1))))
	refuse(t, []string{url + "/counted/"}, url+"/counted/"+synthetic.ShardName(1), "404")
	writeFile(t, filepath.Join(dir, "bare/sizes.json"), []byte(`{"../indexed/train-000000.tar": 40}`))
	refuse(t, []string{url + "/bare/"}, "lies outside")
}

const secret = "s3cr3t"

// wantNoSecret looks at all that a mount has said or stored.
func wantNoSecret(t *testing.T, m *mounted, cacheDir string) {
	t.Helper()
	all := m.warnings + m.log() + string(readFile(t, m.path("stats.json"))) + string(readFile(t, "/proc/self/mounts")) +
		succeed(t, shardfs, "cache", "ls", "--cache-dir", cacheDir).stdout
	check(t, filepath.WalkDir(cacheDir, func(path string, entry fs.DirEntry, err error) error {
		if all += path; err == nil && !entry.IsDir() {
			all += string(readFile(t, path))
		}
		return err
	}))
	if i := strings.Index(all, secret); i >= 0 {
		t.Errorf("a secret shows in %q", all[max(i-100, 0):i+len(secret)])
	}
}

func TestARefusalAtMountTimeFailsAtOnceAndNamesTheURL(t *testing.T) {
	s := serve(t, t.TempDir())
	for _, status := range []int{401, 403, 404} {
		var requests atomic.Int64
		s.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
			requests.Add(1)
			http.Error(w, r.URL.String(), status)
		})
		r := run(t, shardfs, "mount", strings.Replace(s.URL, "//", "//user:"+secret+"@", 1)+"/d/0.tar?sig="+secret, mountPoint(t))
		wantRefusal(t, r, 1, s.URL+"/d/0.tar", fmt.Sprint(status))
		equal(t, "requests: HEAD and GET", requests.Load(), 2)
		equal(t, "the secret shows", strings.Contains(r.stderr, secret), false)
	}
}

func TestAMistakeInAnArgumentPrintsNoSecret(t *testing.T) {
	s := serve(t, t.TempDir())
	point, tail := mountPoint(t), "/0.tar?token="+secret
	for _, test := range []struct {
		code int
		args []string
	}{
		{1, []string{strings.Replace(s.URL, "//", "/", 1) + tail, point}},
		{1, []string{s.URL + "/%zz" + tail, point}},
		{1, []string{s.URL + "/*" + tail, point}},
		{1, []string{s.URL + "/{0..99999999}" + tail, point}},
		{1, []string{"ftp://user:" + secret + "@127.0.0.1" + tail, point}},
		{1, []string{"a.tar", s.URL + tail}},
		{1, []string{"@" + s.URL + tail, point}},
		{1, []string{"--header", "@" + writeFile(t, filepath.Join(t.TempDir(), "h"), []byte(secret)), s.URL + "/0.tar", point}},
		{1, []string{"127.0.0.1" + tail, point}},
		{1, []string{"pipe:curl -H 'Authorization: " + secret + "' " + s.URL, point}},
		{2, []string{"--header", "Bearer " + secret, s.URL + "/0.tar", point}},
		{2, []string{"--header", "A: b\r\nC: " + secret, s.URL + "/0.tar", point}},
		{2, []string{"--cache-dir", s.URL + tail, "a.tar", point}},
	} {
		r := run(t, shardfs, append([]string{"mount"}, test.args...)...)
		if wantRefusal(t, r, test.code); strings.Contains(r.stderr, secret) {
			t.Errorf("%q: %s", test.args, r.stderr)
		}
	}
}

func TestHeadersStayWithTheirHostAndSecretsWithTheDaemon(t *testing.T) {
	dir, cacheDir := generateIndexed(t, smallSpec), t.TempDir()
	origin, mirror := serve(t, dir), serve(t, dir)
	origin.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != secret || r.Header.Get("X-Api-Key") != secret || r.URL.Query().Get("token") != secret {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, mirror.URL+r.URL.Path+"?Signature="+secret, http.StatusTemporaryRedirect)
	})
	mirror.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		for _, name := range []string{"Authorization", "X-Api-Key", "Referer"} {
			equal(t, name+" at another host", r.Header.Get(name), "")
		}
		serve(w, r)
	})
	t.Setenv("HF_TOKEN", secret)
	m := mount(t, "--cache-dir", cacheDir, "--io-timeout", "1s", "--header", "X-Api-Key: "+secret,
		strings.Replace(origin.URL, "//", "//me:"+secret+"@", 1)+"/?token="+secret)
	readEpoch(t, m.path("files"), smallSpec, inOrder(3), 1)

	// A server that echoes the request in place of an answer.
	mirror.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "%s\r\n\r\n", r.URL)
		conn.Close()
	})
	wantEIO(t, m.path("files", smallSpec.Name(100)))
	mentions(t, m.log(), origin.URL+"/"+synthetic.ShardName(2), "malformed")
	wantNoSecret(t, m, cacheDir)
}

func TestAHeaderFileIsReadAgainOnA401(t *testing.T) {
	s := serve(t, generateIndexed(t, smallSpec))
	var refusals atomic.Int64
	require := func(token string) {
		s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.Header.Get("Authorization") == "Bearer "+token {
				serve(w, r)
			} else {
				refusals.Add(1)
				w.WriteHeader(http.StatusUnauthorized)
			}
		})
	}
	t.Chdir(t.TempDir())
	writeFile(t, "token", []byte("\ufeff# renewed hourly\r\nAuthorization: Bearer one\r\n"))
	require("one")
	m := mountFresh(t, "--header", "@token", s.URL+"/")

	// The old token ends before the new one is written.
	require("two")
	read := make(chan error)
	go func() {
		_, err := os.ReadFile(m.path("files", smallSpec.Name(0)))
		read <- err
	}()
	eventually(t, "the old token is refused", func() bool { return refusals.Load() > 4 })
	writeFile(t, "token", []byte("Authorization: Bearer two"))
	check(t, <-read)
	readEpoch(t, m.path("files"), smallSpec, inOrder(smallSpec.Files), 2)
	equal(t, "read errors", m.stats().ReadErrors, 0)

	shell(t, `"$1" mount --header @<(echo 'Authorization: Bearer two') "$2" "$3"; cat "$3"/files/*/* >/dev/null`, shardfs, s.URL+"/", mountPoint(t))
}

func TestHTTPSChecksTheCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(generateIndexed(t, smallSpec))))
	server.Config.ErrorLog, server.EnableHTTP2 = log.New(io.Discard, "", 0), true
	server.StartTLS()
	t.Cleanup(server.Close)
	refuse(t, []string{server.URL + "/"}, "certificate")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	t.Setenv("SSL_CERT_FILE", writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), certificate))
	readEpoch(t, mountFresh(t, server.URL+"/").path("files"), smallSpec, inOrder(smallSpec.Files), 2)
}

func TestAServerWithoutRangesSendsEachShardAboutOnce(t *testing.T) {
	spec := synthetic.Spec{Files: 600, Size: 50_000, Shards: 3, Classes: 4}
	dir := generateIndexed(t, spec)
	for _, test := range []struct {
		order []int
		flags []string
	}{{inOrder(spec.Files), []string{"--cache-size", "0", "--memory", "16MiB"}}, {seeded(0).Perm(spec.Files), []string{"--memory", "16MiB"}}} {
		s := serve(t, dir)
		s.Intercept(store.NoRanges)
		m := mountFresh(t, append(test.flags, s.URL+"/")...)
		readEpoch(t, m.path("files"), spec, test.order, 1)
		atMost(t, "bytes read", m.stats().SourceBytes, bytesOf(t, dir)*3/2)
		equal(t, "warnings", strings.Count(m.log(), "does not serve ranges"), 1)
	}
}

func TestAServerWithoutVersionsHasNothingReused(t *testing.T) {
	dir, cacheDir := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x")}), t.TempDir()
	s := serve(t, dir)
	s.Intercept(editing(func(h http.Header) {
		h.Del("ETag")
		h.Del("Last-Modified")
	}))
	m := mount(t, "--cache-dir", cacheDir, s.URL+"/0.tar")
	mentions(t, m.warnings, "neither ETag nor Last-Modified")
	readFile(t, m.path("files/a.x"))
	m.unmount()
	equal(t, "bytes left in the disk cache", stored(t, cacheDir).Bytes, 0)
	writeFile(t, filepath.Join(dir, "0.tar"), tarOf("b.x"))
	equal(t, "the new member", string(readFile(t, mount(t, "--cache-dir", cacheDir, s.URL+"/0.tar").path("files/b.x"))), "b.x")
}

func TestIndexOfRemoteShardsEqualsTheLocalOne(t *testing.T) {
	dir := generateIndexed(t, synthetic.Spec{Files: 30, Size: 300_000, Shards: 3, Classes: 2})
	s, output := serve(t, dir), t.TempDir()
	wantRefusal(t, run(t, shardfs, "index", s.URL+"/"), 1, "--output", s.URL+"/shardfs.index")
	var report struct{ Path string }
	check(t, json.Unmarshal([]byte(succeed(t, shardfs, "index", "--json", "-o", output, s.URL+"/").stdout), &report))
	shell(t, `cmp "$1" "$2"`, report.Path, filepath.Join(dir, "shardfs.index"))
	_, bytes := s.Sent()
	atMost(t, "bytes fetched", bytes, bytesOf(t, dir)+3<<19)
}
