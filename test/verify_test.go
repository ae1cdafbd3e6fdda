package test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"

	"shardfs/test/internal/synthetic"
)

// problemsOf lists what verify finds as "shard kind member".
func problemsOf(t *testing.T, args ...string) string {
	t.Helper()
	r := run(t, shardfs, append([]string{"verify", "--json"}, args...)...)
	var report struct {
		Problems []struct{ Shard, Kind, Member string }
	}
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		t.Fatalf("%v: %s", err, r.stderr)
	}
	equal(t, "the exit status", r.code, min(len(report.Problems), 1))
	var lines []string
	for _, p := range report.Problems {
		lines = append(lines, strings.TrimSpace(p.Shard+" "+p.Kind+" "+p.Member))
	}
	return strings.Join(lines, ", ")
}

func TestVerifyReportsEveryProblem(t *testing.T) {
	t.Parallel()
	whole := tarOf("a.x", "b.x", "c.x", "d.x")
	files := map[string][]byte{"sizes.json": []byte(`{"0.tar": 4, "1.tar": 4, "2.tar": 4, "3.tar": 4, "4.tar": 4, "5.tar": 4, "6.tar": 5, "7.tar": 4}`)}
	for i := range 8 {
		files[fmt.Sprint(i, ".tar")] = whole
	}
	dir := directoryOf(t, files)
	succeed(t, shardfs, "index", dir)
	equal(t, "before the damage", problemsOf(t, dir), "6.tar sizes")
	writeFile(t, dir+"/1.tar", whole[:3*1024+514])
	writeFile(t, dir+"/2.tar", whole[:4*1024])
	check(t, os.Remove(dir+"/3.tar"))
	writeFile(t, dir+"/4.tar", flipped(flipped(whole, 1024+10), 3*1024+10))
	writeFile(t, dir+"/5.tar", flipped(flipped(whole, 512), 2*1024+512))
	writeFile(t, dir+"/7.tar", tarOf("a.x", "b.x", "c.x", "d.x", "README"))
	writeFile(t, dir+"/9.tar", whole)
	const want = "1.tar damaged, 1.tar checksum d.x, 1.tar index, 2.tar no-end-marker, 2.tar index, 3.tar missing, 3.tar gap, " +
		"4.tar damaged, 4.tar damaged, 4.tar checksum b.x, 4.tar checksum d.x, 5.tar checksum a.x, 5.tar checksum c.x, 6.tar sizes, 7.tar index, 8.tar gap, 9.tar sizes, 9.tar index"
	equal(t, "local", problemsOf(t, dir), want)
	server := startMinIO(t)
	server.upload(dir, "set/")
	equal(t, "in S3", problemsOf(t, "--endpoint-url", server.url, "s3://data/set/"), want)
	equal(t, "a part on a web server", problemsOf(t, serve(t, dir).URL+"/{0,3,6}.tar"), "3.tar missing, 6.tar sizes")
	equal(t, "a part", problemsOf(t, dir+"/{0,2}.tar"), "2.tar no-end-marker, 2.tar index")

	index := readFile(t, dir+"/shardfs.index")
	writeFile(t, dir+"/shardfs.index", flipped(index, 20))
	writeFile(t, dir+"/sizes.json", []byte("{"))
	equal(t, "damaged sidecars", problemsOf(t, dir+"/0.tar"), "sizes, index")
	check(t, os.Remove(dir+"/shardfs.index"))
	check(t, os.Remove(dir+"/sizes.json"))
	equal(t, "without sidecars", problemsOf(t, dir), "1.tar damaged, 2.tar no-end-marker, 3.tar gap, 4.tar damaged, 4.tar damaged, 8.tar gap")
	clear(whole[1024:2048])
	equal(t, "a zeroed member", problemsOf(t, writeFile(t, t.TempDir()+"/0.tar", whole)), "0.tar damaged")
	mentions(t, succeed(t, shardfs, "verify", dir+"/5.tar").stdout, "problems: 0", "1 of 1 shards were not compared")
}

func TestVerifyFindsAnyFlippedBit(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, rng *rand.Rand) {
		var members []member
		for i := range 5 {
			members = append(members, member{name: fmt.Sprint(i, ".bin"), data: string(noise(rng, 16+awkwardSize(rng)))})
		}
		shard, victim := pack(tar.FormatUSTAR, members...), pick(rng, members...)
		dir := directoryOf(t, map[string][]byte{"train/0.tar": shard, "val/0.tar": shard})
		succeed(t, shardfs, "index", dir+"/val")
		shard[bytes.Index(shard, []byte(victim.data))+rng.IntN(len(victim.data))] ^= 1 << rng.IntN(8)
		writeFile(t, dir+"/val/0.tar", shard)
		equal(t, "the problems", problemsOf(t, dir), "val/0.tar checksum "+victim.name)
	})
}

func TestVerifyOnEveryFormat(t *testing.T) {
	t.Parallel()
	for _, name := range list(t, "testdata/formats") {
		dir := t.TempDir()
		shell(t, `cp "$1"/* "$2"`, "testdata/formats/"+name, dir)
		equal(t, name, problemsOf(t, dir), "")
		for _, shard := range list(t, dir) {
			if data := readFile(t, dir+"/"+shard); strings.HasSuffix(shard, ".gz") || strings.HasSuffix(shard, ".zst") || strings.HasSuffix(shard, ".tfrecord") {
				writeFile(t, dir+"/"+shard, flipped(data, len(data)/2))
				mentions(t, problemsOf(t, dir), shard+" damaged")
			}
		}
	}
	records := readFile(t, "testdata/formats/2-tfrecord/a.tfrecord")
	equal(t, "two records", problemsOf(t, directoryOf(t, map[string][]byte{"a.tfrecord": flipped(flipped(records, 50), len(records)-9)})), "a.tfrecord damaged, a.tfrecord damaged")

	inner := string(tarOf("a.x"))
	outer := shardOf("0.tar", inner, "1.tar", inner)
	dir := directoryOf(t, map[string][]byte{"all.tar": outer})
	succeed(t, shardfs, "index", "--nested", dir)
	writeFile(t, dir+"/all.tar", flipped(outer, bytes.LastIndex(outer, []byte("a.x"))))
	equal(t, "nested", problemsOf(t, "--nested", dir), "1.tar checksum a.x")
}

func TestVerifyGoesOnPastAShardThatCannotBeRead(t *testing.T) {
	t.Parallel()
	s := serve(t, generateIndexed(t, synthetic.Spec{Files: 30, Size: 100, Shards: 3, Classes: 1}))
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if strings.HasSuffix(r.URL.Path, "1.tar") {
			w.WriteHeader(http.StatusForbidden)
		} else {
			serve(w, r)
		}
	})
	r := run(t, shardfs, "verify", s.URL+"/train-{000000..000002}.tar?token=secret")
	mentions(t, r.stdout, "train-000001.tar", "403", "shards: 2, samples: 20, files: 20, problems: 1")
	equal(t, "the exit status, and a secret", fmt.Sprint(r.code, strings.Contains(r.stdout+r.stderr, "secret")), "1 false")
}
