package source

import (
	"net/http"
	"strings"
	"testing"
)

// A fakeWeb answers without a network, so that hosts can have any name.
type fakeWeb struct {
	redirects     map[string]string
	authorization []string
}

func (*fakeWeb) CloseIdleConnections() {}

func (f *fakeWeb) RoundTrip(r *http.Request) (*http.Response, error) {
	f.authorization = append(f.authorization, r.Header.Get("Authorization"))
	if to, ok := f.redirects[r.URL.String()]; ok {
		return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {to}}, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestCredentialsGoOnlyWhereTheyWereMeantTo(t *testing.T) {
	for _, c := range []struct{ header, chain, want string }{
		{"", "https://huggingface.co/a", "Bearer hf"},
		{"", "https://HuggingFace.co:443/a https://huggingface.co/b https://cdn.hf.example/c", "Bearer hf|Bearer hf|"},
		{"", "http://huggingface.co/a", ""},
		{"", "https://huggingface.co:8443/a", ""},
		{"", "https://huggingface.co.example/a", ""},
		{"", "https://cdn.huggingface.co/a", ""},
		{"", "https://a.example/huggingface.co https://huggingface.co/private", "|"},
		{"own", "https://huggingface.co/a", "own"},
		{"own", "https://a.example/1 https://b.example/2 https://a.example/3", "own||own"},
		{"own", "https://a.example/1 https://a.example:8443/2 https://sub.a.example/3", "own||"},
		{"own", "http://a.example/1 https://a.example/2", "own|own"},
		{"own", "https://a.example/1 http://a.example/2", "own|"},
	} {
		chain := strings.Fields(c.chain)
		l, err := ParseURL(chain[0])
		if err != nil {
			t.Fatal(err)
		}
		chain[0] = l.url().String()
		fake := &fakeWeb{redirects: map[string]string{}}
		for i, to := range chain[1:] {
			fake.redirects[chain[i]] = to
		}
		w := &web{client: fake, hfToken: "hf"}
		if c.header != "" {
			w.header = http.Header{"Authorization": {c.header}}
		}
		response, err := w.resource(l).request(t.Context(), query{method: http.MethodGet})
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if got := strings.Join(fake.authorization, "|"); got != c.want {
			t.Errorf("%s: sent %q, want %q", c.chain, got, c.want)
		}
	}
}
