package memberlist

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"shardfs/index/internal/names"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

// show lists members, given as "path", "path->symlink" or "path=>hardlink". A file is shown with the
// position of the member that holds its content.
func show(t *testing.T, members ...string) string {
	l := New(scratch.New(""), 0, "")
	for i, m := range members {
		p, target, isLink := strings.Cut(strings.Replace(m, "=>", "->", 1), "->")
		p = l.ExtractedPath(p)
		e := Entry{Member: section.Member{Path: p, Content: section.Content{Offset: int64(i)}}, InSample: names.InSample(p)}
		if isLink {
			e.Link = NewLink(target, strings.Contains(m, "=>"), 0)
		}
		if err := l.Add(e); err != nil {
			t.Fatal(err)
		}
	}
	data, id, counts, err := l.Finish(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := section.Open(table.Open(data, id), 3, &counts)
	var shown []string
	for _, row := range s.Members() {
		if row.Has(section.Symlink) {
			shown = append(shown, s.Path(row)+"->"+s.LinkTarget(row))
		} else {
			shown = append(shown, fmt.Sprint(s.Path(row), "@", row.Offset()))
		}
	}
	return strings.Join(shown, " ")
}

func TestRepeatsAndLinks(t *testing.T) {
	for members, want := range map[string]string{
		"a.x a.y a.x a.y":           "a.x@0 a.y@1 a~2.x@2 a~2.y@3",
		"README README":             "README@1",
		"a.x a.x/b.y":               "a~2.x@0 a.x/b.y@1",
		"a.x a.x=>a.x":              "a.x@0",
		"b.x->a.x a.x":              "b.x@1 a.x@1",
		"a.x b.x->a.x a.x":          "a.x@0 b.x@0 a~2.x@2",
		"d/a.x e->d e/b.x":          "d/a.x@0 e->d d/b.x@2",
		"a.x d/a.x l->a.x d/m=>l":   "a.x@0 d/a.x@1 l@0 d/m@1",
		"a->b b->a d/c=>gone e->..": "a->b b->a d/c->../gone e->..",
	} {
		if got := show(t, strings.Fields(members)...); got != want {
			t.Errorf("%s: got %s, want %s", members, got, want)
		}
	}
}

func TestASmallShardCannotListWithoutEnd(t *testing.T) {
	l := New(scratch.New(""), 0, "")
	for range baseBudget + 1 {
		if errors.Is(l.AddDir("d", 0o755, 0), errTooMany) {
			return
		}
	}
	t.Error("the budget is never used up")
}
