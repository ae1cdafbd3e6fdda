package test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAnyShardOnANetworkFilesystemChoosesTheBlocksPath(t *testing.T) {
	t.Parallel()
	// FUSE counts as a network filesystem, so a mount of a tar of shards serves as one.
	network := mount(t, "--view", "files", directoryOf(t, map[string][]byte{"outer.tar": shardOf("1.tar", string(tarOf("b.x")))}))
	local := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x")})
	equal(t, "a local shard", mount(t, local).stats().ReadPath, "direct")

	check(t, os.Symlink(network.path("1.tar"), local+"/1.tar"))
	equal(t, "a link after a local shard", mount(t, local+"/{0..1}.tar").stats().ReadPath, "blocks")
	equal(t, "a missing first shard", mount(t, "--on-error", "skip", network.path("{0..1}.tar")).stats().ReadPath, "blocks")
}

func TestDoctorCountsWhatTheCgroupUses(t *testing.T) {
	t.Parallel()
	needRoot(t)
	// The files of both versions of cgroups say: a limit of 100 MiB, all of it charged,
	// and 40 MiB of that page cache. Half of what is available is room for shards.
	limit := fmt.Append(nil, 100<<20)
	cgroups := directoryOf(t, map[string][]byte{
		"memory.max":                   limit,
		"memory.current":               limit,
		"memory.stat":                  fmt.Append(nil, "inactive_file ", 40<<20),
		"memory/memory.limit_in_bytes": limit,
		"memory/memory.usage_in_bytes": limit,
		"memory/memory.stat":           fmt.Append(nil, "total_inactive_file ", 40<<20),
	})
	out := succeed(t, "unshare", "--mount", "sh", "-ec", `mount --bind "$2" /sys/fs/cgroup; "$1" doctor "$3"`, "sh", shardfs, cgroups, catShard(t))
	mentions(t, out.stdout, "which has room for 20 MiB")
}

// mountHelper returns the command under the name by which mount(8) runs it.
func mountHelper(t *testing.T) string {
	t.Helper()
	helper := filepath.Join(t.TempDir(), "mount.shardfs")
	check(t, os.Symlink(shardfs, helper))
	return helper
}

// skipUnless skips a test that needs a feature of the kernel, which no script can install.
func skipUnless(t *testing.T, feature string, present bool) {
	t.Helper()
	if !present {
		t.Skip("needs a kernel with " + feature)
	}
}

func TestMountOptionsSurviveARemountAfterACrash(t *testing.T) {
	t.Parallel()
	needRoot(t)
	m := &mounted{t: t, point: mountPoint(t)}
	r := run(t, mountHelper(t), catShard(t), m.point, "-o", "nosymfollow,noexec,iversion,baseline_kernel")
	skipUnless(t, "nosymfollow", !strings.Contains(r.stderr, "needs Linux 5.10"))
	equal(t, "exit status and messages", fmt.Sprint(r.code, r.stderr), "0")
	const topOptions = `findmnt -no VFS-OPTIONS "$1" | tail -1`
	mentions(t, shell(t, topOptions, m.point), "noexec", "nosymfollow")
	m.crash()
	mentions(t, m.log(), "the mount is made anew")
	mentions(t, shell(t, topOptions, m.point), "noexec", "nosymfollow")
}

func TestALabelThatTheKernelRefusesFailsTheMount(t *testing.T) {
	t.Parallel()
	needRoot(t)
	point := mountPoint(t)
	r := run(t, mountHelper(t), catShard(t), point, "-o", `context="no_such_u:no_such_r:no_such_t:s0:c1,c2"`)
	equal(t, "exit status", r.code, 32)
	mentions(t, r.stderr, "SELinux", `context="no_such_u:no_such_r:no_such_t:s0:c1,c2"`)
	equal(t, "mounted", isMounted(t, point), false)
}

