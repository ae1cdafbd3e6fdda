package test

import (
	"archive/tar"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// shardOf packs names and contents in turn.
func shardOf(pairs ...string) []byte {
	var members []member
	for i := 0; i < len(pairs); i += 2 {
		members = append(members, member{name: pairs[i], data: pairs[i+1]})
	}
	return pack(tar.FormatUnknown, members...)
}

// classesOf lists classes/, and makes sure that a lookup finds what the listing does.
func classesOf(t *testing.T, args ...string) (listing, warnings string) {
	t.Helper()
	args = append([]string{"--cache-dir", t.TempDir()}, args...)
	m, second := mount(t, args...), mount(t, args...)
	equal(t, "the second mount's warnings", second.warnings, m.warnings)
	files := walk(t, m.path("classes"))
	for _, f := range files {
		equal(t, f.path, string(readFile(t, second.path("classes", f.path))), f.data)
	}
	return strings.Join(paths(files), " "), m.warnings
}

func TestEveryLabelSource(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{
		"one.tar": shardOf("set/dog/1.cls", "1\n", "set/dog/1.jpg", "A", "set/dog/1.json", `{"kind": "x", "of": {"n": 1.0}, "w": NaN}`,
			"set/cat/2.json", `{"kind": ["y"], "of": {"n": 0}}`, "set/cat/2.PNG", "B", "set/cat/2.cls", "0"),
		"two.tar":    shardOf("set/dog/3.npy", "C", "set/dog/3.CLS", " 01", "set/dog/3.json", `{"kind": true, "of.n": 1}`),
		"labels.csv": []byte("\ufeffLabels of the set\r\n\r\nfile;label\r\nset/dog/1.jpg;\"big; dog\"\r\n2 ; cat\r\ntwo/set/dog/3;cat\r\n"),
	})
	const a, b, c = "/set~dog~1.jpg", "/set~cat~2.PNG", "/set~dog~3.npy"
	for source, want := range map[string]string{
		"cls":                        "01" + a + " 01" + c + " 00" + b,
		"json:kind":                  "x" + a + " y" + b + " true" + c,
		"json:of.n":                  "1" + a + " 1" + c + " 0" + b,
		"shard":                      "one" + a + " one" + b + " two" + c,
		"dir":                        "dog" + a + " dog" + c + " cat" + b,
		`regex:/(d)og|/(c)at`:        "d" + a + " d" + c + " c" + b,
		`regex:[A-Za-z]+$`:           "jpg" + a + " PNG" + b + " npy" + c,
		"map:" + dir + "/labels.csv": "big; dog" + a + " cat" + b + " cat" + c,
	} {
		got, warnings := classesOf(t, "--label", source, dir)
		equal(t, source, got, want)
		equal(t, source+": warnings besides that of the .npy", strings.Count(warnings, "\n")-strings.Count(warnings, "ImageFolder would skip 1 of 3"), 0)
	}
	got, _ := classesOf(t, "--main", ".JSON, npy", dir)
	equal(t, "--main", got, "01/set~dog~1.json 01/set~dog~3.json 00/set~cat~2.json")

	m := mount(t, dir)
	equal(t, "inodes and links", shell(t, `cd "$1"; stat -c '%i %h' classes/01/*jpg files/set/dog/1.jpg | uniq | cut -d' ' -f2`, m.point), "4")
}

func TestLabelsThatAreEasyToGetWrong(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		label string
		shard []byte
		want  string
	}{
		{"json:k", shardOf("a.other.json", `{"k": "x"}`, "a.json", `{"k": "y"}`, "a.jpg", ""), "y/a.jpg"},
		{`regex:(\d)\.jpg`, tarOf("i_0.jpg", "i_0.jpg"), "0/i_0.jpg 0/i_0~2.jpg"},
		{"dir", tarOf("bus/0.jpg", "train/steam/1.jpg"), "bus/bus~0.jpg train/train~steam~1.jpg"},
		{"dir", tarOf("d/train/bus/0.jpg", "d/val/car/1.jpg"), "bus/d~train~bus~0.jpg car/d~val~car~1.jpg"},
	} {
		got, _ := classesOf(t, "--label", test.label, directoryOf(t, map[string][]byte{"0.tar": test.shard}))
		equal(t, test.label, got, test.want)
	}
}

