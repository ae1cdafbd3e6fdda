package test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"shardfs/test/internal/synthetic"
)

func (m *mounted) plan(name string) []string {
	m.t.Helper()
	lines := strings.Split(string(readFile(m.t, m.path("epochs", name))), "\n")
	equal(m.t, "what follows the last line", lines[len(lines)-1], "")
	return lines[:len(lines)-1]
}

func TestPlansGiveEverySampleOnce(t *testing.T) {
	t.Parallel()
	dir := pictureShards(t)
	for tail, want := range map[string][3]int{"pad": {304, 301, 1}, "drop": {296, 296, 1}, "exact": {301, 301, 2}} {
		m := mount(t, "--epoch-tail", tail, "--shuffle-window", "64K", dir)
		var all []string
		lengths := map[int]bool{}
		for rank := range 8 {
			lines := m.plan(fmt.Sprintf("7/3/%d-of-8.txt", rank))
			all, lengths[len(lines)] = append(all, lines...), true
		}
		equal(t, tail+": lines, samples and lengths", [3]int{len(all), len(slices.Compact(slices.Sorted(slices.Values(all)))), len(lengths)}, want)
		equal(t, tail+": the last of many ranks", len(m.plan("0/0/1048575-of-1048576.idx")), map[string]int{"pad": 1, "drop": 0, "exact": 1}[tail])
	}
}

// The lines are a promise. If this test fails, the code is wrong.
func TestAPlanDependsOnTheSamplesAndItsFlagsAlone(t *testing.T) {
	t.Parallel()
	dir := pictureShards(t)
	m := mount(t, dir)
	equal(t, "a fixture's plan", fmt.Sprint(mountFresh(t, "testdata/formats/1").plan("1/2/0-of-1.txt")),
		"[by-shard/0/cat/001.jpg by-shard/1/cat/001.jpg by-shard/0/dog/002.jpg by-shard/1/cat/001~2.jpg by-shard/1/é/empty.txt]")
	want := fmt.Sprint(m.plan("1/2/1-of-3.tsv"))
	succeed(t, shardfs, "index", dir)
	for _, other := range []*mounted{baselineMode.mount(t, dir), mountFresh(t, "--memory", "1M", serve(t, compress(t, dir, "gzip")).URL+"/{0..2}.tar")} {
		equal(t, "the plan", fmt.Sprint(other.plan("1/2/1-of-3.tsv")), want)
		equal(t, "the fingerprint", other.stats().Fingerprint, m.stats().Fingerprint)
	}
	for _, name := range []string{"2/2/1-of-3.tsv", "1/3/1-of-3.tsv"} {
		equal(t, name+" is the same", fmt.Sprint(m.plan(name)) == want, false)
	}
	fingerprints := map[string]bool{m.stats().Fingerprint: true}
	for _, flag := range []string{"--shuffle-window=1M", "--epoch-tail=drop", "--main=cls", "--key-dot=last", "--label=shard"} {
		fingerprints[mount(t, flag, dir).stats().Fingerprint] = true
	}
	equal(t, "fingerprints", len(fingerprints), 6)
}

func TestFilesOutsideSamplesChangeNoPlanAndLabelsChangeTheFingerprint(t *testing.T) {
	t.Parallel()
	variant := func(label int, litter bool) *mounted {
		var pairs []string
		for i := range 1000 {
			if pairs = append(pairs, fmt.Sprint(i, ".jpg"), "", fmt.Sprint(i, ".cls"), fmt.Sprint((i+label)%2)); litter {
				pairs = append(pairs, fmt.Sprint("._", i, ".jpg"), "litter")
			}
		}
		return mount(t, "--shuffle-window", "512K", directoryOf(t, map[string][]byte{"0.tar": shardOf(pairs...)}))
	}
	m := variant(0, false)
	equal(t, "the plan", fmt.Sprint(variant(0, true).plan("0/0/0-of-1.tsv")), fmt.Sprint(m.plan("0/0/0-of-1.tsv")))
	equal(t, "the same fingerprint after relabelling", variant(1, false).stats().Fingerprint == m.stats().Fingerprint, false)
}

