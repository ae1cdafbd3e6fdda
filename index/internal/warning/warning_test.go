package warning

import (
	"slices"
	"testing"
)

func TestAWarningCountsAllShardsAndNamesTheFirstCase(t *testing.T) {
	var a, b, all Tallies
	a.AddPath(SpecialFile, "x")
	a.AddPath(SpecialFile, "y")
	b.AddPath(SpecialFile, "z")
	b[EmptyShard].Count++
	b[NotImage].Count++
	all.AddShard("a.tar", &a)
	all.AddShard("b.tar", &b)
	want := []string{
		`3 members are devices or FIFOs (first: "x" in a.tar); such members are left out`,
		"1 shard has no files (b.tar); check that it was meant to be empty",
	}
	if got := all.Messages(func(Kind) bool { return true }); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := all.Messages(Kind.MayLoseMembers); got != nil {
		t.Errorf("got %q", got)
	}
}
