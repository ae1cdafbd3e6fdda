package loaders

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
)

// FuzzStreamCount holds the count to the expression that webdataset finds keys with.
func FuzzStreamCount(f *testing.F) {
	f.Add("a.jpg a.cls ./a.x x/._a x.y/._a /._b __a__/b.c a a.b/c")
	keyed := regexp.MustCompile(`^((?:.*/|)[^.]+)[.][^/]*$`)
	f.Fuzz(func(t *testing.T, list string) {
		var got, want StreamCounter
		for name := range strings.FieldsSeq(strings.ToValidUTF8(list, "")) {
			top, _, _ := strings.Cut(name, "/")
			if m := keyed.FindStringSubmatch(name); m != nil && !names.IsMetadata(top) && m[1] != want.key {
				want = StreamCounter{want.Samples + 1, m[1]}
			}
			if got.Add(name); got != want {
				t.Fatalf("%q: got %v, want %v", name, got, want)
			}
		}
	})
}

func TestWidsCountsHiddenFilesAndMisreadsCutNames(t *testing.T) {
	c := NewWidsCounter(scratch.New(""))
	for _, name := range []string{"._a.jpg", "a.jpg", "a.cls", "README", "b.jpg"} {
		c.Add(name, name, false)
	}
	if got := c.Samples(); got != 3 {
		t.Errorf("got %d samples", got)
	}
	c.Add("c.long.jpg", "c.lo", false)
	if got := c.Samples(); got != -1 {
		t.Errorf("got %d samples despite a cut name", got)
	}
}

func TestPythonSortsBytesThatAreNotUTF8AsSurrogates(t *testing.T) {
	if got := SortedAsPython([]string{"\uffff", "\xff", "ab", "a", "é"}); !slices.Equal(got, []int{3, 2, 4, 1, 0}) {
		t.Errorf("got %v", got)
	}
}
