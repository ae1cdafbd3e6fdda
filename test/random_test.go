package test

import (
	"archive/tar"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var seeds = flag.Int("seeds", 6, "how many random datasets to try in each test and mode")

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seeded(seed))
		})
	}
}

var randomStems = []string{"2", "10", "sub/10", "train.v1"} // in natural order

// randomMembers draws from so few names that they collide in every way.
func randomMembers(rng *rand.Rand, keys ...string) (members []member) {
	var linkable []string
	for range rng.IntN(80) {
		name := pick(rng, "", "", "", "cat/", "cat/sub/", "a/", "a.jpg/", "a/a.cls/", ".git/", "__meta__/", strings.Repeat("long/", 30)) +
			pick(rng, keys...) + pick(rng, ".jpg", ".jpg", ".cls", ".seg.png", "")
		m := member{name: pick(rng, "", "", "./", "/") + name, modTime: 1e9 + rng.Int64N(1e9), executable: rng.IntN(8) == 0}
		switch n := rng.IntN(40); {
		case n == 0:
			m.kind, m.name = tar.TypeDir, name+"/"
		case n == 1:
			m.kind = tar.TypeFifo
		case n == 2:
			m.name = "../" + name
		case n < 6 && linkable != nil:
			m.kind, m.target = tar.TypeLink, pick(rng, linkable...)
		default:
			m.data = string(noise(rng, awkwardSize(rng)))
			linkable = append(linkable, name)
		}
		members = append(members, m)
	}
	return members
}

func writeShards(t *testing.T, rng *rand.Rand, shards [][]member) string {
	dir := t.TempDir()
	for i, members := range shards {
		writeFile(t, filepath.Join(dir, randomStems[i]+".tar"), pack(pick(rng, tar.FormatGNU, tar.FormatPAX), members...))
	}
	return dir
}

func TestRandomDatasetsMatchTheModel(t *testing.T) {
	t.Parallel()
	eachModeAndKernel(t, func(t *testing.T, mode mode) {
		eachSeed(t, func(t *testing.T, rng *rand.Rand) {
			shards := make([][]member, len(randomStems))
			for i := range shards {
				shards[i] = randomMembers(rng, "a", "a", "b", "001", "cat", "._a", "é \n", "\xff\xfe")
			}
			dir := writeShards(t, rng, shards)
			if rng.IntN(2) == 0 {
				succeed(t, shardfs, "index", dir)
			}
			m, want := mode.mount(t, dir), newModel(randomStems, shards)
			for view, files := range map[string][]file{"files": want.files, "by-shard": want.byShard} {
				if slices.Equal(mode, kernelMode) { // it sorts its listings
					sameFiles(t, byPath(walk(t, m.path(view))), byPath(asListed(files)))
				} else {
					sameFiles(t, walk(t, m.path(view)), asListed(files))
				}
			}
			sameFiles(t, byPath(walk(t, m.path("samples"))), byPath(want.samples))
			if got := m.sizes(); !maps.Equal(got, want.sizes) {
				t.Errorf("sizes.json: got %v, want %v", got, want.sizes)
			}
			s := m.stats()
			equal(t, "shards, samples and files", [3]int{s.Shards, s.Samples, s.Files}, [3]int{len(shards), want.sampleCount(), len(want.files)})

			// A listing gives the kernel its entries, so lookups need a mount of their own.
			fresh := mode.mount(t, dir)
			for view, files := range map[string][]file{"files": want.files, "by-shard": want.byShard, "samples": want.samples} {
				for _, f := range files {
					if string(readFile(t, fresh.path(view, f.path))) != f.data {
						t.Fatalf("%s/%q has wrong bytes", view, f.path)
					}
				}
			}
		})
	})
}

func TestNamesThatLookLikeMarksHideAndMixNoSamples(t *testing.T) {
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		shards := make([][]member, len(randomStems))
		want := map[string]*group{} // by content, which is unique here
		for i := range shards {
			shards[i] = slices.DeleteFunc(randomMembers(rng, "a", "a~2", "a~2~2", "a~10", "a~10~2", "a~sub~10"),
				func(m member) bool { return m.kind != 0 })
			for n := range shards[i] {
				shards[i][n].data = fmt.Sprint(i, "-", n)
			}
			for _, f := range groupsOf(shards[i]) {
				want[f.data] = f.group
			}
		}
		m := mount(t, writeShards(t, rng, shards))
		for _, view := range []string{"files", "by-shard"} {
			files := walk(t, m.path(view))
			keyOf, groupOf, seen := map[*group]string{}, map[string]*group{}, map[string]bool{}
			for _, f := range files {
				g, key := want[f.data], keyRule.FindStringSubmatch(f.path)[1]
				if seen[f.data] = true; !g.sample {
					continue
				}
				if keyOf[g] == "" && groupOf[key] == nil {
					keyOf[g], groupOf[key] = key, g
				}
				if keyOf[g] != key || groupOf[key] != g {
					t.Fatalf("%s/%s is not with its own sample alone", view, f.path)
				}
			}
			equal(t, "files in "+view, [2]int{len(files), len(seen)}, [2]int{len(want), len(want)})
		}
	})
}

func TestShardsOfOtherToolsMatchWhatTarExtracts(t *testing.T) {
	needProgram(t, "tar", "bsdtar")
	const tarfile = ` -c 'import sys, tarfile; t = tarfile.open(sys.argv[1], "w", format=tarfile.%s_FORMAT); t.add("."); t.close()' "$1"`
	writers := map[string]string{
		"gnu": `tar --format=gnu -cf "$1" .`, "posix": `tar --format=posix -cf "$1" .`, "blocked": `tar -b 256 -cf "$1" *`,
		"bsdtar": `bsdtar -cf "$1" .`, "bsdtar-pax": `bsdtar --format=pax -cf "$1" .`,
		"python-pax": needPython(t) + fmt.Sprintf(tarfile, "PAX"), "python-gnu": needPython(t) + fmt.Sprintf(tarfile, "GNU"),
	}
	rng, shards, extracted := seeded(1), t.TempDir(), t.TempDir()
	for _, name := range slices.Sorted(maps.Keys(writers)) {
		loose := t.TempDir()
		for i := range 60 {
			p := path.Join(pick(rng, "", "cat", "dog/puppy", strings.Repeat("deep/", 40)),
				fmt.Sprint(name, pick(rng, "", " é", "\xe9", "\n", strings.Repeat("n", 200)), i, pick(rng, ".jpg", ".seg.png", "")))
			full := writeFile(t, filepath.Join(loose, p), noise(rng, awkwardSize(rng)))
			check(t, os.Chmod(full, pick[os.FileMode](rng, 0o444, 0o444, 0o555)))
			if i%10 == 0 {
				check(t, os.Link(full, full+".again"))
			}
		}
		shell(t, `export LC_ALL=C.UTF-8; cd "$2"; `+writers[name]+`
			for dir in "$3/files" "$3/by-shard/$4"; do mkdir -p "$dir"; tar -xpf "$1" -C "$dir"; done`,
			filepath.Join(shards, name+".tar"), loose, extracted, name)
	}
	eachModeAndKernel(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, shards)
		equal(t, "warnings", m.warnings, "")
		for _, view := range []string{"files", "by-shard"} {
			sameFiles(t, byPath(walk(t, m.path(view))), byPath(walk(t, filepath.Join(extracted, view))))
		}
	})
}
