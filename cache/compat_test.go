package cache_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"shardfs/cache"
)

// These tests go through the deprecated Cache, and so cover it together with what it wraps.

func open(t *testing.T, locations []cache.Location, cfg cache.Config) *cache.Cache {
	t.Helper()
	storage := cache.NewStorage(cache.Access{}, nil)
	t.Cleanup(storage.Close)
	c, err := cache.Open(t.Context(), storage, locations, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAMissingFileGivesErrors(t *testing.T) {
	for _, path := range []cache.ReadPath{cache.Direct, cache.Blocks} {
		c := open(t, []cache.Location{cache.Local(t.TempDir() + "/gone.tar")}, cache.Config{Path: path, Missing: func(int, error) {}})
		_, scanErr := c.Scan(t.Context(), 0)
		_, skimErr := c.Skim(t.Context(), 0)
		if !errors.Is(scanErr, fs.ErrNotExist) || !errors.Is(skimErr, fs.ErrNotExist) {
			t.Errorf("%s: got %v and %v", path, scanErr, skimErr)
		}
		c.Preload()
		if c.Read(cache.Request{}, make([]byte, 1)) == nil || c.ReadCached(0, make([]byte, 1), 0) == nil {
			t.Errorf("%s: a byte of it was read", path)
		}
		if err := c.Read(cache.Request{}, nil); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: an empty read gave %v", path, err)
		}
		if !c.Seeks(0) || c.Pins()[0].There {
			t.Errorf("%s: Seeks is %v, and its pin %+v", path, c.Seeks(0), c.Pins()[0])
		}
	}
}

func TestACacheOfNoFilesWorks(t *testing.T) {
	for _, path := range []cache.ReadPath{cache.Direct, cache.Blocks} {
		c := open(t, nil, cache.Config{Path: path})
		if err := c.Arrange(nil); err != nil {
			t.Fatal(err)
		}
		c.Preload()
		if stats := c.Stats(); stats.FillGoal != 0 {
			t.Errorf("%s: %+v", path, stats)
		}
	}
}

func TestPartsOfAnySizeReadAsOneFile(t *testing.T) {
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 0))
		dir := t.TempDir()
		var whole []byte
		var parts []cache.Location
		for i := range 1 + rng.IntN(8) {
			data := make([]byte, []int{0, 1, 4096, 700_001, 3 << 20}[rng.IntN(5)]+i%2)
			_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(i)}).Read(data)
			path := filepath.Join(dir, fmt.Sprint(i))
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
			whole = append(whole, data...)
			parts = append(parts, cache.Local(path))
		}
		cfg := cache.Config{Path: []cache.ReadPath{cache.Direct, cache.Blocks}[seed%2], Parts: map[int][]cache.Location{0: parts}}
		locations := []cache.Location{cache.Local(dir + "/whole")}
		cfg.Pins = open(t, locations, cfg).Pins()
		c := open(t, locations, cfg)

		scanner, err := c.Scan(t.Context(), 0)
		if err != nil {
			t.Fatal(err)
		}
		scanned, err := io.ReadAll(io.NewSectionReader(scanner, 0, c.Size(0)+1))
		if err = errors.Join(err, scanner.Close()); err != nil || !bytes.Equal(scanned, whole) {
			t.Fatalf("seed %d: a scan gave %d of %d bytes and %v", seed, len(scanned), len(whole), err)
		}
		for off := 0; off < len(whole); {
			p := make([]byte, min(1+rng.IntN(200_000), len(whole)-off))
			err := c.Read(cache.Request{Offset: int64(off), Member: cache.Span{End: int64(len(whole))}}, p)
			if err != nil || !bytes.Equal(p, whole[off:off+len(p)]) {
				t.Fatalf("seed %d: %d bytes at %d are wrong: %v", seed, len(p), off, err)
			}
			off += len(p)
		}
	}
}
