package names

import (
	"strings"
	"testing"
)

func TestKeysAndMarks(t *testing.T) {
	for _, test := range []struct {
		dot                     KeyDot
		path, extension, marked string
	}{
		{FirstDot, "d.x/a.seg.png", "seg.png", "d.x/a~2.seg.png"},
		{LastDot, "d.x/a.seg.png", "png", "d.x/a.seg~2.png"},
		{FirstDot, ".hidden.txt", "txt", ".hidden~2.txt"},
		{LastDot, "README", "", "README~2"},
	} {
		extension, marked := test.dot.Extension(test.path), test.dot.WithMark(test.path, NumberMark(2))
		if extension != test.extension || marked != test.marked {
			t.Errorf("%v: got %q and %q", test, extension, marked)
		}
	}
	if got := StemMark("a/b.c"); got != "~a~b_c" {
		t.Errorf("got %q", got)
	}
	long := strings.Repeat("x", 300)
	if a, b := StemMark(long+"a"), StemMark(long+"b"); a == b || len(a) > maxMarkSize+1 {
		t.Errorf("long stems give %q and %q", a, b)
	}
}

func TestWhichPathsAreInSamples(t *testing.T) {
	for p, want := range map[string]bool{
		"a.jpg": true, "d/__x__/a.jpg": true, "": false, "README": false, "._a.jpg": false, "d/.git/a.x": false, "__x__/a.jpg": false,
	} {
		if InSample(p) != want {
			t.Errorf("%q: want %v", p, want)
		}
	}
}

func TestPathsThatAreRefused(t *testing.T) {
	for _, name := range []string{"", "/", "..", "a/../../b"} {
		if p, ok := Clean(name); ok {
			t.Errorf("%q gives %q", name, p)
		}
	}
	tooLong := strings.Repeat(strings.Repeat("x", 99)+"/", 41)
	for _, p := range []string{strings.Repeat("x", 513), strings.Repeat("a/", 257) + "a", tooLong} {
		if CheckLimits(p) == nil {
			t.Errorf("%.20q... is accepted", p)
		}
	}
}
