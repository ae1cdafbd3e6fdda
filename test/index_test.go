package test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"shardfs/test/internal/synthetic"
)

func cachedIndexes(t *testing.T, cacheDir string) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(cacheDir, "index", "*.index"))
	check(t, err)
	return found
}

func TestAStaleCachedIndexIsRebuiltThoughSizeAndMtimeAreTheSame(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x", "b.x")})
	mount(t, dir).unmount()
	check(t, rewrite(dir+"/0.tar", tarOf("b.x", "c.x")))
	files := walk(t, mount(t, dir).path("files"))
	equal(t, "files", fmt.Sprint(paths(files), files[0].data), "[b.x c.x]b.x")
}

func TestACorruptCachedIndexIsRebuilt(t *testing.T) {
	dir, cacheDir := generate(t, synthetic.Spec{Files: 200, Size: 20, Shards: 3, Classes: 4}), t.TempDir()
	first := mount(t, "--cache-dir", cacheDir, dir)
	want := walk(t, first.path("files"))
	first.unmount()
	path := cachedIndexes(t, cacheDir)[0]
	sound, rng := readFile(t, path), seeded(0)
	damaged := [][]byte{nil, sound[:len(sound)/2], make([]byte, len(sound)), flipped(sound, len(sound)-40)}
	for range 8 {
		damaged = append(damaged, flipped(sound, rng.IntN(len(sound))))
	}
	for _, data := range damaged {
		writeFile(t, path, data)
		m := mount(t, "--cache-dir", cacheDir, dir)
		sameFiles(t, walk(t, m.path("files")), want)
		m.unmount()
	}

	m := mount(t, "--cache-dir", cacheDir, dir)
	check(t, os.Truncate(path, 0))
	sameFiles(t, walk(t, m.path("files")), want)
	mentions(t, m.log(), "is damaged", "rebuilding")
}

func TestAMountGoesOnWithoutACacheDirectory(t *testing.T) {
	dir := catShard(t)
	m := mount(t, "--cache-dir", dir+"/train-000000.tar/cache", dir)
	mentions(t, m.warnings, "cannot keep the index", "--cache-dir")
	equal(t, "a file", string(readFile(t, m.path("files/README"))), "README")
	equal(t, "files beside the shard", len(list(t, dir)), 1)
}

func TestAPortableIndexTravelsWithItsShards(t *testing.T) {
	spec := synthetic.Spec{Files: 90, Size: 70_000, Shards: 3, Classes: 4}
	dir, copied, cacheDir := generate(t, spec), t.TempDir(), t.TempDir()
	var report struct {
		Path                   string
		Shards, Samples, Files int
	}
	check(t, json.Unmarshal([]byte(succeed(t, shardfs, "index", "--json", dir).stdout), &report))
	equal(t, "the report", fmt.Sprint(report), fmt.Sprintf("{%s/shardfs.index 3 90 90}", dir))

	shell(t, `cp "$1"/* "$2"`, dir, copied)
	m := mount(t, "--cache-dir", cacheDir, copied)
	readEpoch(t, m.path("files"), spec, inOrder(spec.Files), 2)
	equal(t, "warnings", m.warnings, "")
	equal(t, "indexes that had to be built", len(cachedIndexes(t, cacheDir)), 0)

	elsewhere := filepath.Join(t.TempDir(), "train.index")
	succeed(t, shardfs, "index", "--cache-dir", t.TempDir(), "--output", elsewhere, copied)
	equal(t, "the same shards give the same index", bytes.Equal(readFile(t, elsewhere), readFile(t, report.Path)), true)
	wantRefusal(t, run(t, shardfs, "index", "--output", copied+"/train-000000.tar", copied), 1, "is not an index")
	refuse(t, []string{"--index", copied + "/train-000000.tar", copied}, "not a shardfs index")
}

