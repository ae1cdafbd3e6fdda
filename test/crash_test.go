package test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

// crash kills the server, and returns once another answers.
func (m *mounted) crash() {
	m.t.Helper()
	pid := m.status().PID
	check(m.t, unix.Kill(pid, unix.SIGKILL))
	eventually(m.t, "there is another server", func() bool {
		var s struct{ PID int }
		return json.Unmarshal([]byte(run(m.t, shardfs, "status", "--json", m.point).stdout), &s) == nil && s.PID != 0 && s.PID != pid
	})
}

func needResend(t *testing.T, m *mounted) {
	t.Helper()
	if !m.status().SurvivesCrash {
		t.Skip("needs Linux 6.9") // which no script can install
	}
}

// killAll leaves the mount dead.
func (m *mounted) killAll() {
	s := m.status()
	check(m.t, errors.Join(unix.Kill(s.SupervisorPID, unix.SIGKILL), unix.Kill(s.PID, unix.SIGKILL)))
	eventually(m.t, "the daemon is gone", func() bool { return daemonsOf(m.point) == nil })
}

func TestReadersOutliveTwentyKillsOfTheServer(t *testing.T) {
	spec := synthetic.Spec{Files: 8000, Size: 5000, Shards: 4, Classes: 4}
	dir := generateIndexed(t, spec)
	for name, args := range map[string][]string{"local": {dir}, "remote": {"--memory", "8M", serve(t, dir).URL + "/"}} {
		t.Run(name, func(t *testing.T) {
			m := mountFresh(t, args...)
			needResend(t, m)
			order, kills := seeded(0).Perm(spec.Files), make(chan struct{})
			var next atomic.Int64
			var readers sync.WaitGroup
			for r := range 8 {
				readers.Go(func() {
					for n := int(next.Add(1)) - 1; n < len(order); n = int(next.Add(1)) - 1 {
						if n%(len(order)/20) == 100 {
							kills <- struct{}{}
						}
						// Pairs of readers meet on one file, where a push can wait for a read.
						for _, i := range order[max(n-1, 0) : n+1] {
							if data, err := readWith(r%2 == 0, m.path("files", spec.Name(i))); err != nil || !bytes.Equal(data, spec.Content(i)) {
								t.Errorf("%s is wrong: %v", spec.Name(i), err)
							}
						}
					}
				})
			}
			for range 20 {
				pid := m.stats().PID
				<-kills
				check(t, unix.Kill(pid, unix.SIGKILL))
				eventually(t, "there is another server", func() bool { return m.stats().PID != pid })
			}
			readers.Wait()
			equal(t, "restarts", m.status().Restarts, 20)
		})
	}
}

func TestANewServerShowsTheSameSnapshot(t *testing.T) {
	t.Parallel()
	dir := directoryOf(t, map[string][]byte{"1.tar": tarOf("a.x", "b.x"), "2.tar": tarOf("c.x"), "3.tar": tarOf("d.x"), "bad.tar": nil, "labels": []byte("a 0\nb 1\nc 0\nd 1")})
	m := &mounted{t: t, point: mountPoint(t)}
	shell(t, `cd "$2"; ls *.tar | "$1" mount --cache-dir cache --on-error skip --label map:labels @/dev/stdin "$3" 2>/dev/null`, shardfs, dir, m.point)
	needResend(t, m)
	before, inode := m.stats(), shell(t, `stat -c %i "$1"`, m.path("files/b.x"))
	var held []*os.File
	for _, name := range []string{"stats.json", "epochs/1/2/0-of-1.tsv"} {
		held = append(held, must(os.Open(m.path(name))))
		defer held[len(held)-1].Close()
	}
	shell(t, `cd "$1"; rm -r cache/index labels; cp 1.tar 0.tar; cp 1.tar bad.tar; cp 3.tar 2.new; mv 2.new 2.tar`, dir)
	m.crash()

	var old stats
	check(t, json.NewDecoder(held[0]).Decode(&old))
	equal(t, "the fingerprints", old.Fingerprint+m.stats().Fingerprint, before.Fingerprint+before.Fingerprint)
	equal(t, "a plan that was open", strings.Count(string(must(io.ReadAll(held[1]))), "\n"), 4)
	equal(t, "another beside it", len(m.plan("1/2/1-of-2.idx")), 2)
	equal(t, "the tree", shell(t, `cd "$1"; ls by-shard | xargs; stat -c %i by-shard/1/b.x; cat classes/1/*`, m.point), "1 2 3\n"+inode+"\nb.xd.x")
	wantEIO(t, m.path("files/c.x"))
}

func TestPrefetchingAlongAPlanGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	s := serve(t, generateIndexed(t, plannedSpec))
	m := mountFresh(t, append(plannedFlags, s.URL+"/")...)
	needResend(t, m)
	lines := m.plan("1/0/0-of-8.txt")
	follow(m, plannedSpec, lines[:200])
	s.Intercept(store.Reset) // a new server needs nothing from the store
	m.crash()
	s.Intercept(nil)
	follow(m, plannedSpec, lines[200:])
	equal(t, "the pattern", m.stats().Pattern, "planned")
	atMost(t, "requests", m.stats().SourceRequests, 800*7/10)
}

func stallAndTell(asked chan<- struct{}) store.Hook {
	tell := sync.OnceFunc(func() { close(asked) })
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		tell()
		store.Stall(w, r, serve)
	}
}

