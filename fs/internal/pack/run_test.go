package pack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"shardfs/fs/internal/fixture"
	"shardfs/index"
)

func classTree() fixture.Files {
	files := fixture.Files{".hidden": {}, "empty/none": nil}
	for i := range 12 {
		files[fmt.Sprintf("%s/%d.jpg", []string{"cat", "dog"}[i%2], i)] = make([]byte, i*1000)
	}
	return files
}

func newConfig(t *testing.T, files fixture.Files) (Config, *fixture.Log) {
	log := &fixture.Log{}
	cfg := Config{
		Source: fixture.Dir(t, files), OutDir: t.TempDir(), Name: "shard", MaxCount: 4, MaxSize: 1 << 20, Log: log.Logger(),
	}
	return cfg, log
}

func run(t *testing.T, cfg Config) Report {
	t.Helper()
	r, err := Run(t.Context(), cfg)
	fixture.Check(t, err)
	portable, err := index.OpenPortable(cfg.OutDir + "/shardfs.index")
	fixture.Check(t, err)
	defer portable.Close()
	fixture.Equal(t, []any{len(portable.Names()), portable.Check()}, []any{r.Shards, nil})
	return r
}

func TestPackingTwiceKeepsEveryShard(t *testing.T) {
	for _, compress := range []string{"", "gzip", "zstd"} {
		cfg, log := newConfig(t, classTree())
		cfg.Compress, cfg.Label, cfg.Shuffle = compress, "dir", true
		r := run(t, cfg)
		fixture.Equal(t, []any{r.Shards, r.Samples, r.Files, r.Classes, r.Hidden, r.Kept}, "[3 12 24 3 1 0]")
		fixture.Mentions(t, log, "1 class has no samples")
		fixture.Equal(t, run(t, cfg).Kept, 3)
	}
}

func TestAStoppedRunIsFinishedByTheNext(t *testing.T) {
	cfg, _ := newConfig(t, classTree())
	ctx, cancel := context.WithCancel(t.Context())
	stopping := cfg
	stopping.Progress = func(done, total int64) {
		if done == total {
			cancel()
		}
	}
	_, err := Run(ctx, stopping)
	fixture.Equal(t, errors.Is(err, context.Canceled), true)
	fixture.Equal(t, run(t, cfg).Kept, 2)
	left, _ := filepath.Glob(cfg.OutDir + "/*")
	fixture.Equal(t, len(left), 5)
}

func TestAnotherDatasetIsReplacedOnlyWithForce(t *testing.T) {
	cfg, _ := newConfig(t, classTree())
	run(t, cfg)
	cfg.MaxCount = 6
	_, err := Run(t.Context(), cfg)
	fixture.Mentions(t, err, "holds another dataset")
	cfg.Force = true
	fixture.Equal(t, run(t, cfg).Shards, 2)
	fixture.Write(t, cfg.OutDir, fixture.Files{"backup.tar": {}})
	_, err = Run(t.Context(), cfg)
	fixture.Mentions(t, err, "backup.tar would be mounted along")
}

func TestAFileThatChangesWhileItIsPackedIsNamed(t *testing.T) {
	cfg, _ := newConfig(t, classTree())
	cfg.Progress = func(_, _ int64) { _ = os.WriteFile(cfg.Source+"/dog/9.jpg", nil, 0o666) }
	_, err := Run(t.Context(), cfg)
	fixture.Mentions(t, err, "9.jpg changed while it was being packed")
}

func TestDotsThatWouldMergeSamplesNeedAChoice(t *testing.T) {
	list := []byte("path\na.v1.jpg\na.v2.jpg\na.v2.jpg\n")
	cfg, log := newConfig(t, fixture.Files{"a.v1.jpg": {}, "a.v2.jpg": {}, "list": list})
	cfg.Source = "@" + cfg.Source + "/list"
	_, err := Run(t.Context(), cfg)
	fixture.Mentions(t, err, "would hold several files of one type")
	cfg.KeyDot = "last"
	r := run(t, cfg)
	fixture.Equal(t, []any{r.Samples, r.Renamed}, "[2 2]")
	fixture.Mentions(t, log, "taken for a heading", "repeats an earlier one", "a_v1.jpg")
}
