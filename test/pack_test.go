package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/tools"
)

// packed runs pack into a new directory, and returns that and the warnings.
func packed(t *testing.T, args ...string) (dir, warnings string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "out")
	return dir, succeed(t, shardfs, append(append([]string{"pack"}, args...), dir)...).stderr
}

// treeOf makes files that hold their own names.
func treeOf(t *testing.T, names ...string) string {
	files := map[string][]byte{}
	for _, name := range names {
		files[name] = []byte(name)
	}
	return directoryOf(t, files)
}

func membersOf(t *testing.T, dir string) string {
	t.Helper()
	return shell(t, `for shard in "$1"/*.tar*; do tar tf "$shard"; done | paste -sd ' '`, dir)
}

func statedSizes(t *testing.T, dir string) (sizes map[string]int) {
	t.Helper()
	check(t, json.Unmarshal(readFile(t, dir+"/sizes.json"), &sizes))
	return sizes
}

// classTree has 90 samples in 12 classes, and some files that span several pieces.
func classTree(t *testing.T, rng *rand.Rand) string {
	files := map[string][]byte{}
	for i := range 90 {
		key := fmt.Sprintf("%s/%s%d", []string{"0", "1", "2", "10", "11", "cat", "Owl", "é", "a b", "x.y", "\xff", "\ue000"}[i%12],
			pick(rng, "", "", "deep/er/", "new\nline", strings.Repeat("long", 20+rng.IntN(40))), i)
		files[key+".jpg"] = noise(rng, awkwardSize(rng))
		if i%30 == 0 {
			files[key+".seg.npy"] = []byte(strings.Repeat(key, 3_000_000/len(key)))
		}
	}
	return directoryOf(t, files)
}

func TestPackedShardsGiveBackTheirSource(t *testing.T) {
	t.Parallel()
	needProgram(t, "zstd")
	source := classTree(t, seeded(1))
	writeFile(t, source+"/cat/README", []byte("in no sample"))
	check(t, os.Chmod(source+"/cat/README", 0o755))
	shell(t, `ln -s README "$1/cat/link"`, source)
	var labelled []string
	for _, format := range [][]string{nil, {"--compress=gzip"}, {"--compress=zstd"}} {
		dir, _ := packed(t, append(format, "--max-size=5M", source)...)
		m := mount(t, "--cache-dir", t.TempDir(), dir)
		equal(t, "warnings", m.warnings, "")
		equal(t, "sizes.json", string(readFile(t, dir+"/sizes.json")), string(readFile(t, m.path("sizes.json"))))
		shell(t, `diff -r "$1" "$2/files"; test -x "$2/files/cat/README"; for shard in "$3"/*.tar*; do tar xf "$shard" -C "$4"; done 2>&1; diff -r "$1" "$4"`,
			source, m.point, dir, t.TempDir())
		equal(t, "findings on seeking", strings.Contains(succeed(t, shardfs, "doctor", "--json", dir).stdout, "no-seeking"), false)
		shell(t, `"$1" index -o "$3/again.index" "$2"; cmp "$3/again.index" "$2/shardfs.index"`, shardfs, dir, t.TempDir())

		dir, _ = packed(t, append(format, "--label=dir", "--max-count=40", source)...)
		labelled = append(labelled, dir)
	}
	equal(t, "sizes", fmt.Sprint(statedSizes(t, labelled[0])), "map[shard-000000.tar:30 shard-000001.tar:30 shard-000002.tar:30]")
	python := needPython(t, "webdataset", "torchvision")
	equal(t, "webdataset's counts", succeed(t, python, append([]string{"-B", tools.Script("read_packed.py"), source}, labelled...)...).stdout, "90 90 90\n")
}

func TestTheSameInputGivesTheSameBytes(t *testing.T) {
	t.Parallel()
	source, copied := classTree(t, seeded(2)), t.TempDir()
	shell(t, `cd "$1"; find . -type f -print0 | sort -rz | xargs -0 cp --parents -t "$2"; find "$2" -exec touch -d yesterday {} +`, source, copied)
	first, _ := packed(t, "--compress=zstd", "--max-count=20", source)
	second := t.TempDir()
	succeed(t, "env", "GOMAXPROCS=1", "SHARDFS_LABEL=cls", "SHARDFS_SEED=1", shardfs, "pack", "--compress=zstd", "--max-count=20", copied, second)
	shell(t, `diff -r "$1" "$2"`, first, second)
}

