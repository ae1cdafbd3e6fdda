package test

import (
	"archive/tar"
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

type listed struct {
	Shard, Path  string
	Key, Label   *string
	Offset, Size int64
}

func listJSON(t *testing.T, args ...string) (all []listed) {
	t.Helper()
	for line := range strings.Lines(succeed(t, shardfs, append([]string{"ls", "--json"}, args...)...).stdout) {
		all = append(all, listed{})
		check(t, json.Unmarshal([]byte(line), &all[len(all)-1]))
	}
	return all
}

func TestLsAndCatAgreeWithTheMount(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		shards := make([][]member, len(randomStems))
		for i := range shards {
			shards[i] = randomMembers(rng, "a", "a", "b", "a~2", "001", "._a", "é [*]")
		}
		dir := writeShards(t, rng, shards)
		if rng.IntN(2) == 0 {
			succeed(t, shardfs, "index", dir)
		}
		m := mount(t, dir)
		members := listJSON(t, "--cache-dir", t.TempDir(), dir)
		equal(t, "members", len(members), len(walk(t, m.path("by-shard"))))
		for _, l := range members {
			if l.Offset > 0 {
				stored := readFile(t, filepath.Join(dir, l.Shard))[l.Offset:][:l.Size]
				equal(t, l.Path, string(stored), string(readFile(t, m.path("by-shard", strings.TrimSuffix(l.Shard, ".tar"), l.Path))))
			}
		}
		for _, view := range []string{"by-shard", "files"} {
			files := slices.DeleteFunc(walk(t, m.path(view)), func(f file) bool { return !f.mode.IsRegular() })
			for range min(len(files), 6) {
				f := pick(rng, files...)
				equal(t, "cat "+f.path, succeed(t, shardfs, "cat", "--cache-dir", t.TempDir(), dir, f.path).stdout == f.data, true)
			}
		}
	})
}

func TestLsFindsAKeyWithOrWithoutAnIndex(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{
		"0.tar": pack(tar.FormatUSTAR, member{name: "cat/1.jpg", data: "x"}, member{name: "cat/1.cls", data: "7"}, member{name: "README"}),
		"1.tar": tarOf("dog/2.jpg", "dog/2.jpg", "dog/a\tb.jpg"),
	})
	succeed(t, "gzip", dir+"/1.tar")
	for _, state := range []string{"scanned", "indexed"} {
		if state == "indexed" {
			succeed(t, shardfs, "index", dir)
		}
		for match, want := range map[string]string{
			"cat/1":     "0.tar 512 1 cat/1.jpg|0.tar 1536 1 cat/1.cls|",
			"1":         "0.tar 512 1 cat/1.jpg|0.tar 1536 1 cat/1.cls|",
			"*.cls":     "0.tar 1536 1 cat/1.cls|",
			"cat~1.cls": "0.tar 1536 1 cat/1.cls|",
			"README":    "0.tar 2560 0 README|",
			"dog/2.jpg": "1.tar.gz 512 9 dog/2.jpg|1.tar.gz 1536 9 dog/2~2.jpg|",
			"a?b":       `1.tar.gz 2560 11 dog/a\tb.jpg|`,
		} {
			out := succeed(t, shardfs, "ls", "--cache-dir", t.TempDir(), "--match", match, dir).stdout
			equal(t, state+": "+match, strings.NewReplacer("\t", " ", "\n", "|").Replace(out), want)
		}
		equal(t, "JSON", succeed(t, shardfs, "ls", "--json", "--match", "1.jpg", dir).stdout,
			`{"shard":"0.tar","path":"cat/1.jpg","key":"cat/1","offset":512,"size":1,"label":"7"}`+"\n")
		equal(t, "a label by directory", *listJSON(t, "--label", "dir", "--match", "2", dir)[0].Label, "dog")
		wantRefusal(t, run(t, shardfs, "ls", "--match", "3", dir), 1, `no member matches "3"`)
		wantRefusal(t, run(t, shardfs, "cat", dir, "3.jpg"), 1, `there is no member "3.jpg"`)
		wantRefusal(t, run(t, shardfs, "cat", dir, "cat"), 1, "is a directory")
	}
	shell(t, `printf y | dd of="$1"/0.tar bs=1 seek=512 conv=notrunc 2>&1`, dir)
	wantRefusal(t, run(t, shardfs, "cat", dir, "cat/1.jpg"), 1, "does not match its checksum")
}

