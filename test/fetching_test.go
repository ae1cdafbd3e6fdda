package test

import (
	"archive/tar"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

// largerSpec is 64 MB, with shards of several pieces.
var largerSpec = synthetic.Spec{Files: 1600, Size: 40_000, Shards: 4, Classes: 8}

const largerShards = "/train-00000{0..3}.tar"

// sentBytes returns the shard data that a store has sent since it was last asked.
func sentBytes(s *store.Store) int64 {
	_, bytes := s.Sent()
	return bytes
}

func TestEachPatternFetchesWhatItNeeds(t *testing.T) {
	spec, dir := largerSpec, generateIndexed(t, largerSpec)
	size := bytesOf(t, dir)
	for name, test := range map[string]struct {
		order           []int
		flags           string
		requests, bytes int64
		warns           bool
	}{
		"in order":          {inOrder(spec.Files), "--cache-size 0 --memory 32MiB", 150, size * 21 / 20, false},
		"shuffled, on disk": {seeded(0).Perm(spec.Files), "--memory 16MiB", 300, size * 11 / 10, false},
		"shuffled, in RAM":  {seeded(0).Perm(spec.Files), "--cache-size 0 --memory 128MiB", 300, size * 11 / 10, false},
		"shuffled, no room": {seeded(0).Perm(spec.Files), "--cache-size 0 --memory 4MiB --predict off", int64(spec.Files), size * 21 / 20, true},
		"one file":          {[]int{777}, "", 1, 512 << 10, false},
	} {
		s := serve(t, dir)
		m := mountFresh(t, append(strings.Fields(test.flags), s.URL+"/")...)
		equal(t, name+": bytes fetched to mount", sentBytes(s), 0)
		readEpoch(t, m.path("files"), spec, test.order, 1)
		requests, bytes := s.Sent()
		atMost(t, name+": requests", requests, test.requests)
		atMost(t, name+": bytes", bytes, test.bytes)
		equal(t, name+": a warning", strings.Count(m.log(), "raise --cache-size") == 1, test.warns)
		m.unmount()
	}
}

func TestASamplesMembersComeInOneRequest(t *testing.T) {
	var members []member
	rng := seeded(0)
	for i := range 300 {
		members = append(members, member{name: fmt.Sprint(i, ".cls"), data: "1"},
			member{name: fmt.Sprint(i, ".jpg"), data: string(noise(rng, 20_000+i%10/9*700_000))}, member{name: fmt.Sprint(i, ".json"), data: "{}"})
	}
	dir := directoryOf(t, map[string][]byte{"0.tar": pack(tar.FormatPAX, members...)})
	succeed(t, shardfs, "index", dir)
	s := serve(t, dir)
	m := mountFresh(t, "--cache-size", "0", "--memory", "4MiB", s.URL+"/")
	for _, i := range []int{150, 9, 299, 0, 77} {
		for _, n := range []int{1, 2, 0} {
			want := members[3*i+n]
			equal(t, want.name+" is right", string(readFile(t, m.path("files", want.name))) == want.data, true)
		}
		requests, bytes := s.Sent()
		equal(t, fmt.Sprint("requests for sample ", i), requests, 1)
		atMost(t, "its bytes", bytes, int64(len(members[3*i+1].data))+5000)
	}
}

func TestAFirstMountStreamsEachShardOnceAndKeepsIt(t *testing.T) {
	dir := generate(t, largerSpec)
	for _, flags := range []string{"--memory 4MiB", "--cache-size 0 --memory 128MiB"} {
		s := serve(t, dir)
		m := mountFresh(t, append(strings.Fields(flags), s.URL+largerShards)...)
		mentions(t, m.warnings, "reading 63 MiB to index 4 of 4 shards", "shardfs index")
		readEpoch(t, m.path("files"), largerSpec, seeded(0).Perm(largerSpec.Files), 4)
		requests, bytes := s.Sent()
		equal(t, flags+": requests", requests, 4)
		equal(t, flags+": bytes", bytes, bytesOf(t, dir))

		again := mount(t, "--cache-dir", m.cacheDir(), s.URL+largerShards)
		equal(t, "messages of a second mount", again.warnings, "")
		equal(t, "bytes fetched for it", sentBytes(s), 0)
	}
}

func TestAnInterruptedScanResumes(t *testing.T) {
	dir := generate(t, largerSpec)
	shard := bytesOf(t, dir) / 4
	for cacheSize, left := range map[string]int64{"0": shard, "1G": shard * 6 / 10} {
		s, cacheDir := serve(t, dir), t.TempDir()
		stall := once(store.StallBody)
		s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			switch {
			case r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, "3.tar"):
				serve(w, r)
			case strings.HasPrefix(r.Header.Get("Range"), "bytes=0-"):
				stall(w, r, serve)
			default:
				writeFile(t, filepath.Join(cacheDir, "stalled"), nil)
				store.Stall(w, r, serve)
			}
		})
		args := []string{"--cache-dir", cacheDir, "--cache-size", cacheSize, s.URL + largerShards}
		first := exec.Command(shardfs, append(append([]string{"mount", "--foreground"}, args...), mountPoint(t))...)
		check(t, first.Start())
		eventually(t, "three and a half shards are scanned", func() bool {
			parts, _ := filepath.Glob(filepath.Join(cacheDir, "index", "*.part"))
			_, err := os.Stat(filepath.Join(cacheDir, "stalled"))
			return len(parts) == 3 && err == nil
		})
		check(t, first.Process.Kill())
		_ = first.Wait()

		s.Intercept(nil)
		s.Sent()
		m := mount(t, args...)
		mentions(t, m.warnings, "to index 1 of 4 shards")
		atMost(t, "bytes fetched after the interruption", sentBytes(s), left)
		readEpoch(t, m.path("files"), largerSpec, inOrder(largerSpec.Files), 2)
		equal(t, "parts left", shell(t, `find "$1" -name '*.part' | wc -l`, cacheDir), "0")
	}
}