func TestAPortableIndexCatchesChangesThatKeepTheSize(t *testing.T) {
	shard := func(label, name, empty string, big []byte) []byte {
		return pack(tar.FormatUSTAR, member{name: "first.x"}, member{name: "a.cls", data: label}, member{name: name, data: "image"},
			member{name: empty}, member{name: "big.bin", data: string(big)}, member{name: "last.x", data: "same"})
	}
	big := noise(seeded(0), 300_000)
	dir := directoryOf(t, map[string][]byte{"0.tar": shard("1", "b.jpg", "c.txt", big)})
	succeed(t, shardfs, "index", dir)
	writeFile(t, dir+"/0.tar", shard("2", "x.jpg", "y.txt", flipped(big, 200_000)))
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		for _, name := range []string{"a.cls", "b.jpg", "c.txt", "big.bin"} {
			wantEIO(t, m.path("files", name))
		}
		equal(t, "an unchanged member", string(readFile(t, m.path("files/last.x"))), "same")
		mentions(t, m.log(), `0.tar, member "a.cls"`, "run shardfs index")
	})
	succeed(t, shardfs, "index", dir)
	equal(t, "after indexing again", string(readFile(t, mount(t, dir).path("files/a.cls"))), "2")
}

func TestAMemberAddedInThePaddingOfAnIndexedShardIsNotMissed(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"a.x": nil, "b.x": nil})
	shell(t, `cd "$1"; tar cf 0.tar a.x; "$2" index .; tar rf 0.tar b.x`, dir, shardfs)
	m := mount(t, dir)
	mentions(t, m.warnings, "out of date for 1 of 1 shards")
	equal(t, "files", fmt.Sprint(list(t, m.path("files"))), "[a.x b.x]")
}

// The fixtures are what users have stored. They are never written again.
func TestEveryReleasedIndexFormatOpens(t *testing.T) {
	for _, name := range list(t, "testdata/formats") {
		dir, cacheDir := filepath.Join("testdata/formats", name), t.TempDir()
		m := mount(t, "--cache-dir", cacheDir, dir)
		got := shell(t, `cd "$1"; cat sizes.json; find files by-shard samples $(find classes -maxdepth 0 2>/dev/null) -type f -exec sha256sum {} +`, m.point)
		equal(t, name, got, strings.TrimSpace(string(readFile(t, dir+"/expected.txt"))))
		if strings.Contains(m.warnings, "shardfs.index") || cachedIndexes(t, cacheDir) != nil {
			t.Errorf("%s was not used as it is: %s", name, m.warnings)
		}
	}
}

func TestIndexDoesNotEraseTheRecordOfALoss(t *testing.T) {
	whole := tarOf("a.x", "b.x")
	dir := directoryOf(t, map[string][]byte{"0.tar": whole, "1.tar": tarOf("c.x")})
	succeed(t, shardfs, "index", dir)
	wantRefusal(t, run(t, shardfs, "index", dir+"/0.tar"), 1, "also describes 1.tar")
	wantRefusal(t, run(t, shardfs, "index", "-o", dir+"/missing/", dir), 1, "no such file")
	writeFile(t, dir+"/0.tar", whole[:1024])
	wantRefusal(t, run(t, shardfs, "index", dir), 1, "cut short", "lists 2")
}

func TestDamageThatOnlyTheDaemonsOwnListingMeetsIsRepaired(t *testing.T) {
	var names []string
	for i := range 2000 {
		names = append(names, fmt.Sprintf("%080d.x", i))
	}
	cacheDir := t.TempDir()
	m := mount(t, "--cache-dir", cacheDir, directoryOf(t, map[string][]byte{"0.tar": tarOf(names...)}))
	cached, _ := filepath.Glob(cacheDir + "/index/*.index")
	data := readFile(t, cached[0])
	check(t, rewrite(cached[0], flipped(data, bytes.Index(data, []byte(names[15]))+79)))
	for _, name := range names[1000:] {
		readFile(t, m.path("files", name))
	}
	eventually(t, "the damage is met", func() bool { return strings.Contains(m.log(), "is damaged") })
	equal(t, "the damaged name", string(readFile(t, m.path("files", names[15]))), names[15])
}