func TestPackShufflesWholeSamples(t *testing.T) {
	t.Parallel()
	source := treeOf(t, "b/1.txt", "a/2.jpg", "a/1.txt", "a/1-x.jpg", "a/1.jpg", "b/1.jpg", "b/3.jpg", "LICENSE", ".hidden", ".git/a", ".git/b/c", "a/._1.jpg")
	for flag, want := range map[string]string{
		"--no-shuffle": "a/1-x.jpg a/1.jpg a/1.txt a/2.jpg b/1.jpg b/1.txt b/3.jpg LICENSE",
		"--seed=0":     "a/1-x.jpg a/2.jpg b/1.jpg b/1.txt b/3.jpg a/1.jpg a/1.txt LICENSE",
		"--seed=7":     "a/2.jpg b/3.jpg b/1.jpg b/1.txt a/1-x.jpg a/1.jpg a/1.txt LICENSE",
	} {
		dir, warnings := packed(t, flag, "--name=train", "--max-count=2", source)
		equal(t, flag, membersOf(t, dir), want)
		equal(t, "files", fmt.Sprint(slices.Sorted(slices.Values(list(t, dir)))), "[shardfs.index sizes.json train-000000.tar train-000001.tar train-000002.tar]")
		mentions(t, warnings, "4 hidden files", "1 file belongs to no sample")
	}
}

func TestPackTakesAListAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	source := treeOf(t, "set/cat/1.jpg", "set/cat/1.txt", "set/dog/2 b.jpg", "set/dog/3.jpg")
	list := writeFile(t, source+"/list.csv", []byte("\ufeffpath\r\n\r\n\"set/dog/2 b.jpg\",\r\n./set/cat/1.txt \r\n# not 3\r\nset/cat/1.jpg\r\nset/cat/1.jpg\r\n"))
	dir, warnings := packed(t, "--no-shuffle", "--label=dir", "@"+list)
	equal(t, "members", membersOf(t, dir), "set/dog/2 b.cls set/dog/2 b.jpg set/cat/1.cls set/cat/1.jpg set/cat/1.txt")
	equal(t, "classes", shell(t, `tr -d ' \n' <"$1/classes.json"`, dir), `["cat","dog"]`)
	mentions(t, warnings, "taken for a heading", "1 line repeats")

	dir = t.TempDir()
	shell(t, `find "$2/set" -name '*.jpg' | sort | "$1" pack --no-shuffle @/dev/stdin "$3"`, shardfs, source, dir)
	equal(t, "members from absolute paths", membersOf(t, dir), "cat/1.jpg dog/2 b.jpg dog/3.jpg")
	for text, want := range map[string]string{"my cat.jpg\nset/dog/3.jpg": "my cat.jpg does not exist", "set/dog": "is a directory", "\n": "names no files"} {
		wantRefusal(t, run(t, shardfs, "pack", "@"+writeFile(t, list, []byte(text)), t.TempDir()), 1, want)
	}
}

func TestDotsInNames(t *testing.T) {
	t.Parallel()
	source := treeOf(t, "d.1/img.v1.jpg", "d.1/img.v1.txt", "d.1/img.v2.jpg", "d.1/img_v2.txt")
	wantRefusal(t, run(t, shardfs, "pack", source, t.TempDir()), 1, `"d.1/img.v1.jpg" and "d.1/img.v2.jpg" have the key "d.1/img"`, "--key-dot last")
	dir, _ := packed(t, "--key-dot=first", source)
	equal(t, "samples by the first dot", statedSizes(t, dir)["shard-000000.tar"], 2)

	dir, warnings := packed(t, "--key-dot=last", "--no-shuffle", source)
	equal(t, "members", membersOf(t, dir), "d.1/img_v1.jpg d.1/img_v1.txt d.1/img_v2~2.jpg d.1/img_v2.txt")
	mentions(t, warnings, `3 files are renamed (first: "d.1/img.v1.jpg" to "d.1/img_v1.jpg")`)
	mentions(t, string(readFile(t, dir+"/renamed.json")), `"d.1/img.v2.jpg": "d.1/img_v2~2.jpg"`)
	equal(t, "webdataset's samples", succeed(t, needPython(t, "webdataset"), "-c",
		"import sys, webdataset; print(len(list(webdataset.WebDataset(sys.argv[1], shardshuffle=False))))", dir+"/shard-000000.tar").stdout, "3\n")

	dir, _ = packed(t, "--key-dot=last", "--no-shuffle", treeOf(t, "a.jpg", "a.jpg.json", "b.v1.jpg", "b.v1.jpg.json"))
	equal(t, "captions", membersOf(t, dir), "a.jpg a.jpg.json b_v1.jpg b_v1.jpg.json")
	wantRefusal(t, run(t, shardfs, "pack", treeOf(t, "a.v1.jpg", "a.v2.png"), t.TempDir()), 1, "--key-dot last")
	_, warnings = packed(t, treeOf(t, "a.jpg", "a.seg.png", "b.jpg", "b.seg.png"))
	equal(t, "warnings of dots that are meant", warnings, "")
	_, warnings = packed(t, treeOf(t, "a.jpg", "b.jpg", "2024.01.05.jpg"))
	mentions(t, warnings, `has the extension "01.05.jpg"`)
}

