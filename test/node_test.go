package test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/fs"
	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// as runs a program as a user whose group has the same number.
func as(t *testing.T, uid int, args ...string) result {
	t.Helper()
	return run(t, "setpriv", append([]string{fmt.Sprint("--reuid=", uid), fmt.Sprint("--regid=", uid), "--clear-groups"}, args...)...)
}

// openToAll lets other users come as far as a directory of t.TempDir.
func openToAll(t *testing.T, dir string) string {
	t.Helper()
	needRoot(t)
	needProgram(t, "setpriv")
	check(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755)))
	return dir
}

func (m *mounted) status() (s fs.Status) {
	m.t.Helper()
	check(m.t, json.Unmarshal([]byte(succeed(m.t, shardfs, "status", "--json", m.point).stdout), &s))
	return s
}

func TestTheKernelEnforcesWhoMayRead(t *testing.T) {
	t.Parallel()
	dir := openToAll(t, catShard(t))
	for flags, want := range map[string]string{
		"":                                     "0 0 444: root",
		"--allow-other":                        "0 0 444: root 1000 2000 3000",
		"--allow-other --gid=2000 --umask=027": "0 2000 440: root 2000",
		"--allow-other --uid=1000 --umask=077": "1000 0 400: root 1000",
		"--allow-other --uid=root --umask=7":   "0 0 440: root",
	} {
		m := mount(t, append(strings.Fields(flags), dir)...)
		got := shell(t, `stat -c '%u %g %a:' "$1"; cat "$1" >/dev/null`, m.path("files/README")) + " root"
		for _, uid := range []int{1000, 2000, 3000} {
			reads := as(t, uid, "cat", m.path("files/README")).stdout == "README"
			equal(t, flags+": status is open to those who read", as(t, uid, shardfs, "status", m.point).code == 0, reads)
			if reads {
				got += fmt.Sprint(" ", uid)
			}
			equal(t, flags+": another user unmounts", as(t, uid, shardfs, "unmount", m.point).code, 1)
		}
		equal(t, flags, got, want)
		mentions(t, shell(t, `findmnt -no OPTIONS "$1"`, m.point), "ro,nosuid,nodev")
	}
}

func TestAnotherUserFindsNoDataAndNoSecret(t *testing.T) {
	t.Parallel()
	cacheDir, spec := openToAll(t, t.TempDir()), synthetic.Spec{Files: 10, Size: 1000, Shards: 1, Classes: 1}
	m := &mounted{t: t, point: mountPoint(t)}
	shell(t, `umask 0; "$@"`, shardfs, "mount", "--cache-dir", cacheDir, "-H", "Authorization: secret", serve(t, generate(t, spec)).URL+"/train-000000.tar?token=secret", m.point)
	readEpoch(t, m.path("files"), spec, inOrder(spec.Files), 1)
	equal(t, "what can be read of the cache", as(t, 1000, "find", cacheDir, "-type", "f", "-readable").stdout, "")
	for _, pid := range daemonsOf(m.point) {
		seen := as(t, 1000, "sh", "-c", `cat /proc/$0/cmdline /proc/$0/environ /proc/mounts; ls /proc/$0/fd`, fmt.Sprint(pid)).stdout
		equal(t, "the arguments, and a secret", fmt.Sprint(strings.Contains(seen, "train-000000.tar"), strings.Contains(seen, "secret")), "true false")
	}

	planted := t.TempDir()
	check(t, errors.Join(os.Mkdir(planted+"/logs", 0o777), os.Chown(planted+"/logs", 1000, 1000)))
	mentions(t, mount(t, "--cache-dir", planted, catShard(t)).warnings, "belongs to another user")
	equal(t, "files in another's directory", len(list(t, planted+"/logs")), 0)
}

func TestAllowOtherForAnUnprivilegedUser(t *testing.T) {
	t.Parallel()
	needProgram(t, "fusermount3")
	home := openToAll(t, directoryOf(t, map[string][]byte{"data/0.tar": tarOf("a.x"), "fuse.conf": []byte("#user_allow_other\n")}))
	out := succeed(t, "unshare", "--mount", "sh", "-ec", `
		mount -t tmpfs -o mode=755 none /dev; mknod -m 666 /dev/null c 1 3; mknod -m 666 /dev/fuse c 10 229
		cd "$2"; mkdir mnt; chown -R 65534 .; mount --bind fuse.conf /etc/fuse.conf
		user="setpriv --reuid 65534 --regid 65534 --clear-groups env SHARDFS_CACHE_DIR=cache $1"
		$user mount --allow-other data mnt 2>&1 || echo user_allow_other >>fuse.conf
		$user mount --allow-other data mnt
		trap '$user unmount mnt' EXIT
		$user status --json mnt | grep -o '"pid":[0-9]*' | cut -d : -f 2 | xargs kill -9
		setpriv --reuid 1000 --regid 1000 --clear-groups cat mnt/files/a.x`, "sh", shardfs, home)
	equal(t, "output", out.stdout+out.stderr, "shardfs: --allow-other needs root, or the line user_allow_other in /etc/fuse.conf; ask an administrator to add it\na.x")
}