func TestASecondMountReadsNoDataForLabels(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.jpg", "A", "a.cls", "0", "a.json", `{"k": "x"}`)})
	s, cacheDir := serve(t, dir), t.TempDir()
	for _, step := range []struct {
		label, want string
		scans       bool
	}{{"cls", "0", true}, {"shard", "0", false}, {"json:k", "x", true}, {"json:k", "x", false}, {"cls", "0", false}} {
		m := mount(t, "--label", step.label, "--cache-size", "0", "--cache-dir", cacheDir, s.URL+"/0.tar")
		equal(t, step.label, fmt.Sprint(list(t, m.path("classes")), m.stats().SourceBytes > 0), fmt.Sprint([]string{step.want}, step.scans))
	}

	succeed(t, shardfs, "index", dir)
	mentions(t, mountFresh(t, "--label", "json:k", dir).warnings, "has other keys or labels", "--label")
	succeed(t, shardfs, "index", "--label", "json:k", dir)
	for _, label := range []string{"json:k", "cls"} {
		m := mountFresh(t, "--label", label, s.URL+"/")
		equal(t, "with a portable index", fmt.Sprint(m.stats().SourceBytes, m.warnings), "0")
	}
}

func TestARelabelledSampleIsNotServedUnderItsOldClass(t *testing.T) {
	shard := func(label string) []byte {
		return shardOf("a.cls", "0", "a.jpg", "A", "b.cls", label, "b.jpg", "B", "c.jpg", "C", "c.cls", label, "d.jpg", "D", "d.cls", "0")
	}
	dir := directoryOf(t, map[string][]byte{"0.tar": shard("1")})
	succeed(t, shardfs, "index", dir)
	writeFile(t, dir+"/0.tar", shard("0"))
	m := mount(t, dir)
	wantEIO(t, m.path("classes/1/b.jpg"))
	wantEIO(t, m.path("classes/1/c.jpg"))
	equal(t, "an unchanged sample", string(readFile(t, m.path("classes/0/d.jpg"))), "D")
}

func TestSamplesWithoutALabel(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.jpg", "A", "a.cls", "0", "b.jpg", "B", "c.jpg", "C", "c.cls", strings.Repeat("9", 1025),
		"d.jpg", "D", "d.cls", "\n", "e.jpg", "E", "e.json", "[")})
	const lack = `4 of 5 samples have no label ("b.jpg" in 0.tar; "c.jpg" in 0.tar: its label exceeds the limit of 1024 bytes; "d.jpg" in 0.tar)`
	m := mount(t, dir)
	mentions(t, m.warnings, lack, "no classes/")
	equal(t, "the root", fmt.Sprint(list(t, m.point)), "[sizes.json stats.json samples files by-shard shards epochs]")
	refuse(t, []string{"--label", "cls", dir}, lack, "--drop-unlabelled")
	refuse(t, []string{"--view", "classes", dir}, lack)
	refuse(t, []string{"--label", "json:k", "--drop-unlabelled", dir}, "5 of 5 samples have no label")
	got, warnings := classesOf(t, "--label", "cls", "--drop-unlabelled", dir)
	equal(t, "classes", got, "0/a.jpg")
	mentions(t, warnings, lack)
	refuse(t, []string{"--view", "classes", directoryOf(t, map[string][]byte{"0.tar": tarOf("a.jpg")})}, "name a source with --label")
}

