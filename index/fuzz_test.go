package index_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"shardfs/index"
	"shardfs/index/internal/file"
	"shardfs/index/internal/shardtest"
)

// sampleShards have every kind of member, and every table of the index.
var sampleShards = [][]byte{
	shardtest.Tar("d/a.jpg", "d/a.cls=1", "d/a/b.v.jpg", "d/a/b.cls=2", "d/a.jpg", "s.bin%", "h.jpg=>d/a.jpg", "l->gone", "README",
		"big.x="+string(make([]byte, 70_000))),
	shardtest.Gzip(shardtest.Tar("d/a.cls=cat", "d/a.jpg", "README")),
	shardtest.Records(2),
}

func sampleConfig() index.Config {
	set := shardtest.Serve(sampleShards...).Set(true)
	cfg := index.Config{
		Open: func(ctx context.Context, i int) (index.Reader, error) { return set.Open(ctx, i%len(sampleShards)) },
		Decode: func(ctx context.Context, r io.ReaderAt, size int64) (index.Decoder, error) {
			return shardtest.Decode(ctx, r, size)
		},
	}
	for _, shard := range set.Shards {
		shard.Version = ""
		cfg.Shards = append(cfg.Shards, index.Shard(shard))
	}
	return cfg
}

func sampleIndex(t testing.TB) []byte {
	cfg := sampleConfig()
	cfg.Checksums = true
	x, err := index.Open(t.Context(), cfg)
	shardtest.Check(t, err)
	defer x.Close()
	path := filepath.Join(t.TempDir(), "shardfs.index")
	shardtest.Check(t, x.Export(path))
	data, err := os.ReadFile(path)
	shardtest.Check(t, err)
	return data
}

// FuzzStoredIndex takes any bytes for a downloaded index. They must give an error, or an index
// that can be walked and read without a panic, a hang or a huge allocation.
func FuzzStoredIndex(f *testing.F) {
	f.Add(sampleIndex(f), false)
	f.Add(sampleIndex(f), true)
	fixtures, _ := filepath.Glob("../test/testdata/formats/*/shardfs.index")
	for _, path := range append(fixtures, "../test/testdata/old-links/shardfs.index") {
		data, err := os.ReadFile(path)
		shardtest.Check(f, err)
		f.Add(data, true)
	}
	path := filepath.Join(f.TempDir(), "shardfs.index")
	f.Fuzz(func(t *testing.T, data []byte, fixChecksums bool) { useIndex(t, path, bytes.Clone(data), fixChecksums) })
}

func TestAnIndexWithChangedBytesAndRightChecksumsIsSafeToUse(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	original := sampleIndex(t)
	path := filepath.Join(t.TempDir(), "shardfs.index")
	for range 500 {
		data := bytes.Clone(original)
		for range 1 + r.IntN(3) {
			data[r.IntN(len(data))] ^= byte(1 + r.IntN(255))
		}
		useIndex(t, path, data, true)
	}
}