func TestAPlanOfLargeWindowsReadsTheSameFromAnyOffset(t *testing.T) {
	t.Parallel()
	dir := generate(t, synthetic.Spec{Files: 36_000, Shards: 2, Classes: 1000})
	args := []string{"--label", "regex:([1-9]\\d*|0)/", "--shuffle-window", "18M", dir}
	whole := readFile(t, mount(t, args...).path("epochs/0/0/0-of-1.tsv"))
	equal(t, "distinct lines", len(slices.Compact(slices.Sorted(strings.Lines(string(whole))))), 36_000)
	f, err := os.Open(mount(t, args...).path("epochs/0/0/0-of-1.tsv"))
	check(t, err)
	defer f.Close()
	for part := make([]byte, 5000); len(whole) > len(part); whole = whole[:len(whole)-len(part)] {
		_, err := f.ReadAt(part, int64(len(whole)-len(part)))
		if err != nil || !bytes.HasSuffix(whole, part) {
			t.Fatalf("the bytes before %d differ: %v", len(whole), err)
		}
	}
}

func TestAPlanIsFollowedWhereverTheMainMembersLie(t *testing.T) {
	t.Parallel()
	var pairs []string
	for i := range 300 {
		pairs = append(pairs, fmt.Sprint(i, ".cls"), "0")
	}
	for _, i := range seeded(0).Perm(301) {
		pairs = append(pairs, fmt.Sprint(i, ".jpg"), "data")
	}
	m := mount(t, "--label", "cls", "--drop-unlabelled", directoryOf(t, map[string][]byte{"0.tar": shardOf(pairs...)}))
	lines := m.plan("0/0/0-of-1.txt")
	eventually(t, "the plan is followed", func() bool {
		readFile(t, m.path(lines[0]))
		lines = lines[1:]
		return len(lines) == 0 || m.stats().Pattern == "planned"
	})
	equal(t, "the pattern", m.stats().Pattern, "planned")
}

func TestTheThreeFormsOfAPlanAgree(t *testing.T) {
	t.Parallel()
	var members []member
	for i, key := range []string{"b", "a", "a~b", "a/c", "\xff", "\ue000", "é", "tab\there", "line\nbreak", "x\u2028y", "unlabelled"} {
		members = append(members, member{name: key + ".jpg", data: key})
		if key != "unlabelled" {
			members = append(members, member{name: key + ".cls", data: []string{"dog", "cat", "cat", "Owl"}[i%4]})
		}
	}
	dir := directoryOf(t, map[string][]byte{"0.tar": pack(tar.FormatGNU, members...), "1.tar": pack(tar.FormatGNU, members[:4]...)})
	m := mount(t, "--label", "cls", "--drop-unlabelled", dir)
	const sorted = `import os, sys
for number, label in enumerate(sorted(os.listdir(sys.argv[1]))):
    for name in sorted(os.listdir(f"{sys.argv[1]}/{label}")):
        print(number, os.stat(f"{sys.argv[1]}/{label}/{name}").st_ino)
print(len(open(sys.argv[2], errors="surrogateescape").read().splitlines()), end="")`
	folder := strings.Split(succeed(t, "env", "PYTHONUTF8=1", needPython(t), "-c", sorted, m.path("classes"), m.path("epochs/0/0/0-of-1.tsv")).stdout, "\n")
	txt, tsv, idx := m.plan("0/0/0-of-1.txt"), m.plan("0/0/0-of-1.tsv"), m.plan("0/0/0-of-1.idx")
	equal(t, "lines", fmt.Sprint(len(txt), len(tsv), len(idx), " ", folder[len(folder)-1]), "12 12 12 12")
	for i, path := range txt {
		position, err := strconv.Atoi(idx[i])
		check(t, err)
		class, inode, _ := strings.Cut(folder[position], " ")
		equal(t, "the .tsv", tsv[i], path+"\t"+class)
		equal(t, path, shell(t, `stat -c %i "$1"`, m.path(path)), inode)
	}
	equal(t, "by-shard", fmt.Sprint(list(t, m.path("by-shard"))), "[0 1]")

	partly := mount(t, dir)
	equal(t, "lines without labels", len(partly.plan("0/0/0-of-1.txt")), 13)
	if _, err := os.Stat(partly.path("epochs/0/0/0-of-1.idx")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("an .idx without labels: %v", err)
	}
	mentions(t, partly.log(), "mount with --label")

	numbers := mount(t, directoryOf(t, map[string][]byte{"0.tar": shardOf("a.jpg", "", "a.cls", "0", "b.gif", "", "b.cls", "010")}))
	equal(t, "whole numbers", fmt.Sprintf("%q", slices.Sorted(slices.Values(numbers.plan("0/0/0-of-1.tsv")))), `["by-shard/0/a.jpg\t0" "by-shard/0/b.gif\t10"]`)
	mentions(t, numbers.warnings, `ImageFolder would skip 1 of 2 files in classes/ for their extension (first: "010/b.gif")`)
}