func TestNamesInClasses(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é/", 100)
	for name, test := range map[string]struct {
		shards        [][]byte
		want, warning string
	}{
		"unsafe labels": {[][]byte{shardOf("a.x", "", "a.cls", "..", "b.x", "", "b.cls", "a/b\x00\nc", "c.x", "", "c.cls", "a%2Fb%00%0Ac", "d.x", "", "d.cls", "5%")},
			`%2E\./a.x a%2Fb%00%0Ac/b.x a%252Fb%2500%250Ac/c.x 5%/d.x`, ""},
		"long names": {[][]byte{shardOf(long+"a.jpg", "A", long+"a.cls", strings.Repeat("n", 256), long+"b.jpg", "B", long+"b.cls", strings.Repeat("n", 256))},
			`(n{238}-[0-9a-f]{16}/(é~){78}-[0-9a-f]{16}\.jpg ?){2}`, ""},
		"flat names that meet": {[][]byte{shardOf("a/b.x", "1", "a/b.cls", "0", "a~b.x", "2", "a~b.cls", "0")}, "0/a~b.x 0/a~b~2.x", "is taken"},
		"keys that restart": {[][]byte{shardOf("0.x", "1", "0.cls", "0"), shardOf("0.x", "2", "0.cls", "1", "0.x", "3", "0.cls", "1")},
			"0/0.x 1/0~1.x 1/0~2.x", "repeats a key"},
		"a gap":         {[][]byte{shardOf("a.x", "", "a.cls", "10", "b.x", "", "b.cls", "0")}, "10/a.x 00/b.x", "no sample has the label 1"},
		"a negative":    {[][]byte{shardOf("a.x", "", "a.cls", "10", "b.x", "", "b.cls", "-1")}, "10/a.x -1/b.x", "no whole number"},
		"floats":        {[][]byte{shardOf("a.x", "", "a.cls", "1.000000000000000000e+01", "b.x", "", "b.cls", "2.0", "c.x", "", "c.cls", "2")}, "10/a.x 02/b.x 02/c.x", "gap"},
		"dots in names": {[][]byte{shardOf("a.0.jpg", "", "a.1.jpg", "", "a.cls", "0")}, "0/a.0.jpg", "--key-dot last"},
		"links": {[][]byte{pack(tar.FormatGNU, member{name: "a.cls", data: "0"}, member{name: "one", data: "1"}, member{name: "a.jpg"},
			member{name: "b.attr", kind: tar.TypeLink, target: "a.cls"}, member{name: "b.cls", kind: tar.TypeSymlink, target: "one"}, member{name: "b.jpg"})},
			"0/a.jpg 1/b.jpg", ""},
		"splits in members": {[][]byte{shardOf("train/a.x", "", "train/a.cls", "0", "val/a.x", "", "val/a.cls", "0")},
			"0/train~a.x 0/val~a.x", "classes/ merges them"},
	} {
		files := map[string][]byte{}
		for i, shard := range test.shards {
			files[fmt.Sprint(i, ".tar")] = shard
		}
		got, warnings := classesOf(t, directoryOf(t, files))
		if !regexp.MustCompile("^"+test.want+"$").MatchString(got) || !strings.Contains(warnings, test.warning) || test.warning == "" && warnings != "" {
			t.Errorf("%s: got %q and %q", name, got, warnings)
		}
	}
}

func TestAMapThatCouldMeanTwoThingsIsRefused(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": tarOf("0.jpg"), "1.tar": tarOf("0.jpg"), "keys": []byte("0 cat\n"), "twice": []byte("0/0,cat\n0/0,dog\n")})
	refuse(t, []string{"--label", "map:" + dir + "/keys", dir}, `the row for "0"`, "is ambiguous", `"1/0.jpg"`)
	refuse(t, []string{"--label", "map:" + dir + "/twice", dir}, "label map", "line")
	refuse(t, []string{"--label", "map:" + writeFile(t, dir+"/both", []byte("0/0,cat\n0/0.jpg,dog\n")), dir}, "give one sample two labels")
	refuse(t, []string{"--label", "map:" + dir + "/absent", dir}, "label map", "no such file")
	for _, label := range []string{"dog", "owl"} {
		writeFile(t, dir+"/keys", []byte(`{"0/0": "cat", "1/0.jpg": "`+label+`"}`))
		equal(t, "after an edit", fmt.Sprint(paths(walk(t, mount(t, "--label", "map:"+dir+"/keys", dir).path("classes")))), "[cat/0.jpg "+label+"/0~1.jpg]")
	}
}

