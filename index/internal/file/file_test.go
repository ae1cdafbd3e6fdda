package file_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"shardfs/index/internal/file"
	"shardfs/index/internal/shardtest"
)

func TestACatalogSurvivesExportAndAHandle(t *testing.T) {
	built := shardtest.Build(t, shardtest.Serve(shardtest.Tar("a.b.jpg", "a.cls=1", "a.cls=2", "x|"), shardtest.Records(2)).Config())
	f, err := file.Open(shardtest.Export(t, built))
	shardtest.Check(t, err)
	defer f.Close()
	shardtest.Check(t, f.Check())
	reopened, err := file.Reopen(f.Handle())
	shardtest.Check(t, err)
	defer reopened.Close()
	for i, want := range built.Shards {
		want.Version = 0
		want.Section.Offset = f.Shards[i].Section.Offset
		if !reflect.DeepEqual(f.Shards[i], want) || !reflect.DeepEqual(reopened.Shards[i], want) {
			t.Errorf("shard %d: got %+v, want %+v", i, f.Shards[i], want)
		}
	}
}

func TestACatalogWithImpossibleNumbersIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*file.Catalog){
		"more members than bytes":   func(c *file.Catalog) { c.Shards[0].Members = 1 << 27 },
		"more samples than members": func(c *file.Catalog) { c.Shards[0].Samples++ },
		"a huge probe":              func(c *file.Catalog) { c.Shards[0].Probes[0].Size = 1 << 40 },
		"an unknown format":         func(c *file.Catalog) { c.Shards[0].Format = 99 },
		"a blob outside the file":   func(c *file.Catalog) { c.Merged.Offset = 1 << 40 },
		"overlapping sections":      func(c *file.Catalog) { c.Shards = slices.Repeat(c.Shards, 50) },
	} {
		h, fd := shardtest.Build(t, shardtest.Serve(shardtest.Tar("a.x")).Config()).Handle()
		f, err := file.Reopen(h, fd)
		shardtest.Check(t, err)
		spoil(&f.Catalog)
		h, _ = f.Handle()
		f.Close()
		if _, err := file.Reopen(h, fd); !strings.Contains(fmt.Sprint(err), "malformed") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWhatEarlierRevisionsLackIsWorkedOut(t *testing.T) {
	for _, version := range []string{"1", "2", "3"} {
		f, err := file.Open("../../../test/testdata/formats/" + version + "/shardfs.index")
		shardtest.Check(t, err)
		members, _ := f.InSamples()
		if members == 0 || members > f.Total.Files || f.StreamedSamples(0) == 0 || f.WidsSamples(0) == 0 {
			t.Errorf("version %s: %d in samples, %d streamed, %d for wids", version, members, f.StreamedSamples(0), f.WidsSamples(0))
		}
		f.Close()
	}
	f, err := file.Open("../../../test/testdata/old-links/shardfs.index")
	shardtest.Check(t, err)
	defer f.Close()
	for i, shard := range f.Shards {
		if got := f.MayHaveWrongLinks(i); got != (shard.Name != "plain.tar") {
			t.Errorf("%s may have wrong links: %v", shard.Name, got)
		}
	}
}
