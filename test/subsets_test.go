package test

import (
	"archive/tar"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

func keyFile(t *testing.T, lines ...string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "keys.txt"), []byte(strings.Join(lines, "\n")))
}

func TestEveryViewHasOnlyTheSubset(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{
		"0.tar": pack(tar.FormatPAX, member{name: "a/1.jpg", data: "one"}, member{name: "a/2.jpg", data: "two"},
			member{name: "a/1.cls", data: "0"}, member{name: "a/2.cls", data: "1"}, member{name: "README"}),
		"1.tar": pack(tar.FormatPAX, member{name: "b/3.jpg", data: "three"}, member{name: "b/3.cls", data: "1"}),
		"2.tar": pack(tar.FormatPAX, member{name: "c/4.jpg", data: "four"}, member{name: "c/4.cls", data: "0"}),
	})
	whole := mount(t, dir).stats().Fingerprint
	eachModeAndKernel(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, "--keys", keyFile(t, "a/1", "3.jpg", "2/c/4.cls", "gone"), "--exclude-keys", keyFile(t, "4"), dir)
		mentions(t, m.warnings, `1 of its 4 distinct keys fit no sample (first: "gone")`)
		for range 2 {
			for view, want := range map[string]string{
				"files": "[a/1.cls a/1.jpg b/3.cls b/3.jpg]", "by-shard": "[0/a/1.cls 0/a/1.jpg 1/b/3.cls 1/b/3.jpg]",
				"samples": "[0/a/1/1.cls 0/a/1/1.jpg 1/b/3/3.cls 1/b/3/3.jpg]", "classes": "[0/a~1.jpg 1/b~3.jpg]",
			} {
				equal(t, view, fmt.Sprint(paths(byPath(walk(t, m.path(view))))), want)
			}
			equal(t, "a member", string(readFile(t, m.path("files/b/3.jpg"))), "three")
			equal(t, "sizes.json", fmt.Sprint(m.sizes()), "map[0.tar:1 1.tar:1 2.tar:0]")
			equal(t, "the plan", len(m.plan("0/0/0-of-1.txt")), 2)
			equal(t, "shards/", slices.Contains(list(t, m.point), "shards"), false)
			equal(t, "the fingerprint is the whole's", m.stats().Fingerprint == whole, false)
			m.crash()
		}
	})
	m := mount(t, "--view", "tree", "--exclude-keys", keyFile(t, "1", "4"), dir)
	equal(t, "the tree", fmt.Sprint(paths(byPath(walk(t, m.point)))), "[README a/2.cls a/2.jpg b/3.cls b/3.jpg]")
	mentions(t, mount(t, "--keys", keyFile(t, "2"), dir).warnings, "only 1 of the 2 classes")

	refuse(t, []string{"--keys", keyFile(t, "x"), dir}, "the subset is empty", `"x"`, `"a/1.jpg"`)
	refuse(t, []string{"--keys", keyFile(t), dir}, "has no keys")
	refuse(t, []string{"--exclude-keys", keyFile(t, "1", "2", "3", "4"), dir}, "the subset is empty")
	refuse(t, []string{"--keys", keyFile(t, "1"), "--view", "shards", dir}, "whole shards")
	refuse(t, []string{"--keys", dir + "/none.txt", dir}, "key list", "no such file")
	repeats := directoryOf(t, map[string][]byte{"0.tar": tarOf("1.jpg"), "1.tar": tarOf("1.jpg")})
	refuse(t, []string{"--exclude-keys", keyFile(t, "1"), repeats}, "ambiguous", `"1/1.jpg"`)
}

func TestAnEpochPlanIsAListOfKeys(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{"0.tar": tarOf("1.jpg", "2.jpg"), "1.tar": tarOf("1.jpg", "2.jpg")})
	lines := mount(t, dir).plan("0/0/0-of-2.txt")
	m := mount(t, "--keys", keyFile(t, lines...), dir)
	equal(t, "the subset", fmt.Sprint(slices.Sorted(slices.Values(m.plan("0/0/0-of-1.txt")))), fmt.Sprint(slices.Sorted(slices.Values(lines))))

	// A shard may itself have a directory of that name.
	nested := directoryOf(t, map[string][]byte{"0.tar": tarOf("by-shard/a/1.jpg", "a/1.jpg")})
	m = mount(t, "--keys", keyFile(t, "by-shard/a/1.jpg"), nested)
	equal(t, "files/", fmt.Sprint(paths(byPath(walk(t, m.path("files"))))), "[by-shard/a/1.jpg]")
}

