package index_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"shardfs/index"
	"shardfs/index/internal/shardtest"
)

func keyList(keys ...string) *index.KeyList {
	return &index.KeyList{Name: "the list", Readings: []iter.Seq[string]{slices.Values(keys)}}
}

type memoryShard struct{ io.ReaderAt }

func (memoryShard) Close() error { return nil }

func configOf(t *testing.T, shards ...[]byte) index.Config {
	cfg := index.Config{CacheDir: t.TempDir(), Checksums: true}
	cfg.Open = func(_ context.Context, i int) (index.Reader, error) {
		return memoryShard{bytes.NewReader(shards[i])}, nil
	}
	for i, data := range shards {
		cfg.Shards = append(cfg.Shards, index.Shard{Name: fmt.Sprint(i, ".tar"), Stem: fmt.Sprint(i), Location: fmt.Sprint(i), Size: int64(len(data))})
	}
	return cfg
}

// contents returns the members of each sample, by the sample's path below by-shard/.
func contents(t *testing.T, x *index.Index, shards [][]byte) map[string]string {
	read := func(e index.Extent, p []byte, off int64) error {
		copy(p, shards[e.Shard][off:])
		return nil
	}
	found := map[string]string{}
	all := func(yield func(int64, int64) bool) { yield(0, x.Samples(false).Len()) }
	shardtest.Check(t, x.Samples(false).Visit(all, index.WithPath|index.WithMembers, func(s *index.Sample) {
		for _, m := range s.Members {
			data := make([]byte, m.Size)
			_, err := x.Read(m.Node, data, 0, read)
			shardtest.Check(t, err)
			found[fmt.Sprintf("%d/%s", s.Shard, s.Path)] += m.Name + "=" + string(data) + " "
		}
	}))
	return found
}

func TestARandomSubsetHasItsSamplesWholeAlsoAfterARepair(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 0))
		large := "large.bin=" + strings.Repeat("x", 200_000)
		shards := [][]byte{
			shardtest.Tar(append(shardtest.RandomMembers(rng, 30), "other"+large, large, "sparse.bin%")...),
			shardtest.Tar(shardtest.RandomMembers(rng, 30)...), shardtest.Records(5),
		}
		cfg := configOf(t, shards...)
		cfg.ForExtraction = true
		whole, err := index.Open(t.Context(), cfg)
		shardtest.Check(t, err)
		want := contents(t, whole, shards)
		var dropped, kept []string
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if rng.IntN(2) == 0 {
				dropped = append(dropped, key)
				delete(want, key)
			} else {
				kept = append(kept, key)
			}
		}
		for _, lists := range [][2]*index.KeyList{{keyList(kept...), nil}, {nil, keyList(dropped...)}} {
			subset, err := whole.Subset(t.Context(), lists[0], lists[1])
			if err != nil && strings.Contains(err.Error(), "ambiguous") {
				continue // the key of one sample is the path of another's member
			}
			shardtest.Check(t, err)
			handle, fd := subset.Handle()
			again, err := index.Reopen(cfg, handle, fd)
			shardtest.Check(t, err)
			damage(t, handle.Path)
			for _, x := range []*index.Index{subset, again} {
				if got := contents(t, x, shards); fmt.Sprint(got) != fmt.Sprint(want) {
					t.Fatalf("seed %d:\n got %.2000s\nwant %.2000s", seed, fmt.Sprint(got), fmt.Sprint(want))
				}
				x.Close()
			}
		}
		whole.Close()
	}
}

func damage(t *testing.T, path string) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	shardtest.Check(t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte("damage"), 20)
	shardtest.Check(t, err)
}

func TestASubsetKeepsTheClassesOfTheWhole(t *testing.T) {
	cfg := configOf(t, shardtest.Tar("d/cat/tabby/1.jpg", "d/cat/manx/2.jpg", "d/dog/3.jpg"))
	cfg.Labels.Source = "dir"
	whole, err := index.Open(t.Context(), cfg)
	shardtest.Check(t, err)
	defer whole.Close()
	subset, err := whole.Subset(t.Context(), keyList("1", "2.jpg"), nil)
	shardtest.Check(t, err)
	defer subset.Close()
	if classes, _ := subset.Classes(); fmt.Sprint(classes) != "[{cat 2}]" {
		t.Errorf("the classes are %v", classes)
	}
}

func TestOnlyKeysThatFitNoSampleAreReported(t *testing.T) {
	var log bytes.Buffer
	cfg := configOf(t, shardtest.Tar("cat/1.jpg", "cat/2.jpg"))
	cfg.Log = slog.New(slog.NewTextHandler(&log, nil))
	whole, err := index.Open(t.Context(), cfg)
	shardtest.Check(t, err)
	defer whole.Close()
	subset, err := whole.Subset(t.Context(), keyList("1.jpg", "cat/1", "0/cat/1.jpg", "gone", "gone"), nil)
	shardtest.Check(t, err)
	defer subset.Close()
	if samples := subset.Total().Samples; samples != 1 {
		t.Errorf("the subset has %d samples", samples)
	}
	if want := `1 of its 4 distinct keys fit no sample (first: \"gone\")`; !strings.Contains(log.String(), want) {
		t.Errorf("the log lacks %s:\n%s", want, &log)
	}
}
