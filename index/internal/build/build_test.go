package build_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shardfs/index/internal/build"
	"shardfs/index/internal/file"
	"shardfs/index/internal/labels"
	"shardfs/index/internal/names"
	"shardfs/index/internal/portable"
	"shardfs/index/internal/section"
	"shardfs/index/internal/shardtest"
)

func open(t *testing.T, cfg build.Config, opts build.Options) (result build.Result, log string) {
	t.Helper()
	var out bytes.Buffer
	cfg.Log = slog.New(slog.NewTextHandler(&out, nil))
	result, err := build.Open(t.Context(), cfg, opts)
	shardtest.Check(t, err)
	if !result.IsPortable {
		t.Cleanup(result.File.Close)
	}
	return result, out.String()
}

func TestAFailedBuildOfRemoteShardsIsResumed(t *testing.T) {
	server := shardtest.Serve(shardtest.Tar("a.x"), shardtest.Tar("b.x"))
	cfg := server.Config()
	cfg.Set = server.Set(true)
	cfg.CacheDir = t.TempDir()
	cfg.Labels.Settings = labels.Settings{Source: "map:m", Map: func() (map[string]string, error) { return nil, io.ErrClosedPipe }}
	if _, err := build.Open(t.Context(), cfg, build.Options{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Fatalf("got %v", err)
	}
	cfg.Labels.Settings = labels.Settings{}
	result, _ := open(t, cfg, build.Options{})
	partials, _ := filepath.Glob(filepath.Join(cfg.CacheDir, "*.part"))
	if server.Opens != 2 || result.File.Total.Files != 2 || partials != nil {
		t.Errorf("%d opens, %d files, and %v left", server.Opens, result.File.Total.Files, partials)
	}
}

func TestDamagedShardsAreSkippedButUnreadableOnesAreNot(t *testing.T) {
	server := shardtest.Serve([]byte("junk"), shardtest.Tar("a.x"), shardtest.Tar("b.x", "c.x"))
	var skipped []int
	opts := build.Options{
		Skip: func(i int, _ error) { skipped = append(skipped, i) },
		Judge: func(_ int, found file.Summary) error {
			if found.Files > 1 {
				return errors.New("too many")
			}
			return nil
		},
	}
	result, _ := open(t, server.Config(), opts)
	if !slices.Equal(skipped, []int{0, 2}) || !slices.Equal(result.Kept, []int{1}) {
		t.Errorf("skipped %v and kept %v", skipped, result.Kept)
	}
	server.Fail = map[int]error{0: io.ErrClosedPipe}
	if _, err := build.Open(t.Context(), server.Config(), opts); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestAScanForOtherKeysKeepsThePortableChecksums(t *testing.T) {
	server := shardtest.Serve(shardtest.Tar("a.b.x="+strings.Repeat("x", 2*section.ChecksumSpan), "l.x->a.b.x"))
	indexed := shardtest.Build(t, server.Config())
	opts := build.Options{Listings: shardtest.Listings(t, indexed)}
	server.Data[0] = shardtest.Flip(server.Data[0], 512)
	cfg := server.Config()
	cfg.Checksums = false
	if result, log := open(t, cfg, opts); !result.IsPortable || result.Borrowed != 1 || log != "" {
		t.Errorf("with the same keys: %+v, %q", result, log)
	}
	cfg.KeyDot = names.LastDot
	result, log := open(t, cfg, opts)
	was, now := indexed.Section(0), result.File.Section(0)
	if now.Chunk(now.Member(0), 0) != was.Chunk(was.Member(0), 0) || !strings.Contains(log, "has other keys or labels") {
		t.Errorf("the changed byte has a new checksum, or the log lacks a warning: %q", log)
	}
}

func TestAReplacedIndexShowsShardsThatWereChangedOrCut(t *testing.T) {
	server := shardtest.Serve(shardtest.Tar("a.x", "b.x"))
	listings := shardtest.Listings(t, shardtest.Build(t, server.Config()))(0)
	listings[0].Replaced = true
	opts := build.Options{Listings: func(int) []portable.Listing { return listings }}
	server.Data[0] = shardtest.Flip(server.Data[0], 512)
	if _, log := open(t, server.Config(), opts); !strings.Contains(log, "but other data") {
		t.Errorf("the log has %q", log)
	}
	server.Data[0] = server.Data[0][:1024]
	if _, err := build.Open(t.Context(), server.Config(), opts); !strings.Contains(fmt.Sprint(err), "it is cut short") {
		t.Errorf("got %v", err)
	}
}

func TestARepairScansOnlyDamagedSectionsAndRefusesChangedShards(t *testing.T) {
	server := shardtest.Serve(shardtest.Tar("a.x"), shardtest.Tar("b.x"))
	damaged := shardtest.Build(t, server.Config())
	damaged.Shards[1].Section.ID++
	server.Opens = 0
	repaired, err := build.Repair(t.Context(), server.Config(), damaged)
	shardtest.Check(t, err)
	defer repaired.Close()
	if server.Opens != 1 || repaired.Check() != nil {
		t.Errorf("%d opens, and %v", server.Opens, repaired.Check())
	}
	server.Data[1] = shardtest.Tar("c.x")
	if _, err := build.Repair(t.Context(), server.Config(), damaged); !strings.Contains(fmt.Sprint(err), "no longer holds") {
		t.Errorf("got %v", err)
	}
}
