package test

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

const fashionMNIST = "/usr/share/datasets/fashion-mnist"

func TestFashionMNISTGoesThroughAStockDataLoader(t *testing.T) {
	python := needPython(t, "torchvision", "webdataset")
	if _, err := os.Stat(fashionMNIST); err != nil {
		lacks(t, "Debian's dataset-fashion-mnist")
	}
	dir := t.TempDir()
	succeed(t, python, tools.Script("fashion_mnist.py"), fashionMNIST, dir)
	epochs := func(t *testing.T, args ...string) string {
		return succeed(t, python, append([]string{tools.Script("image_folder.py")}, args...)...).stdout
	}
	mountSplit := func(t *testing.T, mode mode, split string) string {
		m := mode.mount(t, dir+split+"/shards")
		var counts map[string]int
		check(t, json.Unmarshal(readFile(t, dir+split+"/counts.json"), &counts))
		if got := m.sizes(); !maps.Equal(got, counts) || m.warnings != "" {
			t.Errorf("sizes.json: got %v, want %v; %s", got, counts, m.warnings)
		}
		return m.path("files")
	}

	t.Run("training set", func(t *testing.T) {
		want := epochs(t, dir+"/train/loose", "fork", "fresh", "1")
		mentions(t, want, "10 60000 ")
		equal(t, "the epoch", epochs(t, mountSplit(t, nil, "/train"), "fork", "fresh", "1"), want)
	})

	want := epochs(t, dir+"/t10k/loose", "fork", "fresh", "1")
	mentions(t, want, "10 10000 ")
	eachMode(t, func(t *testing.T, mode mode) {
		for _, start := range []string{"fork", "spawn"} {
			for _, workers := range []string{"fresh", "persistent"} {
				equal(t, start+", "+workers, epochs(t, mountSplit(t, mode, "/t10k"), start, workers, "2"), strings.Repeat(want, 2))
			}
		}
	})
}