func TestPackRefusesWhatItWouldGetWrong(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		`touch a/1.JPG`:               "differ only in letter case",
		`touch a/1.cls`:               "a/1.cls is a label already",
		`touch stray.jpg`:             "--drop-unlabelled",
		`ln -s nowhere a/2.jpg`:       "a/2.jpg: no such file",
		`ln -s .. a/up`:               "is a link to a directory above it",
		`ln -s "$2" a/out`:            "lies in the source",
		`rm a/1.jpg`:                  "holds no samples",
		`touch "$2/backup-2024.tar"`:  "not numbered as one",
		`ln -s /proc/version a/2.txt`: "a/2.txt changed while it was being packed",
	} {
		source, out := treeOf(t, "a/1.jpg"), t.TempDir()
		shell(t, `cd "$1"; `+script, source, out)
		r := run(t, shardfs, "pack", "--force", "--label=dir", source, out)
		if mentions(t, r.stderr, want); r.code != 1 || slices.Contains(list(t, out), "shard-000000.tar") {
			t.Errorf("%s: exit %d, with %v", script, r.code, list(t, out))
		}
	}
	source := treeOf(t, "a/1.jpg", "c/1.jpg", "c/2.jpg", "c/3.jpg", "c/Thumbs.db", "notes.txt", "b/.keep")
	wantRefusal(t, run(t, shardfs, "pack", source, source+"/new/out"), 1, "lies in the source")
	dir, warnings := packed(t, "--label=dir", "--drop-unlabelled", source)
	equal(t, "labels beside an empty class", shell(t, `tar xOf "$1"/*.tar a/1.cls; tar xOf "$1"/*.tar c/1.cls`, dir), "02")
	mentions(t, warnings, "notes.txt) left out", "1 class has no samples", "1 sample has no image")
}

func TestPackReplacesAnotherDatasetOnlyWithForce(t *testing.T) {
	t.Parallel()
	source := treeOf(t, "a/1.jpg", "a/2.jpg", "a/3.jpg")
	dir, _ := packed(t, "--max-count=1", "--label=dir", source)
	writeFile(t, dir+"/README.md", nil)
	state := func() string { return shell(t, `stat -c '%n %i %y' "$1"/*`, dir) }
	before := state()
	mentions(t, succeed(t, shardfs, "pack", "--max-count=1", "--label=dir", source, dir).stdout, "shards from an earlier run: 3")
	writeFile(t, source+"/a/3.jpg", []byte("a/4.jpg"))
	for _, flag := range []string{"--name=shard", "--name=val"} {
		wantRefusal(t, run(t, shardfs, "pack", "--max-count=1", "--label=dir", flag, source, dir), 1, "holds another dataset", "--force")
	}
	wantRefusal(t, run(t, shardfs, "pack", "--force", "@"+writeFile(t, dir+"/list", []byte("shard-000001.tar")), dir), 1, "is in the source")
	check(t, os.Remove(dir+"/list"))
	equal(t, "the files", state(), before)
	succeed(t, shardfs, "pack", "--force", "--compress=gzip", source, dir)
	equal(t, "files", fmt.Sprint(slices.Sorted(slices.Values(list(t, dir)))), "[README.md shard-000000.tar.gz shardfs.index sizes.json]")
}

func TestPackLosesNoFileOfTheUsers(t *testing.T) {
	t.Parallel()
	source := treeOf(t, "a.jpg", "b.jpg")
	dir, _ := packed(t, source)
	wantRefusal(t, run(t, shardfs, "pack", "--force", "--max-count=1", mount(t, dir).path("files"), dir), 1, "is on a FUSE mount")

	whole := shell(t, `cd "$1"; echo mine >classes.json; sha256sum *; echo '{' >sizes.json; truncate -s 100 shardfs.index`, dir)
	succeed(t, shardfs, "pack", source, dir)
	equal(t, "the files after a repair", shell(t, `cd "$1"; sha256sum *`, dir), whole)

	home := treeOf(t, "real/code/x", "real/in/1.jpg", "real/in/2.jpg", "in/1.jpg", "out/shard-000000.tar")
	equal(t, "paths through a link", shell(t, `cd "$2"; ln -s real/code link; "$1" pack link/../in link/../out >/dev/null; cat out/*; tar xOf real/out/*.tar 1.jpg 2.jpg | wc -c`, shardfs, home),
		"out/shard-000000.tar26")
}

