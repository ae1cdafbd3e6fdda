package kernelpath

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"testing"

	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/view"
)

func config(t *testing.T, files fixture.Files) (Config, *fixture.Log) {
	t.Helper()
	log := new(fixture.Log)
	cfg := dataset.Config{Shards: []string{fixture.Dir(t, files)}, CacheDir: t.TempDir(), Log: log.Logger()}
	src, err := dataset.Resolve(t.Context(), cfg)
	fixture.Check(t, err)
	t.Cleanup(src.Close)
	d, err := dataset.Open(t.Context(), src, dataset.Scope{})
	fixture.Check(t, err)
	t.Cleanup(d.Close)
	tree, err := view.New(view.Config{Index: d.Index, Shards: d.Shards, Splits: d.Splits(), Only: view.Files})
	fixture.Check(t, err)
	return Config{Dataset: d, Tree: tree, Log: cfg.Log}, log
}

// prepareImage returns the path of the image, and what the file there is.
func prepareImage(t *testing.T, cfg Config) (string, os.FileInfo) {
	t.Helper()
	views, err := Prepare(t.Context(), cfg)
	fixture.Check(t, err)
	defer views.Close()
	info, err := views.image.Stat()
	fixture.Check(t, err)
	return views.image.Name(), info
}

func TestAnImageIsReusedUnlessItIsDamaged(t *testing.T) {
	cfg, log := config(t, fixture.Files{"0.tar": fixture.Labelled(0, 10)})
	path, first := prepareImage(t, cfg)
	_, second := prepareImage(t, cfg)
	fixture.Equal(t, os.SameFile(first, second), true)

	image, err := os.ReadFile(path)
	fixture.Check(t, err)
	image[2048] ^= 1
	fixture.Check(t, os.WriteFile(path, image, 0o600))
	prepareImage(t, cfg)
	fixture.Mentions(t, log, "is damaged, and is written again")
}

func TestAShardThatMayNotBeWhatWasIndexedIsRefused(t *testing.T) {
	cfg, _ := config(t, fixture.Files{"0.tar": fixture.Tar("a.x=old")})
	writer, err := os.OpenFile(cfg.Dataset.Shards[0].Location, os.O_WRONLY, 0)
	fixture.Check(t, err)
	_, err = Prepare(t.Context(), cfg)
	fixture.Mentions(t, err, "0.tar is open for writing")

	_, err = writer.Write(fixture.Tar("a.x=new", "b.x"))
	fixture.Check(t, errors.Join(err, writer.Close()))
	_, err = Prepare(t.Context(), cfg)
	fixture.Mentions(t, err, "0.tar has changed since it was indexed")
}

func TestACompressedShardIsRefused(t *testing.T) {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(fixture.Tar("b.x"))
	fixture.Check(t, errors.Join(err, w.Close()))
	cfg, _ := config(t, fixture.Files{"0.tar": fixture.Tar("a.x"), "1.tar.gz": compressed.Bytes()})
	fixture.Mentions(t, CheckShards(cfg.Dataset), "1.tar.gz is compressed")
}
