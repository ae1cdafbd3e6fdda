package classes_test

import (
	"fmt"
	"strings"
	"testing"

	"shardfs/index/internal/build"
	"shardfs/index/internal/classes"
	"shardfs/index/internal/file"
	"shardfs/index/internal/labels"
	"shardfs/index/internal/shardtest"
)

func TestEachSourceOfLabels(t *testing.T) {
	rows := map[string]string{"0/a": "x", "b.jpg": "y", "same": "z", "c.jpg": "1", "c.png": "2"}
	for _, test := range []struct{ source, members, want string }{
		{"", "a.jpg a.cls=7 b.jpg b.cls=07 c.jpg c.cls=10.0 d.jpg", "07#7:a.jpg,b.jpg 10#10:c.jpg"},
		{"cls", "a.jpg a.cls=dog b.jpg b.cls=../cat", "dog#1:a.jpg %2E.%2Fcat#0:b.jpg"},
		{"json:y", `a.jpg a.json={"y":1} a.other.json={"y":2} b.jpg b.json=junk`, "1#1:a.jpg"},
		{"shard", "d/a.jpg d~a.jpg", "0#0:d~a.jpg,d~a~2.jpg"},
		{"dir", "x/train/cat/a.jpg x/val/dog/deep/b.jpg", "cat#0:x~train~cat~a.jpg dog#1:x~val~dog~deep~b.jpg"},
		{`regex:^(\w+)\.`, "a.jpg a.jpg", "a#0:a.jpg,a~2.jpg"},
		{"map:m", "a.jpg d/b.jpg e.jpg", "x#0:a.jpg y#1:d~b.jpg"},
		{"map:m", "d/same.jpg e/same.jpg", "is ambiguous"},
		{"map:m", "c.jpg c.png", "two labels"},
	} {
		cfg := shardtest.Serve(shardtest.Tar(strings.Fields(test.members)...)).Config()
		cfg.Labels.Settings = labels.Settings{Source: test.source, Map: func() (map[string]string, error) { return rows, nil }}
		result, err := build.Open(t.Context(), cfg, build.Options{})
		if err != nil {
			if !strings.Contains(err.Error(), test.want) {
				t.Errorf("%v: %v", test, err)
			}
			continue
		}
		if got := show(result.File); got != test.want {
			t.Errorf("%v: got %s", test, got)
		}
		result.File.Close()
	}
}

// show describes each class as name#number:files.
func show(f *file.File) string {
	var all []string
	tables := classes.Open(f)
	for class := range tables.Len() {
		var files []string
		first, end := tables.Files(class)
		for number := first; number < end; number++ {
			shown := tables.File(number)
			s := f.Section(shown.Shard)
			files = append(files, classes.FileName(s, s.Member(shown.Member), "", shown.Repeat))
		}
		all = append(all, fmt.Sprintf("%s#%s:%s", tables.Name(class), tables.AppendNumber(nil, class), strings.Join(files, ",")))
	}
	return strings.Join(all, " ")
}
