package test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"

	"golang.org/x/sys/unix"
)

func mountOnDemand(t *testing.T, args ...string) *mounted {
	t.Helper()
	return mount(t, append([]string{"--scan", "on-demand", "--cache-dir", t.TempDir()}, args...)...)
}

// numberedURL names shards without a listing.
func numberedURL(s *store.Store, shards int) string {
	return fmt.Sprintf("%s/train-{000000..%06d}.tar", s.URL, shards-1)
}

// noteRequests returns a function that gives the files that have been asked for since its last call.
func noteRequests(s *store.Store) func() string {
	var mu sync.Mutex
	asked := map[string]bool{}
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		mu.Lock()
		if path.Ext(r.URL.Path) == ".tar" {
			asked[path.Base(r.URL.Path)] = true
		}
		mu.Unlock()
		serve(w, r)
	})
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		defer clear(asked)
		return strings.Join(slices.Sorted(maps.Keys(asked)), " ")
	}
}

func TestAMountOnDemandShowsWhatAFullOneDoes(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		shards := make([][]member, len(randomStems))
		for i := range shards {
			shards[i] = randomMembers(rng, "a", "a", "b", "001", "._a", "é \n", "\xff\xfe")
		}
		dir := writeShards(t, rng, shards)
		shell(t, `cd "$1"; find . -name '*.tar' | awk -v n="$2" 'NR <= n' | xargs -r gzip`, dir, fmt.Sprint(rng.IntN(3)))
		source := dir
		if rng.IntN(3) > 0 {
			succeed(t, shardfs, "index", dir)
			source = pick(rng, dir, serve(t, dir).URL+"/")
		}
		full, lazy := mount(t, dir), pick(rng, mode{}, baselineMode).mount(t, "--scan", "on-demand", "--cache-dir", t.TempDir(), source)
		equal(t, "the root", fmt.Sprint(list(t, lazy.point)), "[stats.json samples by-shard shards]")
		for _, view := range []string{"by-shard", "samples"} {
			sameFiles(t, walk(t, lazy.path(view)), walk(t, full.path(view)))
		}
		shell(t, `diff -r -x shardfs.index "$1" "$2"`, dir, lazy.path("shards"))
		equal(t, "samples", lazy.stats().Samples, full.stats().Samples)
	})
}

func TestOnlyTheShardThatIsEnteredIsScannedAndOnlyOnce(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 400, Size: 20_000, Shards: 40, Classes: 1}
	dir, cacheDir := generate(t, spec), t.TempDir()
	s := serve(t, dir)
	asked := noteRequests(s)
	shardSize := int64(len(readFile(t, filepath.Join(dir, synthetic.ShardName(3)))))
	m := mountOnDemand(t, "--cache-dir", cacheDir, numberedURL(s, 40))
	shell(t, `ls -l "$1"/by-shard "$1"/samples; ls -U --color=never "$1"/shards`, m.point)
	mentions(t, succeed(t, shardfs, "status", m.point).stdout, "40 shards, none scanned yet")
	equal(t, "shards asked for by listings", asked(), "")
	equal(t, "a file", string(readFile(t, m.path("by-shard/train-000003", spec.Name(35)))), string(spec.Content(35)))
	equal(t, "shards asked for", asked(), "train-000003.tar")
	equal(t, "bytes fetched", sentBytes(s), shardSize)
	mentions(t, string(readFile(t, m.path("stats.json"))), `"unscanned_shards": 39`, `"samples": 10`)
	mentions(t, succeed(t, shardfs, "status", m.point).stdout, "40 shards, 10 samples in the 1 scanned so far")
	mentions(t, succeed(t, shardfs, "status", "--json", m.point).stdout, `"unscanned_shards":39,`)

	readFile(t, m.path("shards/train-000007.tar"))
	equal(t, "samples after streaming a shard", m.stats().Samples, 10)
	sentBytes(s)
	again := mountOnDemand(t, "--cache-dir", cacheDir, "--cache-size", "0", numberedURL(s, 40))
	equal(t, "files", len(list(t, again.path("by-shard/train-000003/000"))), 10)
	equal(t, "bytes fetched by a later mount", sentBytes(s), 0)

	made := filepath.Join(t.TempDir(), "made.index")
	succeed(t, shardfs, "index", "--cache-dir", cacheDir, "--output", made, numberedURL(s, 40))
	equal(t, "bytes fetched to index", sentBytes(s), 39*shardSize)
	succeed(t, shardfs, "index", dir)
	shell(t, `cmp "$1" "$2"`, made, filepath.Join(dir, "shardfs.index"))
}

