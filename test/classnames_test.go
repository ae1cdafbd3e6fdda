package test

import (
	"fmt"
	"os"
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
		"\ufeffz/z\r\nb\r\nc\r\n":    {"b:dog c:emu z%2Fz:cat", `"b" has the label 1, and gets 0`},
		`["10", "2", "3", "4", "5"]`: {"10:cat 2:dog 3:emu", ""},
		"a\nb\nb\n":                  {"a:cat b:dog b~2:emu", `several labels are named "b"`},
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
		mentions(t, m.warnings, "classes go by name", `label 0 is "dog"`)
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

func TestAShardsListIsFoundAboveItAndBesideItsTarget(t *testing.T) {
	t.Parallel()
	dir, links := t.TempDir(), t.TempDir()
	packClasses(t, dir+"/pets", "cat dog")
	packClasses(t, dir+"/vehicles", "car truck")
	shell(t, `for d in pets vehicles; do ln -s "$1"/$d/*.tar "$2"/$d.tar; done`, dir, links)
	const want = "car:car cat:cat dog:dog truck:truck"
	equal(t, "classes of symlinks", trueClasses(mount(t, links)), want)
	shell(t, `for d in "$1"/*; do mkdir $d/data; mv $d/*.tar $d/shardfs.index $d/sizes.json $d/data; done`, dir)
	equal(t, "classes of subdirectories", trueClasses(mount(t, dir)), want)
	check(t, os.Remove(dir+"/vehicles/classes.json"))
	mentions(t, mount(t, dir).warnings, "vehicles/data/", "has no classes.json")
}

func TestAListThatCouldShiftTheNamesIsRefusedOrWarnedOf(t *testing.T) {
	t.Parallel()
	shards := packClasses(t, t.TempDir()+"/val", "ant cat")
	names := func(text string) string { return writeFile(t, t.TempDir()+"/names", []byte(text)) }
	for text, want := range map[string]string{
		"ant\nbee\ncat":         `"cat" is label 2 there, but 1 in`,
		"id,name\n0,ant\n1,cat": "may be a label or part of the name",
		"1 cat\n0 ant":          "may be a label or part of the name",
		"names:\n  - ant":       "may be a heading",
	} {
		mentions(t, run(t, shardfs, "mount", "--class-names", names(text), shards, mountPoint(t)).stderr, want)
	}
	mentions(t, mount(t, "--class-names", names("animals\nemmet\nkitten"), shards).warnings, `if "animals" is a heading`)
}
