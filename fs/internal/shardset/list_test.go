package shardset

import (
	"os"
	"strings"
	"testing"
)

func TestHeadingsAreToldFromShards(t *testing.T) {
	enter(t, "1.tar", "2.tar", "val set/3.tar", "shards/4.tar", "shards/5.tar")
	for name, c := range map[string]struct{ text, want string }{
		"a title and a header":       {"sep=;\nShards for run 7;\n;\nshard_path;\n1.tar;\n", "1.tar"},
		"concatenated":               {"path\n1.tar\npath\n2.tar\n", "1.tar 2.tar"},
		"from a word processor":      {"“1.tar”\u3000\n\u202f‘2.tar’\n", "1.tar 2.tar"},
		"a quoted comment":           {"\"# old, new\"\n1.tar\n", "1.tar"},
		"a pattern with a space":     {"val se[t]\n1.tar\n", "1.tar val set/3.tar"},
		"one directory":              {"shards\n", "4.tar 5.tar"},
		"several directories":        {"shards\nval set\n", "shards/4.tar shards/5.tar val set/3.tar"},
		"a header above directories": {"path\nval set\n", "3.tar"},
		"a title with brackets":      {"My data [v2]\n\"#note\"\n1.tar\n", "1.tar"},
		"a quoted shard with #":      {"1.tar\n\"#2.tar\"\n", "error: list list, line 2: shard #2.tar does not exist"},
		"a title like a path":        {"Saved 1/2\n1.tar\n", "error: list list, line 1: shard Saved 1/2 does not exist; check the path (if the line is a heading"},
	} {
		if err := os.WriteFile("list", []byte(c.text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, _ := resolve("@list"); !matches(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzTidy(f *testing.F) {
	for _, line := range []string{"1.tar", ` "a, b.tar";;`, `'it''s.tar'`, "“a”\u00a0", `"`, ",,", "\xff\xa0"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		substance := func(s string) string {
			return strings.Map(func(r rune) rune {
				if isPadding(r) || strings.ContainsRune(`"'“”‘’`, r) {
					return -1
				}
				return r
			}, s)
		}
		if got := tidy(line); substance(got) != substance(line) {
			t.Errorf("%q became %q", line, got)
		}
		saved := ` ,"` + strings.ReplaceAll(line, `"`, `""`) + `";`
		if got, want := tidy(saved), strings.TrimFunc(line, isPadding); got != want {
			t.Errorf("%q became %q, want %q", saved, got, want)
		}
	})
}
