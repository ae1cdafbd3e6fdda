package test

import (
	"archive/tar"
	"bytes"
	"compress/zlib"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"shardfs/test/internal/synthetic"
)

func TestAGapInTheNumbersGetsAWarning(t *testing.T) {
	for _, test := range []struct{ names, shards, want string }{
		{"t-00000-of-00003.tar t-00001-of-00003.tar", "", "/t-00002-of-00003.tar"},
		{"t-00000-of-00003.tar t-00002-of-00003.tar", "/*.tar", "/t-00001-of-00003.tar"},
		{"a/000.tar a/001.tar a/004.tar a/006.tar", "", "a/002.tar to 003.tar are not there (and 1 more)"},
		{"t-00000-of-00002.tar t-00001-of-00002.tar", "/t-00000-*", ""},
		{"000.tar 002.tar", "/{000,002}.tar", ""},
	} {
		files := map[string][]byte{}
		for i, name := range strings.Fields(test.names) {
			files[name] = tarOf(fmt.Sprint(i, ".jpg"))
		}
		shards := directoryOf(t, files) + test.shards
		for _, said := range []string{mount(t, shards).warnings, strings.Join(strings.Fields(succeed(t, shardfs, "doctor", shards).stdout), " ")} {
			mentions(t, said, test.want)
			equal(t, test.names+" have a gap", strings.Contains(said, "has a gap"), test.want != "")
		}
	}
}

func TestSplitArchivesAreOneShard(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 200, Size: 19_968, Shards: 1, Classes: 3}
	whole := generate(t, spec) + "/" + synthetic.ShardName(0)
	splitInto := func(t *testing.T, script string) string {
		dir := directoryOf(t, map[string][]byte{"val.tar": tarOf("v.jpg")})
		shell(t, `cd "$1"; cat "$2" | `+script, dir, whole)
		return dir
	}
	readsAs := func(t *testing.T, name string, m *mounted) {
		t.Helper()
		equal(t, "samples", fmt.Sprint(m.sizes()), fmt.Sprintf("map[%s:200 val.tar:1]", name))
		readEpoch(t, m.path("by-shard/train"), spec, seeded(0).Perm(spec.Files), 4)
	}

	t.Run("wherever they are", func(t *testing.T) {
		dir := splitInto(t, `gzip | split -b 700001 - train.tar.gz.`)
		readsAs(t, "train.tar.gz", mountFresh(t, dir))
		s, bucket := serve(t, dir), startMinIO(t)
		bucket.upload(dir, "d/")
		readsAs(t, "train.tar.gz", mountFresh(t, "--endpoint-url", bucket.url, "s3://data/d"))
		readsAs(t, "train.tar.gz", mountFresh(t, s.URL+"/train.tar.gz.aa", s.URL+"/val.tar"))

		succeed(t, shardfs, "index", dir)
		succeed(t, shardfs, "verify", dir)
		m := mountFresh(t, s.URL+"/")
		equal(t, "bytes read to mount", m.stats().SourceBytes, 0)
		readFile(t, m.path("by-shard/train", spec.Name(150)))
		atMost(t, "bytes read for one file", m.stats().SourceBytes, bytesOf(t, dir)+2<<20)
		readsAs(t, "train.tar.gz", m)
		shell(t, `cat "$1"/train.tar.gz.a? | cmp - "$2"`, dir, m.path("shards/train.tar.gz"))
	})

	t.Run("however they are named", func(t *testing.T) {
		for _, script := range []string{
			`split -b 409600 -a 3 --numeric-suffixes=1 - train.tar.`, // each part starts with a header
			`split -b 999999 -d - train.tar.part`, `split -b 999999 - train.tar.part-`,
			`split -b 6000 - train.tar.`, // past train.tar.gz and train.tar.yz
		} {
			m := mountFresh(t, splitInto(t, script))
			equal(t, "a part is mentioned", strings.Contains(m.warnings, "part"), false)
			readsAs(t, "train.tar", m)
		}
		dir := splitInto(t, `split -b 999999 - train.tar.`)
		eachMode(t, func(t *testing.T, mode mode) { readsAs(t, "train.tar", mode.mount(t, dir)) })
	})

	t.Run("with every part", func(t *testing.T) {
		for script, missing := range map[string]string{
			`split -b 999999 - train.tar.`: "train.tar.aa", `gzip | split -b 999999 - train.tgz.`: "train.tgz.ac",
			`split -b 2048000 - train.tar.; rm train.tar.ac`: "train.tar.ab", `gzip | split -b 3000000 - train.tgz.`: "train.tgz.ab",
		} {
			dir := splitInto(t, script)
			check(t, os.Remove(dir+"/"+missing))
			refuse(t, []string{dir}, "part "+missing, "missing")
			equal(t, "what is left", fmt.Sprint(mount(t, "--on-error", "skip", dir).sizes()), "map[val.tar:1]")
			mentions(t, run(t, shardfs, "verify", dir).stdout, "part "+missing)
		}
		dir := splitInto(t, `split -b 1024000 - train.tar.; truncate -s -20480 train.tar.ab`)
		mentions(t, mount(t, dir).warnings, "train.tar.ab has 1003520 bytes")
	})

	t.Run("whose parts stay as they were", func(t *testing.T) {
		dir := splitInto(t, `split -b 999999 - train.tar.`)
		m := mount(t, dir)
		writeFile(t, dir+"/train.tar.ac", make([]byte, 999999))
		wantEIO(t, m.path("by-shard/train", spec.Name(120)))
		mentions(t, m.log(), "part train.tar.ac")
	})
}

