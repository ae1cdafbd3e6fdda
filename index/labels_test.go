package index

import (
	"regexp"
	"strings"
	"testing"
)

func TestFieldsOfJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"a.b": 7.0}`: "7.0", `{"a": {"b": ["x"]}}`: "x", "\ufeff" + `{"c": [NaN, -Infinity], "a.b": "NaN"}`: "NaN", `{"a.b": 0.5}`: "0.5",
		`{"a.b": null}`: "", `{"a.b": NaN}`: "", `{"a": 1}`: "", `{"a.b": [1, 2]}`: flaws[notScalar], `[1]`: flaws[notJSON], `{"a.b": 1`: flaws[notJSON],
	} {
		if got, flaw := jsonField([]byte(text), "a.b"); got+flaws[flaw] != want {
			t.Errorf("%s: got %q and %q", text, got, flaws[flaw])
		}
	}
}

func FuzzLabels(f *testing.F) {
	f.Add(`{"a": {"b": NaN, "c": "."}}`, "%2E")
	f.Add(".", "%2E")
	f.Fuzz(func(t *testing.T, a, b string) {
		if text, flaw := jsonField([]byte(a), b); text != "" && flaw != 0 {
			t.Fatalf("both %q and %q", text, flaws[flaw])
		}
		name := escapeLabel(a)
		if a != b && name == escapeLabel(b) || len(name) > maxFlatName || strings.ContainsAny(name, "/\x00") || strings.HasPrefix(name, ".") {
			t.Fatalf("%q and %q give %q", a, b, name)
		}
	})
}

// FuzzStreamCount holds the count to the expression that webdataset finds keys with.
func FuzzStreamCount(f *testing.F) {
	f.Add("a.jpg a.cls ./a.x x/._a x.y/._a /._b __a__/b.c a a.b/c")
	keyed := regexp.MustCompile(`^((?:.*/|)[^.]+)[.][^/]*$`)
	f.Fuzz(func(t *testing.T, names string) {
		var got, want streamCount
		for name := range strings.FieldsSeq(strings.ToValidUTF8(names, "")) {
			top, _, _ := strings.Cut(name, "/")
			if m := keyed.FindStringSubmatch(name); m != nil && !isMetadata(top) && m[1] != want.key {
				want = streamCount{m[1], want.samples + 1}
			}
			if got.add(name); got != want {
				t.Fatalf("%q: got %v, want %v", name, got, want)
			}
		}
	})
}