// writeWithRightChecksums makes the checksums of the catalog and of all pages match the bytes.
func writeWithRightChecksums(t *testing.T, path string, data []byte) {
	const footerSize, pageSize = 28, 256
	if end := len(data) - footerSize; end >= 0 {
		if size := binary.LittleEndian.Uint64(data[end:]); size <= uint64(end) {
			binary.LittleEndian.PutUint64(data[end+8:], xxh3.Hash(data[end-int(size):end]))
		}
	}
	shardtest.Check(t, os.WriteFile(path, data, 0o600))
	f, err := file.Open(path)
	if err != nil {
		return
	}
	blobs := []file.Blob{f.Merged, f.Classes.Blob}
	for i := range f.Shards {
		blobs = append(blobs, f.Shards[i].Section)
	}
	f.Close()
	for _, b := range blobs {
		pages := b.Size / (pageSize + 4)
		for page := range pages {
			sum := crc32.Update(uint32(b.ID+page), crc32.MakeTable(crc32.Castagnoli), data[b.Offset+page*pageSize:][:pageSize])
			binary.LittleEndian.PutUint32(data[b.Offset+pages*pageSize+page*4:], sum)
		}
	}
	shardtest.Check(t, os.WriteFile(path, data, 0o600))
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func useIndex(t *testing.T, path string, data []byte, fixChecksums bool) {
	if fixChecksums {
		writeWithRightChecksums(t, path, data)
	} else {
		shardtest.Check(t, os.WriteFile(path, data, 0o600))
	}
	defer time.AfterFunc(time.Minute, func() { panic("the index makes an operation hang") }).Stop()
	before := allocatedBytes()
	portable, err := index.OpenPortable(path)
	if err != nil {
		return
	}
	defer portable.Close()
	_ = portable.Check()
	for _, name := range portable.Names() {
		portable.Describes(name, bytes.NewReader(sampleShards[0]))
	}
	cfg := configFor(t, path, portable)
	_, _, _ = index.Verify(t.Context(), cfg)
	// With the default settings the index is used as it is. Other labels copy its sections
	// and merge them anew, and other keys make a scan that keeps its checksums.
	for _, source := range []string{"", "regex:.", "json:y"} {
		cfg.Labels.Source = source
		if x, err := index.Open(t.Context(), cfg); err == nil {
			(&walker{t: t, x: x, entriesLeft: 100 * len(data)}).walkAll(len(cfg.Shards))
			x.Close()
		}
	}
	if allocated := allocatedBytes() - before; allocated > 512<<20+uint64(len(data))<<12 {
		t.Fatalf("an index of %d bytes makes %d MiB be allocated", len(data), allocated>>20)
	}
}

// configFor describes the shards as the index does, so that it is believed. They are remote, so
// only their sizes are compared.
func configFor(t *testing.T, path string, portable *index.Portable) index.Config {
	f, err := file.Open(path)
	shardtest.Check(t, err)
	defer f.Close()
	cfg := sampleConfig()
	cfg.Shards = nil
	for _, s := range f.Shards[:min(len(f.Shards), 8)] {
		cfg.Shards = append(cfg.Shards, index.Shard{Name: s.Name, Stem: s.Stem, Size: min(s.Size, 1<<20), Remote: true})
	}
	shards := cfg.Shards
	cfg.Listings = func(i int) []index.Listing { return []index.Listing{{Index: portable, Name: shards[i].Name}} }
	return cfg
}

// A walker uses all of an index. Any call may fail.
type walker struct {
	t           *testing.T
	x           *index.Index
	entriesLeft int
}

func (w *walker) walkAll(shards int) {
	x := w.x
	w.walk(index.FilesRoot())
	w.walk(index.ClassesRoot())
	for i := range shards {
		w.walk(index.ShardRoot(i))
		w.walk(index.SamplesRoot(i))
		_, _ = x.Streamed(i)
		_, _ = x.WidsSamples(i)
		_, _ = x.Placed(i)
		if streamMap := x.Map(i); streamMap != nil {
			_, _ = streamMap.ReadAt(make([]byte, 100), 1)
		}
	}
	for member := range x.Members() {
		_, _ = x.Stat(member)
	}
	_, _ = x.Classes()
	_, _ = x.Labelling()
	_, _, _ = x.InSamples()
	x.Oddities()
	for _, samples := range []index.Samples{x.Samples(false), x.Samples(true)} {
		all := func(yield func(int64, int64) bool) { yield(0, samples.Len()) }
		details := index.WithPath | index.WithClass | index.WithExtent | index.WithMembers
		_ = samples.Visit(all, details, func(s *index.Sample) { samples.Number(s.Main) })
	}
}

func (w *walker) step() {
	w.entriesLeft--
	if w.entriesLeft < 0 {
		w.t.Fatal("the walk does not end")
	}
}

// walk lists one entry at a time, since a loop may show only across listings.
func (w *walker) walk(dir index.Node) {
	for above := dir; above != 0; above, _, _ = w.x.Parent(above) {
		w.step()
	}
	for cursor := uint64(0); ; {
		var entry index.Entry
		_ = w.x.List(dir, cursor, func(e index.Entry) bool {
			entry = e
			return false
		})
		if entry.Node == 0 {
			return
		}
		w.step()
		cursor = entry.Cursor
		_, _ = w.x.Lookup(dir, entry.Name)
		w.x.Samples(false).Number(entry.Node)
		switch {
		case entry.Mode.IsDir():
			w.walk(entry.Node)
		case entry.Mode.IsRegular():
			w.read(entry)
		default:
			_, _ = w.x.Readlink(entry.Node)
		}
	}
}

func (w *walker) read(entry index.Entry) {
	for _, off := range []int64{0, entry.Size / 2, max(entry.Size-8, 0)} {
		_, _ = w.x.Read(entry.Node, make([]byte, 64), off, func(e index.Extent, p []byte, off int64) error {
			_, err := bytes.NewReader(sampleShards[e.Shard%len(sampleShards)]).ReadAt(p, off)
			return err
		})
	}
}
