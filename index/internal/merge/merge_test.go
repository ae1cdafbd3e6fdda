package merge_test

import (
	"strings"
	"testing"

	"shardfs/index/internal/merge"
	"shardfs/index/internal/section"
	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/warning"
)

func TestRepeatsBetweenShardsAreMarkedByWholeSamples(t *testing.T) {
	f := shardtest.Build(t, shardtest.Serve(
		shardtest.Tar("a.x", "b.x", "b~1.x", "README", "d"),
		shardtest.Tar("a.y", "a.z", "b.x", "README", "d/e"),
	).Config())
	tables := merge.Open(f)
	for shard, want := range []string{"a.x b.x b~1.x README d~2", "a~1.y a~1.z b~1~2.x README~1 e"} {
		var got []string
		s := f.Section(shard)
		for number, row := range s.Members() {
			got = append(got, s.MarkedName(row, tables.Mark(shard, number)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("shard %d: got %q", shard, got)
		}
	}
	if f.Warnings[warning.KeyRepeats].Count != 2 || f.Warnings[warning.FileRepeats].Count != 1 {
		t.Errorf("got %v", f.Warnings)
	}
}

func TestDirectoriesWithOnePathAreChained(t *testing.T) {
	f := shardtest.Build(t, shardtest.Serve(shardtest.Tar("d/a"), shardtest.Tar("e/a"), shardtest.Tar("d/b")).Config())
	tables := merge.Open(f)
	first, last := section.DirRef(1).In(0), section.DirRef(1).In(2)
	if tables.Chain(0, 1) != (merge.DirChain{First: first, Next: last}) || tables.Chain(2, 1) != (merge.DirChain{First: first}) {
		t.Errorf("got %v and %v", tables.Chain(0, 1), tables.Chain(2, 1))
	}
}
