package gcs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/retry"
)

var shard = backend.URL{Origin: "gs://bucket", Path: "/0.tar"}

// serviceAccount writes a key whose tokens come from a server, and are named by the account's address.
func serviceAccount(t *testing.T, path, address, server string) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(map[string]string{
		"type": "service_account", "project_id": "own", "client_email": address, "token_uri": server + "/token/" + address,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAKeyFileLogsInPaysAndMayBeReplaced(t *testing.T) {
	var accepted atomic.Value
	accepted.Store("first")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, isLogin := strings.CutPrefix(r.URL.Path, "/token/")
		switch {
		case isLogin:
			fmt.Fprintf(w, `{"access_token": %q, "expires_in": 3600}`, name)
		case r.Header.Get("Authorization") != "Bearer "+accepted.Load().(string):
			http.Error(w, "secret", http.StatusUnauthorized)
		case r.URL.Query().Get("userProject") != "own":
			http.Error(w, "Bucket is a requester pays bucket but no user project provided.", http.StatusBadRequest)
		case r.URL.Query().Get("alt") == "media":
			w.Header().Set("X-Goog-Generation", "7")
			fmt.Fprint(w, "x")
		default:
			fmt.Fprint(w, `{"size": "1", "generation": "7"}`)
		}
	}))
	defer server.Close()
	path := t.TempDir() + "/key.json"
	serviceAccount(t, path, "first", server.URL)
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
	for _, name := range []string{"STORAGE_EMULATOR_HOST", "GOOGLE_CLOUD_QUOTA_PROJECT", "GOOGLE_CLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT"} {
		t.Setenv(name, "")
	}
	open := func(pays bool) backend.Object {
		b, err := connect(t.Context(), backend.Options{Config: backend.Config{RequesterPays: pays, Timeout: time.Minute}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(b.Close)
		b.(*client).endpoint, _ = url.Parse(server.URL)
		return b.Object(shard)
	}
	if _, err := open(false).Stat(t.Context()); !strings.Contains(fmt.Sprint(err), "[Config.RequesterPays]") {
		t.Errorf("without paying: %v", err)
	}
	object := open(true)
	info, err := object.Stat(t.Context())
	if err != nil {
		t.Fatal(err)
	}

	accepted.Store("second")
	if _, err := object.Read(t.Context(), info, 0, 1); err == nil || !backend.Retryable(err) || strings.Contains(err.Error(), "secret") {
		t.Errorf("with a revoked key: %v", err)
	}
	serviceAccount(t, path, "second", server.URL)
	pinned := retry.NewHost("store", time.Minute, slog.New(slog.DiscardHandler)).Object(object, info, new(backend.Counters))
	if data, err := io.ReadAll(pinned.Range(t.Context(), 0, 1, time.Minute)); string(data) != "x" {
		t.Errorf("with a new key: %v", err)
	}
}

func TestAMountWithItsOwnEnvironmentTakesOnlyKeys(t *testing.T) {
	path := t.TempDir() + "/key.json"
	if err := os.WriteFile(path, []byte(`{"type": "external_account"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{"": "there are no Google credentials", path: "is no key", path + "x": "no such file"} {
		_, err := connect(t.Context(), backend.Options{Config: backend.Config{Env: map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": file}}})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestAKeyMayBeInTheEnvironmentItself(t *testing.T) {
	path := t.TempDir() + "/key.json"
	serviceAccount(t, path, "reader@example.com", "http://127.0.0.1:0")
	key, _ := os.ReadFile(path)
	for text, want := range map[string]string{string(key): "<nil>", `{"type": "external_account"}`: keyVariable + " is no key"} {
		_, err := connect(t.Context(), backend.Options{Config: backend.Config{Env: map[string]string{keyVariable: text}}})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
