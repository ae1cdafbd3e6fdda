package dataset

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/fixture"
	"shardfs/index"
)

// open returns the dataset, or nil, and all that was logged or returned as an error.
func open(t *testing.T, cfg Config, shards ...string) (*Dataset, *fixture.Log) {
	log := &fixture.Log{}
	cfg.Shards, cfg.Log = shards, log.Logger()
	src, err := Resolve(t.Context(), cfg)
	var d *Dataset
	if err == nil {
		t.Cleanup(src.Close)
		d, err = Open(t.Context(), src, Scope{})
	}
	if err != nil {
		cfg.Log.Error(err.Error())
		return nil, log
	}
	t.Cleanup(d.Close)
	d.WarnOfOddities()
	return d, log
}

func names(t *testing.T, d *Dataset, log *fixture.Log) (names []string) {
	t.Helper()
	if d == nil {
		t.Fatal(log)
	}
	for _, s := range d.Shards {
		names = append(names, s.Name)
	}
	return names
}

func content(t *testing.T, d *Dataset, name string) string {
	reader, err := d.NewReader()
	fixture.Check(t, err)
	defer reader.Close()
	a, err := d.Index.Lookup(index.FilesRoot(), name)
	fixture.Check(t, err)
	p := make([]byte, a.Size)
	_, err = d.Index.Read(a.Node, p, 0, func(e index.Extent, p []byte, off int64) error {
		return reader.Read(t.Context(), cache.Request{Shard: e.Shard, Offset: off, Member: cache.Span{Start: e.Start, End: e.End}},
			p)
	})
	fixture.Check(t, err)
	return string(p)
}

// writeIndex puts the steps together as the command index does.
func writeIndex(t *testing.T, cfg Config, dir, path string) {
	cfg.Shards, cfg.Log = []string{dir}, new(fixture.Log).Logger()
	src, err := Resolve(t.Context(), cfg)
	fixture.Check(t, err)
	defer src.Close()
	policy := DefaultPolicy(cfg)
	files, err := OpenFiles(t.Context(), src, policy.Skips)
	fixture.Check(t, err)
	indexes, err := FindIndexesToReplace(src)
	fixture.Check(t, err)
	list, err := ListShards(t.Context(), files, indexes, policy)
	fixture.Check(t, err)
	scan := files.IndexConfig(list, indexes)
	scan.Checksums = true
	d, err := Index(t.Context(), files, list, scan, nil, policy.Skips)
	fixture.Check(t, err)
	defer d.Close()
	fixture.Check(t, d.Index.Export(path))
}

var a, b = fixture.Tar("a.x=first"), fixture.Tar("b.x=second")

func TestProblemsStopADatasetOrAreSkipped(t *testing.T) {
	for want, files := range map[string]fixture.Files{
		"sizes.json lists it": {"0.tar": a, "sizes.json": []byte(`{"0.tar": 1, "1.tar": 1}`)},
		"1.tar":               {"0.tar": a, "1.tar": bytes.Repeat([]byte("junk"), 1000)},
		"it is cut short":     {"0.tar": a, "1.tar": b[:1024], "sizes.json": []byte(`{"1.tar": 2}`)},
	} {
		dir := fixture.Dir(t, files)
		d, log := open(t, Config{}, dir)
		fixture.Equal(t, d == nil, true)
		fixture.Mentions(t, log, want)

		d, log = open(t, Config{SkipDamaged: true}, dir)
		fixture.Equal(t, []any{names(t, d, log), d.Skipped}, "[[0.tar] [1.tar]]")
		fixture.Mentions(t, log, "skipping", want)
	}
	_, log := open(t, Config{SkipDamaged: true}, filepath.Join(t.TempDir(), "0.tar"))
	fixture.Mentions(t, log, "all are missing")
}

func TestOdditiesGetAWarning(t *testing.T) {
	for want, files := range map[string]fixture.Files{
		"has 5 samples, but it has 1": {"0.tar": a, "sizes.json": []byte(`{"/old/0.tar": "5"}`)},
		"sizes.json is ignored":       {"0.tar": a, "sizes.json": []byte(`[]`)},
		"shardfs.index is ignored":    {"0.tar": a, "shardfs.index": []byte("junk")},
		"numbering has a gap":         {"0.tar": a, "3.tar": b},
	} {
		d, log := open(t, Config{}, fixture.Dir(t, files))
		names(t, d, log)
		fixture.Mentions(t, log, want)
	}
}

func TestAPortableIndexIsFoundBesideAboveOrByName(t *testing.T) {
	for _, place := range []string{"set/train/shardfs.index", "set/shardfs.index", "elsewhere/kept.index"} {
		top := fixture.Dir(t, fixture.Files{"set/train/0.tar": a, "set/train/1.tar": b, "set/val/0.tar": a, "elsewhere/none": nil})
		path := filepath.Join(top, place)
		var cfg Config
		described := filepath.Dir(path)
		if strings.HasPrefix(place, "elsewhere") {
			cfg.Indexes = []string{path}
			described = top + "/set"
		}
		writeIndex(t, Config{}, described, path)
		d, log := open(t, cfg, top+"/set/train")
		fixture.Equal(t, []any{names(t, d, log), d.Index.Borrowed(), log}, "[[0.tar 1.tar] 2 ]")
	}
}