func TestALineOfAPlanNeverStandsForAnotherSample(t *testing.T) {
	t.Parallel()
	line := keyFile(t, "by-shard/cat/1.jpg")
	both := directoryOf(t, map[string][]byte{"cat.tar": tarOf("1.jpg"), "all.tar": tarOf("cat/1.jpg", "cat/2.jpg")})
	m := mount(t, "--keys", line, both)
	equal(t, "by-shard/", fmt.Sprint(paths(byPath(walk(t, m.path("by-shard"))))), "[cat/1.jpg]")
	refuse(t, []string{"--keys", line, filepath.Join(both, "all.tar")}, "no line")

	twoWays := directoryOf(t, map[string][]byte{"cat.tar": tarOf("1.jpg", "by-shard/cat/1.jpg")})
	refuse(t, []string{"--keys", line, twoWays}, "ambiguous")

	withTab := directoryOf(t, map[string][]byte{"0.tar": tarOf("a\tb.jpg", "c.jpg")})
	m = mount(t, withTab)
	refuse(t, []string{"--exclude-keys", m.path("epochs/0/0/0-of-1.txt"), withTab}, "by-shard/.numbered/0-0", "JSON list")
	m = mount(t, "--exclude-keys", keyFile(t, `["by-shard/0/a\tb.jpg"]`), withTab)
	equal(t, "files/", fmt.Sprint(paths(byPath(walk(t, m.path("files"))))), "[c.jpg]")

	positions := directoryOf(t, map[string][]byte{"0-of-4.idx": []byte("1\n")})
	refuse(t, []string{"--keys", filepath.Join(positions, "0-of-4.idx"), filepath.Join(both, "cat.tar")}, "positions, not keys")
}

func TestTheCacheFetchesAndKeepsOnlyTheSubset(t *testing.T) {
	spec := synthetic.Spec{Files: 2000, Size: 40_000, Shards: 4, Classes: 8}
	dir := generateIndexed(t, spec)
	shuffled := seeded(0).Perm(spec.Files)[:spec.Files/5]
	var keys []string
	for _, i := range shuffled {
		keys = append(keys, spec.Name(i))
	}
	most := int64(len(keys)*spec.Size) * 13 / 10
	for name, order := range map[string][]int{"in order": slices.Sorted(slices.Values(shuffled)), "shuffled": shuffled} {
		for _, flags := range []string{"--memory 16MiB", "--memory 64MiB --cache-size 0"} {
			s := serve(t, dir)
			m := mountFresh(t, append(strings.Fields(flags), "--keys", keyFile(t, keys...), s.URL+"/")...)
			equal(t, "bytes fetched to mount", sentBytes(s), 0)
			for range 2 {
				readEpoch(t, m.path("files"), spec, order, 2)
				for _, key := range keys {
					m.evictFile(key)
				}
			}
			atMost(t, name+" with "+flags+": bytes", sentBytes(s), most)
			m.unmount()
		}
	}
	s := serve(t, dir)
	s.Intercept(store.NoRanges)
	readEpoch(t, mountFresh(t, "--keys", keyFile(t, keys...), s.URL+"/").path("files"), spec, shuffled, 2)
}

func TestALoaderSeesInASubsetThePairsThatItSeesOnLooseFiles(t *testing.T) {
	t.Parallel()
	python, dir := needPython(t, "torchvision"), t.TempDir()
	succeed(t, python, tools.Script("task_data.py"), "pairs", dir)
	point := mountPoint(t)
	check(t, os.Symlink(point, dir+"/mnt"))
	const heading = "Subsets"
	shell(t, `cd "$1"; PATH=$2:$PATH`+"\n"+exampleText(t, "subsets.md", heading, "sh"), dir, filepath.Dir(shardfs))
	read := func(root string) string { return succeed(t, python, example(t, "subsets.md", heading), root).stdout }
	want := read(dir + "/expected")
	equal(t, "pairs", strings.Count(want, "\n"), 10)
	equal(t, "what the loader saw", read(point+"/files"), want)
}

func TestAKeyWithASpaceOrACommaIsNotCutShort(t *testing.T) {
	t.Parallel()
	shards := directoryOf(t, map[string][]byte{"0.tar": tarOf("001.jpg", "001 (2).jpg", "a.jpg", "a,b.jpg")})
	for text, want := range map[string]string{
		"001 (2)":           "[001 (2).jpg]",
		"001 (2).jpg\na 17": "[001 (2).jpg]",
		"a,b":               "[a,b.jpg]",
		"001 5\na 6":        "[001.jpg a.jpg]",
	} {
		m := mount(t, "--keys", writeFile(t, t.TempDir()+"/keys", []byte(text)), shards)
		equal(t, text, fmt.Sprint(list(t, m.path("files"))), want)
	}
}
