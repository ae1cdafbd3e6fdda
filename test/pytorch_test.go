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
	t.Parallel()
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
	t.Run("kernel", func(t *testing.T) {
		needKernelPath(t)
		equal(t, "the epochs", epochs(kernelMode.mount(t, dir+"/shards").path("files"), "fork", "persistent", "2"), strings.Repeat(want, 2))
	})
}

func TestRealLoadersTakeClassesAndShards(t *testing.T) {
	t.Parallel()
	python, dir := needPython(t, "torchvision", "webdataset", "timm", "open_clip_train", "pandas"), t.TempDir()
	succeed(t, python, tools.Script("loaders.py"), "write", dir)
	whole, training := mount(t, dir+"/shards"), mount(t, dir+"/shards/d-train-*")
	equal(t, "what the loaders saw", succeed(t, python, tools.Script("loaders.py"), "check", dir, whole.point, training.point).stdout, `ImageFolder 13 65
webdataset d-train-0.tar 40
webdataset d-train-1.tar.gz 25
webdataset d-validation-0.tar 14
webdataset odd/0.tar 7
webdataset odd/joined.tar 7
timm train 65 65
timm validation 14 14
open_clip (65, 2) (7, 1)
`)
}
