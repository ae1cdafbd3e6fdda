package source

import (
	"errors"
	"io/fs"
	"testing"
)

func TestOnlyLocationsBelowAPrefixAreWithin(t *testing.T) {
	prefixes := []string{"https://host/data", "s3://bucket/", "hf://datasets/owner", "/local"}
	for text, want := range map[string]bool{
		"https://host/data/0.tar":              true,
		"https://host/data/a..b/0.tar?x=../y":  true,
		"s3://bucket/any/0.tar":                true,
		"hf://datasets/owner/name@v1/0.tar":    true,
		"https://host/shardfs.index":           false,
		"https://host/data-private/0.tar":      false,
		"https://host/data/../private/0.tar":   false,
		"https://host/data/%2e%2E/x/0.tar":     false,
		"https://host/data/..%2fx/0.tar":       false,
		"https://host/data/..%5cx/0.tar":       false,
		"https://host/data/..;/x/0.tar":        false,
		"https://host:8443/data/0.tar":         false,
		"https://host@other/data/0.tar":        false,
		"http://host/data/0.tar":               false,
		"s3://bucket-private/0.tar":            false,
		"hf://datasets/owner-other/name/0.tar": false,
	} {
		l, err := ParseURL(text)
		if err != nil {
			t.Fatal(err)
		}
		err = parseAllowedDirs(prefixes).check(l)
		if refused := errors.Is(err, fs.ErrPermission); refused == want {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
