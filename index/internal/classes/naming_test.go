package classes

import (
	"strings"
	"testing"
)

func FuzzEscapeLabel(f *testing.F) {
	f.Add(".", "%2E")
	f.Add(strings.Repeat("/", 300), strings.Repeat("/", 301))
	f.Fuzz(func(t *testing.T, a, b string) {
		name := DirName(a)
		unsafe := len(name) > maxNameSize || strings.ContainsAny(name, "/\x00") || strings.HasPrefix(name, ".")
		if unsafe || a != b && name == DirName(b) {
			t.Fatalf("%q and %q give %q", a, b, name)
		}
	})
}
