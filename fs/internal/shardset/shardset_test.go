package shardset

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"shardfs/cache"
)

// enter makes empty files, and links written as "name -> target", in a new
// working directory.
func enter(t *testing.T, entries ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else {
			err = errors.Join(err, os.WriteFile(name, nil, 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// resolve returns the shards' names, or the error, and what was logged.
func resolve(args ...string) (result, logged string) {
	var log strings.Builder
	set, err := Resolve(args, false, nil, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		cwd, _ := os.Getwd()
		return "error: " + strings.ReplaceAll(err.Error(), cwd+"/", ""), log.String()
	}
	var names []string
	for _, shard := range set.Shards {
		names = append(names, shard.Name)
	}
	return strings.Join(names, " "), log.String()
}

// matches takes a wanted error for the start of the message.
func matches(got, want string) bool {
	return got == want || strings.HasPrefix(want, "error: ") && strings.HasPrefix(got, want)
}

func TestArgumentsResolveToShardsOrAnError(t *testing.T) {
	enter(t,
		"d/1.tar", "d/2.tar", "d/10.tar", "d/sizes.json", "d/shardfs.index", "d/__len__", "d/._1.tar", "d/.cache/3.tar",
		"tree/train/0.tar", "tree/val/0.TGZ", "tree/val/deep/0.tar.xz", "tree/README", "tree/__MACOSX/0.tar",
		"odd/{1,2}.tar", "odd/[1].tar", "odd/1.tar", "odd/blob", "@at.tar", "none/notes.txt",
		"alias -> d", "val -> tree/val", "hub/a.tar -> ../odd/blob", "hub/b.tar -> ../odd/blob", "hub/more -> ../tree/train", "hub/loop -> .",
		"broken/a/0.tar", "broken/b/0.tar -> gone", "broken/b/1.tar")
	for _, c := range []struct{ args, want string }{
		{"d/10.tar d/2.tar", "2.tar 10.tar"},
		{"d/1.tar ./d//1.tar tree/../d/1.tar d/1.*", "1.tar"},
		{"d alias", "1.tar 2.tar 10.tar"},
		{"odd/blob", "blob"},
		{"val/../train/0.tar", "0.tar"},

		{"d/", "1.tar 2.tar 10.tar"},
		{"tree", "train/0.tar val/0.TGZ val/deep/0.tar.xz"},
		{"hub", "a.tar b.tar more/0.tar"},

		{"d/{10,{1..2}}.tar", "1.tar 2.tar 10.tar"},
		{"d/?.tar", "1.tar 2.tar"},
		{"d/*", "1.tar 2.tar 10.tar"},
		{"d/{1?,[2-3]}.tar", "2.tar 10.tar"},
		{"tree/[tv]*", "train/0.tar val/0.TGZ val/deep/0.tar.xz"},
		{"tree/[tv]*/**/0.tar*", "train/0.tar val/deep/0.tar.xz"},
		{"odd/{1,2}.tar odd/[1].tar", "[1].tar {1,2}.tar"},
		{"@at.tar", "@at.tar"},

		{"", "error: no shards"},
		{"d/1.tar d/3.tar", "error: shard d/3.tar does not exist"},
		{"d/{1..3}.tar", "error: shard d/3.tar does not exist"},
		{"d d/*.tgz", "error: pattern d/*.tgz matches no shard"},
		{"d/{1,3}*", "error: pattern d/3* matches no shard"},
		{"d none", "error: directory none holds no shards"},
		{"d @gone.txt", "error: list gone.txt: no such file"},
		{"broken", "error: shard broken/b/0.tar is a link to a file that does not exist"},
		{"broken/b/*.tar", "error: shard broken/b/0.tar is a link"},
		{"broken/*/0.tar", "error: shard broken/b/0.tar is a link"},
		{"broken/**/0.tar", "error: shard broken/b/0.tar is a link"},
	} {
		if got, _ := resolve(strings.Fields(c.args)...); !matches(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.args, got, c.want)
		}
	}
}

func TestABrokenLinkThatMayHideShardsGetsAWarning(t *testing.T) {
	enter(t, "d/part1/0.tar", "d/part2 -> ../unmounted/part2", "d/README -> part1/0.tar")
	if got, logged := resolve("d"); got != "0.tar" || !strings.Contains(logged, "d/part2") || strings.Contains(logged, "README") {
		t.Errorf("got %q and the log %q", got, logged)
	}
}

func TestOnlyAWholeDirectoryCountsAsSearched(t *testing.T) {
	enter(t, "whole/0.tar", "part/0.tar")
	set, err := Resolve([]string{"whole", "part/*.tar"}, false, nil, slog.New(slog.DiscardHandler))
	if err != nil || !slices.Equal(set.Searched, []cache.Location{set.Dir.Join("whole")}) {
		t.Errorf("got %+v, %v", set, err)
	}
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	enter(t, "d/1.tar", "d/2.tar", "d/a, b.tar", "d/#3.tar", "d/sub/4.tar", "5.tar")
	absolute, _ := filepath.Abs("d/2.tar")
	for name, c := range map[string]struct {
		text, want string
		warns      bool
	}{
		"relative to the list":      {text: "2.tar\n1.tar", want: "1.tar 2.tar"},
		"absolute, and above it":    {text: absolute + "\n../5.tar\n", want: "5.tar d/2.tar"},
		"patterns and directories":  {text: "{1..2}.tar\na*\nsub\n", want: "1.tar 2.tar a, b.tar sub/4.tar"},
		"from Notepad":              {text: "\ufeff1.tar\r\n2.tar\r\n", want: "1.tar 2.tar"},
		"from PowerShell":           {text: "\xff\xfe1\x00.\x00t\x00a\x00r\x00\r\x00\n\x00", want: "1.tar"},
		"with comments and blanks":  {text: "# shards\n\n  1.tar \t\n \n#2.tar\n#3.tar\n", want: "#3.tar 1.tar"},
		"from a spreadsheet":        {text: "\"1.tar\",,\n2.tar;\n\"a, b.tar\"\n,,\n", want: "1.tar 2.tar a, b.tar"},
		"under a column's name":     {text: "Path\n1.tar\n", want: "1.tar", warns: true},
		"under a title":             {text: "Shards for run 7\n1.tar\n", want: "1.tar", warns: true},
		"the first one missing":     {text: "my shard.tar\n1.tar\n", want: "error: list d/list, line 1: shard d/my shard.tar does not exist"},
		"a directory missing":       {text: "train\n1.tar\n", want: "error: list d/list, line 1: shard d/train does not exist"},
		"no heading after a shard":  {text: "1.tar\r\n\r\npath\r\n", want: "error: list d/list, line 3: shard d/path does not exist"},
		"with a second column":      {text: "1.tar,2.tar\n", want: "error: list d/list, line 1: shard d/1.tar,2.tar does not exist; check the path (a list has one"},
		"with nothing but comments": {text: "# none\n", want: "error: list d/list names no shards"},
		"a workbook":                {text: "PK\x03\x04\x00\x00", want: "error: list d/list: it is not a text file"},
	} {
		if err := os.WriteFile("d/list", []byte(c.text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, logged := resolve("@d/list"); !matches(got, c.want) || c.warns != (logged != "") {
			t.Errorf("%s: got %q and the log %q, want %q", name, got, logged, c.want)
		}
	}
}