// wantUnfinished checks what a pack has left, and returns how many shards have their names.
func wantUnfinished(t *testing.T, dir, whole string) int {
	t.Helper()
	shards, _ := filepath.Glob(dir + "/*.tar")
	for _, shard := range shards {
		succeed(t, "cmp", shard, filepath.Join(whole, filepath.Base(shard)))
	}
	equal(t, "sizes.json is there", slices.Contains(list(t, dir), "sizes.json"), false)
	refuse(t, []string{dir}, "is unfinished", "run the same command again")
	if len(shards) > 0 {
		refuse(t, []string{dir + "/*.tar"}, "is unfinished")
		mentions(t, run(t, shardfs, "verify", dir).stdout, "is unfinished")
	}
	return len(shards)
}

func manySamples(t *testing.T) (source string, names []string) {
	files, rng := map[string][]byte{}, seeded(3)
	for i := range 600 {
		files[fmt.Sprintf("%03d.bin", i)] = noise(rng, 20_000)
	}
	return directoryOf(t, files), slices.Sorted(maps.Keys(files))
}

func TestTheSameCommandFinishesAPackThatWasStopped(t *testing.T) {
	t.Parallel()
	source, names := manySamples(t)
	args := []string{"pack", "--json", "--no-shuffle", "--max-count=2", source}
	whole, dir := t.TempDir(), t.TempDir()
	succeed(t, shardfs, append(args, whole)...)
	kept := 0
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT, syscall.SIGKILL} {
		cmd := exec.Command(shardfs, append(args, dir)...)
		check(t, cmd.Start())
		for next := fmt.Sprintf("%s/shard-%06d.tar", dir, kept+10); unix.Access(next, unix.F_OK) != nil; {
			check(t, cmd.Process.Signal(syscall.Signal(0)))
		}
		check(t, cmd.Process.Signal(syscall.SIGSTOP))
		wantRefusal(t, run(t, shardfs, append(args, dir)...), 1, "another shardfs pack")
		check(t, cmd.Process.Signal(signal))
		_ = cmd.Process.Signal(syscall.SIGCONT) // it may be dead
		equal(t, "it has failed", cmd.Wait() != nil, true)
		kept = wantUnfinished(t, dir, whole)
	}
	wantRefusal(t, run(t, shardfs, "pack", treeOf(t, "a.x"), dir), 1, "holds another dataset")

	writeFile(t, filepath.Join(source, names[0]), make([]byte, 20_000))
	writeFile(t, dir+"/shard-000001.tar", flipped(readFile(t, dir+"/shard-000001.tar"), 600))
	mentions(t, succeed(t, shardfs, append(args, dir)...).stdout, fmt.Sprintf(`"kept":%d}`, kept-2))
	succeed(t, shardfs, append(args, whole, "--force")...)
	shell(t, `diff -r "$1" "$2"`, whole, dir)
}

func TestPackOnAFullDisk(t *testing.T) {
	needRoot(t)
	t.Parallel()
	source, _ := manySamples(t)
	whole, _ := packed(t, "--max-count=100", source)
	dir := t.TempDir()
	check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=5m"))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	wantRefusal(t, run(t, shardfs, "pack", "--max-count=100", source, dir), 1, "no space left on device; make room; then run the same command again")
	equal(t, "whole shards", wantUnfinished(t, dir, whole), 2)
	check(t, unix.Mount("", dir, "", unix.MS_REMOUNT, "size=20m"))
	succeed(t, shardfs, "pack", "--max-count=100", source, dir)
	shell(t, `diff -r "$1" "$2"`, whole, dir)
}

func TestPackNamesAFileThatItCannotRead(t *testing.T) {
	needRoot(t)
	needProgram(t, "setpriv")
	home := filepath.Join(shared, "packer")
	check(t, os.Chmod(writeFile(t, home+"/source/secret.jpg", nil), 0o600))
	wantRefusal(t, run(t, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", shardfs, "pack", home+"/source", home+"/out"), 1, "secret.jpg: permission denied")
}

func TestTheExamplesOfLatents(t *testing.T) {
	t.Parallel()
	python, dir, point := needPython(t, "torchvision"), t.TempDir(), mountPoint(t)
	check(t, os.Mkdir(dir+"/images", 0o755))
	commands := writeFile(t, dir+"/commands", []byte(strings.Replace(exampleText(t, "latents.md", "Pack and mount", "sh"), "mkdir mnt\n", "", 1)))
	out := shell(t, `cd "$1"; ln -s "$2" mnt; for shard in "$3"/*.tar; do tar xf "$shard" -C images --wildcards '*.png'; done
		"$4" "$5"; PATH=$(dirname "$6"):$PATH sh -e "$7" >/dev/null; cat "$8" "$9" | "$4"`,
		dir, point, pictureShards(t), python, example(t, "latents.md", "Encode"), shardfs, commands, example(t, "latents.md", "Load"), example(t, "latents.md", "weights_only"))
	equal(t, "the output", out, "301 torch.Size([4, 32, 32])\nrefused\nallowed\ntrusted")
}
