package test

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/tools"
)

// describeTree lists all that --view tree keeps of a tree. The attributes of directories are optional.
func describeTree(t *testing.T, root string, withDirs bool) (lines []string) {
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		check(t, err)
		line := fmt.Sprintf("%q", path[len(root):])
		switch {
		case info.IsDir() && !withDirs:
			line += " directory"
		case info.IsDir():
			line += fmt.Sprint(" ", info.Mode()&^0o222, " ", info.ModTime().UnixNano())
		case info.Mode().IsRegular():
			line += fmt.Sprintf(" %v %d %.40q %d", info.Mode()&^0o222, info.ModTime().UnixNano(), readFile(t, path), info.Size())
		default:
			line += fmt.Sprintf(" -> %q %d %d", must(os.Readlink(path)), info.ModTime().UnixNano(), info.Size())
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func sameLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			t.Fatalf("%s differs from line %d on:\n got %.600s\nwant %.600s", what, i, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
		}
	}
}

// awkwardTree has all that pack would otherwise rename, follow or leave out.
func awkwardTree(t *testing.T, rng *rand.Rand) string {
	root := t.TempDir()
	names := []string{
		"a.jpg", "a.JPG", "a.0.jpg", "a.1.jpg", "a.txt", "a~2.jpg", "a", ".hidden", "._a.jpg", "__x__", "lost+found", "sp ace\n.png",
		"\xff.bin", `back\slash.txt`, strings.Repeat("long", 60) + ".jpg", "b.tar",
	}
	dirs, all := []string{root}, []string{root}
	for range 150 {
		path := pick(rng, dirs...) + "/" + pick(rng, names...)
		if slices.Contains(all, path) || len(path) > 1500 {
			continue
		}
		switch rng.IntN(5) {
		case 0:
			check(t, os.Mkdir(path, pick[fs.FileMode](rng, 0o755, 0o700, 0o751)))
			dirs = append(dirs, path)
		case 1:
			check(t, os.Symlink(pick(rng, "", "../", "/", "./gone/")+pick(rng, names...), path))
		default:
			check(t, os.WriteFile(path, noise(rng, rng.IntN(2)*rng.IntN(3000)), pick[fs.FileMode](rng, 0o644, 0o600, 0o755, 0o410, 0o445)))
		}
		all = append(all, path)
	}
	for _, path := range all {
		at := unix.NsecToTimespec(pick(rng, rng.Int64N(2e18), rng.Int64N(2e9)*1e9, -rng.Int64N(1e17)))
		check(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
	}
	return root
}

func TestAnExactPackGivesTheTreeBack(t *testing.T) {
	needProgram(t, "tar", "diff")
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		source, shards, extracted := awkwardTree(t, rng), t.TempDir(), t.TempDir()
		succeed(t, shardfs, "pack", "--exact", "--max-size", pick(rng, "20K", "1G"), source, shards)
		succeed(t, shardfs, "verify", shards)
		m := mount(t, "--view", "tree", shards)
		equal(t, "warnings", m.warnings, "")
		succeed(t, "diff", "-r", "--no-dereference", source, m.point)
		want := describeTree(t, source, true)
		sameLines(t, "the mount", describeTree(t, m.point, true), want)
		m.crash()
		sameLines(t, "the mount after a crash", describeTree(t, m.point, true), want)
		shell(t, `for shard in "$1"/*.tar; do tar xpf "$shard" -C "$2"; done`, shards, extracted)
		// GNU tar makes some symlinks last of all, which changes the times of their directories.
		sameLines(t, "what tar extracts", describeTree(t, extracted, false), describeTree(t, source, false))
		mount(t, shards)
	})
}

// tarExtracts reports whether tar extracts a member into dir without an error. If not, dir stays as it was.
func tarExtracts(t *testing.T, dir string, m member) bool {
	archive := writeFile(t, dir+"/one.tar", pack(tar.FormatPAX, m))
	const script = `cd "$1"; mkdir -p now; rm -rf next; cp -a now next; if tar xf "$2" -C next; then rm -r now; mv next now; echo yes; fi`
	return shell(t, script, dir, archive) == "yes"
}

