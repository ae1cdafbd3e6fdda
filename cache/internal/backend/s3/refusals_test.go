package s3

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/retry"
)

// anyHost sends the requests for every host to one server, so that host names can be tested with no resolver.
func anyHost(t *testing.T, cfg backend.Config, handler http.HandlerFunc) backend.Backend {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	cfg.Endpoint = "http://store.test"
	if cfg.Env == nil {
		cfg.Env = someKeys
	}
	b, err := connectWith(t, cfg)
	if err != nil {
		t.Fatal(err)
	}
	transport := b.(*client).transport
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	return b
}

func refuseWith(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func echoAddress(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", r.Host+r.URL.Path)
	w.Header().Set("Content-Length", "1")
}

func wantETag(t *testing.T, b backend.Backend, u backend.URL, want string) {
	t.Helper()
	if info, err := b.Object(u).Stat(t.Context()); err != nil || info.ETag != want {
		t.Errorf("got %q, want %q: %v", info.ETag, want, err)
	}
}

func TestARequesterPaysOnlyIfAskedTo(t *testing.T) {
	for _, pays := range []bool{false, true} {
		b := anyHost(t, backend.Config{RequesterPays: pays}, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Amz-Request-Payer") != "requester" {
				refuseWith(w, 403, "AccessDenied")
				return
			}
			w.Header().Set("ETag", `"e"`)
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")
		})
		_, listErr := b.List(t.Context(), shard, "")
		info, statErr := b.Object(shard).Stat(t.Context())
		body, readErr := b.Object(shard).Read(t.Context(), info, 0, 1)
		if readErr == nil {
			body.Close()
		}
		for _, err := range []error{listErr, statErr, readErr} {
			if (err == nil) != pays || !pays && !strings.Contains(err.Error(), "[Config.RequesterPays]") {
				t.Errorf("paying %v: %v", pays, err)
			}
		}
	}
}

func TestAnAccessPointStandsForABucket(t *testing.T) {
	for _, separator := range []string{"/", ":"} {
		u, err := parseURL("s3", "arn:aws:s3:eu-west-1:123456789012:accesspoint"+separator+"point/a//0.tar")
		if err != nil {
			t.Fatal(err)
		}
		wantETag(t, anyHost(t, backend.Config{}, echoAddress), u, "point-123456789012.store.test/a//0.tar")
	}
}

func TestTheBucketGoesIntoTheHostWhereThatIsNeededOrSet(t *testing.T) {
	var requests atomic.Int32
	b := anyHost(t, backend.Config{}, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if r.Host == "store.test" {
			refuseWith(w, 400, "PathStyleRequestNotAllowed")
			return
		}
		w.Header().Set("ETag", r.Host+r.URL.Path)
		fmt.Fprint(w, "x")
	})
	wantETag(t, b, shard, "bucket.store.test/0.tar")
	requests.Store(0)
	wantETag(t, b, shard, "bucket.store.test/0.tar")
	if requests.Load() != 1 {
		t.Errorf("a later call takes %d requests", requests.Load())
	}

	env := maps.Clone(someKeys)
	env["AWS_PROFILE"] = "p"
	env["AWS_CONFIG_FILE"] = writeFile(t, t.TempDir()+"/config", "[default]\r\n[profile p]\r\ns3 =\r\n  addressing_style = virtual\r\nregion = r\r\n")
	wantETag(t, anyHost(t, backend.Config{Env: env}, echoAddress), shard, "bucket.store.test/0.tar")
}

func TestATemporaryRedirectIsFollowed(t *testing.T) {
	for location, want := range map[string]string{
		"http://bucket.s3-eu-west-1.amazonaws.com/0.tar": "bucket.s3-eu-west-1.amazonaws.com/0.tar a,eu-west-1,",
		"http://node2.test/bucket/0.tar":                 "node2.test/bucket/0.tar a,us-east-1,",
		"http://cdn.test/blob?X-Amz-Signature=s":         "cdn.test/blob ,,",
	} {
		wantETag(t, anyHost(t, backend.Config{}, func(w http.ResponseWriter, r *http.Request) {
			if r.Host == "store.test" {
				http.Redirect(w, r, location, http.StatusTemporaryRedirect)
				return
			}
			echoSigner(w, r)
			w.Header().Set("ETag", r.Host+r.URL.Path+" "+w.Header().Get("ETag"))
		}), shard, want)
	}
}

func listAll(t *testing.T, b backend.Backend, prefix backend.URL) (paths string) {
	entries, err := retry.NewHost("store", time.Second, slog.New(slog.DiscardHandler)).List(t.Context(), b, prefix)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		paths += e.URL.Path + " "
	}
	return paths
}

