package test

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"
)

// corrupt overwrites the start of some text in a shard.
func corrupt(t *testing.T, shard, text string) {
	t.Helper()
	data := readFile(t, shard)
	writeFile(t, shard, flipped(data, bytes.Index(data, []byte(text))))
}

// twoDatasets returns the parent of A and B, whose shards have the same names, sizes and headers.
func twoDatasets(t *testing.T) string {
	t.Helper()
	shard := func(of string) []byte {
		return pack(tar.FormatGNU, member{name: "a.jpg", data: "first of " + of}, member{name: "b.x.jpg", data: "second of " + of})
	}
	parent := directoryOf(t, map[string][]byte{"A/deep/0.tar": shard("A"), "A/1.tar": tarOf("c.jpg"), "B/deep/0.tar": shard("B"), "B/1.tar": tarOf("c.jpg")})
	succeed(t, shardfs, "index", parent+"/A")
	succeed(t, shardfs, "index", parent+"/B")
	return parent
}

func wantOnlyACorrupt(t *testing.T, m *mounted) {
	t.Helper()
	wantEIO(t, m.path("by-shard/A/deep/0/b.x.jpg"))
	equal(t, "the others", shell(t, `cd "$1"; cat A/deep/0/a.jpg B/deep/0/b.x.jpg`, m.path("by-shard")), "first of Asecond of B")
}

func TestEachShardTakesTheNearestIndex(t *testing.T) {
	t.Parallel()
	parent := twoDatasets(t)
	corrupt(t, parent+"/A/deep/0.tar", "second of A")
	s := serve(t, parent)
	for _, shards := range [][]string{
		{parent + "/A", parent + "/B"}, {parent}, {parent + "/*/deep/0.tar"}, {s.URL + "/A/", s.URL + "/B/"}, {s.URL + "/{A,B}/deep/0.tar"},
	} {
		m := mountFresh(t, shards...)
		equal(t, "bytes read to mount", m.stats().SourceBytes, 0)
		equal(t, "an index is mentioned", strings.Contains(m.warnings, "index"), false)
		wantOnlyACorrupt(t, m)
	}
	for _, shards := range []string{parent + "/A/deep", s.URL + "/A/deep/0.tar"} {
		wantEIO(t, mountFresh(t, shards).path("files/b.x.jpg"))
	}

	m := mountFresh(t, "--key-dot", "last", parent)
	mentions(t, m.warnings, "has other keys or labels")
	wantOnlyACorrupt(t, m)
}

func TestIndexesThatAreKeptElsewhereFindTheirShards(t *testing.T) {
	t.Parallel()
	parent, elsewhere := twoDatasets(t), t.TempDir()
	for _, name := range []string{"A", "B"} {
		check(t, os.Remove(parent+"/"+name+"/1.tar"))
		check(t, os.Rename(parent+"/"+name+"/shardfs.index", elsewhere+"/"+name))
	}
	corrupt(t, parent+"/A/deep/0.tar", "second of A")
	s := serve(t, parent)
	for _, shards := range []string{parent, s.URL + "/{A,B}/deep/0.tar"} {
		m := mountFresh(t, "--index", elsewhere+"/B", "--index", elsewhere+"/A", shards)
		equal(t, "an index is mentioned", strings.Contains(m.warnings, elsewhere), false)
		wantOnlyACorrupt(t, m)
	}
	mentions(t, run(t, shardfs, "verify", "--index", elsewhere+"/A", "--index", elsewhere+"/B", parent).stdout, `A/deep/0.tar: member "b.x.jpg"`, "problems: 1")
}

func TestIndexOfAParentKeepsTheChecksumsOfItsChildren(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--key-dot", "last"}} {
		parent := twoDatasets(t)
		corrupt(t, parent+"/A/deep/0.tar", "second of A")
		mentions(t, succeed(t, shardfs, append([]string{"index", parent}, flags...)...).stderr, "4 of 4 shards keep the checksums")

		cacheDir := t.TempDir()
		m := mount(t, append([]string{"--cache-dir", cacheDir, parent}, flags...)...)
		equal(t, "an index is mentioned", strings.Contains(m.warnings, ".index"), false)
		equal(t, "indexes that were built", len(cachedIndexes(t, cacheDir)), 0)
		shell(t, `rm "$1"/*/shardfs.index`, parent)
		wantOnlyACorrupt(t, mountFresh(t, append(flags, parent)...))
	}
}

func TestAnIndexThatIsNotUsedGetsAWarning(t *testing.T) {
	t.Parallel()
	parent := twoDatasets(t)
	succeed(t, shardfs, "index", "--output", parent, parent+"/A/deep", parent+"/B/deep")
	corrupt(t, parent+"/A/deep/0.tar", "second of A")
	corrupt(t, parent+"/B/deep/0.tar", "second of B")
	for _, name := range []string{"/A", "/B"} {
		mentions(t, succeed(t, shardfs, "index", parent+name).stderr, "1 of 2 shards have the headers", "but other data (first: deep/0.tar)")
	}
	m := mountFresh(t, parent)
	mentions(t, m.warnings, parent+"/shardfs.index is not used")
	equal(t, "the member that was changed on purpose", string(readFile(t, m.path("by-shard/A/deep/0/b.x.jpg"))), "recond of A")

	check(t, os.Remove(parent+"/shardfs.index"))
	index := readFile(t, parent+"/B/shardfs.index")
	writeFile(t, parent+"/B/shardfs.index", flipped(index, 20))
	mentions(t, mountFresh(t, parent).warnings, "B/shardfs.index is damaged for 1 of 4 shards")
	writeFile(t, parent+"/B/shardfs.index", index[:100])
	mentions(t, mountFresh(t, parent).warnings, "B/shardfs.index is ignored")
}

func TestAnotherUsersIndexAboveTheShardsIsNotTrusted(t *testing.T) {
	needRoot(t)
	parent := twoDatasets(t)
	check(t, os.Chown(parent+"/A/shardfs.index", 12345, 12345))
	mentions(t, mountFresh(t, parent+"/A/deep").warnings, "A/shardfs.index is not used, since it belongs to another user")
}
