package shardset

import (
	"fmt"
	"strings"
	"testing"
)

func TestGaps(t *testing.T) {
	for names, want := range map[string]string{
		"0.tar 1.tar 2.tar":                       "[]",
		"1.tar 2.tar.gz 3.tgz":                    "[]",
		"8.tar 9.tar 11.tar":                      "[{1.tar 7.tar 7 true} {10.tar 10.tar 1 false}]",
		"a-000.tar a-004.tar b-000.tar b-001.tar": "[{a-001.tar a-003.tar 3 false}]",
		"v2/0.tar v2/2.tar v4/0.tar":              "[{v2/1.tar v2/1.tar 1 false}]",
		"n01440764.tar n01443537.tar":             "[]",
		"0.tar 1000.tar 2000.tar":                 "[]",
		"2019.tar 2020.tar 2022.tar":              "[]",
		"s-002.tar s-009.tar":                     "[{s-001.tar s-001.tar 1 true} {s-003.tar s-008.tar 6 false}]",
		"imagenet2012.tar":                        "[]",
		"there-0.tar there-5.tar":                 "[]",
		"t-00001-of-00003":                        "[{t-00000-of-00003 t-00000-of-00003 1 false} {t-00002-of-00003 t-00002-of-00003 1 false}]",
		"t-1-of-2.tar t-2-of-2.tar":               "[]",
	} {
		if got := fmt.Sprint(Gaps(strings.Fields(names), func(name string) bool { return strings.HasPrefix(name, "there") })); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}
