package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"shardfs/test/internal/tools"
)

// buildPlugin puts shardfs-csi beside the command under test.
var buildPlugin = sync.OnceValues(func() ([]byte, error) {
	build := exec.Command("go", "build", "-trimpath", "-o", shared, "../cmd/shardfs-csi")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return build.CombinedOutput()
})

// A plugin is shardfs-csi, with the test in the part of kubelet.
type plugin struct {
	t       *testing.T
	dir     string
	flags   []string
	process *exec.Cmd
}

type attributes = map[string]string

func startPlugin(t *testing.T, flags ...string) *plugin {
	t.Helper()
	needRoot(t)
	needFUSE(t)
	if out, err := buildPlugin(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	dir, err := os.MkdirTemp(shared, "csi") //nolint:usetesting // the path of a socket must be short
	check(t, err)
	check(t, os.Chmod(dir, 0o755))
	p := &plugin{t: t, dir: dir, flags: flags}
	t.Cleanup(func() {
		for _, point := range p.mountsIn(".") {
			_ = syscall.Unmount(point, syscall.MNT_DETACH)
		}
		eventually(t, "the daemons have exited", func() bool { return len(p.daemons()) == 0 })
	})
	p.start()
	return p
}

func (p *plugin) endpoint() string { return "unix://" + filepath.Join(p.dir, "csi.sock") }
func (p *plugin) log() string      { return string(readFile(p.t, filepath.Join(p.dir, "log"))) }

func (p *plugin) start() {
	p.process = p.spawn(append([]string{"--endpoint", p.endpoint(), "--node-id", "node-1"}, p.flags...)...)
}

func (p *plugin) spawn(args ...string) *exec.Cmd {
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(p.t, err)
	defer log.Close()
	cmd := exec.Command(filepath.Join(shared, "shardfs-csi"), append(args, "--state-dir", filepath.Join(p.dir, "state"))...)
	cmd.Stderr = log
	cmd.Env = append(os.Environ(), "SHARDFS_MEMORY=64M")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(p.t, cmd.Start())
	p.t.Cleanup(func() { killGroup(cmd) })
	return cmd
}

func killGroup(cmd *exec.Cmd) {
	if cmd.ProcessState == nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	}
}

func (p *plugin) crash() {
	killGroup(p.process)
	p.start()
}

func (p *plugin) mountsIn(dir string) (points []string) {
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(p.dir, dir)))
	check(p.t, err)
	for _, m := range found {
		points = append(points, m.Mountpoint)
	}
	return points
}

// daemons returns the command line of each process that makes or serves a mount.
func (p *plugin) daemons() map[int]string {
	found := map[int]string{}
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if args, _ := os.ReadFile(file); strings.Contains(string(args), p.dir+"/state/mounts/") {
			var pid int
			_, _ = fmt.Sscanf(file, "/proc/%d", &pid)
			found[pid] = string(args)
		}
	}
	return found
}

func (p *plugin) target(pod string) string { return filepath.Join(p.dir, "pods", pod, "mount") }

// connect serves one call, as kubelet's connections do. One that was kept could still lead to a plugin that has been killed.
func (p *plugin) connect() (*grpc.ClientConn, error) {
	soon := backoff.Config{BaseDelay: 5 * time.Millisecond, MaxDelay: 5 * time.Millisecond}
	return grpc.NewClient(p.endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: soon, MinConnectTimeout: patience}))
}

func (p *plugin) publishWithin(ctx context.Context, pod string, volume, secret attributes) error {
	if err := os.MkdirAll(filepath.Dir(p.target(pod)), 0o755); err != nil {
		return err
	}
	all := attributes{"csi.storage.k8s.io/pod.name": pod}
	maps.Copy(all, volume)
	connection, err := p.connect()
	if err != nil {
		return err
	}
	defer connection.Close()
	_, err = csi.NewNodeClient(connection).NodePublishVolume(ctx, &csi.NodePublishVolumeRequest{
		VolumeId: "volume-of-" + pod, TargetPath: p.target(pod), VolumeContext: all, Secrets: secret,
		VolumeCapability: &csi.VolumeCapability{
			AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
			AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		},
	})
	return err
}

