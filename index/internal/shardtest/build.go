package shardtest

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"shardfs/index/internal/build"
	"shardfs/index/internal/file"
	"shardfs/index/internal/portable"
)

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Config returns settings for an index of the server's shards that has checksums and stays in memory.
func (s *Server) Config() build.Config {
	return build.Config{Set: s.Set(false), Checksums: true, Log: slog.New(slog.DiscardHandler)}
}

// Build returns an index file that is open until the test ends.
func Build(t testing.TB, cfg build.Config) *file.File {
	t.Helper()
	result, err := build.Open(t.Context(), cfg, build.Options{})
	Check(t, err)
	t.Cleanup(result.File.Close)
	return result.File
}

// Export writes a file as a portable index, and returns its path.
func Export(t testing.TB, f *file.File) string {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "shardfs.index"))
	Check(t, err)
	defer out.Close()
	Check(t, f.Export(out))
	return out.Name()
}

// Listings makes a file the portable index of all its shards.
func Listings(t testing.TB, f *file.File) func(int) []portable.Listing {
	t.Helper()
	index, err := portable.New(f)
	Check(t, err)
	return func(i int) []portable.Listing { return []portable.Listing{{Index: index, Name: f.Shards[i].Name}} }
}
