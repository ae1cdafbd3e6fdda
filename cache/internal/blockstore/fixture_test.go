package blockstore

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"

	"shardfs/cache/internal/backend/mem"
	"shardfs/cache/internal/codec"
	"shardfs/cache/internal/disk"
	"shardfs/cache/internal/extent"
	"shardfs/cache/internal/memory"
	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/policy"
	"shardfs/cache/internal/source"
)

const (
	contentSize = 12<<20 + 1234
	memberSize  = 50_000
	members     = contentSize / memberSize
	timeout     = time.Minute
)

// content is random, so that it is as large when it is compressed.
var content = func() []byte {
	data := make([]byte, contentSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

// A setup describes a store of one remote shard.
type setup struct {
	memory    int64 // 4 MiB if 0
	disk      int64
	frameSize int // of zstd, if the shard is compressed
	options   mem.Options
}

type fixture struct {
	*Store
	t       *testing.T
	backend *mem.Store
	source  int // that has the content
	stored  []byte
	logged  *bytes.Buffer
}

// run calls test in a bubble whose clock moves only when all goroutines wait.
func (c setup) run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	dir := t.TempDir()
	stored, seekMap := content, (*codec.Map)(nil)
	if c.frameSize > 0 {
		stored, seekMap = compress(t, c.frameSize)
	}
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, backend: mem.New(), stored: stored, logged: new(bytes.Buffer)}
		c.options.Latency = 20 * time.Millisecond
		f.backend.SetOptions(c.options)
		f.backend.Put("shard", stored)
		file, err := source.FromBackend(t.Context(), f.backend, "shard", timeout, new(source.Counters))
		f.check(err)

		cfg := Config{
			Files: []File{{File: file, Name: "shard", Remote: true}}, DecoderMemory: 16 << 20, Timeout: timeout,
			Available: func() int64 { return 1 << 30 }, Meter: new(meter.Meter), Log: slog.New(slog.NewTextHandler(f.logged, nil)),
		}
		sizes := []int64{file.Size()}
		shards := []disk.Shard{{ID: "file", Size: file.Size()}}
		if seekMap != nil {
			f.source = 1
			cfg.Compressed = []Compressed{{Stream: extent.Extent{Size: file.Size()}, Map: seekMap}}
			sizes = append(sizes, contentSize)
			shards = append(shards, disk.Shard{ID: "content", Size: contentSize})
		}
		cfg.Space = extent.NewAddressSpace(sizes, []int{f.source})
		cfg.Memory, err = memory.New(max(c.memory, 4<<20))
		f.check(err)
		defer cfg.Memory.Close()
		if c.disk > 0 {
			cfg.Disk, err = disk.Open(disk.Config{Dir: dir, Shards: shards, Bound: c.disk, Log: cfg.Log})
			f.check(err)
			defer cfg.Disk.Close()
		}
		f.Store = New(cfg)
		defer f.Close()
		test(t, f)
	})
}

func compress(t *testing.T, frameSize int) ([]byte, *codec.Map) {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	var stored []byte
	for off := 0; off < contentSize; off += frameSize {
		stored = encoder.EncodeAll(content[off:min(off+frameSize, contentSize)], stored)
	}
	scan, err := codec.NewScan(t.Context(), bytes.NewReader(stored), int64(len(stored)), codec.NewBudget(64<<20))
	if err != nil {
		t.Fatal(err)
	}
	defer scan.Close()
	if _, err := io.Copy(io.Discard, scan); err != nil {
		t.Fatal(err)
	}
	seekMap, err := codec.OpenMap(bytes.NewReader(scan.Map()))
	if err != nil {
		t.Fatal(err)
	}
	return stored, seekMap
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) member(i int) extent.Extent {
	return extent.Extent{Source: f.source, Off: int64(i) * memberSize, Size: memberSize}
}

// request is for all of member i, which is its own sample.
func (f *fixture) request(i int, advice policy.Advice) Request {
	return Request{Extent: f.member(i), Member: f.member(i), Sample: f.member(i), Advice: advice}
}

// try fails the test if a read succeeds with wrong bytes.
func (f *fixture) try(ctx context.Context, r Request) error {
	f.t.Helper()
	p := make([]byte, r.Size)
	err := f.Read(ctx, r, p)
	if err == nil && !bytes.Equal(p, content[r.Off:r.End()]) {
		f.t.Errorf("wrong bytes in %+v", r.Extent)
	}
	return err
}

func (f *fixture) read(r Request) {
	f.t.Helper()
	if err := f.try(f.t.Context(), r); err != nil {
		f.t.Errorf("%+v: %v", r.Extent, err)
	}
}

func (f *fixture) wantFetched(requests int, bytes int64) {
	f.t.Helper()
	synctest.Wait()
	if n := len(f.backend.Requests(mem.Read)); n != requests || f.backend.Bytes() != bytes {
		f.t.Errorf("%d requests for %d bytes, want %d for %d", n, f.backend.Bytes(), requests, bytes)
	}
}

func (f *fixture) fillAll() {
	f.t.Helper()
	for chunk := range f.space.Chunks(0, f.space.End()) {
		if retry, err := f.Fill(chunk); retry || err != nil {
			f.t.Fatalf("filling %+v: %v, %v", chunk, retry, err)
		}
	}
}

type waiter bool

func (w waiter) MayWait() bool { return bool(w) }

var (
	sequential = policy.Advice{Pattern: policy.InOrder, Sequential: true}
	shuffled   = policy.Advice{Pattern: policy.Shuffled}
	planned    = policy.Advice{Pattern: policy.Planned}
)
