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
	"testing"
)

func symlink(name, target string) member {
	return member{name: name, kind: tar.TypeSymlink, target: target}
}

func TestAHardLinkToASymlinkLeadsFromItsOwnDirectory(t *testing.T) {
	dir := t.TempDir()
	shell(t, `cd "$2"; mkdir v1; printf OLD >v1/a.txt; ln -s a.txt v1/b.txt; cp -al v1 v2; rm v2/a.txt; printf NEW >v2/a.txt; tar cf "$1/0.tar" v1 v2`,
		dir, t.TempDir())
	equal(t, "v1/b.txt and v2/b.txt", shell(t, `cat "$1"/v[12]/b.txt`, mount(t, dir).path("files")), "OLDNEW")
}

func TestFilesThatTarWasGivenTwiceCountOnce(t *testing.T) {
	dir := t.TempDir()
	shell(t, `cd "$2"; mkdir s; for key in a b c; do echo $key >s/$key.jpg; done; ln s/a.jpg s/a.png; ln -s b.jpg s/b.png; find s | tar cf "$1/0.tar" -T -`,
		dir, t.TempDir())
	m := mount(t, dir)
	equal(t, "samples and files", [2]int{m.stats().Samples, m.stats().Files}, [2]int{3, 5})
	equal(t, "warnings", m.warnings, "")
}

// The fixture has both faults above, and the index that release 64a732d wrote of them.
func TestAnIndexWithTheOldLinksGivesTheNewOnesAndKeepsItsChecksums(t *testing.T) {
	dir := t.TempDir()
	shell(t, `cp testdata/old-links/* "$1"`, dir)
	remote := serve(t, dir).URL + "/"
	for _, shards := range []string{dir, remote} {
		m := mountFresh(t, shards)
		mentions(t, m.warnings, "misread some links for 2 of 3 shards")
		equal(t, "v2/b.txt", string(readFile(t, m.path("files/v2/b.txt"))), "NEW")
		equal(t, "samples", fmt.Sprint(m.sizes()), "map[cp-al.tar:4 plain.tar:2 twice.tar:3]")
	}
	mentions(t, run(t, shardfs, "verify", dir).stdout, "cp-al.tar: its index is from a release that misread some links", "problems: 2")

	corrupt(t, dir+"/cp-al.tar", "NEW")
	cacheDir := t.TempDir()
	for _, shards := range []string{dir, remote, dir} {
		wantEIO(t, mount(t, "--cache-dir", cacheDir, shards).path("files/v2/b.txt"))
	}
}

func TestStrayLinksStayLinks(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": pack(tar.FormatGNU,
		member{name: "images/a.jpg", data: "a"}, symlink("images/a.txt", "gone.txt"), symlink("README.md", "../README.md"), symlink("images.v2", "images"),
		member{name: "images.v2/b.jpg", data: "b"}, member{name: "c.jpg", kind: tar.TypeLink, target: "images.v2/b.jpg"})})
	succeed(t, shardfs, "index", dir)
	m := mount(t, dir)
	mentions(t, m.warnings, `2 links lead to nothing in their shard (first: "images/a.txt" -> "gone.txt" in 0.tar)`)
	equal(t, "samples", fmt.Sprint(paths(walk(t, m.path("samples/0")))), "[images/a/a.jpg images/b/b.jpg c/c.jpg]")
	equal(t, "links", shell(t, `cd "$1"; readlink README.md images.v2; cat images.v2/b.jpg c.jpg`, m.path("files")), "../README.md\nimages\nbb")
	succeed(t, shardfs, "verify", dir)

	refuse(t, []string{"--main", "TXT", dir}, `"images/a.txt" is a link to "gone.txt"`)
}

func TestALinkToNothingHidesNoSampleOfItsName(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": pack(tar.FormatGNU,
		member{name: "a.txt", data: "first"}, symlink("a.txt", "gone"), symlink("b.txt", "gone"), member{name: "b.txt", data: "second"})})
	var got []string
	for _, f := range walk(t, mount(t, dir).path("files")) {
		got = append(got, f.path+"="+f.data)
	}
	equal(t, "files", fmt.Sprint(got), "[a.txt=first a~2.txt=gone b.txt=second]")
}

// randomTree makes files and links of every kind below root/s.
func randomTree(t *testing.T, rng *rand.Rand, root string) (names []string) {
	dirs := []string{"s", "s/v1", "s/v2", "s/v1/deep", "s/v2/deep", "s/empty"}
	for _, dir := range dirs {
		check(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	randomName := func() string { return pick(rng, "a.txt", "b.txt", "c.cls", "d.v2", "e", "f") }
	for range 60 {
		name := pick(rng, dirs[:5]...) + "/" + randomName()
		path := filepath.Join(root, name)
		if slices.Contains(names, name) {
			continue
		}
		switch n := rng.IntN(10); {
		case n < 3 || names == nil:
			writeFile(t, path, []byte(name))
		case n < 6:
			check(t, os.Link(filepath.Join(root, pick(rng, names...)), path))
		default:
			way := pick(rng, "", "", "../", "./", "deep/", "../v1/", "../v2/deep/", "../empty/../", "gone/../", randomName()+"/", randomName()+"/../")
			check(t, os.Symlink(way+pick(rng, randomName(), randomName(), randomName(), "deep", "v1", "."), path))
		}
		names = append(names, name)
	}
	return append(names, dirs...)
}

// asRead describes a tree as a reader sees it: a link to a file is that file.
func asRead(t *testing.T, root string) (lines []string) {
	check(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := filepath.Join(root, name)
		if data, err := os.ReadFile(path); err == nil {
			lines = append(lines, name+" holds "+string(data))
			return nil
		}
		target, err := os.Readlink(path)
		lines = append(lines, name+" -> "+target)
		return err
	}))
	return lines
}

func TestRandomLinksMatchWhatTarExtracts(t *testing.T) {
	needProgram(t, "tar")
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		dir, extracted := t.TempDir(), t.TempDir()
		for shard := range 10 {
			source := t.TempDir()
			names := randomTree(t, rng, source)
			// With a link count of 1, tar writes a name that it is given twice as a link too.
			names = append(names, names[:rng.IntN(len(names))]...)
			rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			list := writeFile(t, source+"/list", []byte(strings.Join(names, "\n")))
			shell(t, `tar cf "$1/$5.tar" -C "$3" --no-recursion -T "$4"; mkdir "$2/$5"; tar xf "$1/$5.tar" -C "$2/$5"`, dir, extracted, source, list, fmt.Sprint(shard))
		}
		m := mount(t, dir)
		for shard := range 10 {
			got, want := asRead(t, m.path("by-shard", fmt.Sprint(shard))), asRead(t, filepath.Join(extracted, fmt.Sprint(shard)))
			if !slices.Equal(got, want) {
				t.Fatalf("shard %d:\n got %q\nwant %q", shard, got, want)
			}
		}
	})
}