func (p *plugin) publish(pod string, volume, secret attributes) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	return p.publishWithin(ctx, pod, volume, secret)
}

func (p *plugin) unpublish(pod string) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	connection, err := p.connect()
	if err != nil {
		return err
	}
	defer connection.Close()
	_, err = csi.NewNodeClient(connection).NodeUnpublishVolume(ctx, &csi.NodeUnpublishVolumeRequest{VolumeId: "volume-of-" + pod, TargetPath: p.target(pod)})
	return err
}

func (p *plugin) read(pod, name string) string {
	p.t.Helper()
	return string(readFile(p.t, filepath.Join(p.target(pod), name)))
}

func (p *plugin) wantNothingLeft() {
	p.t.Helper()
	eventually(p.t, "no mount, daemon or record is left", func() bool {
		claims, _ := filepath.Glob(p.dir + "/state/claims/*")
		mounts, _ := filepath.Glob(p.dir + "/state/mounts/*")
		return len(p.mountsIn("."))+len(p.daemons())+len(claims)+len(mounts) == 0
	})
}

func wantCode(t *testing.T, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
	mentions(t, err.Error(), parts...)
}

func inline(volume attributes) attributes {
	volume["csi.storage.k8s.io/ephemeral"] = "true"
	return volume
}

func TestPodsShareAMountUntilTheLastLeaves(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	p := startPlugin(t, "--metrics-addr", address)
	shards := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x", "b.x")})
	volume := attributes{"shards": shards, "view": "files"}
	for _, pod := range []string{"first", "second", "second"} {
		check(t, p.publish(pod, volume, nil))
	}
	check(t, p.publish("other", attributes{"shards": shards}, nil))
	equal(t, "mounts", len(p.mountsIn("state")), 2)
	equal(t, "targets", len(p.mountsIn("pods")), 3)
	equal(t, "another view", p.read("other", "files/a.x"), "a.x")
	equal(t, "as another user", shell(t, `setpriv --reuid 1234 --regid 1234 --clear-groups cat "$1/a.x"`, p.target("first")), "a.x")
	mentions(t, shell(t, `findmnt -no VFS-OPTIONS "$1"`, p.target("first")), "ro,nosuid,nodev")
	wantCode(t, p.publish("other", volume, nil), codes.AlreadyExists)
	wantCode(t, p.publish("bad", attributes{"shards": shards, "view": "none"}, nil), codes.InvalidArgument, "view")
	wantCode(t, p.publish("bad", attributes{"shards": shards + "/absent"}, nil), codes.FailedPrecondition, "absent")

	equal(t, "readiness", fetchPage(t, address+"/readyz"), "ok\n")
	mentions(t, scrape(t, address), `shardfs_csi_calls_total{code="OK",method="NodePublishVolume"} 4`,
		"shardfs_csi_volumes{mount=", "shardfs_samples{mount=")

	for _, pod := range []string{"first", "first", "other", "never"} {
		check(t, p.unpublish(pod))
	}
	equal(t, "after the others have left", p.read("second", "b.x"), "b.x")
	equal(t, "mounts", len(p.mountsIn("state")), 1)
	check(t, p.unpublish("second"))
	equal(t, "daemons", len(p.daemons()), 0)
	equal(t, "entries of the pod's directory", len(list(t, filepath.Dir(p.target("second")))), 0)
	p.wantNothingLeft()

	equal(t, "caches", len(list(t, p.dir+"/state/caches")) >= 2, true)
	p.flags = []string{"--keep-cache", "0"}
	p.crash()
	eventually(t, "the caches have expired", func() bool { return len(list(t, p.dir+"/state/caches")) == 0 })
}

func TestANewRevisionSeesNewShards(t *testing.T) {
	t.Parallel()
	p := startPlugin(t)
	shards := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x")})
	check(t, p.publish("old", attributes{"shards": shards}, nil))
	writeFile(t, shards+"/1.tar", tarOf("b.x"))
	check(t, p.publish("new", attributes{"shards": shards, "revision": "2"}, nil))
	equal(t, "the old pod's files", fmt.Sprint(list(t, p.target("old")+"/files")), "[a.x]")
	equal(t, "the new pod's files", fmt.Sprint(list(t, p.target("new")+"/files")), "[a.x b.x]")
}

