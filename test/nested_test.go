package test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"testing"
)

func TestTarsInATarAreShards(t *testing.T) {
	t.Parallel()
	big := string(noise(seeded(0), 3<<20))
	gzipped := readFile(t, compress(t, directoryOf(t, map[string][]byte{"0.tar": tarOf("n3_1.JPEG")}), "gzip")+"/0.tar")
	dir := directoryOf(t, map[string][]byte{"train.tar": pack(tar.FormatGNU,
		member{name: "./n10.tar", data: string(pack(tar.FormatGNU, member{name: "n10_1.JPEG", data: big}))}, member{name: "README", data: "text"},
		member{name: "n2.tar", data: string(tarOf("n2_1.JPEG", "n2_2.JPEG"))}, member{name: "n3.tgz", data: string(gzipped)}, member{name: "._n2.tar"})})
	shows := func(m *mounted) {
		t.Helper()
		files := walk(t, m.path("classes"))
		equal(t, "classes", fmt.Sprint(paths(files)), "[n2/n2_1.JPEG n2/n2_2.JPEG n3/n3_1.JPEG n10/n10_1.JPEG]")
		equal(t, "their bytes", files[1].data+files[2].data+files[3].data == "n2_2.JPEGn3_1.JPEG"+big, true)
		equal(t, "sizes.json", fmt.Sprint(m.sizes()), "map[n10.tar:1 n2.tar:2 n3.tgz:1]")
		equal(t, "an inner shard", string(readFile(t, m.path("shards/n3.tgz"))), string(gzipped))
		mentions(t, m.warnings, `1 of the files in train.tar are hidden or not named as shards are (first: "README")`)
	}
	shows(mountFresh(t, "--nested", "--label", "shard", dir))

	s := serve(t, dir)
	args := []string{"--nested", "--label", "shard", "--cache-size", "0", "--cache-dir", t.TempDir(), s.URL + "/train.tar"}
	shows(mount(t, args...))
	equal(t, "bytes for a second mount", mount(t, args...).stats().SourceBytes, 0)

	succeed(t, shardfs, "index", "--nested", dir)
	m := mountFresh(t, "--nested", "--label", "shard", s.URL+"/")
	atMost(t, "bytes for a first mount with an index", m.stats().SourceBytes, 400_000)
	shows(m)

	indexed := readFile(t, dir+"/train.tar")
	writeFile(t, dir+"/train.tar", append(indexed[:bytes.Index(indexed, []byte("n3.tgz"))], make([]byte, 1024)...))
	r := run(t, shardfs, "mount", "--nested", dir, mountPoint(t))
	mentions(t, fmt.Sprint(r.code, r.stderr), "1shardfs", "n3.tgz is missing from its tar")

	two := directoryOf(t, map[string][]byte{
		"a.tar": pack(tar.FormatGNU, member{name: "0.tar", data: string(tarOf("a.x"))}, member{name: "1.tar", data: "<html>"}),
		"b.tar": pack(tar.FormatGNU, member{name: "0.tar", data: string(tarOf("b.x"))}),
	})
	mentions(t, mount(t, two).warnings, "add --nested")
	refuse(t, []string{"--nested", two}, "a.tar/1.tar", "HTML")
	m = mount(t, "--nested", "--on-error", "skip", two)
	equal(t, "shards of two tars", fmt.Sprint(paths(walk(t, m.path("by-shard"))), m.stats().SkippedShards), "[a/0/a.x b/0/b.x] [a/1.tar]")
	m = mount(t, "--nested", "--on-error", "skip", two+"/{b,gone}.tar")
	equal(t, "names beside a tar that is skipped", fmt.Sprint(m.sizes()), "map[b/0.tar:1]")
	refuse(t, []string{"--nested", compress(t, two, "gzip")}, "--nested", "gzip -d")
	refuse(t, []string{"--nested", catShard(t)}, "mount it without --nested")
}
