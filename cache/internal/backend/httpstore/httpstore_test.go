package httpstore

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"shardfs/cache/internal/backend"
)

// An answer is a status and headers, such as `206|ETag: "a"`.
type answer string

func (a answer) response() *http.Response {
	fields := strings.Split(string(a), "|")
	r := &http.Response{Header: http.Header{}, ContentLength: -1, Body: http.NoBody}
	r.StatusCode, _ = strconv.Atoi(fields[0])
	for _, field := range fields[1:] {
		name, value, _ := strings.Cut(field, ": ")
		r.Header.Set(name, value)
		if name == "Content-Length" {
			r.ContentLength, _ = strconv.ParseInt(value, 10, 64)
		}
	}
	return r
}

// scripted returns an object whose requests get the answers in turn, and the requests so far.
func scripted(answers ...answer) (backend.Object, *[]string) {
	var requests []string
	return NewObject("id", func(_ context.Context, q Request) (*http.Response, error) {
		r := answers[len(requests)].response()
		requests = append(requests, strings.TrimSpace(q.Method+" "+q.Range+" "+q.IfMatch))
		if r.StatusCode >= 300 {
			return nil, Refuse(r, "", "")
		}
		return r, nil
	}), &requests
}

const (
	monday = "Mon, 01 Jan 2024 00:00:00 GMT" // 0x65920080
	later  = "Mon, 01 Jan 2024 00:00:09 GMT"
)

func TestStatDescribesAnObject(t *testing.T) {
	for _, c := range []struct {
		answers []answer
		want    backend.Info
	}{
		{[]answer{`200|Content-Length: 9|ETag: "a"|Content-Encoding: identity`}, backend.Info{Size: 9, ETag: `"a"`}},
		{[]answer{"403", "206|Content-Range: bytes 0-0/9"}, backend.Info{Size: 9}},
		{[]answer{"200|Content-Length: 0", "416"}, backend.Info{ETag: "empty"}},
		{[]answer{"200", "206|Content-Range: bytes 0-0/*"}, backend.Info{Size: backend.UnknownSize}},
		{[]answer{"200|Content-Length: 9|Last-Modified: " + monday + "|Date: " + later}, backend.Info{Size: 9, Modified: monday}},
		{
			[]answer{`200|Content-Length: 9|ETag: "65920080-9"|Last-Modified: ` + monday + "|Date: " + monday},
			backend.Info{Size: 9, ETag: `"65920080-9"`, Modified: monday, SettlesIn: time.Second},
		},
		{
			[]answer{`200|Content-Length: 9|ETag: "a"|Last-Modified: ` + monday + "|Date: " + monday},
			backend.Info{Size: 9, ETag: `"a"`, Modified: monday},
		},
	} {
		object, requests := scripted(c.answers...)
		got, err := object.Stat(t.Context())
		if err != nil || got != c.want || len(*requests) != len(c.answers) {
			t.Errorf("%q: got %+v from %q: %v", c.answers, got, *requests, err)
		}
	}
}

func TestEveryFourthStatDoesWithoutHEAD(t *testing.T) {
	object, requests := scripted("503", "503", "503", "503")
	for range 4 {
		_, _ = object.Stat(t.Context())
	}
	if !slices.Equal(*requests, []string{"HEAD", "HEAD", "HEAD", "GET bytes=0-0"}) {
		t.Errorf("the requests are %q", *requests)
	}
}

func TestReadAcceptsOnlyItsVersion(t *testing.T) {
	strong := backend.Info{Size: 9, ETag: `"a"`, Modified: monday}
	weak := backend.Info{Size: 9, ETag: `W/"a"`, Modified: monday}
	const part = "206|Content-Range: bytes 2-4/9"
	for _, c := range []struct {
		version backend.Info
		answer  answer
		want    string // in the error
	}{
		{strong, part + `|ETag: "a"|Last-Modified: ` + later, ""},
		{strong, part + `|ETag: W/"a"`, ""},
		{strong, `200|ETag: "a"`, ""},
		{backend.Info{Size: 9}, part, ""},
		{backend.Info{Size: backend.UnknownSize}, "200", ""},
		{weak, part + `|ETag: W/"a"|Last-Modified: ` + later, "changed"},
		{strong, part + `|ETag: "b"`, "changed"},
		{strong, `206|Content-Range: bytes 2-4/10|ETag: "a"`, "changed"},
		{strong, "412", "changed"},
		{strong, "416", "changed"},
		{strong, part, "does not show"},
		{strong, part + `|ETag: "a"|Content-Encoding: gzip`, "compresses"},
		{strong, part + `|ETag: "a"|Content-Length: 4`, "disagree"},
		{strong, `206|ETag: "a"`, "which bytes"},
		{strong, `200|ETag: "b"|Content-Type: text/html`, "web page"},
	} {
		object, _ := scripted(c.answer)
		_, err := object.Read(t.Context(), c.version, 2, 5)
		switch {
		case err == nil && c.want == "":
		case err == nil || c.want == "" || !strings.Contains(err.Error(), c.want):
			t.Errorf("%s: got %v, want %q", c.answer, err, c.want)
		case backend.Retryable(err) == (c.want == "changed"):
			t.Errorf("%s: Retryable is wrong for %v", c.answer, err)
		}
	}
}

func TestRefusalsSayWhetherAndWhenToRetry(t *testing.T) {
	for _, c := range []struct {
		answer    answer
		retryable bool
		after     time.Duration
		is        error
		text      string
	}{
		{"404", false, 0, fs.ErrNotExist, "the server answers 404 Not Found (Code); check the URL"},
		{"403", false, 0, fs.ErrPermission, "the server answers 403 Forbidden (Code); advice"},
		{"501", false, 0, nil, "the server answers 501 Not Implemented (Code)"},
		{"429|Retry-After: 7", true, 7 * time.Second, nil, "the server answers 429 Too Many Requests (Code)"},
		{"502|Retry-After: " + later + "|Date: " + monday, true, 9 * time.Second, nil, "the server answers 502 Bad Gateway (Code)"},
	} {
		r := c.answer.response()
		r.Body.Close()
		got := Refuse(r, "Code", "advice")
		if got.Retryable != c.retryable || got.RetryAfter != c.after || got.Error() != c.text || c.is != nil && !errors.Is(got, c.is) {
			t.Errorf("%s: got %#v, %v", c.answer, got, got)
		}
	}
}

func TestTransportErrorsQuoteNoServer(t *testing.T) {
	err := TransportError(errors.New(`malformed HTTP response: "secret"`))
	if err.Error() != "malformed HTTP response" || !backend.Retryable(err) {
		t.Errorf("got %v", err)
	}
	if backend.Retryable(TransportError(&tls.CertificateVerificationError{Err: errors.New("expired")})) {
		t.Error("a bad certificate is retried")
	}
}
