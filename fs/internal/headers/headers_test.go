package headers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHeaderFilesAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "headers")
	for text, want := range map[string]string{
		"A: secret":                             "map[A:[secret] Given:[1]]",
		"\ufeff# note\r\n\r\n a :secret:2 \r\n": "map[A:[secret:2] Given:[1]]",
		"\xff\xfeA\x00:\x00b\x00\r\x00\n\x00":   "map[A:[b] Given:[1]]",
		"\"A: secret\" \r\nGiven: 2":            "map[A:[secret] Given:[1 2]]",
		"A: b\nsecret":                          "line 2: want a name",
		"Bearer secret: x":                      "line 1: want a name",
		"A:":                                    "line 1: want a name",
		"# secret":                              "holds no header",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		settled, err := Settle([]string{"given: 1", "@" + path})
		got := fmt.Sprint(err)
		if err == nil {
			load, _ := Loader(settled)
			header, _ := load()
			got = fmt.Sprint(header)
		}
		if !strings.Contains(got, want) || err != nil && strings.Contains(strings.ReplaceAll(got, path, ""), "secret") {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
