package test

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

const fashionMNIST = "/usr/share/datasets/fashion-mnist"

var fashionSplit = flag.String("fashion", "t10k", "the split of Fashion-MNIST to use: t10k or train")

func TestFashionMNISTGoesThroughAStockDataLoader(t *testing.T) {
	python := needPython(t, "torchvision", "webdataset")
	if _, err := os.Stat(fashionMNIST); err != nil {
		lacks(t, "Debian's dataset-fashion-mnist")
	}
	dir := t.TempDir()
	succeed(t, python, tools.Script("fashion_mnist.py"), fashionMNIST, *fashionSplit, dir)
	var counts map[string]int
	check(t, json.Unmarshal(readFile(t, dir+"/counts.json"), &counts))
	epochs := func(args ...string) string {
		return succeed(t, python, append([]string{tools.Script("image_folder.py")}, args...)...).stdout
	}
	want := epochs(dir+"/loose", "fork", "fresh", "1")
	mentions(t, want, map[string]string{"t10k": "10 10000 ", "train": "10 60000 "}[*fashionSplit])

	// A spawned worker takes seconds to import PyTorch, so the loaders share out the modes.
	for _, loader := range []struct {
		start, workers string
		mode           mode
	}{{"fork", "fresh", directMode}, {"fork", "persistent", baselineMode}, {"spawn", "fresh", directMode}, {"spawn", "persistent", blocksMode}} {
		m := loader.mode.mount(t, dir+"/shards")
		if got := m.sizes(); !maps.Equal(got, counts) || m.warnings != "" {
			t.Errorf("sizes.json: got %v, want %v; %s", got, counts, m.warnings)
		}
		equal(t, loader.start+", "+loader.workers, epochs(m.path("files"), loader.start, loader.workers, "2"), strings.Repeat(want, 2))
	}
}