func TestAListingThatOffersOnlyAMarkerGoesOn(t *testing.T) {
	b := mock(t, func(w http.ResponseWriter, r *http.Request) {
		key := map[string]string{"": "a", "a": "b/", "b/": "c"}[r.URL.Query().Get("marker")]
		fmt.Fprintf(w, "<ListBucketResult><IsTruncated>%v</IsTruncated><Contents><Key>%s</Key></Contents></ListBucketResult>", key != "c", key)
	})
	if got := listAll(t, b, backend.URL{Origin: shard.Origin, Path: "/"}); got != "/a /c " {
		t.Errorf("got %q", got)
	}
}

func TestADirectoryBucketIsListedByWholeDirectories(t *testing.T) {
	b := anyHost(t, backend.Config{}, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("session"):
			fmt.Fprint(w, "<CreateSessionResult><Credentials><SessionToken>t</SessionToken><SecretAccessKey>s</SecretAccessKey>"+
				"<AccessKeyId>a</AccessKeyId><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>")
		case r.URL.Query().Get("prefix") != "d/":
			refuseWith(w, 400, "InvalidRequest")
		default:
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>false</IsTruncated>"+
				"<Contents><Key>d/val-0</Key></Contents><Contents><Key>d/train-0</Key></Contents></ListBucketResult>")
		}
	})
	if got := listAll(t, b, backend.URL{Origin: "s3://data--use1-az4--x-s3", Path: "/d/train-"}); got != "/d/train-0 " {
		t.Errorf("got %q", got)
	}
}

func TestRequestsAreSignedByTheStoresClock(t *testing.T) {
	b := mock(t, func(w http.ResponseWriter, r *http.Request) {
		now := time.Now().Add(3 * time.Hour)
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		if signed, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date")); now.Sub(signed).Abs() > 15*time.Minute {
			refuseWith(w, 403, "RequestTimeTooSkewed")
			return
		}
		w.Header().Set("ETag", "in time")
		fmt.Fprint(w, "x")
	})
	wantETag(t, b, shard, "in time")
}

func TestRotatedCredentialsAreTakenUp(t *testing.T) {
	plantDecoys(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	path := os.Getenv("AWS_SHARED_CREDENTIALS_FILE")
	for _, env := range []map[string]string{nil, {"AWS_SHARED_CREDENTIALS_FILE": path, "AWS_REGION": "its-region"}} {
		rotate := func(key string) {
			writeFile(t, path, "[default]\naws_access_key_id="+key+"\naws_secret_access_key=s\n")
		}
		rotate("old")
		b, err := connectWith(t, backend.Config{Env: env, Endpoint: serve(t, echoSigner)})
		if err != nil {
			t.Fatal(err)
		}
		wantETag(t, b, shard, "old,its-region,")
		rotate("rotated")
		b.(*client).credentials.checkedAt = time.Time{}
		wantETag(t, b, shard, "rotated,its-region,")
	}
}

func TestAFailedReloadIsTriedAgainAfterARefusal(t *testing.T) {
	failure := errors.New("the service is down")
	r := &renewing{
		fileState: "before the rotation",
		provider:  credentials.NewStaticCredentialsProvider("old", "s", ""),
		reload: func(context.Context) (aws.Config, error) {
			return aws.Config{Credentials: credentials.NewStaticCredentialsProvider("new", "s", "")}, failure
		},
	}
	for _, want := range []string{"old", "new"} {
		if got, err := r.Retrieve(t.Context()); got.AccessKeyID != want {
			t.Errorf("got %s, %v; want %s", got.AccessKeyID, err, want)
		}
		failure = nil
		r.refused()
		r.checkedAt = time.Time{}
	}
}

func TestARoleNeedsNoRegion(t *testing.T) {
	plantDecoys(t)
	sts := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
			"<SessionToken>t</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>")
	})
	for name, value := range map[string]string{
		"AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_PROFILE": "r", "AWS_ACCESS_KEY_ID": "", "AWS_ENDPOINT_URL_STS": sts,
		"AWS_CONFIG_FILE": writeFile(t, t.TempDir()+"/config", "[profile r]\nrole_arn=arn:aws:iam::1:role/r\nsource_profile=default\n"),
	} {
		t.Setenv(name, value)
	}
	if got := signerOf(t, backend.Config{}); got != "role,us-east-1,t" {
		t.Errorf("signed by %q", got)
	}
}

func TestOnlyRefusalsOfCredentialsGetAdviceOnThem(t *testing.T) {
	for code, want := range map[string]string{
		"InvalidObjectState": "archived", "AllAccessDisabled": "disabled", "InvalidAccessKeyId": "credentials", "QuotaExceeded": "(QuotaExceeded)",
	} {
		_, err := mock(t, func(w http.ResponseWriter, _ *http.Request) { refuseWith(w, 403, code) }).List(t.Context(), shard, "")
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "credentials") != (want == "credentials") {
			t.Errorf("%s: %v", code, err)
		}
	}
}
