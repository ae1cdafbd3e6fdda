package web

import (
	"strings"
	"testing"

	"shardfs/cache/internal/backend"
)

func parse(t *testing.T, text string) backend.URL {
	t.Helper()
	l, err := backend.Registry{Scheme}.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestAURLIsSentAsGiven(t *testing.T) {
	for _, text := range []string{"https://u:p%40@h:1/a%2Fb/c+d%20e.tar?x=%2B&a=1", "http://[::1]:80//a//b.tar", "http://h/a.tar"} {
		sent := requestURL(parse(t, text)).String()
		if sent != text {
			t.Errorf("%s is sent as %s", text, sent)
		}
	}
}

func TestAnIDIgnoresASignatureAndNothingElse(t *testing.T) {
	for pair, same := range map[string]bool{
		"?X-Amz-Date=1&X-Amz-Signature=a ?X-Amz-Date=2&X-Amz-Signature=b": true,
		"?se=1&sig=a ?":            true,
		"?Expires=1&Signature=a ?": true,
		"?versionId=1&Signature=a ?Signature=a&versionId=2": false,
		"?id=1 ?id=2": false,
		"?st=1 ?st=2": false,
	} {
		a, b, _ := strings.Cut(pair, " ")
		got := objectID(parse(t, "http://h/0.tar"+a)) == objectID(parse(t, "http://h/0.tar"+b))
		if got != same {
			t.Errorf("%s: same is %v", pair, got)
		}
	}
}