func TestTheLastDotCanEndTheKey(t *testing.T) {
	shard := shardOf("i.v1.jpg", "A", "i.v1.cls", "0", "i.v2.jpg", "B", "i.v2.cls", "1", ".git/a.b.c", "")
	dir := directoryOf(t, map[string][]byte{"0.tar": shard, "1.tar": shard})
	succeed(t, shardfs, "index", dir)
	equal(t, "samples by the first dot", mount(t, dir).stats().Samples, 2)
	m := mount(t, "--key-dot", "last", dir)
	equal(t, "samples", fmt.Sprint(paths(walk(t, m.path("samples/1")))), "[i.v1/i.v1.jpg i.v1/i.v1.cls i.v2/i.v2.jpg i.v2/i.v2.cls]")
	equal(t, "classes", fmt.Sprint(paths(walk(t, m.path("classes")))), "[0/i.v1.jpg 0/i.v1~1.jpg 1/i.v2.jpg 1/i.v2~1.jpg]")
	equal(t, "outside samples", fmt.Sprint(list(t, m.path("files/.git"))), "[a.b.c a~1.b.c]")
	equal(t, "a lookup", string(readFile(t, mount(t, "--key-dot", "last", dir).path("samples/0/i.v2/i.v2.jpg"))), "B")
}

func TestSplitsAreNotMergedUnlessTheyAreNamed(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{
		{"in1k-train-0.tar", "in1k-train-1.tar", "in1k-validation-0.tar"}, {"train/0.tar", "train/1.tar", "Val/0.tar"},
		{"a/train.tar", "b/train.tar", "a/test.tar"}, {"it's [x]/train_0.tar", "TRAIN_1.tar", "train_test.tar"},
	} {
		files := map[string][]byte{}
		for i, name := range names {
			files[name] = shardOf(fmt.Sprint(i, ".jpg"), "", fmt.Sprint(i, ".cls"), "0")
		}
		dir := directoryOf(t, files)
		m := mount(t, "--label", "cls", dir)
		if _, err := os.Stat(m.path("classes")); err == nil {
			t.Errorf("%q have classes/", names)
		}
		refuse(t, []string{"--view", "classes", dir}, "several splits")
		pattern := regexp.MustCompile(`(?:: |, )('[^ ]*(?: \[| \\\[)?[^ ]*') for train`).FindStringSubmatch(m.warnings)
		if pattern == nil {
			t.Fatalf("%q: %s", names, m.warnings)
		}
		equal(t, pattern[1], fmt.Sprint(len(list(t, mount(t, shell(t, "printf %s "+pattern[1])).path("classes/0")))), "2")

		named := mount(t, dir+"/**/*.tar")
		mentions(t, named.warnings, "classes/ merges them")
		equal(t, "samples when they are named", len(list(t, named.path("classes/0"))), 3)
	}
}

func TestAnIndexWithoutLabelsIsScannedOnlyOnRequest(t *testing.T) {
	const dir = "testdata/formats/1"
	m := mountFresh(t, dir)
	mentions(t, m.warnings, "from before labels were kept")
	equal(t, "what a streaming reader yields", string(readFile(t, m.path("shards/__len__"))), "5\n")
	equal(t, "classes by directory", fmt.Sprint(list(t, mountFresh(t, "--label", "dir", dir).path("classes"))), "[cat dog é]")
	equal(t, "classes after a scan", fmt.Sprint(list(t, mountFresh(t, "--label", "cls", "--drop-unlabelled", dir).path("classes"))), "[0 1]")
}
