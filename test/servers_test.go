package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

const (
	accessKey = "shardfs-test"
	secretKey = "a-secret-of-the-tests"
)

// isolateFromTheCloud keeps the user's settings out of the tests, and the AWS SDK
// on loopback: by default it looks for credentials at a metadata address.
func isolateFromTheCloud() (err error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); ofACloud.MatchString(name) {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": "http://127.0.0.1:0",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey,
		"STORAGE_EMULATOR_HOST": "127.0.0.1:0", "AZURE_STORAGE_CONNECTION_STRING": "BlobEndpoint=http://127.0.0.1:0",
		"HF_ENDPOINT": "http://127.0.0.1:0", "HF_TOKEN_PATH": os.DevNull, "HF_HUB_DISABLE_TELEMETRY": "1",
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

func serve(t *testing.T, dir string) *store.Store {
	s := store.Start(dir, store.Speed{})
	t.Cleanup(s.Close)
	return s
}

// generateIndexed writes a dataset with its portable index.
func generateIndexed(t *testing.T, spec synthetic.Spec) string {
	t.Helper()
	dir := generate(t, spec)
	succeed(t, shardfs, "index", dir)
	return dir
}

// bytesOf adds up the shards of a directory.
func bytesOf(t *testing.T, dir string) (bytes int64) {
	t.Helper()
	shards, _ := filepath.Glob(filepath.Join(dir, "*.tar"))
	for _, path := range shards {
		info, err := os.Stat(path)
		check(t, err)
		bytes += info.Size()
	}
	return bytes
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// startServer runs a program until the test ends, and waits until it answers at a URL.
func startServer(t *testing.T, cmd *exec.Cmd, url string) {
	t.Helper()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &output, &output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s said: %s", cmd.Path, &output)
		}
	})
	eventually(t, cmd.Path+" answers", func() bool {
		response, err := http.Get(url)
		return err == nil && response.Body.Close() == nil && response.StatusCode < 500
	})
}

// startNginx serves dir, with further lines for its server block.
func startNginx(t *testing.T, dir, more string) (url string) {
	t.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/nginx"); err != nil {
			lacks(t, "nginx")
		}
	}
	home, address := t.TempDir(), freeAddress(t)
	config := writeFile(t, filepath.Join(home, "nginx.conf"), fmt.Appendf(nil, `
		daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
		http {
			access_log off; sendfile on; gzip on; gzip_types *;
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
			server { listen %s; root %q; autoindex on; %s }
		}`, address, dir, more))
	url = "http://" + address
	startServer(t, exec.Command(program, "-e", "stderr", "-p", home, "-c", config), url)
	return url
}

// A minio is a real S3 server with one bucket, "data".
type minio struct {
	t      *testing.T
	url    string
	client *s3.Client
}

func startMinIO(t *testing.T) *minio {
	t.Helper()
	program, err := tools.Find("minio", "minio")
	if err != nil {
		lacks(t, "minio")
	}
	home, address := t.TempDir(), freeAddress(t)
	cmd := exec.Command(program, "server", "--quiet", "--address", address, filepath.Join(home, "objects"))
	cmd.Env = []string{
		"HOME=" + home, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off",
	}
	m := &minio{t: t, url: "http://" + address}
	startServer(t, cmd, m.url+"/minio/health/cluster")
	m.client = s3.New(s3.Options{
		BaseEndpoint: &m.url, UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 10,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	_, err = m.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: aws.String("data")})
	check(t, err)
	return m
}

func (m *minio) put(ctx context.Context, key string, data []byte) error {
	_, err := m.client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String("data"), Key: &key, Body: bytes.NewReader(data)})
	return err
}

// upload copies the files below dir to keys that start with prefix.
func (m *minio) upload(dir, prefix string) {
	m.t.Helper()
	var uploads errgroup.Group
	uploads.SetLimit(16)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data := readFile(m.t, filepath.Join(dir, name))
			uploads.Go(func() error { return m.put(m.t.Context(), prefix+name, data) })
		}
		return err
	})
	check(m.t, errors.Join(err, uploads.Wait()))
}

// presign returns a URL that is good for GET alone.
func (m *minio) presign(key string) string {
	m.t.Helper()
	signed, err := s3.NewPresignClient(m.client).PresignGetObject(m.t.Context(), &s3.GetObjectInput{Bucket: aws.String("data"), Key: &key})
	check(m.t, err)
	return signed.URL
}

var ofACloud = regexp.MustCompile(`^(AWS|AZURE|GOOGLE|CLOUDSDK|HF|HUGGING_FACE)_`)
