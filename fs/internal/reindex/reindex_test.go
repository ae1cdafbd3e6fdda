package reindex

import (
	"testing"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/fixture"
)

func TestAnIndexForgetsAShardOnlyOnPurpose(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"0.tar": fixture.Labelled(0, 2), "1.tar": fixture.Labelled(2, 2)})
	var log fixture.Log
	run := func(shards, output string) (Report, error) {
		return Run(t.Context(), dataset.Config{Shards: []string{shards}, Log: log.Logger()}, output)
	}
	report, err := run(dir, "")
	fixture.Equal(t, []any{report, err}, []any{Report{dir + "/shardfs.index", 2, 4, 8}, nil})

	_, err = run(dir+"/0.tar", "")
	fixture.Mentions(t, err, "also describes 1.tar")
	_, err = run(dir, dir+"/1.tar")
	fixture.Mentions(t, err, "it exists and is not an index")
	_, err = run(dir, dir+"/none/x.index")
	fixture.Mentions(t, err, "cannot write")

	fixture.Write(t, dir, fixture.Files{"1.tar": nil})
	report, err = run(dir, dir)
	fixture.Equal(t, []any{report.Shards, err}, "[1 <nil>]")
	fixture.Mentions(t, &log, "listed 1 shards that are gone")
}
