package backendtest_test

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"testing"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/azure"
	"shardfs/cache/internal/backend/backendtest"
	"shardfs/cache/internal/backend/gcs"
	"shardfs/cache/internal/backend/hub"
)

func send(method, address string, body []byte, header ...string) error {
	request, err := http.NewRequest(method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	return nil
}

func at(origin, query string) func(string) backend.URL {
	return func(name string) backend.URL { return backend.URL{Origin: origin, Path: "/" + name, Query: query} }
}

func TestGoogleOnFakeGCSServer(t *testing.T) {
	t.Parallel()
	program := findServer(t, "fake-gcs-server", toolsDir()+"/gcs/bin")
	address := freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	endpoint := "http://" + address
	cmd := exec.Command(program, "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory", "-log-level", "error")
	cmd.Env = []string{}
	startServer(t, cmd, endpoint+"/storage/v1/b")
	check(t, send("POST", endpoint+"/storage/v1/b", []byte(`{"name": "data"}`), "Content-Type", "application/json"))
	upload := func(name string, data []byte, more string) error {
		return send("POST", endpoint+"/upload/storage/v1/b/data/o?uploadType=media&name="+url.QueryEscape(name)+more, data)
	}
	b := connect(t, gcs.Scheme, map[string]string{"STORAGE_EMULATOR_HOST": address})
	backendtest.Run(t, backendtest.Subject{
		Backend: b, CanList: true, URL: at("gs://data", ""), Put: func(name string, data []byte) error { return upload(name, data, "") },
	})

	var stored bytes.Buffer
	compressor := gzip.NewWriter(&stored)
	_, err := compressor.Write(backendtest.Noise(1, 10_000))
	check(t, errors.Join(err, compressor.Close(), upload("encoded", stored.Bytes(), "&contentEncoding=gzip")))
	object := b.Object(at("gs://data", "")("encoded"))
	info, err := object.Stat(t.Context())
	check(t, err)
	body, err := object.Read(t.Context(), info, 100, 200)
	check(t, err)
	defer body.Close()
	if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, stored.Bytes()[100:200]) || info.Encoding != "gzip" {
		t.Errorf("an object that is stored with gzip gives %d other bytes, as %+v: %v", len(got), info, err)
	}
}

// accountSAS allows everything. Signing it here leaves the backend's own signatures for Azurite to judge.
func accountSAS(account string, key []byte) string {
	const rights, version, expiry = "rwlc", "2019-12-12", "2100-01-01T00:00:00Z"
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%s\nb\nsco\n\n%s\n\n\n%s\n", account, rights, expiry, version)
	return url.Values{
		"sv": {version}, "ss": {"b"}, "srt": {"sco"}, "sp": {rights}, "se": {expiry}, "sig": {base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}

func TestAzureOnAzurite(t *testing.T) {
	t.Parallel()
	program := findServer(t, "azurite-blob", toolsDir()+"/azurite/bin")
	address := freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	secret := []byte("a secret of the tests")
	key, sas, endpoint := base64.StdEncoding.EncodeToString(secret), accountSAS("test", secret), "http://"+address+"/test"
	cmd := exec.Command(program, "--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--silent")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "AZURITE_ACCOUNTS=test:" + key}
	cmd.Dir = t.TempDir()
	startServer(t, cmd, endpoint)

	withKey := func(key string) string {
		return "AccountName=test;AccountKey=" + key + ";BlobEndpoint=" + endpoint + ";"
	}
	for container, c := range map[string]struct {
		env           map[string]string
		origin, query string
	}{
		"key": {env: map[string]string{"AZURE_STORAGE_CONNECTION_STRING": withKey(key)}, origin: "abfss://key@test.dfs.core.windows.net"},
		"sas": {env: map[string]string{"AZURE_STORAGE_SERVICE_ENDPOINT": endpoint, "AZURE_STORAGE_SAS_TOKEN": "?" + sas}, origin: "az://sas"},
		"url": {env: map[string]string{"AZURE_STORAGE_CONNECTION_STRING": withKey("d3Jvbmc=")}, origin: "az://url", query: sas},
	} {
		check(t, send("PUT", endpoint+"/"+container+"?restype=container&"+sas, nil))
		backendtest.Run(t, backendtest.Subject{
			Backend: connect(t, azure.Scheme, c.env), CanList: true, URL: at(c.origin, c.query),
			Put: func(name string, data []byte) error {
				blob := (&url.URL{Path: name}).EscapedPath()
				return send("PUT", endpoint+"/"+container+"/"+blob+"?"+sas, data, "X-Ms-Blob-Type", "BlockBlob")
			},
		})
	}
	wrong := connect(t, azure.Scheme, map[string]string{"AZURE_STORAGE_CONNECTION_STRING": withKey("d3Jvbmc=")})
	if _, err := wrong.List(t.Context(), at("az://key", "")(""), ""); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a wrong key gives %v", err)
	}
}

func TestHubOnItsMock(t *testing.T) {
	t.Parallel()
	program, dir := t.TempDir()+"/hub", t.TempDir()
	check(t, exec.Command(findServer(t, "go", ""), "build", "-o", program, "shardfs/test/hub").Run())
	cmd := exec.CommandContext(t.Context(), program, dir)
	out, err := cmd.StdoutPipe()
	check(t, errors.Join(err, cmd.Start(), os.MkdirAll(dir+"/owner/name", 0o755)))
	t.Cleanup(func() { _ = cmd.Wait() })
	var endpoint string
	_, err = fmt.Fscan(out, &endpoint)
	check(t, err)

	env := map[string]string{"HF_ENDPOINT": endpoint}
	backendtest.Run(t, backendtest.Subject{
		Backend: connect(t, hub.Scheme, env), CanList: true, KeepsVersions: true, Put: putIn(dir + "/owner/name"),
		URL: func(name string) backend.URL { // as a new mount would pin it
			u, err := connect(t, hub.Scheme, env).(backend.Pinner).Pin(t.Context(), at("hf://datasets/owner/name", "")(name))
			check(t, err)
			return u
		},
	})
}
