package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

func TestTFRecords(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	succeed(t, needPython(t, "google.protobuf", "PIL"), tools.Script("write_tfrecords.py"), dir)
	shards, want := dir+"/shards", byPath(walk(t, dir+"/expected"))
	shows := func(t *testing.T, m *mounted) {
		got := byPath(walk(t, m.path("files")))
		if !slices.Equal(paths(got), paths(want)) || m.stats().Samples != 60 {
			t.Fatalf("wrong names:\n got %q\nwant %q", paths(got), paths(want))
		}
		for i, f := range got {
			var gotJSON, wantJSON any
			if filepath.Ext(f.path) == ".json" {
				check(t, json.Unmarshal([]byte(f.data), &gotJSON))
				check(t, json.Unmarshal([]byte(want[i].data), &wantJSON))
			}
			equal(t, f.path+" is right", f.data == want[i].data || gotJSON != nil && reflect.DeepEqual(gotJSON, wantJSON), true)
		}
	}

	t.Run("show as files", func(t *testing.T) {
		m := mountFresh(t, "--key-dot", "last", shards)
		equal(t, "warnings", m.warnings, "")
		shows(t, m)
		mentions(t, string(readFile(t, m.path("samples/a/a-00000001/a-00000001.json"))), `"ids": [-1, 4611686018427387904, 0]`, `"box": [0.5, -2.0]`)
		equal(t, "__len__", string(readFile(t, m.path("shards/__len__"))), "60\n")
	})

	t.Run("are left out beside tars", func(t *testing.T) {
		mixed := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x"), "0.tfrecord": readFile(t, shards+"/a.tfrecord"), "model-00001-of-00002": nil})
		mentions(t, mount(t, mixed).warnings, "2 files with the names of TFRecords", "left out")
		equal(t, "samples of both", mount(t, mixed+"/0.*").stats().Samples, 21)
	})

	t.Run("give labels", func(t *testing.T) {
		for source, classes := range map[string]string{"json:class/label": "[0 1 2]", "json:synset": "[n0 n1]"} {
			m := mountFresh(t, "--label", source, "--drop-unlabelled", shards)
			mentions(t, m.warnings, `6 of 60 samples have no label ("a-00000009.bin" in a.tfrecord;`)
			equal(t, source, fmt.Sprint(list(t, m.path("classes"))), classes)
			equal(t, "the first file", list(t, m.path("classes", list(t, m.path("classes"))[1]))[0], "a-00000001.image_encoded.jpg")
		}
	})

	t.Run("are checked", func(t *testing.T) {
		good := readFile(t, shards+"/a.tfrecord")
		for want, data := range map[string][]byte{
			"has a bad checksum of its data": flipped(good, 100), "record 19 at byte": good[:len(good)-1], "neither a tar header nor a TFRecord": flipped(good, 1),
		} {
			refuse(t, []string{directoryOf(t, map[string][]byte{"a.tfrecord": data})}, "a.tfrecord", want)
		}
		const lastRecord = 12 + 101 + 4
		refuse(t, []string{directoryOf(t, map[string][]byte{"a.tfrecord": good[:len(good)-lastRecord], "sizes.json": []byte(`{"a.tfrecord": 20}`)})}, "cut short")

		changed := directoryOf(t, map[string][]byte{"a.tfrecord": good})
		m, image := mountFresh(t, changed), readFile(t, dir+"/expected/a-00000005.image_encoded.jpg")
		writeFile(t, changed+"/a.tfrecord", flipped(good, strings.Index(string(good), string(image))+len(image)/2))
		wantEIO(t, m.path("files/a-00000005.image_encoded.jpg"))
	})

	t.Run("have a portable index", func(t *testing.T) {
		succeed(t, shardfs, "index", shards)
		s := serve(t, shards)
		m := mountFresh(t, s.URL+"/")
		equal(t, "bytes read to mount", m.stats().SourceBytes, 0)
		shows(t, m)

		// Keys come from the shard's name, so a section is of no use under another.
		check(t, os.Rename(shards+"/a.tfrecord", shards+"/z.tfrecord"))
		equal(t, "the first key", list(t, mountFresh(t, shards+"/z.tfrecord").path("samples/z"))[0], "z-00000000")
	})
}