func TestMountsThatStartTogetherShareAScan(t *testing.T) {
	dir, cacheDir := generate(t, largerSpec), t.TempDir()
	s := store.Start(dir, store.Speed{Latency: 200 * time.Millisecond})
	t.Cleanup(s.Close)
	var starting sync.WaitGroup
	var scans atomic.Int64
	for range 3 {
		point := mountPoint(t)
		starting.Go(func() {
			r := run(t, shardfs, "mount", "--cache-dir", cacheDir, "--cache-size", "0", "--memory", "4MiB", s.URL+largerShards, point)
			equal(t, "exit status", r.code, 0)
			scans.Add(int64(strings.Count(r.stderr, "to index")))
		})
	}
	starting.Wait()
	equal(t, "scans", scans.Load(), 1)
	equal(t, "bytes fetched", sentBytes(s), bytesOf(t, dir))
}

func TestShardsOnAnotherFUSEMountTakeTheBlockPath(t *testing.T) {
	outer := filepath.Join(t.TempDir(), "outer.tar")
	dir := generate(t, largerSpec)
	shell(t, `tar cf "$1" -C "$2" .`, outer, dir)
	below := mount(t, outer)
	m := mountFresh(t, "--memory", "4MiB", below.path("files"))
	readEpoch(t, m.path("files"), largerSpec, seeded(0).Perm(largerSpec.Files), 4)
	if s := m.stats(); s.ReadPath != "blocks" || s.SourceBytes != bytesOf(t, dir) || s.DiskCacheBytes < s.SourceBytes {
		t.Errorf("%+v", s)
	}

	onNetwork := mount(t, "--cache-dir", below.path("files"), serve(t, dir).URL+largerShards)
	mentions(t, onNetwork.warnings, "is on a network filesystem, so no shard data is kept there")
}

func TestMembersReachTheKernelWhileAShufflesShardsAreFetched(t *testing.T) {
	s := serve(t, generateIndexed(t, largerSpec))
	resume := make(chan struct{})
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "3.tar") {
			select {
			case <-resume:
			case <-r.Context().Done():
			}
		}
		serve(w, r)
	})
	m := mountFresh(t, s.URL+"/")
	shell(t, `ls -lR "$1" >/dev/null`, m.path("files"))
	fetched := largerSpec.Files * 3 / 4
	order := seeded(0).Perm(fetched)
	eventually(t, "the kernel has the members of three shards", func() bool {
		readEpoch(t, m.path("files"), largerSpec, order[:1], 1)
		order = append(order[1:300], order[0])
		return m.stats().ServedBytes >= int64(fetched*largerSpec.Size)
	})
	close(resume)
	readEpoch(t, m.path("files"), largerSpec, inOrder(largerSpec.Files), 1)
}
