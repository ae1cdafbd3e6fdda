package labelmap

import (
	"slices"
	"strings"
	"testing"
)

func TestTheKeysOfAListAsPeopleSaveIt(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb\n":                           "a b",
		"# bad ones\n ./a.jpg \n\n\"/b\"":  "a.jpg b",
		"key\n001\n002\nkey\n003":          "001 002 003",
		"score,__key__\n0.5,001\n0.7,002":  "001 002",
		"Kept samples\nscore;key\n0,5;001": "001",
		",0\n0,17\n1,18":                   "17 18",
		",key,score\n0,17,1\n1,18,0":       "17 18",
		"n1/a.jpg 5\nn2/b.jpg 6":           "n1/a.jpg n2/b.jpg",
		"by-shard/0/a.jpg\t1\nb\t0":        "by-shard/0/a.jpg b",
		"by-shard/0/a.jpg,1\n":             "by-shard/0/a.jpg",
		"cat\nname\ndog":                   "cat name dog",
		`["a", "b"]`:                       "a b",
		`[17, 18]`:                         "17 18",
		`{"a": 1, "b": 0}`:                 "a b",
		`{"keys": ["a", "b"], "count": 2}`: "a b",
		"{\"n\": 1, \"key\": \"a\"}\n{\"n\": 2, \"key\": \"b\"}": "a b",
	} {
		columns, fallbacks, err := KeyColumns(text)
		columns = append(columns, fallbacks...)
		isWanted := func(c Column) bool { return strings.Join(slices.Collect(c), " ") == want }
		if err != nil || !slices.ContainsFunc(columns, isWanted) {
			t.Errorf("%q has no column %q: %v", text, want, err)
		}
	}
}

func TestThePathsOfAPlanAreTakenWhole(t *testing.T) {
	for _, name := range []string{"Dog, image, 1.jpg", "x file class 1.jpg", "a;name;1.jpg", "a,b;1.jpg", `a "b.jpg`} {
		want := []string{"by-shard/0/" + name, "by-shard/1/" + name}
		for _, end := range []string{"\n", "\t7\n", "\n\n"} {
			text := want[0] + end + want[1] + end
			columns, _, err := KeyColumns(text)
			if err != nil || !slices.Equal(slices.Collect(columns[0]), want) {
				t.Errorf("the first reading of %q is not its paths: %v", text, err)
			}
		}
	}
}

func TestKeysThatCouldBeInEitherColumnAreRefused(t *testing.T) {
	for _, text := range []string{"path,filepath\na,b", "{\"x\": \"a\", \"y\": \"b\"}\n{\"x\": \"c\", \"y\": \"d\"}"} {
		if _, _, err := KeyColumns(text); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
}
