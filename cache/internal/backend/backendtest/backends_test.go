package backendtest_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/backendtest"
	"shardfs/cache/internal/backend/file"
	"shardfs/cache/internal/backend/mem"
	"shardfs/cache/internal/backend/s3"
	"shardfs/cache/internal/backend/web"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMem(t *testing.T) {
	faults := []mem.Fault{{Err: mem.ErrUnavailable}, {Stall: true}, {After: 5000, Err: mem.ErrReset}, {After: 5000, Stall: true}}
	for _, options := range []mem.Options{{}, {NoRanges: true, Latency: time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			store := mem.New()
			store.SetOptions(options)
			rng := rand.New(rand.NewPCG(1, 0))
			store.Intercept(func(mem.Request) mem.Fault {
				if rng.IntN(5) > 0 {
					return mem.Fault{}
				}
				return faults[rng.IntN(len(faults))]
			})
			put := func(name string, data []byte) error {
				store.Put(name, data)
				return nil
			}
			backendtest.Run(t, backendtest.Subject{Backend: store, CanList: true, URL: below(""), Put: put})
		})
	}
}

func below(dir string) func(string) backend.URL {
	return func(name string) backend.URL { return backend.URL{Path: dir + "/" + name} }
}

func putIn(dir string) func(string, []byte) error {
	return func(name string, data []byte) error {
		path := filepath.Join(dir, name)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".new", data, 0o644), os.Rename(path+".new", path))
	}
}

func TestFile(t *testing.T) {
	dir := t.TempDir()
	backendtest.Run(t, backendtest.Subject{Backend: file.New(2), CanList: true, URL: below(dir), Put: putIn(dir)})
}

func connect(t *testing.T, scheme *backend.Scheme, env map[string]string) backend.Backend {
	b, err := scheme.Connect(t.Context(), backend.Options{Config: backend.Config{Env: env, Timeout: time.Minute}, MaxConnections: 8})
	check(t, err)
	t.Cleanup(b.Close)
	return b
}

func runWeb(t *testing.T, origin, dir string) {
	url := func(name string) backend.URL { return backend.URL{Origin: origin, Path: "/" + web.Scheme.Escape(name)} }
	backendtest.Run(t, backendtest.Subject{Backend: connect(t, web.Scheme, map[string]string{}), URL: url, Put: putIn(dir)})
}

func TestWebOnGosFileServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	runWeb(t, server.URL, dir)
}

func TestWebOnNginx(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{"ranges": "", "no ranges": "max_ranges 0;"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := findServer(t, "nginx", "/usr/sbin")
			home := t.TempDir()
			dir := t.TempDir()
			address := freeAddress(t)
			check(t, os.WriteFile(home+"/nginx.conf", fmt.Appendf(nil, `
				daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
				http {
					access_log off; gzip on; gzip_types *;
					client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
					server { listen %s; root %q; %s }
				}`, address, dir, setting), 0o644))
			startServer(t, exec.Command(program, "-e", "stderr", "-p", home, "-c", home+"/nginx.conf"), "http://"+address)
			runWeb(t, "http://"+address, dir)
		})
	}
}

func TestS3OnMinIO(t *testing.T) {
	t.Parallel()
	const user, password = "shardfs-test", "a-secret-of-the-tests"
	program := findServer(t, "minio", toolsDir()+"/minio/bin")
	home := t.TempDir()
	address := freeAddress(t)
	endpoint := "http://" + address
	cmd := exec.Command(program, "server", "--quiet", "--address", address, home+"/objects")
	cmd.Env = []string{
		"HOME=" + home, "MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password, "MINIO_UPDATE=off", "MINIO_BROWSER=off",
	}
	startServer(t, cmd, endpoint+"/minio/health/cluster")

	writer := sdk.New(sdk.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 10,
		Credentials: credentials.NewStaticCredentialsProvider(user, password, ""),
	})
	_, err := writer.CreateBucket(t.Context(), &sdk.CreateBucketInput{Bucket: aws.String("data")})
	check(t, err)
	env := map[string]string{"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password}
	backendtest.Run(t, backendtest.Subject{
		Backend: connect(t, s3.Scheme, env),
		CanList: true,
		URL:     func(name string) backend.URL { return backend.URL{Origin: "s3://data", Path: "/" + name} },
		Put: func(name string, data []byte) error {
			_, err := writer.PutObject(t.Context(), &sdk.PutObjectInput{Bucket: aws.String("data"), Key: &name, Body: bytes.NewReader(data)})
			return err
		},
	})
}

// toolsDir is where test/tools.sh installs.
func toolsDir() string {
	userCache, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("SHARDFS_DEV_DIR"), userCache+"/shardfs-dev")
}

// findServer looks in dir and then in PATH. Without the program the test is skipped, or fails under CI=true.
func findServer(t *testing.T, name, dir string) string {
	if testing.Short() {
		t.Skip("starts " + name)
	}
	for _, candidate := range []string{filepath.Join(dir, name), name} {
		program, err := exec.LookPath(candidate)
		if err == nil {
			return program
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("needs " + name)
	}
	t.Skip("needs " + name)
	return ""
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// startServer runs a program until the test ends, and waits until it answers at a URL.
func startServer(t *testing.T, cmd *exec.Cmd, url string) {
	cmd.Stderr = t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	deadline := time.Now().Add(time.Minute)
	for time.Now().Before(deadline) {
		response, err := http.Get(url)
		if err == nil && response.Body.Close() == nil && response.StatusCode < 500 {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
	t.Fatal(cmd.Path + " does not answer")
}