func TestAMountOnDemandFetchesOnlyItsShardsPartOfTheIndex(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 60_000, Size: 16, Shards: 60, Classes: 1}
	dir := generateIndexed(t, spec)
	shell(t, `cd "$1"; sed -i s/000000020500.bin/000000020500.bix/2 train-000020.tar`, dir)
	s := serve(t, dir)
	var indexBytes atomic.Int64
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		serve(w, r)
		if n, _ := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64); r.Method == http.MethodGet && path.Ext(r.URL.Path) == ".index" {
			indexBytes.Add(n)
		}
	})
	m := mountOnDemand(t, s.URL+"/")
	equal(t, "files", len(list(t, m.path("by-shard/train-000020/000"))), 1000)
	equal(t, "bytes of shards", sentBytes(s), 0)
	atMost(t, "bytes of the index", indexBytes.Load(), int64(len(readFile(t, dir+"/shardfs.index")))/20)
	wantEIO(t, m.path("by-shard/train-000020", spec.Name(20_500)))
}

func TestAShardThatCannotBeScannedOnDemandIsAnErrorAndNotEmpty(t *testing.T) {
	t.Parallel()
	whole := tarOf("a.x", "b.x")
	s := serve(t, directoryOf(t, map[string][]byte{"train-000000.tar": whole, "train-000001.tar": whole[:1100]}))
	m := mountOnDemand(t, numberedURL(s, 3))
	for _, dir := range []string{"by-shard/train-000001", "samples/train-000001", "by-shard/train-000002"} {
		_, err := os.ReadDir(m.path(dir))
		equal(t, dir+" gives EIO", errors.Is(err, unix.EIO), true)
		wantEIO(t, m.path(dir, "a.x"))
	}
	wantEIO(t, m.path("shards/train-000002.tar"))
	mentions(t, m.log(), "train-000001.tar: ", "copy or pack the shard again", "train-000002.tar: ")
	equal(t, "a sound shard", string(readFile(t, m.path("by-shard/train-000000/b.x"))), "b.x")
	refuse(t, []string{"--scan", "on-demand", "--view", "files", s.URL + "/train-000000.tar"}, "--view files needs all shards", "--scan on-demand")
}

func TestScansOnDemandSurviveACrashAndAReplacedShardIsNotMixedIn(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{
		"train-000000.tar": tarOf("a.x", "b.x"), "train-000001.tar": tarOf("c.x", "d.x"), "train-000002.tar": tarOf("e.x"),
	})
	s := serve(t, dir)
	m := mountOnDemand(t, numberedURL(s, 3))
	needResend(t, m)
	kept, err := os.Open(m.path("by-shard/train-000000/b.x"))
	check(t, err)
	defer kept.Close()
	equal(t, "files", fmt.Sprint(list(t, m.path("by-shard/train-000001"))), "[c.x d.x]")
	writeFile(t, dir+"/train-000001.tar", tarOf("d.x", "c.x"))
	sentBytes(s)
	m.crash()
	data, err := io.ReadAll(kept)
	check(t, err)
	equal(t, "an open file", string(data), "b.x")
	equal(t, "bytes fetched again", sentBytes(s), 0)
	wantEIO(t, m.path("by-shard/train-000001/c.x"))
	mentions(t, m.log(), "has changed since it was first used")
	equal(t, "a new shard", string(readFile(t, m.path("by-shard/train-000002/e.x"))), "e.x")
	equal(t, "samples", m.stats().Samples, 5)
}

func TestAMountOnDemandOutlastsACrashInAnOutageAndANewUploadOfItsIndex(t *testing.T) {
	t.Parallel()
	dir := generateIndexed(t, synthetic.Spec{Files: 4000, Size: 16, Shards: 4, Classes: 1})
	s := serve(t, dir)
	m := mountOnDemand(t, "--io-timeout", "1s", s.URL+"/")
	s.Intercept(store.Status(503))
	m.crash()
	wantEIO(t, m.path("by-shard/train-000000/a"))
	s.Intercept(nil)
	equal(t, "files", len(list(t, m.path("by-shard/train-000001/000"))), 1000)
	succeed(t, "touch", dir+"/shardfs.index")
	equal(t, "files", len(list(t, m.path("by-shard/train-000002/000"))), 1000)
	equal(t, "bytes of shards", sentBytes(s), 0)
}

func TestReadersThatWaitForAScanBlockNoOthersAndCanBeKilled(t *testing.T) {
	t.Parallel()
	s := serve(t, directoryOf(t, map[string][]byte{"train-000000.tar": tarOf("a.x"), "train-000001.tar": tarOf("b.x")}))
	release := make(chan struct{})
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if strings.HasSuffix(r.URL.Path, "1.tar") && r.Method == http.MethodGet {
			<-release
		}
		serve(w, r)
	})
	defer sync.OnceFunc(func() { close(release) })()
	m := mountOnDemand(t, numberedURL(s, 2))
	out := shell(t, `cd "$1"/by-shard
		for i in $(seq 150); do timeout -s KILL 2 cat train-000001/$i.x 2>/dev/null & done
		timeout -s KILL 2 ls train-000001 &
		cat train-000000/a.x; wait`, m.point)
	equal(t, "output", out, "a.x")
}

