package verify

import (
	"bytes"
	"testing"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/reindex"
)

func TestEachKindOfDamageIsReported(t *testing.T) {
	middle := fixture.Tar("b.x=payload")
	for want, change := range map[string]fixture.Files{
		"[]":                        {},
		"[checksum:1.tar]":          {"1.tar": bytes.Replace(middle, []byte("payload"), []byte("paylaod"), 1)},
		"[missing:1.tar gap:1.tar]": {"1.tar": nil},
		"[sizes:]":                  {"sizes.json": []byte("junk")},
		"[sizes:0.tar sizes:2.tar]": {"sizes.json": []byte(`{"0.tar": 9, "1.tar": 1}`)},
		"[index:]":                  {"shardfs.index": []byte("junk")},
		"[index:3.tar]":             {"3.tar": fixture.Tar("d.x")},
		"[unfinished:]":             {"shardfs.unfinished": {}},
	} {
		dir := fixture.Dir(t, fixture.Files{"0.tar": fixture.Tar("a.x"), "1.tar": middle, "2.tar": fixture.Tar("c.x")})
		cfg := dataset.Config{Shards: []string{dir}, Log: new(fixture.Log).Logger()}
		_, err := reindex.Run(t.Context(), cfg, "")
		fixture.Check(t, err)
		fixture.Write(t, dir, change)
		report, err := Run(t.Context(), cfg)
		fixture.Check(t, err)
		var got []string
		for _, p := range report.Problems {
			got = append(got, p.Kind+":"+p.Shard)
		}
		fixture.Equal(t, got, want)
	}
}

func TestAnOuterTarWithoutAnEndMarkerIsAProblem(t *testing.T) {
	outer := fixture.Tar("0.tar=" + string(fixture.Tar("a.x")))
	dir := fixture.Dir(t, fixture.Files{"x.tar": outer[:len(outer)-1024]})
	report, err := Run(t.Context(), dataset.Config{Shards: []string{dir}, Nested: true, Log: new(fixture.Log).Logger()})
	fixture.Check(t, err)
	fixture.Mentions(t, report.Problems, "no-end-marker x.tar")
	fixture.Equal(t, report.Samples, 1)
}
