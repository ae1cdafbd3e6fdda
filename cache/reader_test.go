package cache_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"shardfs/cache"
)

const (
	memberSize = 8 << 10
	members    = 4096
)

var content = func() []byte {
	data := make([]byte, members*memberSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, data []byte) cache.Location {
	path := filepath.Join(t.TempDir(), "shard")
	check(t, os.WriteFile(path, data, 0o600))
	return cache.Local(path)
}

func serve(t testing.TB, data []byte) cache.Location {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}))
	t.Cleanup(server.Close)
	l, err := cache.ParseURL(server.URL + "/shard")
	check(t, err)
	return l
}

// logLines is a log that can be waited on.
type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

// openReader reads one file as one shard, which it decodes if it is compressed.
func openReader(t testing.TB, at cache.Location, cfg cache.Config) (*cache.Reader, logLines) {
	log := make(logLines, 100)
	storage := cache.NewStorage(cache.Access{}, slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(storage.Close)
	files, err := cache.OpenFiles(t.Context(), storage, []cache.Location{at}, cfg)
	check(t, err)
	t.Cleanup(files.Close)

	layout := cache.Layout{Span: cache.Span{End: files.Size(0)}}
	scanner, err := files.Skim(t.Context(), 0)
	check(t, err)
	decoders := cache.NewDecoders(cfg.Memory)
	decoder, err := decoders.Decode(t.Context(), scanner, files.Size(0))
	check(t, err)
	if decoder != nil {
		_, err = io.Copy(io.Discard, decoder)
		check(t, err)
		layout.Map = bytes.NewReader(decoder.Map())
		check(t, decoder.Close())
	}
	decoders.Close()
	check(t, scanner.Close())

	r, err := cache.NewReader(files, []cache.Layout{layout})
	check(t, err)
	t.Cleanup(r.Close)
	return r, log
}

func span(member int) cache.Span {
	return cache.Span{Start: int64(member) * memberSize, End: int64(member+1) * memberSize}
}

func readMember(t testing.TB, r *cache.Reader, i int, p []byte) {
	at := span(i)
	err := r.Read(t.Context(), cache.Request{Offset: at.Start, Member: at, Sample: at}, p)
	if err != nil || !bytes.Equal(p, content[at.Start:at.End]) {
		t.Errorf("member %d is wrong: %v", i, err)
	}
}

func TestACompressedShardReadsAsItsContentOrAsItIsStored(t *testing.T) {
	var stored bytes.Buffer
	w, _ := gzip.NewWriterLevel(&stored, gzip.BestSpeed)
	_, _ = w.Write(content[:500*memberSize])
	check(t, w.Close())
	for _, at := range []cache.Location{writeFile(t, stored.Bytes()), serve(t, stored.Bytes())} {
		dir := t.TempDir()
		r, _ := openReader(t, at, cache.Config{Dir: dir, DiskSize: cache.AutoSize, Label: "label"})
		p := make([]byte, memberSize)
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(500) {
			readMember(t, r, i, p)
		}
		check(t, r.Read(t.Context(), cache.Request{Stored: true}, p))
		if !bytes.Equal(p, stored.Bytes()[:memberSize]) || r.Stats().Path != cache.Blocks {
			t.Errorf("%s: the stored bytes are wrong, or the path is %s", at, r.Stats().Path)
		}
		if err := r.Read(t.Context(), cache.Request{Offset: 500*memberSize - 1}, p); err == nil {
			t.Errorf("%s: a read past the end succeeded", at)
		}
		listed, err := cache.ListStored(dir)
		if err != nil || len(listed.Datasets) != 1 || listed.Datasets[0].Bytes != 500*memberSize {
			t.Errorf("%s: the cache directory lists %+v, %v", at, listed, err)
		}
	}
}

func TestAScheduleFetchesNeighboursTogether(t *testing.T) {
	r, _ := openReader(t, serve(t, content), cache.Config{Memory: 16 << 20})
	before := r.Stats()
	r.ExpectSchedules()
	schedule := r.NewSchedule()
	defer schedule.Close()
	order := rand.New(rand.NewPCG(1, 1)).Perm(512)
	var expected []cache.Expected
	for _, i := range order {
		expected = append(expected, cache.Expected{Span: span(i)})
	}
	if room, _ := r.ScheduleRoom(); room < 512*expected[0].Cost() {
		t.Fatalf("the room is only %d", room)
	}
	defer schedule.Add(expected).End()
	for _, i := range order {
		readMember(t, r, i, make([]byte, memberSize))
	}
	if after := r.Stats(); after.SourceRequests-before.SourceRequests != 2 || after.Pattern != "planned" {
		t.Errorf("%+v", after)
	}
}

// cachedReaders returns a reader for each tier that has all the content in that tier.
func cachedReaders(t testing.TB) map[string]*cache.Reader {
	readers := map[string]*cache.Reader{}
	for tier, c := range map[string]struct {
		at  cache.Location
		cfg cache.Config
	}{
		"page cache": {writeFile(t, content), cache.Config{}},
		"memory":     {serve(t, content), cache.Config{Memory: 128 << 20}},
		"disk":       {serve(t, content), cache.Config{Memory: 8 << 20, Dir: t.TempDir(), DiskSize: 1 << 30}},
	} {
		r, log := openReader(t, c.at, c.cfg)
		r.Preload()
		if line := <-log; !strings.Contains(line, "preloading has ended") {
			t.Fatal(line)
		}
		readers[tier] = r
	}
	return readers
}

func TestPreloadedBytesNeedNoRequest(t *testing.T) {
	for tier, r := range cachedReaders(t) {
		p := make([]byte, 300_000)
		err := r.ReadCached(0, p, 200_000)
		if tier == "page cache" != (err != nil) || err == nil && !bytes.Equal(p, content[200_000:500_000]) {
			t.Errorf("%s: ReadCached gave %v, or wrong bytes", tier, err)
		}
		if stats := r.Stats(); stats.FillBytes != int64(len(content)) || stats.FillGoal != stats.FillBytes {
			t.Errorf("%s: %+v", tier, stats)
		}
	}
}

func TestAReadFromMemoryAllocatesNothing(t *testing.T) {
	r := cachedReaders(t)["memory"]
	p := make([]byte, memberSize)
	if n := testing.AllocsPerRun(1000, func() { readMember(t, r, 7, p) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestCachedReadsDoNotWaitForEachOther(t *testing.T) {
	readers := cachedReaders(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(32))
	readAll := func() {
		var running sync.WaitGroup
		for _, r := range readers {
			for seed := range uint64(32) {
				running.Go(func() {
					p := make([]byte, memberSize)
					for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(members)[:500] {
						readMember(t, r, i, p)
					}
				})
			}
		}
		running.Wait()
	}
	readAll() // this warms the chunks, for which readers do wait
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	readAll()

	var profile strings.Builder
	check(t, pprof.Lookup("mutex").WriteTo(&profile, 1))
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		isMutex := strings.Contains(record, "sync.(*Mutex).Unlock") || strings.Contains(record, "sync.(*RWMutex)")
		// sync.Pool takes a lock of its own after each garbage collection.
		if isMutex && strings.Contains(record, "cache.(*Reader).Read") && !strings.Contains(record, "sync.(*Pool)") {
			t.Errorf("a cached read held a contended mutex:\n%s", record)
		}
	}
}

// Run it with -cpu 32 -mutexprofile FILE.
func BenchmarkCachedReadsInParallel(b *testing.B) {
	for tier, r := range cachedReaders(b) {
		b.Run(tier, func(b *testing.B) {
			var seed atomic.Uint64
			ctx := b.Context()
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				rng := rand.New(rand.NewPCG(seed.Add(1), 0))
				p := make([]byte, memberSize)
				for pb.Next() {
					at := span(rng.IntN(members))
					if err := r.Read(ctx, cache.Request{Offset: at.Start, Member: at, Sample: at}, p); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