func TestTheMountHelper(t *testing.T) {
	t.Parallel()
	home := openToAll(t, directoryOf(t, map[string][]byte{"my data/0.tar": shardOf("a.x", "", "a.y", "Y", "a.cls", "0"), "sbin/keep": nil, "mnt/keep": nil}))
	writeFile(t, home+"/fstab", fmt.Appendf(nil, "%s/my\\040data/*.tar %[1]s/mnt shardfs defaults,_netdev,nofail,noexec,x-systemd.automount,allow_other,gid=7,view=classes,main=\"z,y\" 0 0\n", home))
	out := succeed(t, "unshare", "--mount", "sh", "-ec", `
		cd "$2"; rm mnt/keep; ln -s "$1" sbin/mount.shardfs; mount -t overlay -o lowerdir="$2/sbin:$(realpath /sbin)" none /sbin
		mount -a -T fstab; trap 'umount mnt || true' EXIT; mount -a -T fstab 2>/dev/null
		stat -c '%n %g' mnt/*/*; findmnt -no FSTYPE,VFS-OPTIONS mnt | cut -d , -f 1-4; umount mnt
		mount -t shardfs -o memory=1 'my data' mnt 2>&1 || echo $?
		mount -t shardfs -o colour=red 'my data' mnt 2>&1 | cut -d ';' -f 1
		mount -t shardfs nothing.tar mnt 2>/dev/null || echo $?
		mount -f -t shardfs 'my data' mnt; ls mnt
		mount -s -t shardfs -o colour=red,view=files 'my data' mnt; cat mnt/a.y`, "sh", shardfs, home)
	equal(t, "output", out.stdout+out.stderr, `mnt/0/a.y 7
fuse.shardfs ro,nosuid,nodev,noexec
shardfs: invalid argument "1" for "--memory" flag: want at least 1.0 MiB; see 'shardfs mount --help'
1
shardfs: unknown option "colour"
32
Y`)
	eventually(t, "the daemon has ended", func() bool { return daemonsOf(home+"/mnt") == nil })
}

func TestTheRecipesForContainersAndSlurm(t *testing.T) {
	t.Parallel()
	home := openToAll(t, directoryOf(t, map[string][]byte{"data/0.tar": tarOf("a.x"), "job.sh": []byte(exampleText(t, "containers.md", "Slurm", "sh"))}))
	inside := regexp.MustCompile("unshare --user .*").Find(readFile(t, filepath.Join(tools.Checkout(), "docs/containers.md")))
	out := succeed(t, "unshare", "--mount", "sh", "-ec", `
		cd "$2"; export PATH="$(dirname "$1"):$PATH"; mkdir mnt host container; mkfifo bound go
		(`+string(inside)+`) | tr -d ' \n'; echo

		SLURM_JOB_ID=7 SLURM_TMPDIR=$PWD USER=me sh job.sh data sh -c 'cat "$MOUNT/files/a.x"; exit 3' || echo " $?" $(ls me)

		mount -t tmpfs --make-shared none host; mkdir host/train
		unshare --mount --propagation slave sh -ec 'mount --rbind host container; echo >bound; read line <go
			setpriv --reuid 1000 --regid 1000 --clear-groups cat container/train/files/a.x' &
		read line <bound; shardfs mount --allow-other data host/train; echo >go; wait; shardfs unmount host/train`, "sh", shardfs, home)
	equal(t, "output", out.stdout+out.stderr, "{\"0.tar\":1}\na.x 3 shardfs\na.x")
}

func TestSystemdIsToldOnceTheMountIsUsable(t *testing.T) {
	t.Parallel()
	point, socket := mountPoint(t), filepath.Join(t.TempDir(), "notify")
	manager, err := net.ListenPacket("unixgram", socket)
	check(t, err)
	defer manager.Close()
	cmd := exec.Command(shardfs, "mount", "--foreground", catShard(t), point)
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+socket)
	check(t, errors.Join(cmd.Start(), manager.SetDeadline(time.Now().Add(patience))))
	message := make([]byte, 100)
	n, _, err := manager.ReadFrom(message)
	check(t, err)
	equal(t, "the message, and a file", string(message[:n])+string(readFile(t, point+"/files/README")), "READY=1README")
	check(t, errors.Join(cmd.Process.Signal(unix.SIGTERM), cmd.Wait()))
}

