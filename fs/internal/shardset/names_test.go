package shardset

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"shardfs/cache"
)

func wantOrder(t *testing.T, names []string) {
	t.Helper()
	for i, a := range names {
		for j, b := range names {
			if got := CompareNatural(a, b); cmp.Compare(got, 0) != cmp.Compare(i, j) {
				t.Fatalf("CompareNatural(%q, %q) = %d", a, b, got)
			}
		}
	}
}

func TestNumbersInNamesAreOrderedByValue(t *testing.T) {
	wantOrder(t, strings.Fields(`0.tar 02.tar 2.tar 003.tar 10.tar 99999999999999999999.tar 100000000000000000000.tar
		B.tar a-2-9.tar a-2-10.tar a-10-1.tar a.tar a2/10.tar a10/2.tar`))
}

// If every pair agrees with one sorted list, the order is total. The alphabet has
// bytes on both sides of the digits.
func TestNaturalOrderIsTotal(t *testing.T) {
	names := []string{""}
	for i := 0; len(names[i]) < 4; i++ {
		for _, c := range "-019a" {
			names = append(names, names[i]+string(c))
		}
	}
	slices.SortFunc(names, CompareNatural)
	wantOrder(t, names)
}

func TestNamesAndStems(t *testing.T) {
	for _, c := range []struct{ locations, dir, names, stems string }{
		{"/d/a.tar", "/d", "a.tar", "a"},
		{"/a.tar /b/c.tar", "/", "a.tar b/c.tar", "a b/c"},
		{"/d/train/0.tar /d/val/0.tar", "/d", "train/0.tar val/0.tar", "train/0 val/0"},
		{"/d/x/0.tar /d/x2/0.tar", "/d", "x/0.tar x2/0.tar", "x/0 x2/0"},
		{"/a.tar.gz /b.tgz /c.tar.zst /d.TAR /e.v1.tar /f.bin", "/", "a.tar.gz b.tgz c.tar.zst d.TAR e.v1.tar f.bin", "a b c d e.v1 f.bin"},
		{"/a.tar /a.tgz /b.tar", "/", "a.tar a.tgz b.tar", "a.tar a.tgz b"},
		{"/a.tar /a.tar.tar /a.tgz", "/", "a.tar a.tar.tar a.tgz", "a.tar a.tar.tar a.tgz"},
		{"/a.tar /a/b.tar", "/", "a.tar a/b.tar", "a.tar a/b"},
		{"/...tar /..tar /x/.tar", "/", "...tar ..tar x/.tar", "...tar ..tar x/.tar"},
		{"https://h/d/10.tar?sig=a/b http://other/d/2.tar /d/3.tar", "http://other/d", "2.tar 3.tar 10.tar", "2 3 10"},
		{"http://u:p@h/a%20b/c%2Bd+.tar", "http://h/a b", "c+d+.tar", "c+d+"},
		{"s3://b/a%20b?.tar s3://b/x//y/../0.tar", "s3://b/", "a%20b?.tar x/0.tar", "a%20b? x/0"},
	} {
		var set Set
		var shards []Shard
		for text := range strings.FieldsSeq(c.locations) {
			l, err := cache.ParseURL(text)
			if err != nil {
				l = cache.Local(text)
			}
			shards = append(shards, Shard{Location: l})
		}
		if err := set.name(shards); err != nil {
			t.Fatal(err)
		}
		var names, stems []string
		for _, shard := range set.Shards {
			names, stems = append(names, shard.Name), append(stems, shard.Stem)
		}
		if set.Dir.String() != c.dir || strings.Join(names, " ") != c.names || strings.Join(stems, " ") != c.stems {
			t.Errorf("%s: got %+v", c.locations, set)
		}
	}
}
