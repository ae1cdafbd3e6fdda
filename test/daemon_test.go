package test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/synthetic"
)

func TestUnmountReturnsOnceTheDaemonHasExited(t *testing.T) {
	m := mount(t, catShard(t))
	held, err := os.Open(m.path("files/README"))
	check(t, err)
	wantRefusal(t, run(t, shardfs, "unmount", m.point), 1, "is busy")
	check(t, held.Close())
	m.unmount()
	if isMounted(t, m.point) || daemonsOf(m.point) != nil {
		t.Error("a mount or a process was left behind")
	}
}

func TestASignalUnmountsAForegroundMount(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		point := mountPoint(t)
		cmd := exec.CommandContext(t.Context(), shardfs, "mount", "--foreground", catShard(t), point)
		stderr, err := cmd.StderrPipe()
		check(t, errors.Join(err, cmd.Start()))
		line, _ := bufio.NewReader(stderr).ReadString('\n')
		equal(t, "the message", line, "shardfs: mounted on "+point+"\n")
		held, err := os.Open(point + "/files/README") // a busy mount goes too
		check(t, errors.Join(err, cmd.Process.Signal(signal), cmd.Wait()))
		held.Close()
		equal(t, "mounted", isMounted(t, point), false)
	}
}

func TestTheDaemonHoldsNothingOfItsCaller(t *testing.T) {
	dir, point := catShard(t), mountPoint(t)
	// The pipeline would never end if the daemon kept the pipe, under any number.
	shell(t, `cd "$2"; "$1" mount --cache-dir cache . "$3" 2>&1 7>&1 | cat`, shardfs, dir, point)
	m := &mounted{t: t, point: point}
	cwd, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", m.stats().PID))
	check(t, err)
	equal(t, "its directory", cwd, "/")
	equal(t, "a file", string(readFile(t, m.path("files/README"))), "README")
	equal(t, "cached indexes", len(cachedIndexes(t, dir+"/cache")), 1)
}

func TestAKilledDaemonHangsNoReaderAndCanBeUnmounted(t *testing.T) {
	spec := synthetic.Spec{Files: 20_000, Size: 100, Shards: 2, Classes: 2}
	dir := generate(t, spec)
	for round := range 5 {
		m := mount(t, dir)
		daemon := m.status()
		var readers sync.WaitGroup
		for r := range 4 {
			readers.Go(func() {
				for n, i := range seeded(r).Perm(spec.Files) {
					if r == 0 && n == 60+20*round { // about when the daemon starts to list its own directories
						_, _ = unix.Kill(daemon.SupervisorPID, unix.SIGKILL), unix.Kill(daemon.PID, unix.SIGKILL)
					}
					if _, err := readWith(true, m.path("files", spec.Name(i))); err != nil {
						return
					}
				}
				t.Error("an epoch outlived its daemon")
			})
		}
		readers.Wait()
		eventually(t, "the daemon is gone", func() bool { return daemonsOf(m.point) == nil })
		m.unmount()
	}
}

// readWith can ask first whether the file is a terminal, as Python does.
func readWith(ioctl bool, path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if ioctl {
		_, _ = unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS)
	}
	return io.ReadAll(f)
}

func TestSignalsToAReaderFailNoRead(t *testing.T) {
	spec := synthetic.Spec{Files: 2000, Size: 3000, Shards: 2, Classes: 2}
	const script = `
import glob, signal, sys
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
total = sum(len(open(path, "rb").read()) for path in glob.glob(sys.argv[1] + "/*/*"))
signal.setitimer(signal.ITIMER_REAL, 0)
print(total)`
	dir := generate(t, spec)
	eachMode(t, func(t *testing.T, mode mode) {
		equal(t, "bytes read", succeed(t, needPython(t), "-c", script, mode.mount(t, dir).path("files")).stdout, "6000000\n")
	})
}

func TestAnUnprivilegedUserMountsThroughFusermount(t *testing.T) {
	needRoot(t)
	needProgram(t, "fusermount3", "setpriv")
	home := filepath.Join(shared, "home, with a comma")
	writeFile(t, home+"/data/0.tar", tarOf("a.x"))
	// The namespace gets a /dev of its own, since the machine's /dev/fuse may be root's alone.
	out := succeed(t, "unshare", "--mount", "sh", "-ec", `
		mount -t tmpfs -o mode=755 none /dev; mknod -m 666 /dev/null c 1 3; mknod -m 666 /dev/fuse c 10 229
		cd "$2"; mkdir mnt; chown -R 65534 .
		user="setpriv --reuid 65534 --regid 65534 --clear-groups env -u SHARDFS_CACHE_DIR -u XDG_CACHE_HOME"
		$user HOME="$2" "$1" mount data mnt
		trap '$user "$1" unmount mnt' EXIT
		$user stat -c '%u %s' mnt/files/a.x; $user cat mnt/files/a.x; echo; ls .cache/shardfs
		grep -F "$(echo "$2" | sed 's/ /\\040/g')/mnt" /proc/self/mounts | cut -d ' ' -f 3,4 | cut -d , -f 1-3`, "sh", shardfs, home)
	equal(t, "output", out.stdout+out.stderr, "65534 3\na.x\nindex\nlogs\nfuse.shardfs ro,nosuid,nodev\n")
}

func TestFlagsComeFromTheEnvironmentUnlessGiven(t *testing.T) {
	t.Setenv("SHARDFS_READ_PATH", "blocks")
	dir := catShard(t)
	equal(t, "from the environment", mount(t, dir).stats().ReadPath, "blocks")
	equal(t, "from the flag", mount(t, "--read-path", "auto", dir).stats().ReadPath, "direct")
}

