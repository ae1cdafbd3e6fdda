package source_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/source"
)

func TestASubsetOpensTheShardsItNames(t *testing.T) {
	subset := shardtest.Serve([]byte("a"), []byte("b")).Set(false).Subset([]int{1})
	r, err := subset.Open(t.Context(), 0)
	shardtest.Check(t, err)
	got := make([]byte, 1)
	if _, err := r.ReadAt(got, 0); err != nil || string(got) != "b" || subset.Shards[0].Name != "1.tar" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFailureCancelsTheWorkOnOtherShards(t *testing.T) {
	err := source.Set{Shards: make([]source.Shard, 100)}.ForEach(t.Context(), func(ctx context.Context, i int) error {
		if i == 0 {
			return io.ErrClosedPipe
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestTheBaseDirOfANestedShardIsThatOfItsOuterTar(t *testing.T) {
	s := source.Shard{Name: "all/0.tar", Outer: "all.tar", Location: "/data/all.tar/0.tar"}
	if s.BaseDir() != "/data/" || s.FileName() != "all.tar" {
		t.Errorf("got %q and %q", s.BaseDir(), s.FileName())
	}
}