func TestNamesInEpochs(t *testing.T) {
	dir := catShard(t)
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		equal(t, "a plan", shell(t, `cd "$1/18446744073709551615/007"; ls -a; cat ../007/0-of-1.txt; cd ../..; ls`, m.path("epochs")),
			".\n..\nby-shard/train-000000/cat/001.jpg\nREADME")
		for _, name := range []string{
			"0/0/8-of-8.txt", "0/0/0-of-0.txt", "0/0/0-of-1048577.txt", "0/0/-1-of-8.txt", "0/0/0-of-1", "0/0/0-of-1.csv", "0/0/0-of-1.txt\n",
			"-1", "+1", "x", "18446744073709551616", "0/README", "0/0-of-1.txt", "0/0/0", "../by-shard/.numbered/0-3", "../by-shard/.numbered/1-0",
		} {
			if _, err := os.Stat(m.path("epochs", name)); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("%q: %v", name, err)
			}
		}
	})
	splits := mount(t, directoryOf(t, map[string][]byte{"train.tar": tarOf("a.x"), "val.tar": tarOf("b.x")}))
	equal(t, "the root over two splits", fmt.Sprint(list(t, splits.point)), "[sizes.json stats.json samples files by-shard shards epochs]")
}

func TestAThousandPlansDoNotGrowTheDaemon(t *testing.T) {
	t.Parallel()
	m := mount(t, generate(t, synthetic.Spec{Files: 1200, Shards: 2, Classes: 1}))
	var bytes int
	for epoch := range 1000 {
		bytes += len(readFile(t, m.path(fmt.Sprintf("epochs/0/%d/0-of-1.txt", epoch))))
	}
	eventually(t, "the heap is less than three quarters of what was read", func() bool { return m.stats().HeapBytes < int64(bytes)*3/4 })
}

// plannedSpec is 10 times plannedFlags' memory.
var (
	plannedSpec  = synthetic.Spec{Files: 8000, Size: 10_240, Shards: 7, Classes: 5}
	plannedFlags = []string{"--cache-size", "0", "--memory", "8MiB", "--shuffle-window", "2MiB"}
)

// follow reads lines of a plan with two workers, which take turns by batch.
func follow(m *mounted, spec synthetic.Spec, lines []string) {
	m.t.Helper()
	for batches := range slices.Chunk(lines, 2*16) {
		var workers sync.WaitGroup
		for batch := range slices.Chunk(batches, 16) {
			workers.Go(func() {
				for _, path := range batch {
					i, _ := strconv.Atoi(strings.TrimSuffix(filepath.Base(path), ".bin"))
					if data, err := os.ReadFile(m.path(path)); string(data) != string(spec.Content(i)) {
						m.t.Errorf("%s is wrong: %v", path, err)
					}
				}
			})
		}
		workers.Wait()
	}
}

