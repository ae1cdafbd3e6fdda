package azure

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/httpstore"
)

// An account is where a storage account is, and the secrets that have been given for it.
type account struct {
	name     string
	endpoint *url.URL
	key      []byte
	sas      string
}

// settings is the account that the environment describes. Its name and endpoint may be unknown.
type settings struct {
	account
	isEndpointAssumed bool // no setting gives it, so it is that of the public cloud
}

// developmentStorage is what UseDevelopmentStorage=true stands for. Microsoft publishes this key for its emulator.
const developmentStorage = "AccountName=devstoreaccount1;BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;" +
	"AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

// parseConnectionString returns the fields by their names in lower case.
func parseConnectionString(text string) map[string]string {
	fields := map[string]string{}
	for field := range strings.SplitSeq(strings.Trim(text, `"'`), ";") {
		name, value, _ := strings.Cut(field, "=")
		fields[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	if isTrue(fields["usedevelopmentstorage"]) {
		return parseConnectionString(developmentStorage)
	}
	return fields
}

// readSettings takes the connection string if there is one, and otherwise the variables of the az command and of adlfs.
func readSettings(options backend.Options) (s settings, err error) {
	fields := map[string]string{
		"accountname":           options.FirstEnv("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"),
		"accountkey":            options.FirstEnv("AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"),
		"sharedaccesssignature": options.FirstEnv("AZURE_STORAGE_SAS_TOKEN"),
		"blobendpoint":          options.FirstEnv("AZURE_STORAGE_SERVICE_ENDPOINT"),
	}
	if text := options.FirstEnv("AZURE_STORAGE_CONNECTION_STRING"); text != "" {
		fields = parseConnectionString(text)
		if fields["accountname"] == "" && fields["blobendpoint"] == "" {
			return s, errors.New("AZURE_STORAGE_CONNECTION_STRING has neither AccountName nor BlobEndpoint; quote it, since it holds semicolons")
		}
	}
	s.account = account{name: fields["accountname"], sas: strings.TrimPrefix(fields["sharedaccesssignature"], "?")}
	s.isEndpointAssumed = fields["blobendpoint"] == "" && fields["endpointsuffix"] == ""
	if key := fields["accountkey"]; key != "" {
		s.key, err = base64.StdEncoding.DecodeString(key)
		if err != nil {
			return s, errors.New("the Azure account key is not base64; copy it again")
		}
	}
	endpoint := fields["blobendpoint"]
	if endpoint == "" && s.name != "" {
		endpoint = cmp.Or(fields["defaultendpointsprotocol"], "https") + "://" + s.name + ".blob." + cmp.Or(fields["endpointsuffix"], publicSuffix)
	}
	if endpoint == "" {
		return s, nil
	}
	s.endpoint, err = httpstore.ParseEndpoint("Azure's blob endpoint", endpoint)
	if err == nil && s.name == "" {
		s.name, _, _ = strings.Cut(s.endpoint.Hostname(), ".")
	}
	return s, err
}

const publicSuffix = "core.windows.net"

// accountOf returns the account and the container of a URL. If the URL names another account than
// the settings do, that gets none of their secrets.
func (s settings) accountOf(u backend.URL) (a account, container string, err error) {
	_, start, _ := strings.Cut(u.Origin, "://")
	container, host, _ := strings.Cut(start, "@")
	name, suffix, _ := strings.Cut(host, ".")
	switch {
	case name == "" && s.endpoint == nil:
		return a, "", errors.New("it is not known which Azure account is meant; set AZURE_STORAGE_ACCOUNT or " +
			"AZURE_STORAGE_CONNECTION_STRING, or write az://container@account/")
	case name == "" || name == s.name && (suffix == "" || !s.isEndpointAssumed):
		return s.account, container, nil
	case s.name == "" || name == s.name:
		a = s.account
	}
	a.name = name
	cloud, isDFS := strings.CutPrefix(suffix, "dfs.")
	if isDFS {
		host = name + ".blob." + cloud
	} else if host == name {
		host = name + ".blob." + publicSuffix
	}
	a.endpoint = &url.URL{Scheme: "https", Host: host}
	return a, container, nil
}

// sign authorises a request without a body by the account's key, as "Authorize with Shared Key" in Azure's documentation lays down.
func (a account) sign(request *http.Request, now time.Time) {
	h := request.Header
	h.Set("X-Ms-Date", now.UTC().Format(http.TimeFormat))
	lines := []string{request.Method}
	for _, name := range []string{
		"Content-Encoding", "Content-Language", "Content-Length", "Content-MD5", "Content-Type", "Date",
		"If-Modified-Since", "If-Match", "If-None-Match", "If-Unmodified-Since", "Range",
	} {
		lines = append(lines, h.Get(name))
	}
	lines = append(lines, "x-ms-date:"+h.Get("X-Ms-Date"), "x-ms-version:"+h.Get("X-Ms-Version"), "/"+a.name+request.URL.EscapedPath())
	query := request.URL.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lines = append(lines, name+":"+query.Get(name))
	}
	mac := hmac.New(sha256.New, a.key)
	mac.Write([]byte(strings.Join(lines, "\n")))
	h.Set("Authorization", "SharedKey "+a.name+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
