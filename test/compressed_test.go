package test

import (
	"archive/tar"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

// compressors are filters.
var compressors = map[string]string{
	"gzip":         `gzip -1`,
	"pigz":         `pigz`,
	"bgzip":        `bgzip`,
	"gzip members": `split -b 700000 --filter 'gzip -1'; head -c 9000 /dev/zero`,
	"zstd":         `zstd`,
	"zstd --long":  `zstd --long=30`,
	"zstd frames":  `split -b 300000 --filter zstd`,
	"pzstd":        `pzstd -1 -q`,
	// Its seek table is a frame to be skipped, here of no entries.
	"seekable zstd": `split -b 1M --filter zstd; printf '\x5e\x2a\x4d\x18\x09\0\0\0\0\0\0\0\0\xb1\xea\x92\x8f'`,
}

// compress returns a copy of a directory of shards, whose names stay as they are.
func compress(t *testing.T, dir, filter string) string {
	t.Helper()
	needProgram(t, "pigz", "bgzip", "zstd", "pzstd")
	out := t.TempDir()
	shell(t, `for shard in "$1"/*.tar; do cat "$shard" | { `+filter+`; } >"$2/${shard##*/}"; done`, dir, out)
	return out
}

func sameBytes(t *testing.T, got, want string) {
	t.Helper()
	succeed(t, "cmp", got, want)
}

func TestCompressedShardsReadAsPlainOnesDo(t *testing.T) {
	rng := seeded(0)
	var members []member
	for i := range 60 {
		text := strings.Repeat(fmt.Sprintf("caption %x ", noise(rng, 20)), rng.IntN(1500))
		members = append(members, member{name: fmt.Sprint(i, ".jpg"), data: string(noise(rng, awkwardSize(rng)))},
			member{name: fmt.Sprint(i, ".txt"), data: text}, member{name: fmt.Sprint(i, ".cls"), data: fmt.Sprint(i % 3)})
	}
	plain := directoryOf(t, map[string][]byte{"0.tar": pack(tar.FormatPAX, members...), "1.tar": tarOf()})
	reference := mount(t, plain)
	want, wantClasses := walk(t, reference.path("files")), walk(t, reference.path("classes"))
	for name, filter := range compressors {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := compress(t, plain, filter)
			s := serve(t, dir)
			shuffled := func(m *mounted) {
				for _, i := range seeded(1).Perm(len(want))[:40] {
					equal(t, want[i].path+" is right", string(readFile(t, m.path("files", want[i].path))) == want[i].data, true)
				}
			}
			m := mountFresh(t, dir)
			shuffled(m)
			sameFiles(t, walk(t, m.path("classes")), wantClasses)
			sameBytes(t, m.path("shards/0.tar"), dir+"/0.tar")
			equal(t, "the fingerprint", m.stats().Fingerprint, reference.stats().Fingerprint)

			m = mountFresh(t, s.URL+"/{0,1}.tar")
			sameFiles(t, walk(t, m.path("files")), want)
			equal(t, "bytes fetched to scan and read", sentBytes(s), bytesOf(t, dir))

			succeed(t, shardfs, "index", dir)
			s.Intercept(store.Sometimes(1, 0.05, store.CutBody, store.Reset))
			m = mountFresh(t, "--cache-size", "0", "--memory", "2MiB", s.URL+"/")
			equal(t, "bytes fetched to mount", m.stats().SourceBytes, 0)
			shuffled(m)
			sameBytes(t, m.path("shards/0.tar"), dir+"/0.tar")
		})
	}
}

var compressedSpec = synthetic.Spec{Files: 600, Size: 40_000, Shards: 3, Classes: 3}

func TestOneZstdFrameIsDecodedOnceIntoTheDiskCache(t *testing.T) {
	t.Parallel()
	spec := compressedSpec
	dir := compress(t, generate(t, spec), compressors["zstd"])
	args, size := []string{"--cache-dir", t.TempDir(), "--memory", "8MiB", dir}, bytesOf(t, dir)
	m := mount(t, args...)
	readEpoch(t, m.path("files"), spec, seeded(0).Perm(spec.Files), 4)
	atMost(t, "bytes decoded", m.stats().SourceBytes, size*11/10)
	equal(t, "warnings", m.warnings+strings.Repeat("slow", strings.Count(m.log(), "slow")), "")
	if got := stored(t, args[1]).Datasets; len(got) != 1 || got[0].Shards != spec.Shards {
		t.Errorf("in the cache: %+v", got)
	}
	m.unmount()

	m = mount(t, args...)
	readEpoch(t, m.path("files"), spec, seeded(1).Perm(spec.Files), 4)
	equal(t, "bytes decoded after a remount", m.stats().SourceBytes, 0)

	for _, room := range []string{"0", "9MiB"} {
		m = mountFresh(t, "--cache-size", room, "--memory", "8MiB", dir)
		mentions(t, m.warnings, "will be slow", "raise --cache-size")
		readEpoch(t, m.path("files"), spec, inOrder(spec.Files), 1)
		atMost(t, "bytes decoded in order", m.stats().SourceBytes, size*3/2)
		readEpoch(t, mountFresh(t, "--cache-size", room, "--memory", "1MiB", dir).path("files"), spec, seeded(2).Perm(spec.Files)[:30], 16)
	}
}