func TestTheMountPrefetchesAlongAPlanThatIsRead(t *testing.T) {
	spec := plannedSpec
	dir := generateIndexed(t, spec)
	url := serve(t, dir).URL + "/"
	// A sample and its header, and blocks of two samples.
	fetched := func(m *mounted, samples int, bytes, requests float64) {
		t.Helper()
		s := m.stats()
		atMost(t, "bytes", s.SourceBytes, int64(float64(samples*(spec.Size+512))*bytes))
		atMost(t, "requests", s.SourceRequests, int64(float64(samples)*requests))
		equal(t, "the pattern", s.Pattern, "planned")
	}

	m := mountFresh(t, append(plannedFlags, url)...)
	plans := map[int][]string{}
	for epoch := range 50 {
		plans[epoch] = m.plan(fmt.Sprintf("1/%d/2-of-4.txt", epoch))
	}
	equal(t, "bytes for plans that are only looked at", m.stats().SourceBytes, 0)
	follow(m, spec, plans[20][1100:1150])
	eventually(t, "the next window is fetched", func() bool { return m.stats().SourceBytes > int64(300*spec.Size) })
	follow(m, spec, plans[20][1150:])
	fetched(m, 900, 1.1, 0.7)
	follow(m, spec, plans[21])
	fetched(m, 2900, 1.1, 0.7)
	equal(t, "warnings", strings.Count(m.log(), "warning"), 0)

	for memory, warnings := range map[string]int{"24MiB": 0, "6MiB": 1} {
		m = mountFresh(t, append(plannedFlags, "--memory", memory, url)...)
		ranks := map[int][]string{}
		for rank := range 4 {
			ranks[rank] = m.plan(fmt.Sprintf("1/0/%d-of-8.txt", rank))
		}
		for step := 0; step < 1000; step += 40 {
			var running sync.WaitGroup
			for lines := range maps.Values(ranks) {
				running.Go(func() { follow(m, spec, lines[step:step+40]) })
			}
			running.Wait()
		}
		fetched(m, 4000, 1.1, 0.7+0.35*float64(warnings))
		equal(t, "warnings with "+memory, strings.Count(m.log(), "--memory or --cache-size, or lower --shuffle-window"), warnings)
	}
}

func TestAWorkerThatStartsLateIsPrefetchedForToo(t *testing.T) {
	t.Parallel()
	spec := plannedSpec
	m := mountFresh(t, "--cache-size", "0", "--memory", "32MiB", "--shuffle-window", "2MiB", serve(t, generateIndexed(t, spec)).URL+"/")
	lines := m.plan("0/0/0-of-1.txt")
	lines = lines[len(lines)-250:]
	fetched := func(samples int) func() bool {
		return func() bool { return m.stats().SourceBytes >= int64(samples*spec.Size) }
	}
	follow(m, spec, lines[200:210])
	eventually(t, "the rest of the plan is fetched", fetched(50))
	follow(m, spec, lines[100:110])
	eventually(t, "the lines between the workers are fetched", fetched(150))
}

func TestPlansAreFollowedOnEveryReadPath(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 600, Size: 30_000, Shards: 3, Classes: 5}
	dir := generateIndexed(t, spec)
	url := serve(t, dir).URL + "/"
	for _, args := range [][]string{
		{dir}, {url}, {"--cache-size", "5MiB", "--memory", "4MiB", url}, {"--label", "dir", compress(t, dir, "zstd")},
		{"--cache-size", "0", "--memory", "8MiB", compress(t, dir, compressors["zstd frames"])},
	} {
		m := mountFresh(t, append(args, "--shuffle-window", "4MiB")...)
		follow(m, spec, m.plan("0/0/0-of-2.txt"))
		equal(t, fmt.Sprint(args), m.stats().Pattern, "planned")
	}

	m := mountFresh(t, "--cache-size", "0", "--memory", "4MiB", url)
	m.plan("0/0/0-of-1.txt")
	readEpoch(t, m.path("files"), spec, seeded(0).Perm(spec.Files)[:200], 2)
	atMost(t, "bytes for a shuffle that follows no plan", m.stats().SourceBytes, int64(200*spec.Size)*3/2)
}