func TestTheMountHelperMountsInAnotherNamespace(t *testing.T) {
	t.Parallel()
	needRoot(t)
	needProgram(t, "nsenter")
	home := directoryOf(t, map[string][]byte{"data/0.tar": tarOf("a.x")})
	// The other namespace hides the shardfs program. With baseline_kernel, a crash
	// makes the daemon mount again.
	out := succeed(t, "unshare", "--mount", "sh", "-ec", `
		cd "$2"; mkdir mnt sbin; mkfifo ready; cp "$1" copy
		export SHARDFS_CACHE_DIR=$PWD/cache
		ln -s "$1" sbin/mount.shardfs; mount -t overlay -o lowerdir="$2/sbin:$(realpath /sbin)" none /sbin
		unshare --mount sh -ec 'mount --bind /dev/null "$0"; echo >ready; exec sleep 600' "$1" &
		other=$!; inside="nsenter --mount --target $other"
		trap '$inside "$2/copy" unmount "$2/mnt"; kill $other' EXIT
		read line <ready

		mount -N $other -t shardfs -o view=files,baseline_kernel "$2/data" "$2/mnt"
		echo "here: $(ls mnt)"
		echo "there: $($inside ls "$2/mnt")"
		server() { $inside "$PWD/copy" status --json "$PWD/mnt" 2>/dev/null | grep -o '"pid":[1-9][0-9]*' | cut -d : -f 2; }
		first=$(server); kill -9 $first
		until next=$(server); [ -n "$next" ] && [ $next != $first ]; do sleep 0.01; done
		echo "after a crash: $($inside cat "$2/mnt/a.x")"`, "sh", shardfs, home)
	equal(t, "output", out.stdout+out.stderr, "here: \nthere: a.x\nafter a crash: a.x\n")
	eventually(t, "the daemon has ended", func() bool { return daemonsOf(home+"/mnt") == nil })
}

// An automounter does for one directory what systemd does for x-systemd.automount.
// Its process group is the test's.
type automounter struct {
	t        *testing.T
	point    string
	requests *os.File // from the kernel
	root     *os.File // of the autofs mount, which takes the answers
}

func newAutomounter(t *testing.T) *automounter {
	t.Helper()
	needRoot(t)
	point := mountPoint(t)
	requests, kernelEnd, err := os.Pipe()
	check(t, err)
	defer kernelEnd.Close()
	t.Cleanup(func() { requests.Close() })
	err = unix.Mount("test", point, "autofs", 0, fmt.Sprintf("fd=%d,minproto=5,maxproto=5,direct", kernelEnd.Fd()))
	skipUnless(t, "autofs", !errors.Is(err, unix.ENODEV))
	check(t, err)
	root, err := os.Open(point)
	check(t, err)
	t.Cleanup(func() {
		root.Close()
		for isMounted(t, point) {
			check(t, unix.Unmount(point, unix.MNT_DETACH))
		}
		eventually(t, "the daemon has ended", func() bool { return daemonsOf(point) == nil })
	})
	return &automounter{t, point, requests, root}
}

// runAndMount runs a command outside the automounter's process group, and answers the
// request that it causes by running the mount helper. It returns the command's output.
func (a *automounter) runAndMount(shards string, command ...string) string {
	t := a.t
	t.Helper()
	var output strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	defer func() { _ = cmd.Process.Kill() }() // it has ended, unless the test has failed

	request := make([]byte, 512)
	check(t, a.requests.SetReadDeadline(time.Now().Add(patience)))
	_, err := a.requests.Read(request)
	check(t, err)
	succeed(t, mountHelper(t), shards, a.point, "-o", "baseline_kernel")

	const autofsReady = 0x9360 // AUTOFS_IOC_READY
	token := binary.NativeEndian.Uint32(request[8:])
	check(t, unix.IoctlSetInt(int(a.root.Fd()), autofsReady, int(token)))
	check(t, cmd.Wait())
	return output.String()
}

func TestAnAutomounterMountsOnFirstUse(t *testing.T) {
	t.Parallel()
	a := newAutomounter(t)
	m := &mounted{t: t, point: a.point}
	shards := catShard(t)
	equal(t, "the first read", a.runAndMount(shards, "cat", m.path("files/README")), "README")
	for _, pid := range daemonsOf(m.point) {
		equal(t, "a daemon is in the automounter's group", must(unix.Getpgid(pid)) == unix.Getpgrp(), false)
	}

	// With baseline_kernel a crash ends the connection, and the automounter must mount again.
	check(t, unix.Kill(m.status().PID, unix.SIGKILL))
	eventually(t, "the daemon has ended", func() bool { return daemonsOf(m.point) == nil })
	equal(t, "after a crash", a.runAndMount(shards, "cat", m.path("files/README")), "README")
	m.unmount()
	equal(t, "what is left", shell(t, `findmnt -no FSTYPE "$1"`, m.point), "autofs")
	wantRefusal(t, run(t, "setsid", "--wait", shardfs, "unmount", m.point+"/"), 1, "is not mounted", "automounter")

	// A mount by hand lets the automounter do the work, also in place of a dead mount.
	mentions(t, a.runAndMount(shards, mountHelper(t), shards, m.point), "mounted already")
	m.killAll()
	mentions(t, a.runAndMount(shards, mountHelper(t), shards, m.point), "mounted already")
	equal(t, "after a dead mount", string(readFile(t, m.path("files/README"))), "README")
}

