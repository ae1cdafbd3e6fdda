package test

import (
	"archive/tar"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

// splitShards has splits whose shards alternate, a class that val lacks, and a test split without labels.
// Each file holds its split and its label. want has those of each split in ImageFolder's order.
func splitShards(t *testing.T) (dir string, want map[string][]string) {
	rng, files, want := seeded(3), map[string][]byte{}, map[string][]string{}
	for shard, split := range []string{"train", "val", "val", "train", "test", "val", "train"} {
		var members []member
		for i := range 1 + rng.IntN(300) {
			label := rng.IntN(4)
			if split == "val" && label == 1 {
				label = 3
			}
			key := fmt.Sprintf("%03d-%d-%d", rng.IntN(1000), shard, i)
			content := fmt.Sprint(label, " ", key, " ", split)
			members = append(members, member{name: key + ".jpg", data: content})
			if split != "test" {
				members = append(members, member{name: key + ".cls", data: fmt.Sprint(label)})
			}
			want[split] = append(want[split], content)
		}
		files[fmt.Sprintf("%c/%s/0.tar", 'a'+shard, split)] = pack(tar.FormatUSTAR, members...)
		slices.SortFunc(want[split], func(a, b string) int {
			return strings.Compare(strings.ReplaceAll(a, " ", "."), strings.ReplaceAll(b, " ", "."))
		})
	}
	return directoryOf(t, files), want
}

// inImageFolderOrder returns what the files of a split hold, and checks that each is in its label's directory.
func inImageFolderOrder(t *testing.T, root string) (contents []string) {
	paths, _ := filepath.Glob(root + "/*/*")
	for _, path := range paths {
		content := string(readFile(t, path))
		equal(t, "the label of "+path, content[:1], filepath.Base(filepath.Dir(path)))
		contents = append(contents, content)
	}
	return contents
}

func TestEachSplitHasAllClassesAndOnlyItsOwnSamples(t *testing.T) {
	t.Parallel()
	dir, want := splitShards(t)
	eachModeAndKernel(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		mentions(t, m.warnings, `1 classes have no sample in splits/val (first: "1")`, "allow_empty=True", "are left out of splits/")
		for _, root := range []string{m.path("splits"), mode.mount(t, "--view", "splits", dir).point} {
			equal(t, "the splits", fmt.Sprint(list(t, root)), "[train val]")
			for name, split := range map[string]string{"train": "train", "val": "val", "valid": "val", "validation": "val"} {
				equal(t, "classes", fmt.Sprint(slices.Sorted(slices.Values(list(t, root+"/"+name)))), "[0 1 2 3]")
				equal(t, "the samples of "+name, slices.Equal(inImageFolderOrder(t, root+"/"+name), want[split]), true)
			}
			if _, err := os.Stat(root + "/val/0/" + list(t, root+"/train/0")[0]); !os.IsNotExist(err) {
				t.Errorf("a lookup of a training sample in val gave %v", err)
			}
		}
	})
	refuse(t, []string{"--view", "splits", dir + "/a"}, "only one split")
	refuse(t, []string{"--view", "splits", "--label", "shard", dir}, "classes of their own")
}

func TestEachSplitHasPlansOfItsOwn(t *testing.T) {
	t.Parallel()
	dir, want := splitShards(t)
	m := mount(t, "--epoch-tail", "exact", "--shuffle-window", "64K", dir)
	if _, err := os.Stat(m.path("epochs/0")); err == nil {
		t.Error("there are plans that merge the splits")
	}
	for round := range 2 {
		for name, split := range map[string]string{"train": "train", "validation": "val", "test": "test"} {
			var seen []string
			for rank := range 3 {
				plan := fmt.Sprintf("%s/5/%d/%d-of-3.", name, round, rank)
				for _, path := range m.plan(plan + "txt") {
					seen = append(seen, string(readFile(t, m.path(path))))
				}
				if split == "test" {
					continue
				}
				rows, positions := m.plan(plan+"tsv"), m.plan(plan+"idx")
				for i, content := range seen[len(seen)-len(rows):] {
					equal(t, "the class and the position", rows[i][len(rows[i])-1:]+positions[i], content[:1]+fmt.Sprint(slices.Index(want[split], content)))
				}
			}
			equal(t, "the samples of "+name, slices.Equal(slices.Sorted(slices.Values(seen)), slices.Sorted(slices.Values(want[split]))), true)
		}
		m.crash()
	}
}

func TestATrainingScriptSeesOnSplitsWhatItSeesOnLooseFiles(t *testing.T) {
	t.Parallel()
	python, dir := needPython(t, "torchvision", "timm"), t.TempDir()
	succeed(t, python, tools.Script("train_and_val.py"), "write", dir+"/data")
	point := mountPoint(t)
	check(t, os.Symlink(point, dir+"/mnt"))
	shell(t, `cd "$1"; PATH=$2:$PATH`+"\n"+exampleText(t, "splits.md", "Training and validation splits", "sh"), dir, filepath.Dir(shardfs))
	read := func(root string) string {
		return succeed(t, python, "-W", "ignore", tools.Script("train_and_val.py"), "read", root).stdout
	}
	want := read(dir + "/data")
	mentions(t, want, "ImageFolder train 60", "timm validation 20")
	equal(t, "what the loaders saw", read(point+"/splits"), want)
}

func TestALoadersOrderIsPredictedInASplit(t *testing.T) {
	t.Parallel()
	d := stockDataset{shards: t.TempDir()}
	check(t, predictSpec.WriteShards(d.shards))
	shell(t, `cd "$1"; for n in 1 4; do mv train-00000$n.tar val-00000$n.tar; done`, d.shards)
	succeed(t, shardfs, "index", d.shards)
	m := d.mount(t)
	for split, samples := range map[string]int{"train": 4000, "val": 2000} {
		before := m.stats()
		startLoader(t, m.path("splits", split), "generator --seed 1").epoch()
		m.wantPredicted(before, samples, fmt.Sprintf("in splits/%s/, sorted (%d)", split, samples))
	}
}

func TestALoaderThatWalksTheTopOfAMountGetsAWarning(t *testing.T) {
	t.Parallel()
	dir := generate(t, smallSpec)
	searched, loaded := mount(t, dir), mount(t, dir)
	succeed(t, "find", searched.point)
	succeed(t, needPython(t), "-c", "import glob, sys; glob.glob(sys.argv[1] + '/**/*.bin', recursive=True)", loaded.point)
	equal(t, "a warning for find", strings.Contains(searched.log(), "three times"), false)
	mentions(t, loaded.log(), "takes each at least three times", "--view")
}
