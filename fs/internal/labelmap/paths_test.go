package labelmap

import (
	"slices"
	"strings"
	"testing"
)

func TestThePathsOfAListAreOneOfItsColumns(t *testing.T) {
	for _, text := range []string{
		"a/1.jpg\nb/2.jpg",
		"# made today\n\n  \"a/1.jpg\" \nb/2.jpg\n\n",
		"a/1.jpg 0\nb/2.jpg 1\n",
		"label,path\ncat,a/1.jpg\n\"dog, big\",b/2.jpg\n",
		"sep=|\n0|a/1.jpg\n1|b/2.jpg\n",
		"a/1.jpg;0,5\nb/2.jpg;1,5\n",
		"id\tcaption\tfile\n1\tA cat, asleep.\ta/1.jpg\n2\t\tb/2.jpg\n",
		`["a/1.jpg", "b/2.jpg"]`,
		"a\\1.jpg\nb\\2.jpg", "a/1.jpg|Hello, world|0\nb/2.jpg|Bye|1\n",
		`{"info": {"v": "1"}, "images": [{"file_name": "a/1.jpg"}, {"file_name": "b/2.jpg"}]}`,
		`{"path": ["a/1.jpg", "b/2.jpg"], "n": [1, 2]}`, `{"path": {"0": "a/1.jpg", "1": "b/2.jpg"}}`,
		`[["a/1.jpg", 0], ["b/2.jpg", 1]]`,
		`["cat", "a/1.jpg"]` + "\n" + `["dog", "b/2.jpg"]`,
		`"a/1.jpg"` + "\n" + `"b/2.jpg"`,
		`{"a/1.jpg": "cat", "b/2.jpg": "dog"}`,
		`[{"box": [1, 2], "image": "a/1.jpg"}, {"image": "b/2.jpg"}]`,
		`{"n": 1, "path": "a/1.jpg"}` + "\n" + `{"path": "b/2.jpg", "n": null}`,
	} {
		columns, err := PathColumns(text)
		holdsPaths := func(c Column) bool {
			paths := slices.DeleteFunc(slices.Collect(c), func(cell string) bool { return !strings.Contains(cell, ".") })
			return slices.Equal(paths, []string{"a/1.jpg", "b/2.jpg"})
		}
		if err != nil || !slices.ContainsFunc(columns, holdsPaths) {
			t.Errorf("%q: no column has the paths (%v)", text, err)
		}
	}
}

func TestAColumnThatIsNamedForPathsComesFirst(t *testing.T) {
	columns, _ := PathColumns("mask,image_path\n1.png,1.jpg\n")
	if got := slices.Collect(columns[1]); !slices.Equal(got, []string{"image_path", "1.jpg"}) {
		t.Errorf("after the whole lines comes %q", got)
	}
}

func FuzzPathColumns(f *testing.F) {
	for _, text := range []string{"a,b\n\"c", `[{"a": "b"}, ["c"], "d"] {`, "sep=;\n#"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		columns, _ := PathColumns(text)
		for _, c := range columns {
			if len(slices.Collect(c)) > len(text) {
				t.Error("a column has more cells than the text has bytes")
			}
		}
	})
}
