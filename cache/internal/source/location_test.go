package source

import (
	"strings"
	"testing"
)

func parse(t *testing.T, text string) Location {
	t.Helper()
	l, err := ParseURL(text)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestAURLIsSentAsGivenAndPrintedWithoutSecrets(t *testing.T) {
	for _, c := range []struct{ text, printed, sibling string }{
		{"https://u:p%40@h:1/a%2Fb/c+d%20e.tar?x=%2B&a=1", "https://h:1/a/b/c+d e.tar", "https://u:p%40@h:1/a%2Fb/s%20%3F%25?x=%2B&a=1"},
		{"http://[::1]:80//a//b.tar", "http://[::1]:80/a/b.tar", "http://[::1]:80//a/s%20%3F%25"},
		{"http://h/a.tar", "http://h/a.tar", "http://h/s%20%3F%25"},
	} {
		l := parse(t, c.text)
		if sibling := l.Dir().Join("s ?%").url().String(); l.url().String() != c.text || l.String() != c.printed || sibling != c.sibling {
			t.Errorf("%s: sent %s, printed %s, sibling %s", c.text, l.url(), l, sibling)
		}
	}
}

func TestIdentityIgnoresASignatureAndNothingElse(t *testing.T) {
	for pair, same := range map[string]bool{
		"?X-Amz-Date=1&X-Amz-Signature=a ?X-Amz-Date=2&X-Amz-Signature=b": true,
		"?se=1&sig=a ?":            true,
		"?Expires=1&Signature=a ?": true,
		"?versionId=1&Signature=a ?Signature=a&versionId=2": false,
		"?id=1 ?id=2": false,
		"?st=1 ?st=2": false,
	} {
		a, b, _ := strings.Cut(pair, " ")
		if got := parse(t, "http://h/0.tar"+a).identity() == parse(t, "http://h/0.tar"+b).identity(); got != same {
			t.Errorf("%s: same is %v", pair, got)
		}
	}
}