func TestTFRecordsUnderOtherNamesAndInOtherForms(t *testing.T) {
	records := readFile(t, "testdata/formats/2-tfrecord/a.tfrecord")
	asZlib := func(data []byte) []byte {
		var out bytes.Buffer
		w := zlib.NewWriter(&out)
		_, _ = w.Write(data)
		w.Close()
		return out.Bytes()
	}
	plain := mount(t, "testdata/formats/2-tfrecord/a.tfrecord")
	dir := directoryOf(t, map[string][]byte{
		"train.record": records, "a.tfrecord": asZlib(records), "data_tfrecord_eval": records,
		"empty.tfrecord": nil, "none.record": asZlib(nil), "nil-00000-of-00001": nil,
	})
	shell(t, `gzip "$1/data_tfrecord_eval" "$1/nil-00000-of-00001"`, dir)
	succeed(t, shardfs, "index", dir)
	for _, shards := range []string{dir, serve(t, dir).URL + "/"} {
		m := mountFresh(t, shards)
		mentions(t, m.warnings, "3 shards have no files")
		equal(t, "shards and samples", [2]int{m.stats().Shards, m.stats().Samples}, [2]int{6, 3 * plain.stats().Samples})
		sameFiles(t, walk(t, m.path("by-shard/a")), walk(t, plain.path("by-shard/a")))
	}

	writeFile(t, dir+"/train.record", nil)
	refuse(t, []string{dir}, "train.record", "cut short")
	refuse(t, []string{directoryOf(t, map[string][]byte{"a.tfrecord": nil, "sizes.json": []byte(`{"a.tfrecord": 5}`)})}, "cut short", "says 5")
}

func TestOldCompressorsAreRefusedByName(t *testing.T) {
	refuse(t, []string{directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x"), "1.tar.Z": []byte("\x1f\x9d\x90a")})}, "1.tar.Z", "compress (.Z)")
	refuse(t, []string{directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x"), "1.tar.lz": []byte("LZIP\x01")})}, "1.tar.lz", "lzip -d")
}

func TestBackslashesInNamesGetAWarningWhoseAdviceWorks(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": tarOf(`set\cat\1.jpg`, `set\dog\2.jpg`)})
	const source = `regex:([^\\]+)\\[^\\]*$`
	mentions(t, mount(t, dir).warnings, "2 members have backslashes", "part of the key", "--label dir", source)
	equal(t, "classes", fmt.Sprint(list(t, mount(t, "--label", source, dir).path("classes"))), "[cat dog]")
}

func TestShardIndexCountsAsWidsDoes(t *testing.T) {
	long := strings.Repeat("x", 100)
	dir := directoryOf(t, map[string][]byte{
		"mac.tar":    tarOf("d/._a.jpg", "d/a.jpg", "d/._b.jpg", "d/b.jpg", "d/b.cls", "README"),
		"links.tar":  pack(tar.FormatGNU, member{name: "c.jpg"}, symlink("e.jpg", "c.jpg")),
		"long.tar":   pack(tar.FormatGNU, member{name: long + "1.jpg"}, member{name: long + "2.jpg"}),
		"repeat.tar": tarOf("f.jpg", "f.jpg"), "gz.tar": tarOf("g.jpg"),
	})
	shell(t, `gzip "$1/gz.tar"`, dir)
	m := mount(t, dir)
	mentions(t, m.warnings, "wids cannot read 2 of 5 shards (first: gz.tar.gz)", "since wids would misread it")
	var index struct {
		ShardList []struct {
			URL      string
			NSamples int
		}
		LeftOut []string `json:"left_out"`
	}
	check(t, json.Unmarshal(readFile(t, m.path("shards/shardindex.json")), &index))
	equal(t, "shardindex.json", fmt.Sprint(index), "{[{links.tar 1} {mac.tar 4}] [gz.tar.gz long.tar repeat.tar]}")
}

// The limit on the data segment covers Go's heap, and needs no privilege as a cgroup would.
func TestWhatIsPastALimitIsRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	if raceDetector {
		t.Skip("the race detector maps more than the limit")
	}
	dir := directoryOf(t, map[string][]byte{"d/0.tar": tarOf("a.jpg"), "huge.tar": tarOf("a.jpg"), "huge.txt": bytes.Repeat([]byte("a,b\n"), 1<<16)})
	var patterns strings.Builder
	for i := range 50 {
		fmt.Fprintf(&patterns, "http://127.0.0.1:0/%d/{000000..999999}.tar\n", i)
	}
	writeFile(t, dir+"/patterns.txt", []byte(patterns.String()))
	shell(t, `cd "$1"; truncate -s 900M huge.tar; truncate -s 2G huge.txt; cp -r d e; ln huge.txt e/sizes.json`, dir)
	s, endless := serve(t, dir), serve(t, dir)
	endless.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if !strings.HasSuffix(r.URL.Path, "sizes.json") {
			serve(w, r)
			return
		}
		for spaces := bytes.Repeat([]byte(" "), 1<<20); r.Method == http.MethodGet; {
			if _, err := w.Write(spaces); err != nil {
				return
			}
		}
	})
	for args, want := range map[string]string{
		"@huge.txt": "exceeds the limit", "@huge.tar": "not a text file", "@patterns.txt": "than the limit", "$(cat patterns.txt)": "than the limit",
		"--label map:huge.txt d": "exceeds the limit", "--header @huge.txt d": "exceeds the limit",
		"e": "sizes.json is ignored: it exceeds the limit", s.URL + "/e/0.tar": "sizes.json is ignored: it exceeds the limit",
		endless.URL + "/d/0.tar": "exceeds the limit", "@<(yes a.tar)": "exceeds the limit",
	} {
		mentions(t, run(t, "bash", "-c", `cd "$1"; ulimit -d 262144; "$2" doctor `+args, "bash", dir, shardfs).stderr, want)
	}
}
