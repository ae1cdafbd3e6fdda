package azure

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"shardfs/cache/internal/backend"
)

func TestAURLAndTheEnvironmentChooseTheAccount(t *testing.T) {
	const ofOne = "DefaultEndpointsProtocol=https;AccountName=one;AccountKey=a2V5;EndpointSuffix=core.chinacloudapi.cn"
	for _, c := range []struct{ variable, value, url, want string }{
		{"CONNECTION_STRING", ofOne, "c/a?b", "https://one.blob.core.chinacloudapi.cn c /a?b key "},
		{"CONNECTION_STRING", ofOne, "c@two.dfs.core.windows.net/a", "https://two.blob.core.windows.net c /a  "},
		{"CONNECTION_STRING", "BlobEndpoint=https://x.blob.test/;SharedAccessSignature=sv=1&sig=s", "c@x", "https://x.blob.test c /  sv=1&sig=s"},
		{"CONNECTION_STRING", "DefaultEndpointsProtocol=https", "c", "quote it"},
		{"KEY", "a2V5", "c@two/a", "https://two.blob.core.windows.net c /a key "},
		{"KEY", "secret!", "c@two/a", "not base64"},
		{"ACCOUNT", "one", "c/a?.tar?sv=1&sig=s%2F", "https://one.blob.core.windows.net c /a?.tar  sv=1&sig=s%2F"},
		{"ACCOUNT", "one", "c@one.dfs.core.usgovcloudapi.net/a", "https://one.blob.core.usgovcloudapi.net c /a  "},
		{"ACCOUNT", "one", "c/a/sv=1&sig=secret", "put a ? before the SAS"},
		{"ACCOUNT", "one", "c/a%3Fsv%3D1%26sig%3Dsecret", "put a ? before the SAS"},
		{"ACCOUNT", "", "c/a", "which Azure account"},
		{"ACCOUNT", "one", "user:secret@host/a", "must start with a container"},
	} {
		u, urlErr := parseURL("az", c.url)
		s, settingsErr := readSettings(backend.Options{Config: backend.Config{Env: map[string]string{"AZURE_STORAGE_" + c.variable: c.value}}})
		a, container, accountErr := s.accountOf(u)
		got := fmt.Sprintf("%s %s %s %s %s", a.endpoint, container, u.Path, a.key, cmp.Or(u.Query, a.sas))
		err := cmp.Or(urlErr, settingsErr, accountErr)
		if err == nil && got != c.want || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%v: got %q: %v", c, got, err)
		}
	}
}

// The chain is limited to the az command, of which PATH has a fake, so that no other link asks the network.
func TestTheDefaultChainLogsInAndDirectoriesAreNoBlobs(t *testing.T) {
	bin := t.TempDir()
	script := "#!/bin/sh\necho '{\"accessToken\": \"of-az\", \"expires_on\": 4102444800}'\n"
	if err := os.WriteFile(bin+"/az", []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer of-az":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/c/d.tar":
			w.Header().Set("X-Ms-Meta-Hdi_isfolder", "true")
		default:
			fmt.Fprint(w, `<EnumerationResults><Blobs><Blob><Name>d.tar</Name><Metadata><hdi_isfolder>true</hdi_isfolder></Metadata></Blob>`+
				`<Blob><Name Encoded="true">d.tar/%01</Name><Properties><Etag>0x1</Etag></Properties></Blob></Blobs></EnumerationResults>`)
		}
	}))
	defer server.Close()
	t.Setenv("PATH", bin)
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "AzureCLICredential")
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "BlobEndpoint="+server.URL)
	b, err := connect(t.Context(), backend.Options{Config: backend.Config{Timeout: time.Minute}})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	b.(*client).transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	dir := backend.URL{Origin: "az://c", Path: "/d.tar"}
	page, err := b.List(t.Context(), dir, "")
	if err != nil || len(page.Entries) != 1 || page.Entries[0].URL.Path != "/d.tar/\x01" || page.Entries[0].Info.ETag != `"0x1"` {
		t.Errorf("the listing is %v: %v", page, err)
	}
	if _, err := b.Object(dir).Stat(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a directory gives %v", err)
	}
}
