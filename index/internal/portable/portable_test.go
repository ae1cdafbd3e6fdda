package portable_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"shardfs/index/internal/portable"
	"shardfs/index/internal/shardtest"
)

func TestAnIndexTellsItsShardFromOneWithTheSameHeaders(t *testing.T) {
	data := shardtest.Tar("a.x=1")
	index := shardtest.Listings(t, shardtest.Build(t, shardtest.Serve(data).Config()))(0)[0].Index
	if !index.Describes("0.tar", bytes.NewReader(data)) {
		t.Error("it does not know its own shard")
	}
	for _, other := range [][]byte{shardtest.Tar("a.x=2"), data[:100]} {
		if index.Describes("0.tar", bytes.NewReader(other)) {
			t.Errorf("it takes %d other bytes for its shard", len(other))
		}
	}
}

func TestNestedShardsAreFoundByTheirOuterTar(t *testing.T) {
	cfg := shardtest.Serve(shardtest.Tar("a.x"), shardtest.Tar("b.x")).Config()
	for i := range cfg.Shards {
		cfg.Shards[i].Outer = "all.tar"
		cfg.Shards[i].Offset = int64(512 + 4096*i)
	}
	index, err := portable.New(shardtest.Build(t, cfg))
	shardtest.Check(t, err)
	first, _ := index.FirstIn("all.tar")
	second, _ := index.Find("all.tar", 4608)
	if got := fmt.Sprint(index.Names(), index.Nested("all.tar"), first, second); got != "[all.tar] [0.tar 1.tar] 0 1" {
		t.Errorf("got %s", got)
	}
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	err := portable.Write(filepath.Join(dir, "shardfs.index"), func(io.WriterAt) error { return io.ErrClosedPipe })
	if left, _ := os.ReadDir(dir); !errors.Is(err, io.ErrClosedPipe) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}