// A startingMount is a mount command that has not returned.
type startingMount struct {
	t      *testing.T
	point  string
	cmd    *exec.Cmd
	stderr strings.Builder
}

func startMount(t *testing.T, args ...string) *startingMount {
	t.Helper()
	m := &startingMount{t: t, point: mountPoint(t)}
	m.cmd = exec.Command(shardfs, append(append([]string{"mount"}, args...), m.point)...)
	m.cmd.Stderr = &m.stderr
	check(t, m.cmd.Start())
	return m
}

// processes returns the pids of the server and its supervisor.
func (m *startingMount) processes() (server, supervisor int) {
	m.t.Helper()
	for _, pid := range daemonsOf(m.point) {
		if strings.Contains(string(readFile(m.t, fmt.Sprintf("/proc/%d/environ", pid))), "_SHARDFS_SUPERVISOR_FD=") {
			_, parent, _ := strings.Cut(string(readFile(m.t, fmt.Sprintf("/proc/%d/status", pid))), "PPid:")
			_, err := fmt.Sscan(parent, &supervisor)
			check(m.t, err)
			return pid, supervisor
		}
	}
	m.t.Fatal("there is no server")
	return 0, 0
}

// failure waits for all the processes to end, and returns their messages.
func (m *startingMount) failure() string {
	m.t.Helper()
	equal(m.t, "the command has failed", m.cmd.Wait() != nil, true)
	eventually(m.t, "the daemon has ended", func() bool { return daemonsOf(m.point) == nil })
	return m.stderr.String()
}

// startStalledMount returns once the mount's server waits for a shard that never comes.
func startStalledMount(t *testing.T, flags ...string) *startingMount {
	t.Helper()
	asked := make(chan struct{}, 1)
	store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- struct{}{}:
		default:
		}
		<-r.Context().Done()
	}))
	t.Cleanup(store.Close)
	m := startMount(t, append(flags, store.URL+"/0.tar")...)
	eventually(t, "the store has been asked", func() bool { return len(asked) > 0 })
	return m
}

func TestAKillBeforeTheMountIsReadyPointsToMemory(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--foreground=false", "--foreground"} {
		for _, victim := range []string{"server", "supervisor"} {
			t.Run(victim+flag, func(t *testing.T) {
				m := startStalledMount(t, flag)
				pid, supervisor := m.processes()
				if victim == "supervisor" {
					pid = supervisor
				}
				check(t, unix.Kill(pid, unix.SIGKILL))
				message := m.failure()
				mentions(t, message, "killed before the mount was ready", "lack of memory", "--memory", "shardfs index")
				equal(t, "lines in "+message, strings.Count(message, "\n"), 1)
			})
		}
	}
}

func TestAnotherCrashDoesNotPointToMemory(t *testing.T) {
	t.Parallel()
	m := startStalledMount(t)
	server, _ := m.processes()
	check(t, unix.Kill(server, unix.SIGABRT))
	message := m.failure()
	mentions(t, message, "died before the mount was ready: exit status 2")
	equal(t, "advice on memory", strings.Contains(message, "--memory"), false)
}

func TestRunningOutOfHeapBeforeTheMountIsReadyIsExplained(t *testing.T) {
	t.Parallel()
	info, err := exec.Command("go", "version", "-m", shardfs).Output()
	check(t, err)
	if strings.Contains(string(info), "-race=true") {
		t.Skip("the race detector's allocator may fail before Go's")
	}
	list := filepath.Join(t.TempDir(), "list")
	check(t, unix.Mkfifo(list, 0o600))
	m := startMount(t, "@"+list)
	var writer *os.File
	eventually(t, "the server reads the list", func() bool {
		writer, err = os.OpenFile(list, os.O_WRONLY|unix.O_NONBLOCK, 0)
		return err == nil
	})

	// From here on the server's heap cannot grow, and the list needs it to.
	server, _ := m.processes()
	check(t, unix.Prlimit(server, unix.RLIMIT_DATA, &unix.Rlimit{Cur: 1, Max: 1}, nil))
	_, err = writer.WriteString("/missing/{000000..499999}.tar\n")
	check(t, errors.Join(err, writer.Close()))
	mentions(t, m.failure(), "the daemon ran out of memory before the mount was ready", "ulimit", "--memory")
}