func TestProgressShowsOnATerminalOnly(t *testing.T) {
	t.Parallel()
	needProgram(t, "script")
	// Checksumming a member this large takes long enough for a bar on any machine.
	shard := hugeShard(t, 2<<30)
	index := fmt.Sprintf("%s index --cache-dir $(mktemp -d -p %s) %s", shardfs, t.TempDir(), shard)
	mentions(t, succeed(t, "script", "-qec", "stty cols 100 rows 24; "+index, "/dev/null").stdout, "indexing", "/ 2.0 GiB", "wrote ")
	equal(t, "standard error in a pipe", succeed(t, "sh", "-c", index).stderr, "")
}

func TestMakeInstallsAndRunsTheDemo(t *testing.T) {
	t.Parallel()
	needFUSE(t)
	prefix := t.TempDir()
	succeed(t, "make", "-C", "..", "install", "PREFIX="+prefix, "VERSION=1.2.3")
	equal(t, "version", succeed(t, prefix+"/bin/shardfs", "--version").stdout, "shardfs 1.2.3\n")
	demo := succeed(t, "make", "-C", "..", "demo").stdout
	mentions(t, demo, "sizes.json", `"train-000000.tar": `, "files a second")
	if strings.Contains(string(readFile(t, "/proc/self/mounts")), "shardfs-demo") {
		t.Error("the demo left its mount")
	}
}

func TestUnmountCutsOffADaemonThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	needRoot(t)
	m := mount(t, catShard(t))
	pid := m.stats().PID
	check(t, unix.Kill(pid, unix.SIGSTOP))
	eventually(t, "the daemon is stopped", func() bool {
		return shell(t, `grep -L stopped /proc/"$1"/task/*/status || true`, fmt.Sprint(pid)) == ""
	})
	reader := exec.Command("cat", m.path("files/cat/001.jpg"))
	check(t, reader.Start())
	mentions(t, succeed(t, shardfs, "unmount", m.point).stderr, "does not answer")
	equal(t, "the waiting read fails", reader.Wait() != nil, true)
	equal(t, "processes left", len(daemonsOf(m.point)), 0)
}

func TestUnmountEndsADaemonWhoseSupervisorIsStopped(t *testing.T) {
	m := mount(t, catShard(t))
	check(t, unix.Kill(m.status().SupervisorPID, unix.SIGSTOP))
	m.unmount()
	equal(t, "processes left", len(daemonsOf(m.point)), 0)
}

func TestDataIsPushedForTheIsattyOfEveryLibc(t *testing.T) {
	m := mount(t, directoryOf(t, map[string][]byte{"0.tar": tarOf("glibc.x", "glibc-2.42.x", "musl.x")}))
	for name, command := range map[string]uint{"glibc.x": unix.TCGETS, "glibc-2.42.x": unix.TCGETS2, "musl.x": unix.TIOCGWINSZ} {
		f := must(os.Open(m.path("files", name)))
		defer f.Close()
		_, err := unix.IoctlGetTermios(int(f.Fd()), command)
		equal(t, "the answer to isatty", err, error(unix.ENOTTY))
		equal(t, "the content", string(must(io.ReadAll(f))), name)
	}
	equal(t, "reads that reached the daemon", m.stats().ReadRequests, 0)
}

func TestAMountWorksWithTheDescriptorsThatItAsksFor(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 1500, Size: 20_000, Shards: 150, Classes: 3}
	dir := generateIndexed(t, spec)
	for name, args := range map[string][]string{
		"local":                  {dir},
		"local, with disk cache": {"--read-path", "blocks", "--cache-size", "1G", "--memory", "4MiB", dir},
		"remote":                 {"--memory", "4MiB", serve(t, dir).URL + "/"},
	} {
		t.Run(name, func(t *testing.T) {
			m := &mounted{t: t, point: mountPoint(t)}
			mountUnder := func(limit string) result {
				command := []string{"-c", `ulimit -n "$0"; exec "$@"`, limit, shardfs, "mount", "--cache-dir", t.TempDir()}
				return run(t, "bash", slices.Concat(command, args, []string{m.point})...)
			}
			wantRefusal(t, mountUnder("24"), 1, "open files is 24", "at least 128", "ulimit -n")
			equal(t, "the result at that limit", mountUnder("128"), result{})
			readEpoch(t, m.path("files"), spec, seeded(0).Perm(spec.Files), 200)
		})
	}
}

func TestMountsInAnUnusualSetting(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": tarOf("inner.tar"), "mnt/old": nil})
	point := filepath.Join(dir, "mnt")
	// The user holds a lock on the mount point, which is not empty and lies among the shards.
	mentions(t, succeed(t, "flock", "-o", point, shardfs, "mount", dir, point).stderr, "is not empty")
	t.Cleanup(func() { succeed(t, shardfs, "unmount", point) })
	second := mount(t, dir)
	mentions(t, second.warnings, "is a shardfs mount and is not searched")
	equal(t, "shards", second.stats().Shards, 1)

	m := &mounted{t: t, point: mountPoint(t)}
	attached := exec.Command("nohup", shardfs, "mount", "--foreground", filepath.Join(dir, "0.tar"), m.point)
	check(t, attached.Start())
	eventually(t, "it is mounted", func() bool { return isMounted(t, m.point) })
	equal(t, "SIGHUP is ignored under nohup", shell(t, `echo $((0x$(awk '/SigIgn/ { print $2 }' /proc/"$1"/status) & 1))`, fmt.Sprint(m.stats().PID)), "1")
	m.unmount()
	check(t, attached.Wait())
}