func TestAStrayReadOfAShardThatSeeksFetchesLittle(t *testing.T) {
	t.Parallel()
	spec := compressedSpec
	plain := generate(t, spec)
	for _, name := range []string{"gzip", "bgzip", "zstd frames"} {
		dir := compress(t, plain, compressors[name])
		succeed(t, shardfs, "index", dir)
		s := serve(t, dir)
		m := mountFresh(t, "--cache-size", "0", "--memory", "16MiB", s.URL+"/")
		s.Sent()
		readEpoch(t, m.path("files"), spec, []int{190}, 1)
		atMost(t, name+": bytes for one file", m.stats().SourceBytes, 1400_000)
		readEpoch(t, m.path("files"), spec, inOrder(spec.Files), 1)
		atMost(t, name+": bytes for an epoch in order", m.stats().SourceBytes, bytesOf(t, dir)*3/2)

		s.Intercept(store.NoRanges)
		readEpoch(t, mountFresh(t, s.URL+"/").path("files"), spec, seeded(0).Perm(spec.Files)[:50], 2)
	}
}

func TestDamageInACompressedShardIsNeverServed(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 100, Size: 40_000, Shards: 1, Classes: 3}
	plain := generate(t, spec)
	for _, name := range []string{"gzip", "zstd frames"} {
		dir, format := compress(t, plain, compressors[name]), strings.Fields(name)[0]
		path := filepath.Join(dir, synthetic.ShardName(0))
		good := readFile(t, path)
		damaged := flipped(good, strings.Index(string(good), string(spec.Content(50)[20_000:20_016])))
		refuse(t, []string{directoryOf(t, map[string][]byte{"0.tgz": good[:len(good)-3]})}, "0.tgz: the "+format+" stream is cut short")
		refuse(t, []string{directoryOf(t, map[string][]byte{"0.tgz": damaged})}, "0.tgz: the "+format+" stream is damaged")
		refuse(t, []string{"--read-path", "direct", dir}, "use --read-path auto")

		m := mountFresh(t, dir)
		writeFile(t, path, damaged)
		wantEIO(t, m.path("files", spec.Name(50)))
		mentions(t, m.log(), "does not give the right bytes")
		readEpoch(t, m.path("files"), spec, []int{0, 99}, 1)
	}

	check(t, os.Truncate(filepath.Join(plain, synthetic.ShardName(0)), 100_000))
	refuse(t, []string{compress(t, plain, "gzip")}, "cut short at byte 100000, in member")
}

func TestAnOutageFailsTheReadsThatWaitForADecoder(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 6, Size: 17 << 20, Shards: 6, Classes: 1}
	plain := t.TempDir()
	for n := range spec.Shards {
		writeFile(t, filepath.Join(plain, synthetic.ShardName(n)), shardOf(fmt.Sprint(n, ".x"), string(noise(seeded(n), 300_000))+string(make([]byte, spec.Size))))
	}
	dir := compress(t, plain, compressors["zstd --long"])
	succeed(t, shardfs, "index", dir)
	s := serve(t, dir)
	m := mountFresh(t, "--memory", "16MiB", "--io-timeout", "1s", s.URL+"/")
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
			store.StallBody(w, r, serve)
		} else {
			store.Stall(w, r, serve)
		}
	})
	var readers sync.WaitGroup
	for n := range spec.Shards {
		readers.Go(func() { wantEIO(t, m.path("files", fmt.Sprint(n, ".x"))) })
	}
	readers.Wait()
	mentions(t, m.log(), "gave up")
	s.Intercept(nil)
	equal(t, "a read after the outage", len(readFile(t, m.path("files/0.x"))), 300_000+spec.Size)
}

func TestOtherFormatsAreRefusedByName(t *testing.T) {
	needProgram(t, "xz", "bzip2", "zip")
	plain := catShard(t)
	for filter, want := range map[string]string{
		"xz": "xz -d", "bzip2": "bzip2 -d", "zip -q": "unzip it", "gzip | gzip": "compressed with gzip", "cat >&2; echo '<html>' | gzip": "HTML",
		`cat >&2; printf 'version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n'`: "git lfs pull",
	} {
		refuse(t, []string{compress(t, plain, filter)}, "train-000000.tar", want)
	}
}

func TestAShardPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	for want, data := range map[string][]byte{
		"limit of 512 bytes": tarOf(strings.Repeat("n", 513)), "limit of 4096 bytes": tarOf(strings.Repeat(strings.Repeat("n", 99)+"/", 41) + "a"),
		"limit of 256 directories": tarOf(strings.Repeat("d/", 257) + "a"),
	} {
		refuse(t, []string{directoryOf(t, map[string][]byte{"0.tar": data})}, want)
	}
	many := directoryOf(t, map[string][]byte{"0.tar": []byte(strings.Repeat(string(pack(tar.FormatUSTAR, member{name: "a"})[:512]), 1000))})
	wantRefusal(t, run(t, shardfs, "mount", compress(t, many, `zstd >"$2/part"; for _ in {1..500}; do cat "$2/part"; done`), mountPoint(t)),
		1, "for a shard of its size")
}
