package extract_test

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"shardfs/index/internal/extract"
	"shardfs/index/internal/file"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/shardtest"
	"shardfs/index/internal/tree"
)

type extracted struct {
	*extract.Tree
	t    *testing.T
	file *file.File
}

// extractAll takes members as shardtest.Tar does, with spaces between them and a comma between shards.
func extractAll(t *testing.T, shards string) extracted {
	server := shardtest.Serve()
	for members := range strings.SplitSeq(shards, ",") {
		server.Data = append(server.Data, shardtest.Tar(strings.Fields(members)...))
	}
	f := shardtest.Build(t, server.Config())
	arena := scratch.New(t.TempDir())
	t.Cleanup(arena.Close)
	built, err := extract.Build(t.Context(), f, arena)
	shardtest.Check(t, err)
	return extracted{built, t, f}
}

// describe gives a file as its path, its size and its number of names. It takes one entry from
// each listing, and checks that Lookup and Parent agree with it.
func (x extracted) describe(dir tree.Node, prefix string) (lines []string) {
	cursor := uint64(0)
	for {
		var name string
		var attr tree.Attr
		x.List(x.file, dir, cursor, func(n string, a tree.Attr, next uint64) bool {
			name, attr, cursor = n, a, next
			return false
		})
		if name == "" {
			return lines
		}
		if found := x.Lookup(x.file, dir, name); found != attr {
			x.t.Errorf("%s is listed as %v, and found as %v", prefix+name, attr, found)
		}
		switch attr.Mode.Type() {
		case fs.ModeDir:
			if parent, ownName := x.Parent(attr.Node); parent != dir || ownName != name {
				x.t.Errorf("%s is %s in %v", prefix+name, ownName, parent)
			}
			lines = append(lines, prefix+name+"/")
			lines = append(lines, x.describe(attr.Node, prefix+name+"/")...)
		case fs.ModeSymlink:
			lines = append(lines, prefix+name+"->"+extract.Readlink(x.file, attr.Node))
		default:
			lines = append(lines, fmt.Sprintf("%s:%d:%d", prefix+name, attr.Size, x.Links(x.file, attr.Node)))
		}
	}
}

func TestTheTreeIsWhatTarLeaves(t *testing.T) {
	for name, c := range map[string]struct{ shards, want, warning string }{
		"one key in two shards":       {"1.jpg=xx, 1.txt=x", "1.jpg:2:1 1.txt:1:1", ""},
		"hidden and empty":            {".git/x=x empty/", ".git/ .git/x:1:1 empty/", ""},
		"the last of a name wins":     {"a=x, a=xxx", "a:3:1", "repeat an earlier path"},
		"a hard link":                 {"a=xx b=>a", "a:2:2 b:2:2", ""},
		"a hard link to another tar":  {"a=xx, b=>a", "a:2:2 b:2:2", ""},
		"its target is replaced":      {"a=xx b=>a, a=x", "a:1:1 b:2:1", "repeat an earlier path"},
		"its target is missing":       {"a=x b=>gone", "a:1:1", `"b" in 0.tar`},
		"a symlink stays one":         {"a.jpg=x b.jpg->a.jpg", "a.jpg:1:1 b.jpg->a.jpg", ""},
		"a file through a symlink":    {"d/ link->d, link/a=x", "d/ d/a:1:1 link->d", ""},
		"a symlink out of the tree":   {"link->.., link/a=x", "link->..", "left out"},
		"a loop of symlinks":          {"a->b b->a, a/c=x", "a->b b->a", "left out"},
		"a file over a directory":     {"d/a=x, d=x", "d/ d/a:1:1", "left out"},
		"a file over an empty one":    {"d/, d=x", "d:1:1", "repeat an earlier path"},
		"a directory over a file":     {"d=x, d/", "d/", "repeat an earlier path"},
		"a file below another's name": {"d=x, d/a=x", "d:1:1", "left out"},
	} {
		t.Run(name, func(t *testing.T) {
			x := extractAll(t, c.shards)
			lines := x.describe(extract.Root(), "")
			slices.Sort(lines)
			if got := strings.Join(lines, " "); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			warnings := strings.Join(x.Warnings(), "\n")
			if !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
				t.Errorf("the warnings are %q, want %q", warnings, c.warning)
			}
		})
	}
}
