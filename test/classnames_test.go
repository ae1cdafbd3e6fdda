package test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// packClasses packs one image of each class into a directory.
func packClasses(t *testing.T, out, classes string, flags ...string) string {
	t.Helper()
	source := t.TempDir()
	for class := range strings.FieldsSeq(classes) {
		writeFile(t, filepath.Join(source, class, filepath.Base(out)+".jpg"), []byte(class))
	}
	succeed(t, shardfs, append([]string{"pack", "--label", "dir", source, out}, flags...)...)
	return out
}

// trueClasses returns each class directory with what its files hold, which is their true class.
func trueClasses(m *mounted) string {
	return shell(m.t, `cd "$1/classes"; for d in *; do echo -n "$d:$(cat "$d"/*) "; done`, m.point)
}

func TestClassesTakeTheNamesThatAreGiven(t *testing.T) {
	t.Parallel()
	dir := packClasses(t, t.TempDir()+"/pets", "cat dog emu")
	numbered := mount(t, dir)
	equal(t, "classes", trueClasses(numbered), "0:cat 1:dog 2:emu")
	mentions(t, numbered.warnings, "--class-names '"+dir+"/classes.json'")

	named := mount(t, "--class-names", dir+"/classes.json", dir)
	equal(t, "classes and warnings", trueClasses(named)+named.warnings, "cat:cat dog:dog emu:emu")

	for list, want := range map[string][2]string{
		"\ufeffz/z\r\nb\r\nc\r\n": {"b:dog c:emu z%2Fz:cat", `"b" has the label 1, and gets 0`},
		`["10", "2", "3", "4"]`:   {"10:cat 2:dog 3:emu", ""},
		"a\nb\nb\n":               {"a:cat b:dog b~2:emu", `several labels are named "b"`},
	} {
		m := mount(t, "--class-names", writeFile(t, t.TempDir()+"/names", []byte(list)), dir)
		equal(t, "classes", trueClasses(m), want[0])
		equal(t, "there is a warning", m.warnings != "", want[1] != "")
		mentions(t, m.warnings, want[1])
	}
	r := run(t, shardfs, "mount", "--class-names", writeFile(t, t.TempDir()+"/names", []byte("a\nb\n")), dir, mountPoint(t))
	equal(t, "exit status", r.code, 1)
	mentions(t, r.stderr, "emu/pets.jpg", "has the label 2, which has no name")
}

func TestMixedDatasetsGoByName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	packClasses(t, dir+"/pets", "cat dog")
	packClasses(t, dir+"/pets/new", "dog")
	packClasses(t, dir+"/vehicles", "car truck")
	succeed(t, shardfs, "index", dir)
	for _, shards := range []string{dir, serve(t, dir).URL + "/"} {
		m := mount(t, shards)
		m.crash()
		equal(t, "classes", trueClasses(m), "car:car cat:cat dog:dogdog truck:truck")
		mentions(t, m.warnings, "classes go by name", `label 0 is "cat"`)
		var rows []string
		for _, row := range m.plan("0/0/0-of-1.tsv") {
			path, number, _ := strings.Cut(row, "\t")
			rows = append(rows, number+string(readFile(t, m.path(path))))
		}
		slices.Sort(rows)
		equal(t, "the plan's labels", fmt.Sprint(rows), "[0car 1cat 2dog 2dog 3truck]")
	}
	mentions(t, succeed(t, shardfs, "doctor", "--json", dir).stdout, `"classes-disagree"`)
	r := run(t, shardfs, "verify", dir)
	equal(t, "the exit status of verify", r.code, 1)
	mentions(t, r.stdout+r.stderr, "number their classes differently")
}

func TestOneListNumbersSeveralPacksAlike(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := packClasses(t, dir+"/first", "cat dog")
	packClasses(t, dir+"/second", "dog", "--class-names", first+"/classes.json")
	packClasses(t, dir+"/third", "ant dog", "--class-names", writeFile(t, t.TempDir()+"/names", []byte("cat\ndog\nant\n")))
	equal(t, "classes", trueClasses(mount(t, dir)), "0:cat 1:dogdogdog 2:ant")
	succeed(t, shardfs, "verify", dir)

	r := run(t, shardfs, "pack", "--class-names", first+"/classes.json", treeOf(t, "ant/1.jpg"), dir+"/fourth")
	equal(t, "exit status", r.code, 1)
	mentions(t, r.stderr, `lacks 1 of the directories (first: "ant")`)
}
