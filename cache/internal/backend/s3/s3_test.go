package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shardfs/cache/internal/backend"
)

var shard = backend.URL{Origin: "s3://bucket", Path: "/0.tar"}

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// echoSigner answers with an ETag that shows who signed the request, and for which region.
func echoSigner(w http.ResponseWriter, r *http.Request) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	scope := append(strings.Split(credential, "/"), "", "") // key/date/region/...
	w.Header().Set("ETag", scope[0]+","+scope[2]+","+r.Header.Get("X-Amz-Security-Token"))
	w.Header().Set("Content-Length", "1")
}

func writeFile(t *testing.T, path, text string) string {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// plantDecoys gives the process credentials in every place where the SDK looks for them.
// All its endpoints are one loopback server, whose requests are counted.
func plantDecoys(t *testing.T) *atomic.Int32 {
	requests := new(atomic.Int32)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		echoSigner(w, r)
	})
	home := t.TempDir()
	keys := writeFile(t, home+"/.aws/credentials", "[default]\naws_access_key_id=home\naws_secret_access_key=s\n")
	for name, value := range map[string]string{
		"HOME": home, "AWS_SHARED_CREDENTIALS_FILE": keys, "AWS_CONFIG_FILE": os.DevNull, "AWS_PROFILE": "default",
		"AWS_ACCESS_KEY_ID": "process", "AWS_SECRET_ACCESS_KEY": "s", "AWS_SESSION_TOKEN": "its-token", "AWS_REGION": "its-region",
		"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_S3": url,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT": url, "AWS_CONTAINER_CREDENTIALS_FULL_URI": url,
	} {
		t.Setenv(name, value)
	}
	return requests
}

func connectWith(t *testing.T, cfg backend.Config) (backend.Backend, error) {
	cfg.Timeout = time.Minute
	b, err := connect(t.Context(), backend.Options{Config: cfg})
	if err == nil {
		t.Cleanup(b.Close)
	}
	return b, err
}

// signerOf returns what echoSigner saw, or the error.
func signerOf(t *testing.T, cfg backend.Config) string {
	b, err := connectWith(t, cfg)
	if err != nil {
		return err.Error()
	}
	info, err := b.Object(shard).Stat(t.Context())
	if err != nil {
		return err.Error()
	}
	return info.ETag
}

func TestEnvAloneGivesCredentialsAndSettings(t *testing.T) {
	decoyRequests := plantDecoys(t)
	endpoint := serve(t, echoSigner)
	keys := writeFile(t, t.TempDir()+"/keys",
		"[default]\naws_access_key_id=first\naws_secret_access_key=s\n[b]\naws_access_key_id=second\naws_secret_access_key=s\n")
	config := writeFile(t, t.TempDir()+"/config", "[profile b]\nregion=of-b\n[profile process]\ncredential_process=false\n"+
		"[profile role]\nrole_arn=arn:aws:iam::1:role/r\ncredential_source=Ec2InstanceMetadata\n")
	const none = "there are no AWS credentials ("
	type env = map[string]string
	for _, c := range []struct {
		env  env
		want string
	}{
		{env{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "s"}, "a,us-east-1,"},
		{env{"AWS_ACCESS_KEY_ID": "b", "AWS_SECRET_ACCESS_KEY": "s", "AWS_SESSION_TOKEN": "t", "AWS_REGION": "r"}, "b,r,t"},
		{env{"AWS_SHARED_CREDENTIALS_FILE": keys, "AWS_DEFAULT_REGION": "d"}, "first,d,"},
		{env{"AWS_SHARED_CREDENTIALS_FILE": keys, "AWS_CONFIG_FILE": config, "AWS_PROFILE": "b"}, "second,of-b,"},
		{env{}, none},
		{env{"AWS_ACCESS_KEY_ID": "a"}, none},
		{env{"AWS_CONFIG_FILE": config, "AWS_PROFILE": "process"}, none},
		{env{"AWS_CONFIG_FILE": config, "AWS_PROFILE": "role"}, none},
		{env{"AWS_PROFILE": "default"}, "cannot load the AWS settings: "},
		{env{"AWS_CA_BUNDLE": config}, "cannot load the AWS settings: "},
	} {
		c.env["AWS_ENDPOINT_URL"] = endpoint
		got := signerOf(t, backend.Config{Env: c.env})
		wantsError := strings.Contains(c.want, " ")
		if got != c.want && (!wantsError || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%v: got %q, want %q", c.env, got, c.want)
		}
	}
	got := signerOf(t, backend.Config{Env: env{}, Anonymous: true, Endpoint: endpoint})
	if got != ",," {
		t.Errorf("an anonymous request is signed by %q", got)
	}
	if decoyRequests.Load() != 0 {
		t.Errorf("%d requests went to the process's endpoints", decoyRequests.Load())
	}
}

