package shardset

import (
	"archive/tar"
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// contents has what a file holds, by the letter after the = in its entry: a whole tar, the
// start of one, the start of gzip, and by default the middle of something.
func contents(t *testing.T) map[string][]byte {
	var whole bytes.Buffer
	w := tar.NewWriter(&whole)
	if err := w.WriteHeader(&tar.Header{Name: "a.x", Size: 1024}); err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(bytes.Repeat([]byte("x"), 1024))
	w.Close()
	return map[string][]byte{"W": whole.Bytes(), "T": whole.Bytes()[:1536], "G": []byte("\x1f\x8b\x08...."), "": []byte("the middle"), "0": nil}
}

// search returns each shard with the endings of its parts, and what was logged.
func search(t *testing.T, files, args string) (shards, logged string) {
	t.Chdir(t.TempDir())
	for entry := range strings.FieldsSeq(files) {
		name, kind, _ := strings.Cut(entry, "=")
		if err := os.WriteFile(name, contents(t)[kind], 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var log strings.Builder
	set, err := Resolve(strings.Fields(args), false, nil, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		return "error: " + err.Error(), log.String()
	}
	var names []string
	for _, s := range set.Shards {
		name := s.Name
		for _, part := range s.Parts {
			name += "|" + strings.TrimPrefix(filepath.Base(part.Path()), s.Name)
		}
		names = append(names, name)
	}
	return strings.Join(names, " "), log.String()
}

func TestPartsAreJoinedUnlessEachIsWhole(t *testing.T) {
	for _, test := range []struct{ files, args, want, warning string }{
		{"t.tar.gz.aa=G t.tar.gz.ab v.tar.gz=G", ".", "t.tar.gz|.aa|.ab v.tar.gz", ""},
		{"t.tar.gz.aa=G t.tar.gz.ab t.tar.gz.ac", "t.tar.gz.ab", "t.tar.gz|.aa|.ab|.ac", ""},
		{"t.tar.gz.aa=G t.tar.gz.ab", "t.tar.gz", "t.tar.gz|.aa|.ab", ""},
		{"t.tar.gz.aa=G t.tar.gz.ab t.tar.gz.md5 t.tar.gz.sig", "*.a? .", "t.tar.gz|.aa|.ab", ""},
		{"t.tgzaa=G t.tgzab", ".", "t.tgz|aa|ab", ""},
		{"t.tar.001=T t.tar.002=T t.tar.003=W", ".", "t.tar|.001|.002|.003", ""},
		{"t.tar.part00=T t.tar.part01", ".", "t.tar|.part00|.part01", ""},
		{"t.tar_part-aa=T t.tar_part-ab", ".", "t.tar|_part-aa|_part-ab", ""},
		{"t.tar.part1of2=T t.tar.part2of2", ".", "t.tar|.part1of2|.part2of2", ""},

		// The list of parts ends with one that is missing.
		{"t.tar.aa=T t.tar.ac", ".", "t.tar|.aa|.ab", ""},
		{"t.tar.ab t.tar.ac", ".", "t.tar|.aa", ""},
		{"t.tar.001 t.tar.002", ".", "t.tar|.000", ""},
		{"t.tar.002 t.tar.003", ".", "t.tar|.001", ""},
		{"t.tar.part1of3=T t.tar.part2of3", ".", "t.tar|.part1of3|.part2of3|.part3of3", ""},

		{"t.tar.001=W t.tar.002=W", ".", "t.tar.001 t.tar.002", ""},
		{"t.tar.gz.aa=G t.tar.gz.ab=G", "*", "t.tar.gz.aa t.tar.gz.ab", ""},
		{"t.tar.001=W t.tar.002=W", "t.tar.002", "t.tar.002", ""},
		{"t.tar.001=W", "t.tar.001", "t.tar.001", ""},
		{"t.tar.bak=W", "t.tar.bak", "t.tar.bak", ""},

		{"t.tar=W t.tar.1=W", ".", "t.tar", "t.tar.1 is named like a part or a copy"},
		{"t.tar=W t.tar.aa=T t.tar.ab", ".", "t.tar", "2 files are named like a part or a copy"},
		{"v.tar=W t.tar.gpg", ".", "v.tar", "t.tar.gpg is in no format"},
	} {
		got, logged := search(t, test.files, test.args)
		if got != test.want || !strings.Contains(logged, test.warning) || test.warning == "" && logged != "" {
			t.Errorf("%s in %s: got %q and %q", test.args, test.files, got, logged)
		}
	}
}

func TestCountersFollowEachOtherAsSplitWritesThem(t *testing.T) {
	for counter, next := range map[string]string{"aa": "ab", "az": "ba", "yz": "zaaa", "zaaz": "zaba", "zyzz": "zzaaaa", "089": "090", "89": "9000", "9": "10"} {
		if got := successors(counter); !slices.Contains(got, next) {
			t.Errorf("after %s: got %v, want %s", counter, got, next)
		}
	}
}

func TestASearchSaysWhatItPassesOver(t *testing.T) {
	for _, test := range []struct{ files, want, warning string }{
		{"0.tar=W more.zip", "0.tar", "more.zip is in no format"},
		{"0.tar=W a.7z.001 a.7z.002", "0.tar", "2 files are in no format"},
		{"0.tar=W 0.parquet 1.parquet", "0.tar", "1.parquet is in no format"},
		{"0.tar=W 0.parquet 0.tar.idx notes.txt labels.csv.gz", "0.tar", ""},
		{"0.tar=W 1.tar.Z 2.tar.lz", "0.tar 1.tar.Z 2.tar.lz", ""},
		{"train.record=0 data_tfrecord_eval.gz=G tfrecord_tools.py", "data_tfrecord_eval.gz train.record", ""},
		{"a.tfrecord make_tfrecords", "a.tfrecord", "make_tfrecords is in no format"},
		{"0.tar=W train.record=0", "0.tar", "lie beside tar shards"},
	} {
		got, logged := search(t, test.files, ".")
		if got != test.want || !strings.Contains(logged, test.warning) || test.warning == "" && logged != "" {
			t.Errorf("%s: got %q and %q", test.files, got, logged)
		}
	}
	if got, _ := search(t, "all.zip", "."); !strings.Contains(got, "holds no shards") || !strings.Contains(got, "all.zip") {
		t.Errorf("got %q", got)
	}
}
