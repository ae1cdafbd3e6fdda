package labels

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"shardfs/index/internal/scratch"
)

func TestFieldsOfJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"a.b": 7.0}`: "7.0", `{"a": {"b": ["x"]}}`: "x",
		"\ufeff" + `{"c": [NaN, -Infinity], "a.b": "NaN"}`: "NaN", `{"a.b": 0.5}`: "0.5",
		`{"a.b": null}`: "", `{"a.b": NaN}`: "", `{"a": 1}`: "",
		`{"a.b": [1, 2]}`: notScalar.Problem(), `[1]`: notJSON.Problem(), `{"a.b": 1`: notJSON.Problem(),
	} {
		if got, problem := jsonField([]byte(text), "a.b"); got+problem.Problem() != want {
			t.Errorf("%s: got %q and %q", text, got, problem.Problem())
		}
	}
}

func FuzzJSONField(f *testing.F) {
	f.Add(`{"a": {"b": NaN, "c": "."}}`, "a.c")
	f.Fuzz(func(t *testing.T, data, field string) {
		if text, problem := jsonField([]byte(data), field); text != "" && problem != 0 {
			t.Fatalf("both %q and %q", text, problem.Problem())
		}
	})
}

func TestWhichMembersGiveALabel(t *testing.T) {
	arena := scratch.New("")
	texts := scratch.NewList[string](arena)
	c := NewCollector(arena, texts, "y")
	for _, test := range []struct{ extension, data, want string }{
		{"cls", " 7\n", "7"}, {"CLS", "7", "7"}, {"cls", "", ""}, {"jpg", "7", ""}, {"meta.json", `{"y": "cat"}`, "cat"},
		{"json", "junk", notJSON.Problem()}, {"cls", strings.Repeat("x", MaxSize+1), TooLong.Problem()},
		{"cls", strings.Repeat(" ", maxRawSize+1), TooLong.Problem()},
	} {
		ref, err := c.FromMember(test.extension, int64(len(test.data)), func() ([]byte, error) { return []byte(test.data), nil })
		got := ref.Problem()
		if number, ok := ref.Number(); ok {
			got = *texts.At(int(number))
		}
		if got != test.want || err != nil {
			t.Errorf("%s %.20q: got %q, %v", test.extension, test.data, got, err)
		}
	}
	if got := slices.Concat(texts.Parts()...); !slices.Equal(got, []string{"7", "cat"}) {
		t.Errorf("collected %q", got)
	}
	if _, err := c.FromMember("cls", 1, func() ([]byte, error) { return nil, io.ErrClosedPipe }); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read gives %v", err)
	}
}

func TestSources(t *testing.T) {
	for source, valid := range map[string]bool{
		"cls": true, "dir": true, "json:a": true, "regex:(a)": true, "": false, "cls:": false, "json:": false, "regex:(": false,
	} {
		if err := CheckSource(source); (err == nil) != valid {
			t.Errorf("%q: %v", source, err)
		}
	}
	if (Settings{Source: "cls", Main: DefaultMain()}).Hash() != 0 {
		t.Error("the defaults have a hash")
	}
	if (Settings{Source: "map:a", MapVersion: 1}).Hash() != (Settings{Source: "map:b", MapVersion: 1}).Hash() {
		t.Error("the hash depends on a map's name")
	}
}