func TestCatGivesOnlyWhatTheMountHasUnderThatName(t *testing.T) {
	t.Parallel()
	s := serve(t, directoryOf(t, map[string][]byte{
		"train-000000.tar": pack(tar.FormatUSTAR, member{name: "d/a.jpg", data: "first"},
			member{name: "alias", kind: tar.TypeSymlink, target: "d"}, member{name: "b.jpg", kind: tar.TypeSymlink, target: "gone"}),
		"train-000001.tar": tarOf("d/a.jpg", "d/a.cls", "train-000001/c.x"),
	}))
	asked := noteRequests(s)
	for _, cacheDir := range []func() string{t.TempDir, sync.OnceValue(t.TempDir)} {
		cat := func(shards int, name string) result {
			return run(t, shardfs, "cat", "--cache-dir", cacheDir(), numberedURL(s, shards), name)
		}
		refused := cat(2, "d/a.cls")
		mentions(t, refused.stderr, "there is no member")
		equal(t, "the label of another sample", refused.stdout, "")
		for name, want := range map[string]string{
			"d/a.jpg": "first", "train-000000/alias/a.jpg": "first", "d/a~train-000001.cls": "d/a.cls", "train-000001/c.x": "train-000001/c.x",
		} {
			equal(t, name, cat(2, name).stdout, want)
		}
		equal(t, "a member before a missing shard", cat(4, "train-000001/c.x").stdout, "train-000001/c.x")
		asked()
		mentions(t, cat(2, "train-000000/typo.jpg").stderr, "there is no member")
		equal(t, "shards asked for", asked(), "train-000000.tar")
	}
}

func TestLsAndCatStopWhenTheyCan(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 3000, Size: 30_000, Shards: 3, Classes: 1}
	s := store.Start(generate(t, spec), store.Speed{Connection: 20e6})
	t.Cleanup(s.Close)
	asked := noteRequests(s)
	const partOfAShard = 15e6
	for script, want := range map[string]string{
		`head -1 <("$1" ls --cache-dir "$2" "$3")`:                                                           "train-000000.tar\t512\t30000\t000/000000000000.bin",
		`"$1" cat --cache-dir "$2" "$3" 000/000000000005.bin | { head -c 16; cat >/dev/null; }`:              "000000000005.bin",
		`"$1" cat --cache-dir "$2" "$3" train-000002/000/000000002005.bin | { head -c 16; cat >/dev/null; }`: "000000002005.bin",
	} {
		equal(t, script, shell(t, script, shardfs, t.TempDir(), numberedURL(s, 3)), want)
		atMost(t, "bytes for "+script, sentBytes(s), partOfAShard)
		equal(t, "shards asked for", strings.Count(asked(), ".tar"), 1)
	}
}

func TestWithoutFUSEAMountPointsToLsAndCatWhichWork(t *testing.T) {
	t.Parallel()
	needRoot(t)
	home := openToAll(t, directoryOf(t, map[string][]byte{"data/0.tar": tarOf("a.x")}))
	out := shell(t, `unshare --mount sh -c 'mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; cd "$2"; mkdir mnt
		"$1" mount data mnt 2>&1
		setpriv --reuid 1000 --regid 1000 --clear-groups "$1" cat --cache-dir "$2/none" data a.x' sh "$@"`, shardfs, home)
	mentions(t, out, "shardfs ls and shardfs cat need no FUSE\n")
	equal(t, "the member", strings.HasSuffix(out, "\na.x"), true)
}