func TestAVolumeHasOnlyItsOwnCredentials(t *testing.T) {
	t.Parallel()
	server := startMinIO(t)
	server.upload(directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x")}), "set/")
	p := startPlugin(t, "--inline-allow", "s3://data/set", "--inline-allow", server.url)
	volume := attributes{"shards": "s3://data/set", "endpoint-url": server.url}
	right := attributes{"AWS_ACCESS_KEY_ID": accessKey + "\n", "AWS_SECRET_ACCESS_KEY": secretKey + "\n"}
	wrong := attributes{"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": "wrong-" + secretKey}

	// The plugin's own environment has the right keys.
	check(t, p.publish("persistent", volume, nil))
	check(t, p.publish("right", inline(volume), right))
	equal(t, "a.x", p.read("right", "files/a.x"), "a.x")
	wantCode(t, p.publish("wrong", volume, wrong), codes.FailedPrecondition, "403")
	wantCode(t, p.publish("none", volume, nil), codes.FailedPrecondition, "credentials")
	check(t, p.publish("right", volume, wrong)) // a running pod is not disturbed by a change of its secret

	visible := p.log() + fmt.Sprint(p.daemons()) + string(readFile(t, "/proc/self/mountinfo"))
	equal(t, "the secret shows", strings.Contains(visible, secretKey), false)
	equal(t, "files with the secret", run(t, "grep", "-rlF", "--exclude-dir=mnt", secretKey, p.dir+"/state").stdout, "")

	p.flags = append(p.flags, "--inline-node-credentials")
	p.crash()
	check(t, p.publish("none", volume, nil))
}

func TestAnInlineVolumeReachesOnlyWhatIsListed(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{"open/0.tar": tarOf("a.x"), "closed/0.tar": tarOf("b.x")})
	s := serve(t, dir)
	var outside atomic.Int64
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if !strings.HasPrefix(filepath.Clean(r.URL.Path), "/open") {
			outside.Add(1)
		}
		serve(w, r)
	})
	p := startPlugin(t, "--inline-allow", s.URL+"/open")
	check(t, p.publish("open", inline(attributes{"shards": s.URL + "/open/0.tar"}), nil))
	equal(t, "a.x", p.read("open", "files/a.x"), "a.x")
	for _, shards := range []string{s.URL + "/closed/0.tar", s.URL + "/open/../closed/0.tar", dir + "/open"} {
		wantCode(t, p.publish("closed", inline(attributes{"shards": shards}), nil), codes.PermissionDenied, "--inline-allow")
	}
	for _, step := range []string{"%2e%2e", "{.,.}{.,.}"} {
		err := p.publish("closed", inline(attributes{"shards": s.URL + "/open/" + step + "/closed/0.tar"}), nil)
		wantCode(t, err, codes.FailedPrecondition, "outside")
	}
	equal(t, "requests outside the prefix", outside.Load(), 0)
}

func TestAScanOutlastsKubeletsTimeoutAndThePlugin(t *testing.T) {
	t.Parallel()
	s := serve(t, directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x"), "1.tar": tarOf("b.x"), "bad.tar": []byte("no tar")}))
	var waiting atomic.Int64
	proceed := make(chan struct{})
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		waiting.Add(1)
		select {
		case <-proceed:
			serve(w, r)
		case <-r.Context().Done():
		}
	})
	p := startPlugin(t)
	volumes := map[string]attributes{"slow": {"shards": s.URL + "/0.tar"}, "deleted": {"shards": s.URL + "/1.tar"}, "bad": {"shards": s.URL + "/bad.tar"}}
	for pod, volume := range volumes {
		before := len(p.daemons())
		ctx, giveUp := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- p.publishWithin(ctx, pod, volume, nil) }()
		eventually(t, "its three processes run", func() bool { return len(p.daemons()) == before+3 && waiting.Load() > 0 })
		giveUp()
		wantCode(t, <-result, codes.Canceled)
	}
	p.crash()
	check(t, p.unpublish("deleted"))
	eventually(t, "the deleted pod's scan has ended", func() bool { return len(p.daemons()) == 6 })
	scanning := p.daemons()

	close(proceed)
	eventually(t, "the scans have ended", func() bool { return len(p.daemons()) == 2 })
	wantCode(t, p.publish("bad", volumes["bad"], nil), codes.FailedPrecondition, "bad.tar")
	check(t, p.publish("slow", volumes["slow"], nil))
	equal(t, "a.x", p.read("slow", "files/a.x"), "a.x")
	for pid := range p.daemons() {
		equal(t, "the daemon is that of the first call", scanning[pid] != "", true)
	}
}