func TestTheTreeIsWhatTarExtractsFromRandomShards(t *testing.T) {
	needProgram(t, "tar")
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		for range 4 {
			pathOf := func(names ...string) string { return pick(rng, "", "", "d/", "e/", "d/e/", "./") + pick(rng, names...) }
			files, trial := map[string][]byte{}, t.TempDir()
			for shard := range 3 {
				var members []member
				for i := range 16 {
					m := member{name: pathOf("a.jpg", "a.txt", "b.jpg", "d", "e", ".f"), modTime: 1 + rng.Int64N(1e9), executable: true}
					switch rng.IntN(8) {
					case 0, 1:
						m.kind, m.name = tar.TypeDir, pathOf("d", "e", ".f")
					case 2:
						m.kind, m.target = tar.TypeSymlink, pick(rng, "a.jpg", "d", "e", "d/e", "gone")
					case 3:
						m.kind, m.target = tar.TypeLink, pathOf("a.jpg", "a.txt", "b.jpg") // no tar holds a hard link to a directory
					default:
						m.data, m.executable = fmt.Sprint(shard, "-", i), rng.IntN(2) == 0
					}
					if tarExtracts(t, trial, m) {
						members = append(members, m)
					}
				}
				files[fmt.Sprint(shard, ".tar")] = pack(tar.FormatPAX, members...)
			}
			dir, extracted := directoryOf(t, files), t.TempDir()
			shell(t, `for shard in "$1"/*.tar; do tar xpf "$shard" -C "$2"; done`, dir, extracted)
			m := mount(t, "--view", "tree", dir)
			sameLines(t, shell(t, `for shard in "$1"/*.tar; do tar tvf "$shard"; echo; done`, dir), describeTree(t, m.point, false), describeTree(t, extracted, false))
			m.unmount()
		}
	})
}

func TestTheTreeKeepsNamesAndLinksAcrossShards(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{
		"images.tar": pack(tar.FormatPAX, member{name: "001.jpg", data: "image"}, member{name: "notes.txt", data: "old"}),
		"text.tar": pack(tar.FormatPAX, member{name: "001.txt", data: "caption"}, member{name: "notes.txt", data: "new"},
			symlink("soft.jpg", "001.jpg"), member{name: "hard.jpg", kind: tar.TypeLink, target: "001.jpg"}),
	})
	eachModeAndKernel(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, "--view", "tree", dir)
		mentions(t, m.warnings, `1 members repeat an earlier path (first: "notes.txt" in text.tar)`)
		equal(t, "the files", shell(t, `cd "$1"; cat 001.jpg 001.txt notes.txt soft.jpg hard.jpg; readlink soft.jpg`, m.point), "imagecaptionnewimageimage001.jpg")
		original, link := must(os.Stat(m.path("001.jpg"))), must(os.Stat(m.path("hard.jpg")))
		equal(t, "one file with two names", os.SameFile(original, link) && link.Sys().(*syscall.Stat_t).Nlink == 2, true)
	})
	refuse(t, []string{dir}, "soft.jpg", "--view tree")
}

func TestAnEarlierIndexSaysWhatTheTreeLacks(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1", "2"} {
		dir := t.TempDir()
		succeed(t, "cp", "-r", filepath.Join(tools.Checkout(), "test/testdata/formats", version)+"/.", dir)
		mentions(t, mount(t, "--view", "tree", dir).warnings, "earlier format", "run shardfs index again")
		succeed(t, shardfs, "index", dir)
		equal(t, "a warning after that", strings.Contains(mount(t, "--view", "tree", dir).warnings, "earlier format"), false)
	}
}

func TestADetectionDatasetLoadsFromTheTreeAsFromLooseFiles(t *testing.T) {
	t.Parallel()
	python, dir := needPython(t, "torchvision"), t.TempDir()
	succeed(t, python, tools.Script("task_data.py"), "detection", dir)
	point := mountPoint(t)
	check(t, os.Symlink(point, dir+"/mnt"))
	const heading = "The exact tree"
	shell(t, `cd "$1"; PATH=$2:$PATH`+"\n"+exampleText(t, "tree.md", heading, "sh"), dir, filepath.Dir(shardfs))
	read := func(root string) string { return succeed(t, python, example(t, "tree.md", heading), root).stdout }
	want := read(dir + "/voc")
	equal(t, "images", strings.Count(want, "\n"), 12)
	equal(t, "what the loader saw", read(point), want)
}