func TestWithoutEnvTheProcessGivesThem(t *testing.T) {
	plantDecoys(t)
	got := signerOf(t, backend.Config{})
	if got != "process,its-region,its-token" {
		t.Errorf("signed by %q", got)
	}
	got = signerOf(t, backend.Config{Endpoint: "127.0.0.1"})
	if !strings.Contains(got, "endpoint must be a URL") {
		t.Errorf("an endpoint without a scheme gives %q", got)
	}
}

var someKeys = map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "s"}

func mock(t *testing.T, handler http.HandlerFunc) backend.Backend {
	b, err := connectWith(t, backend.Config{Env: someKeys, Endpoint: serve(t, handler)})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestTheIDOfAnObjectKeepsItsSpelling(t *testing.T) {
	got := (&client{endpoint: "https://store.example"}).Object(shard).ID()
	if got != "https://store.example s3://bucket/0.tar?" {
		t.Errorf("got %q", got)
	}
}

func TestABucketsRegionIsLearntOnce(t *testing.T) {
	var requests atomic.Int32
	b := mock(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
			return
		}
		echoSigner(w, r)
	})
	_, first := b.Object(shard).Stat(t.Context())
	_, second := b.Object(shard).Stat(t.Context())
	if first != nil || second != nil || requests.Load() != 3 {
		t.Errorf("%d requests: %v, %v", requests.Load(), first, second)
	}
}

func TestErrorCodesDecideOnARetry(t *testing.T) {
	for code, retryable := range map[string]bool{"AccessDenied": false, "RequestTimeout": true, "ExpiredToken": true} {
		b := mock(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>secret</Message></Error>", code)
		})
		_, err := b.Object(shard).Read(t.Context(), backend.Info{Size: 9}, 0, 9)
		if errors.Is(err, fs.ErrPermission) != (code == "ExpiredToken") || backend.Retryable(err) != retryable || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", code, err)
		}
	}
}

func TestListingsAreDecodedOrRefused(t *testing.T) {
	const whole = "<IsTruncated>false</IsTruncated><EncodingType>url</EncodingType>"
	for listing, want := range map[string]string{
		whole + `<Contents><Key>a+%2B</Key><Size>7</Size><ETag>"e"</ETag></Contents>`:     `/a + 7 "e"; next `,
		whole + "<Contents><Key>folder/</Key></Contents>":                                 "next ",
		"<IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>": "next 2",
		"<IsTruncated>true</IsTruncated><NextContinuationToken>1</NextContinuationToken>": "the server cuts its listing short",
		whole + "<Contents><Key>%</Key></Contents>":                                       "the listing holds a malformed key",
		"": "the server's listing does not say whether it is whole",
	} {
		b := mock(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", listing)
		})
		page, err := b.List(t.Context(), shard, "1")
		got := ""
		for _, entry := range page.Entries {
			got += fmt.Sprintf("%s %d %s; ", entry.URL.Path, entry.Info.Size, entry.Info.ETag)
		}
		got += "next " + page.Next
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", listing, got, want)
		}
	}
}