func TestManyShardsAreEnteredAtOnceWithinTheBounds(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 1200, Size: 30_000, Shards: 400, Classes: 1}
	m := mountOnDemand(t, "--memory", "8MiB", numberedURL(serve(t, generate(t, spec)), spec.Shards))
	var readers sync.WaitGroup
	order := seeded(1).Perm(spec.Files)
	for part := range slices.Chunk(order, len(order)/8) {
		readers.Go(func() {
			for _, i := range part {
				data, err := os.ReadFile(m.path("by-shard", strings.TrimSuffix(synthetic.ShardName(spec.ShardOf(i)), ".tar"), spec.Name(i)))
				if err != nil || !bytes.Equal(data, spec.Content(i)) {
					t.Errorf("file %d is wrong: %v", i, err)
				}
			}
		})
	}
	readers.Wait()
	equal(t, "samples", m.stats().Samples, spec.Files)
	atMost(t, "memory", m.stats().MemoryBytes, 8<<20)
}

func TestNestedShardsOnDemandAndInParts(t *testing.T) {
	t.Parallel()
	outer := pack(tar.FormatGNU, member{name: "cat.tar", data: string(tarOf("1.jpg"))}, member{name: "dog.tar", data: string(tarOf("2.jpg", "3.jpg"))})
	dir := directoryOf(t, map[string][]byte{"all.tar": outer})
	for _, source := range []string{dir, serve(t, dir).URL + "/all.tar"} {
		m := mountOnDemand(t, "--nested", source)
		m.crash()
		equal(t, "a file", string(readFile(t, m.path("by-shard/dog/3.jpg"))), "3.jpg")
		equal(t, "an inner shard", string(readFile(t, m.path("shards/cat.tar"))), string(tarOf("1.jpg")))
		equal(t, "cat", succeed(t, shardfs, "cat", "--nested", "--cache-dir", t.TempDir(), source, "3.jpg").stdout, "3.jpg")
		sameInParts(t, 2, "--nested", "--label", "shard", source)
	}
}

func TestALongScanNamesTheFlag(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, `cd "$1"; truncate -s 5G big.mp4; head -c 512 <(tar c big.mp4) >0.tar; rm big.mp4; truncate -s +5G 0.tar; truncate -s +1K 0.tar`, dir)
	mentions(t, mount(t, dir).warnings, "--scan on-demand")
	equal(t, "warnings of the second mount", mount(t, dir).warnings, "")
}

func TestTheScanOfLargeRemoteMembersHopsBetweenHeaders(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 16, Size: 8 << 20, Shards: 1, Classes: 4, Labelled: true}
	s := store.Start(generate(t, spec), store.Speed{Connection: 80e6})
	t.Cleanup(s.Close)
	for _, scan := range []string{"on-demand", "all"} {
		m := mount(t, "--scan", scan, "--cache-dir", t.TempDir(), numberedURL(s, 1))
		equal(t, "files", len(list(t, m.path("by-shard/train-000000/003"))), 8)
		gets, sent := s.Sent()
		atMost(t, "requests", gets, 20)
		atMost(t, "bytes", sent, int64(spec.Files*spec.Size/8)) // most are those that were under way in the first request
		equal(t, "the last file", bytes.Equal(readFile(t, m.path("by-shard/train-000000", spec.Name(15))), spec.Content(15)), true)
		s.Sent()
	}
}

func TestBrowsingFetchesLittleMoreThanItReads(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 5000, Size: 20_000, Shards: 4, Classes: 10}
	s := serve(t, generateIndexed(t, spec))
	m := mount(t, "--cache-dir", t.TempDir(), s.URL+"/")
	readEpoch(t, m.path("files"), spec, seeded(1).Perm(spec.Files)[:150], 1)
	atMost(t, "bytes for 150 samples", sentBytes(s), int64(3*150*spec.Size))

	array := synthetic.Spec{Files: 1, Size: 200 << 20, Shards: 1, Classes: 1}
	s = serve(t, generateIndexed(t, array))
	file, err := os.Open(mount(t, "--cache-dir", t.TempDir(), s.URL+"/").path("files", array.Name(0)))
	check(t, err)
	defer file.Close()
	content, row, rng := array.Content(0), make([]byte, 4096), seeded(2)
	for range 30 {
		off := rng.IntN(array.Size - len(row))
		_, err := file.ReadAt(row, int64(off))
		check(t, err)
		equal(t, "a row", bytes.Equal(row, content[off:][:len(row)]), true)
	}
	atMost(t, "bytes for 30 rows", sentBytes(s), 30*300_000)
}
