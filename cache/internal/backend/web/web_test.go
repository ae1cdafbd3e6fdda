package web

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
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
		r := &resource{url: requestURL(parse(t, chain[0]))}
		chain[0] = r.url.String()
		fake := &fakeWeb{redirects: map[string]string{}}
		for i, to := range chain[1:] {
			fake.redirects[chain[i]] = to
		}
		r.client = &client{transport: fake, hfToken: "hf"}
		if c.header != "" {
			r.client.header = http.Header{"Authorization": {c.header}}
		}
		response, err := r.send(t.Context(), httpstore.Request{Method: http.MethodGet})
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if got := strings.Join(fake.authorization, "|"); got != c.want {
			t.Errorf("%s: sent %q, want %q", c.chain, got, c.want)
		}
	}
}

func TestEnvAloneGivesTheHuggingFaceToken(t *testing.T) {
	t.Setenv("HF_TOKEN", "process")
	for want, env := range map[string]map[string]string{"Bearer process": nil, "": {}, "Bearer own": {"HF_TOKEN": "own\n"}} {
		b, _ := connect(t.Context(), backend.Options{Config: backend.Config{Env: env}})
		fake := new(fakeWeb)
		b.(*client).transport = fake
		_, _ = b.Object(parse(t, "https://huggingface.co/a")).Stat(t.Context())
		if fake.authorization[0] != want {
			t.Errorf("%v: sent %q, want %q", env, fake.authorization[0], want)
		}
	}
}

var version = backend.Info{Size: 1, ETag: `"e"`}

func sendObject(w http.ResponseWriter) {
	w.Header().Set("ETag", version.ETag)
	_, _ = w.Write([]byte("x"))
}

// reader returns a function that reads the object at /a of a loopback server.
func reader(t *testing.T, cfg backend.Config, handler http.HandlerFunc) func() error {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	cfg.Timeout = time.Minute
	b, _ := connect(t.Context(), backend.Options{Config: cfg})
	t.Cleanup(b.Close)
	object := b.Object(parse(t, server.URL+"/a"))
	return func() error {
		body, err := object.Read(t.Context(), version, 0, 1)
		if err != nil {
			return err
		}
		return body.Close()
	}
}

func TestARedirectsTargetIsUsedUntilItStopsWorking(t *testing.T) {
	var redirects atomic.Int32
	var valid atomic.Value
	read := reader(t, backend.Config{}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/a":
			redirects.Add(1)
			http.Redirect(w, r, valid.Load().(string), http.StatusFound)
		case valid.Load():
			sendObject(w)
		case "/1":
			http.Error(w, "expired", http.StatusForbidden)
		default:
			_, _ = w.Write([]byte("a page about maintenance"))
		}
	})
	for i, target := range []string{"/1", "/2", "/3"} {
		valid.Store(target)
		if err := errors.Join(read(), read()); err != nil || int(redirects.Load()) != i+1 {
			t.Errorf("%d redirects up to %s: %v", redirects.Load(), target, err)
		}
	}
}

func TestRenewableHeadersAreLoadedAgainOnA401(t *testing.T) {
	token := "old"
	load := func() (http.Header, error) { return http.Header{"Authorization": {token}}, nil }
	read := reader(t, backend.Config{Header: load, Renewable: true}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "new" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		sendObject(w)
	})
	if err := read(); !errors.Is(err, fs.ErrPermission) || !backend.Retryable(err) {
		t.Errorf("the old token gives %v, want a refusal that is retried", err)
	}
	token = "new"
	if err := read(); err != nil {
		t.Error(err)
	}
}

func TestRedirectsThatLeadNowhereAreNotRetried(t *testing.T) {
	for target, want := range map[string]string{"/a": "in a circle", "file:///a": "no HTTP URL"} {
		read := reader(t, backend.Config{}, http.RedirectHandler(target, http.StatusFound).ServeHTTP)
		if err := read(); err == nil || backend.Retryable(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", target, err)
		}
	}
}
