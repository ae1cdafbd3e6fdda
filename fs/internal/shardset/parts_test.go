package shardset

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// contents has what a file holds, by the letter after the = in its entry. W is a whole tar, T one
// without an end marker, X one that is cut within a member, and R a TFRecord file. G, Z and C are
// a tar, a TFRecord file and a table in gzip. By default a file holds the middle of something.
func contents(t *testing.T) map[string][]byte {
	var whole bytes.Buffer
	w := tar.NewWriter(&whole)
	if err := w.WriteHeader(&tar.Header{Name: "a.x", Size: 1024}); err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(bytes.Repeat([]byte("x"), 1024))
	w.Close()
	record, err := os.ReadFile(recordFile)
	if err != nil {
		t.Fatal(err)
	}
	return map[string][]byte{
		"W": whole.Bytes(), "T": whole.Bytes()[:1536], "X": whole.Bytes()[:700], "G": gzipped(whole.Bytes()),
		"R": record, "Z": gzipped(record), "C": gzipped([]byte("a,b\n")), "0": nil, "": []byte("the middle"),
	}
}

var recordFile, _ = filepath.Abs("../../../test/testdata/formats/2-tfrecord/a.tfrecord")

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	w.Close()
	return out.Bytes()
}

// search returns each shard with the endings of its parts, and what was logged.
func search(t *testing.T, files, args string) (shards, logged string) {
	t.Chdir(t.TempDir())
	for entry := range strings.FieldsSeq(files) {
		name, kind, _ := strings.Cut(entry, "=")
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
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
		{"t.tar.gz.a=G t.tar.gz.b", ".", "t.tar.gz|.a|.b", ""},
		{"t.tar.gz.part_a=G t.tar.gz.part_b", ".", "t.tar.gz|.part_a|.part_b", ""},
		{"t.tar.gz.00.part=G t.tar.gz.01.part", ".", "t.tar.gz|.00.part|.01.part", ""},
		{"t.tar.gz.chunk00=G t.tar.gz.chunk01", ".", "t.tar.gz|.chunk00|.chunk01", ""},
		{"t.tar.gz.split-00=G t.tar.gz.split-01", ".", "t.tar.gz|.split-00|.split-01", ""},
		{"t.tar.gz.splitaa=G t.tar.gz.splitab", ".", "t.tar.gz|.splitaa|.splitab", ""},
		{"t.tar.gz.shardaa=G t.tar.gz.shardab", ".", "t.tar.gz|.shardaa|.shardab", ""},
		{"t.tar.gz.AA=G t.tar.gz.AB", ".", "t.tar.gz|.AA|.AB", ""},
		{"t.tar.gz.1=G t.tar.gz.2", ".", "t.tar.gz|.1|.2", ""},
		{"t.gz.aa=G t.gz.ab", ".", "t.gz|.aa|.ab", ""},
		{"t_part_aa=G t_part_ab", ".", "t|_part_aa|_part_ab", ""},

		// A glob or a name means the joined archive too.
		{"t.tar.gz.aa=G t.tar.gz.ab v.tar.gz=G", "*.tar.gz", "t.tar.gz|.aa|.ab v.tar.gz", ""},
		{"t.tar.gz.aa=G t.tar.gz.ab v.tar.gz=G", "**/t*.tar.gz", "t.tar.gz|.aa|.ab", ""},
		{"t.tar.gz.aa=G t.tar.gz.ab v.tar=W v.tar.idx w.tar.gz=G", "*.tar", "v.tar", ""},
		{"t.tar.gz.x-0=G v.tar.gz=G", "*.tar.gz", "v.tar.gz", "t.tar.gz.x-0 is named like a shard"},
		{"t.tar.gz.chunk00=G t.tar.gz.chunk01", "t.tar.gz", "t.tar.gz|.chunk00|.chunk01", ""},

		// Other files with two letters at the end are no parts.
		{"t.tar.gz.aa=G t.tar.gz.ab t.tar.gz.ok t.tar.gz.sh", ".", "t.tar.gz|.aa|.ab", "2 files are named like a shard"},
		{"t.tar.gz.aa=G t.tar.gz.ab t.tar.gz.ok", "t.tar.gz.*", "t.tar.gz|.aa|.ab", "t.tar.gz.ok is named like a shard"},
		{"t.tar.aa=W t.tar.ab=W t.tar.ok", ".", "t.tar.aa t.tar.ab", "t.tar.ok is named like a shard"},

		// The list of parts ends with one that is missing.
		{"t.tar.aa=T t.tar.ac", ".", "t.tar|.aa|.ab", ""},
		{"t.tar.aa=T t.tar.ac t.tar.ok", ".", "t.tar|.aa|.ab", "t.tar.ok"},
		{"t.tar.aa=T t.tar.ba t.tar.bb", ".", "t.tar|.aa|.ab", ""},
		{"t.tar.ab t.tar.ac", ".", "t.tar|.aa", ""},
		{"t.tar.ab", ".", "t.tar|.aa", ""},
		{"t.tar.shardab t.tar.shardac", ".", "t.tar|.shardaa", ""},
		{"t.tar.001 t.tar.002", ".", "t.tar|.000", ""},
		{"t.tar.002 t.tar.003", ".", "t.tar|.001", ""},
		{"t.tar.part1of3=T t.tar.part2of3", ".", "t.tar|.part1of3|.part2of3|.part3of3", ""},

		{"t.tar.001=W t.tar.002=W", ".", "t.tar.001 t.tar.002", ""},
		{"t.tar.gz.aa=G t.tar.gz.ab=G", "*", "t.tar.gz.aa t.tar.gz.ab", ""},
		{"t.tar.001=W t.tar.002=W", "t.tar.002", "t.tar.002", ""},
		{"t.tar.001=W", "t.tar.001", "t.tar.001", ""},
		{"t.tar.bak=W", "t.tar.bak", "t.tar.bak", ""},
		{"v.tar=W t.tar.bak=W", "t.tar.bak .", "t.tar.bak v.tar", ""},
		{"t.tar.001=T t.tar.002=T t.tar.003=T", "t.tar.002", "t.tar.002", ""},
		{"t.tar.001=T t.tar.002=T t.tar.003=T", "t.tar.003", "t.tar.003", ""},
		{"t.tar.001=W t.tar.002=T t.tar.003=W", "t.tar.002", "t.tar.002", ""},
		{"t.tar.001=T t.tar.002=T t.tar.003=T", ".", "t.tar.001 t.tar.002 t.tar.003", ""},
		{"t.tfrecord.aa=R t.tfrecord.ab=0 t.tfrecord.ac=R v.tfrecord=R", ".", "t.tfrecord.aa t.tfrecord.ab t.tfrecord.ac v.tfrecord", ""},
		{"t_part_0=R t_part_1=R", "*", "t_part_0 t_part_1", ""},

		{"t.tar=W t.tar.1=W", ".", "t.tar", "t.tar.1 is named like a part or a copy"},
		{"t.tar=W t.tar.aa=T t.tar.ab", ".", "t.tar", "2 files are named like a part or a copy"},
		{"v.tar=W t.tar.gpg", ".", "v.tar", "t.tar.gpg is named like a shard"},
	} {
		got, logged := search(t, test.files, test.args)
		if got != test.want || !strings.Contains(logged, test.warning) || test.warning == "" && logged != "" {
			t.Errorf("%s in %s: got %q and %q", test.args, test.files, got, logged)
		}
	}
}

