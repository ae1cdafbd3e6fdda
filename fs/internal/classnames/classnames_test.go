package classnames

import (
	"fmt"
	"testing"

	"shardfs/fs/internal/fixture"
)

func TestEveryFormGivesTheSameList(t *testing.T) {
	for _, text := range []string{
		"cat\nhot dog", "\n# pets\n cat ,\n\"hot dog\";\n\n\n",
		`["cat", "hot dog"]`, `[["cat", "Felis"], ["hot dog"]]`,
		`{"1": "hot dog", "0": "cat"}`, `{"0": ["cat", "n01"], "01": ["hot dog"]}`, `{"hot dog": 1, "cat": 0}`,
	} {
		list, err := Parse(text)
		fixture.Equal(t, fmt.Sprintf("%q %v", list, err), `["cat" "hot dog"] <nil>`)
	}
	list, _ := Parse("[unknown]\n#\n,\n")
	fixture.Equal(t, list, "[[unknown] # ,]")
	list, _ = Parse(`{"1": "a", "3": "b"}`)
	fixture.Equal(t, fmt.Sprintf("%q", list), `["" "a" "" "b"]`)
}

func TestAListThatCouldGiveWrongNamesIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"cat\n\ndog":               "line 2 is blank",
		"class_name\ncat":          "may be a heading",
		`{"0": "cat", "0": "dog"}`: "named both",
		"// pets\n[\"cat\"]":       "not valid JSON",
		"```json\n[\"cat\"]\n```":  "line 1 is a fence",
		`{0: 'cat'}`:               "not valid JSON",
		`['cat', 'dog']`:           "not valid JSON",
		`["cat", null]`:            `entry "1"`,
		`{"names": ["cat"]}`:       `entry "names"`,
		`{"99999999999": "cat"}`:   "is not a label's number",
		"[]":                       "has no names",
		" \n":                      "has no names",
	} {
		_, err := Parse(text)
		fixture.Mentions(t, err, want)
	}
}

func TestTwoLabelsNeverShareAName(t *testing.T) {
	list, repeated := Distinct(List{"crane", "", "crane~4", "", "crane"})
	fixture.Equal(t, fmt.Sprintf("%q %s", list, repeated), `["crane" "" "crane~4" "" "crane~4~4"] crane`)
}

func TestOnlyListsThatContradictEachOtherDisagree(t *testing.T) {
	for want, second := range map[string]List{
		"":                                      {"cat", "dog", "emu"},
		`label 0 is "cat" in a, but "dog" in b`: {"dog"},
		`"dog" is label 1 in a, but 2 in b`:     {"", "", "dog"},
	} {
		var n Numbering
		fixture.Equal(t, n.Add("a", List{"cat", "dog"})+n.Add("b", second), want)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"a\n\"b\"", `{"2": ["a"], "b": 0}`, `[1, [], {}]`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if list, err := Parse(text); err == nil && len(list) == 0 {
			t.Error("an empty list was accepted")
		}
	})
}