func TestWithoutResendTheMountIsMadeAnew(t *testing.T) {
	t.Parallel()
	s := serve(t, generateIndexed(t, synthetic.Spec{Files: 2, Size: 100, Shards: 1, Classes: 1}))
	m := mountFresh(t, "--baseline-kernel", s.URL+"/")
	name := m.path(m.plan("0/0/0-of-1.txt")[0])
	asked, failed := make(chan struct{}), make(chan error)
	s.Intercept(stallAndTell(asked))
	go func() {
		_, err := os.ReadFile(name)
		failed <- err
	}()
	<-asked
	s.Intercept(nil)
	m.crash()
	if err := <-failed; !errors.Is(err, unix.ECONNABORTED) && !errors.Is(err, unix.ENOTCONN) {
		t.Errorf("the read in flight: %v", err)
	}
	equal(t, "a file, and a plan", fmt.Sprint(len(readFile(t, name)), len(m.plan("0/0/0-of-1.txt"))), "100 2")
	mentions(t, m.log(), "the mount is made anew")
	if os.Geteuid() == 0 {
		var done atomic.Bool
		var lister sync.WaitGroup
		lister.Go(func() {
			for !done.Load() {
				if entries, err := os.ReadDir(m.point); err == nil && len(entries) == 0 {
					t.Error("the mount point was empty")
					return
				}
			}
		})
		for range 5 {
			m.crash()
		}
		done.Store(true)
		lister.Wait()
	}
	m.unmount()
	equal(t, "mounted", isMounted(t, m.point), false)
}

func TestAServerThatKeepsDyingIsGivenUpOn(t *testing.T) {
	t.Parallel()
	dir := catShard(t)
	m := mountFresh(t, dir)
	log, supervisor := m.status().Log, m.status().SupervisorPID
	eventually(t, "the supervisor gives up", func() bool {
		pids := daemonsOf(m.point)
		for _, pid := range slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return pid == supervisor }) {
			_ = unix.Kill(pid, unix.SIGKILL) // it may be dead
		}
		return pids == nil
	})
	mentions(t, string(readFile(t, log)), "giving up: the server has died 50 times", "signal: killed")
	if _, err := os.ReadDir(m.point); !errors.Is(err, unix.ENOTCONN) {
		t.Errorf("a listing: %v", err)
	}
	wantRefusal(t, run(t, shardfs, "status", m.point), 1, "its daemon is dead")
}

func TestAnOldDaemonLeavesANewMountAlone(t *testing.T) {
	m := mount(t, directoryOf(t, map[string][]byte{"0.tar": tarOf("old.x")}))
	old := m.status()
	check(t, unix.Kill(old.PID, unix.SIGSTOP))
	succeed(t, "fusermount3", "-uz", m.point)
	succeed(t, shardfs, "mount", catShard(t), m.point)
	check(t, unix.Kill(old.PID, unix.SIGKILL))
	eventually(t, "the old supervisor has ended", func() bool { return !slices.Contains(daemonsOf(m.point), old.SupervisorPID) })
	equal(t, "a file", string(readFile(t, m.path("files/README"))), "README")
}

func TestANewServerHasTheCredentialsOfTheFirst(t *testing.T) {
	t.Parallel()
	server, m := startMinIO(t), &mounted{t: t, point: mountPoint(t)}
	server.upload(catShard(t), "set/")
	home := directoryOf(t, map[string][]byte{"header": []byte("Authorization: secret"),
		"keys": fmt.Appendf(nil, "[ml]\naws_access_key_id=%s\naws_secret_access_key=%s\n", os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"))})
	web := serve(t, directoryOf(t, map[string][]byte{"web.tar": tarOf("web.x")}))
	web.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Header.Get("Authorization") == "secret" {
			serve(w, r)
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	shell(t, `cd "$1"; shift; AWS_SHARED_CREDENTIALS_FILE=keys AWS_PROFILE=ml "$@"; rm header`, home,
		shardfs, "mount", "--cache-size=0", "--io-timeout=2s", "-H", "@header", "--endpoint-url", server.url, "s3://data/set/", web.URL+"/web.tar", m.point)
	m.crash()
	equal(t, "files", shell(t, `cat "$1/README" "$1/web.x"`, m.path("files")), "READMEweb.x")
}

func TestADeadMountIsClearedByMountAndByUnmount(t *testing.T) {
	t.Parallel()
	dir := catShard(t)
	m := mount(t, dir)
	for _, command := range [][]string{{"mount", dir}, {"unmount"}} {
		held := must(os.Open(m.path("files/README")))
		defer held.Close()
		m.killAll()
		equal(t, "warnings", succeed(t, shardfs, append(command, m.point)...).stderr, "")
	}
	equal(t, "mounted", isMounted(t, m.point), false)
}

func TestAServerOutlivesItsSupervisorUnlessInTheForeground(t *testing.T) {
	t.Parallel()
	m := mount(t, catShard(t))
	check(t, unix.Kill(m.status().SupervisorPID, unix.SIGKILL))
	eventually(t, "the server knows", func() bool { return strings.Contains(m.log(), "the supervisor has died") })
	equal(t, "a file", string(readFile(t, m.path("files/README"))), "README")
	m.unmount()

	attached := exec.Command(shardfs, "mount", "--foreground", catShard(t), m.point)
	check(t, attached.Start())
	eventually(t, "it is mounted", func() bool { return isMounted(t, m.point) })
	check(t, attached.Process.Kill())
	_ = attached.Wait() // it was killed
	eventually(t, "all is gone", func() bool { return daemonsOf(m.point) == nil && !isMounted(t, m.point) })
}