func TestADeadMountIsReplaced(t *testing.T) {
	t.Parallel()
	p := startPlugin(t)
	volume := attributes{"shards": directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x")})}
	check(t, p.publish("old", volume, nil))
	check(t, p.publish("gone", volume, nil))
	eventually(t, "the daemons are dead", func() bool {
		for pid := range p.daemons() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		return len(p.daemons()) == 0
	})
	for _, pod := range []string{"new", "old"} {
		check(t, p.publish(pod, volume, nil))
		equal(t, pod, p.read(pod, "files/a.x"), "a.x")
	}
	equal(t, "mounts and targets", len(p.mountsIn(".")), 4)
	for _, pod := range []string{"gone", "old", "new"} {
		check(t, p.unpublish(pod))
	}
	p.wantNothingLeft()
}

func TestFiftyVolumesWhileThePluginIsKilled(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { churnVolumes(t, startPlugin(t)) })
	t.Run("with a mounter", func(t *testing.T) {
		p := startPlugin(t, "--separate-mounter")
		p.spawn("mounter")
		churnVolumes(t, p)
	})
}

// lostConnection reports whether a call failed because the plugin died. gRPC gives a bare io.EOF,
// and no status, if that happens between opening the call and sending its request.
func lostConnection(err error) bool {
	return status.Code(err) == codes.Unavailable || errors.Is(err, io.EOF)
}

// churnVolumes repeats a call only after a lost connection, so every other failure counts.
func churnVolumes(t *testing.T, p *plugin) {
	const pods, datasets = 50, 5
	var volumes []attributes
	for n := range datasets {
		volumes = append(volumes, attributes{"shards": directoryOf(t, map[string][]byte{"0.tar": tarOf(fmt.Sprint(n, ".x"))}), "view": "files"})
	}
	rng := seeded(1)
	amidKills := func(call func(pod int) error) {
		var left atomic.Int64
		left.Store(pods)
		for pod := range pods {
			go func() {
				defer left.Add(-1)
				err := call(pod)
				for lostConnection(err) {
					err = call(pod)
				}
				if err != nil {
					t.Errorf("pod %d: %v", pod, err)
				}
			}()
		}
		for kills := 1; left.Load() > 0; kills++ {
			time.Sleep(time.Duration(rng.IntN(10*kills)) * time.Millisecond) // ever longer, so that a slow machine gets through
			p.crash()
		}
	}
	for range 2 {
		amidKills(func(pod int) error { return p.publish(fmt.Sprint(pod), volumes[pod%datasets], nil) })
		equal(t, "mounts", len(p.mountsIn("state")), datasets)
		equal(t, "targets", len(p.mountsIn("pods")), pods)
		for pod := range pods {
			name := fmt.Sprint(pod%datasets, ".x")
			equal(t, "the pod's file", p.read(fmt.Sprint(pod), name), name)
		}
		amidKills(func(pod int) error { return p.unpublish(fmt.Sprint(pod)) })
		p.wantNothingLeft()
	}
}

// The suite's other cases need a Controller service, to make their volumes.
func TestCSISanity(t *testing.T) {
	t.Parallel()
	program, err := tools.Find("csi-sanity", "csi-sanity")
	if err != nil {
		lacks(t, "csi-sanity")
	}
	p := startPlugin(t)
	check(t, p.unpublish("none")) // it waits for the socket
	out := succeed(t, program, "--csi.endpoint", p.endpoint(), "--csi.mountdir", p.dir+"/target", "--csi.stagingdir", p.dir+"/staging",
		"--ginkgo.no-color", "--ginkgo.focus", "Identity Service|Node Service", "--ginkgo.skip", "should remove target path").stdout
	mentions(t, out, "10 Passed | 0 Failed")
}