func TestAStrayFileDoesNotStandInForAMissingShard(t *testing.T) {
	for _, files := range []string{"1.tar.1=W", "1.tar.partial=X", "1.tar.001=W 1.tar.002=W"} {
		got, _ := search(t, "0.tar=W "+files, "0.tar 1.tar")
		if !strings.Contains(got, "1.tar does not exist") {
			t.Errorf("beside %s: got %q", files, got)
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
		{"train.record=0 data_tfrecord_eval.gz=Z tfrecord_tools.py", "data_tfrecord_eval.gz train.record", ""},
		{"a.tfrecord make_tfrecords", "a.tfrecord", "make_tfrecords is in no format"},
		{"0.tar=W train.record=0", "0.tar", "lie beside tar shards"},
		{"a.tfrecord=R old.tar.aa=X old.tar.ab", "a.tfrecord", "lie beside TFRecord shards"},
		{"a/0.tar=W b/0.parquet", "0.tar", "b/0.parquet is in no format"},
		{"f.tfrecord.zlib=R j.tfrecord.GZIP=Z", "f.tfrecord.zlib j.tfrecord.GZIP", ""},
		{"a.tfrecord=R notes.records.gz=C", "a.tfrecord", "notes.records.gz is in no format"},
		{"0.tar=W 1.tar.partial=X", "0.tar", "1.tar.partial is named like a shard"},
		{"0.tar=W 1.tar.part=X 2.tar.tmp=X 3.tar.2024 4.tar.gz.crdownload", "0.tar", "4 files are named like a shard"},
		{"0.tar=W 1.tar.1=X", "0.tar", "1.tar.1 is named like a shard"},
		{"0.tar=W 1.tar.1=X 1.tar.2=W", "0.tar", "2 files are named like a shard"},
		{"0.tar=W xaa=G xab", "0.tar", "xaa is the start of an archive"},
		{"0.tar=W t.000=X t.001", "0.tar", "t.000 is the start of an archive"},
		{"0.tar=W t.gz.aa=Z t.gz.ab", "0.tar", "t.gz.aa is the start of an archive"},
		{"t/0.tar=W t_part_aa=G t_part_ab", "0.tar", "t_part_aa is the start of an archive"},
		{"0.tar=W table.gz.aa=C table.gz.ab log_part_1 notes.target", "0.tar", ""},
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