func TestNestedShardsAreNamedAfterTheirTarsAndMissedWhenGone(t *testing.T) {
	outer := fixture.Tar("0.tar="+string(a), "1.tar="+string(b), "README")
	dir := fixture.Dir(t, fixture.Files{"x.tar": outer, "y.tar": outer})
	d, log := open(t, Config{Nested: true}, dir)
	fixture.Equal(t, names(t, d, log), "[x/0.tar x/1.tar y/0.tar y/1.tar]")
	fixture.Mentions(t, log, "README")

	writeIndex(t, Config{Nested: true}, dir, dir+"/shardfs.index")
	fixture.Write(t, dir, fixture.Files{"y.tar": fixture.Tar("0.tar=" + string(a))})
	_, log = open(t, Config{Nested: true}, dir)
	fixture.Mentions(t, log, "is missing from its tar")
}

func TestSidecarsStandInForAWebServersListing(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"0.tar": a, "1.tar": b})
	files := http.FileServer(http.Dir(dir))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Token") != "secret":
			w.WriteHeader(http.StatusForbidden)
		case strings.HasPrefix(r.URL.Path, "/broken/"):
			w.WriteHeader(http.StatusBadRequest)
		default:
			files.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	cfg := Config{Headers: []string{"X-Token: secret"}, Env: map[string]string{}}
	openURL := func(path string) (*Dataset, *fixture.Log) { return open(t, cfg, server.URL+path) }
	_, log := openURL("/")
	fixture.Mentions(t, log, "a web server lists no files")
	_, log = openURL("/broken/")
	fixture.Mentions(t, log, "400")

	fixture.Write(t, dir, fixture.Files{"sizes.json": []byte(`{"1.tar": 1}`)})
	d, log := openURL("/")
	fixture.Equal(t, []any{names(t, d, log), content(t, d, "b.x")}, "[[1.tar] second]")

	writeIndex(t, Config{}, dir, dir+"/shardfs.index")
	d, log = openURL("/")
	fixture.Equal(t, []any{names(t, d, log), d.Index.Borrowed()}, "[[0.tar 1.tar] 2]")
}

func TestAServerThatFailsAboveTheShardsDoesNotHoldUpTheMount(t *testing.T) {
	defer func(usual time.Duration) { patienceAbove = usual }(patienceAbove)
	patienceAbove = 50 * time.Millisecond
	files := http.StripPrefix("/data", http.FileServer(http.Dir(fixture.Dir(t, fixture.Files{"0.tar": a}))))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/data/") {
			files.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	d, log := open(t, Config{Timeout: time.Hour, Env: map[string]string{}}, server.URL+"/data/0.tar")
	fixture.Equal(t, names(t, d, log), "[0.tar]")
	fixture.Mentions(t, log, "shardfs.index is ignored: the server did not deliver it")
}

func TestACheckpointOpensTheSameDatasetWithoutItsInputs(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"0.tar": a, "1.tar": {}, "2.tar": b, "labels": []byte("a,cat\nb,dog")})
	d, log := open(t, Config{SkipDamaged: true, Label: "map:" + dir + "/labels"}, dir)
	want := names(t, d, log)
	checkpoint, indexFile := d.Checkpoint()
	var stored bytes.Buffer
	var loaded Checkpoint
	fixture.Check(t, gob.NewEncoder(&stored).Encode(checkpoint))
	fixture.Check(t, gob.NewDecoder(&stored).Decode(&loaded))
	fixture.Write(t, dir, fixture.Files{"labels": nil, "3.tar": a})

	again, err := Restore(t.Context(), d.Source.Config, loaded, indexFile)
	fixture.Check(t, err)
	defer again.Source.Close()
	defer again.Close()
	fixture.Equal(t, []any{names(t, again, log), again.Skipped, content(t, again, "b.x")}, []any{want, "[1.tar]", "second"})
	fixture.Equal(t, again.Index.LabelDigest(), d.Index.LabelDigest())
}

func TestWhenClassesAreShown(t *testing.T) {
	all := fixture.Files{"0.tar": fixture.Labelled(0, 4)}
	some := fixture.Files{"0.tar": fixture.Labelled(0, 4), "1.tar": fixture.Tar("z.jpg")}
	none := fixture.Files{"0.tar": a}
	splits := fixture.Files{"train-0.tar": fixture.Labelled(0, 4), "val-0.tar": fixture.Labelled(4, 4)}
	for _, c := range []struct {
		files fixture.Files
		label string
		need  ClassNeed
		drop  bool
		want  []string
	}{
		{all, "", ClassesIfAny, false, []string{"true <nil>"}},
		{all, "", ClassesUnused, false, []string{"false <nil>"}},
		{none, "", ClassesIfAny, false, []string{"false <nil>"}},
		{none, "", ClassesRequired, false, []string{"false no sample has a label"}},
		{none, "cls", ClassesUnused, false, []string{"choose another source"}},
		{some, "", ClassesIfAny, false, []string{"false <nil>", "1 of 5 samples have no label"}},
		{some, "cls", ClassesIfAny, false, []string{"label them"}},
		{some, "cls", ClassesIfAny, true, []string{"true <nil>", "are left out of classes/"}},
		{splits, "", ClassesIfAny, false, []string{"false <nil>", "train-*.tar' for train"}},
	} {
		d, log := open(t, Config{Label: c.label}, fixture.Dir(t, c.files))
		shown, err := d.ChooseClassViews(c.need, c.drop)
		fixture.Equal(t, shown.Splits, c.files["val-0.tar"] != nil)
		fixture.Mentions(t, fmt.Sprint(shown.Classes, err, log), c.want...)
	}
}