func TestStatusSaysWhetherReadersWait(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 400, Size: 20_000, Shards: 2, Classes: 2}
	dir := generateIndexed(t, spec)
	local := mount(t, "--view", "files", dir)
	readEpoch(t, local.point, spec, inOrder(spec.Files), 1)
	s := local.status()
	equal(t, "local", fmt.Sprint(s.Total.Reads, s.Total.ServedBytes, s.Pattern, s.Total.HitRates["page_cache"] > 0.9, s.SurvivesCrash), "400 8000000in ordertrue true")
	mentions(t, string(readFile(t, s.Log)), "mounted on "+local.point)

	slow := store.Start(dir, store.Speed{Latency: 30 * time.Millisecond})
	t.Cleanup(slow.Close)
	address := freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	m := mountFresh(t, "--cache-size", "0", "--memory", "1M", "--metrics-addr", port, slow.URL+"/")
	mentions(t, m.status().Verdict, "not waiting")
	readEpoch(t, m.path("files"), spec, seeded(0).Perm(spec.Files)[:100], 2)
	s = m.status()
	equal(t, "remote", fmt.Sprint(s.Waiting, s.Total.Latency.P95 >= 0.03, s.Total.HitRates["source"] > 0.5), "true true true")
	mentions(t, s.Verdict, "are waiting for storage", "epoch plan")
	mentions(t, succeed(t, shardfs, "status").stdout, local.point, m.point, "throughput", "hit rate", "p99", "shuffled", "which is what fits of", "0 retries, 0 errors", s.Log)

	mentions(t, scrape(t, address), "shardfs_served_bytes_total 2e+06\n", "shardfs_read_duration_seconds_count 100\n", `shardfs_tier_reads_total{tier="source"}`, "go_goroutines")
	mentions(t, string(readFile(t, "/proc/net/tcp")), fmt.Sprintf("0100007F:%04X 00000000:0000 0A", must(net.LookupPort("tcp", port))))
	refuse(t, []string{"--metrics-addr", port, dir}, "address already in use")
	m.crash()
	mentions(t, scrape(t, address), "shardfs_restarts_total 1\n")

	watch := exec.Command(shardfs, "status", "--watch", "--json", m.point)
	out, err := watch.StdoutPipe()
	check(t, errors.Join(err, watch.Start()))
	for lines, n := bufio.NewScanner(out), 0; n < 2; n++ {
		equal(t, "a line of JSON", lines.Scan() && json.Valid(lines.Bytes()), true)
	}
	check(t, errors.Join(watch.Process.Signal(unix.SIGINT), watch.Wait()))
}

func scrape(t *testing.T, address string) string {
	t.Helper()
	return fetchPage(t, address+"/metrics")
}

func fetchPage(t *testing.T, address string) string {
	t.Helper()
	response, err := http.Get("http://" + address)
	check(t, err)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheLogIsBounded(t *testing.T) {
	t.Parallel()
	m := mountFresh(t, catShard(t))
	log := m.status().Log
	check(t, os.Truncate(log, 5<<20))
	m.crash()
	m.crash()
	mentions(t, string(readFile(t, log+".1")), "mounted on", "the server has died")
	mentions(t, m.log(), "the server has died (signal: killed); starting another")
	atMost(t, "its size", int64(len(m.log())), 1000)
}

func TestUnmountNamesWhoHoldsAMount(t *testing.T) {
	t.Parallel()
	m := mount(t, catShard(t))
	holder := exec.Command("sh", "-c", "read line; cat README")
	holder.Dir = m.path("files")
	in, err := holder.StdinPipe()
	var out strings.Builder
	holder.Stdout = &out
	check(t, errors.Join(err, holder.Start()))
	wantRefusal(t, run(t, shardfs, "unmount", m.point), 1, fmt.Sprintf(`is busy: it is in use by "sh" (pid %d)`, holder.Process.Pid), "--lazy")
	pid := m.stats().PID
	succeed(t, shardfs, "unmount", "--lazy", m.point)
	equal(t, "mounted", isMounted(t, m.point), false)
	check(t, errors.Join(unix.Kill(pid, unix.SIGKILL), in.Close(), holder.Wait()))
	equal(t, "what the holder still reads", out.String(), "README")
	eventually(t, "the daemon has ended", func() bool { return daemonsOf(m.point) == nil })
}
