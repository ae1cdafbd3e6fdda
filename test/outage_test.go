package test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"shardfs/test/internal/store"
)

// The dataset of these tests has warm.tar, other.tar, and coldShards shards that hold
// coldFiles files between them. Each cold shard also has an empty file.
const (
	coldShards = 10
	coldFiles  = 500

	// promptly is far less than the default --io-timeout, and long enough for a loaded machine.
	promptly = 20 * time.Second
)

var unavailable = store.Status(http.StatusServiceUnavailable)

func coldName(i int) string  { return fmt.Sprintf("files/cold/%03d.x", i) }
func emptyName(i int) string { return fmt.Sprintf("files/empty/%d.x", i) }

func coldContent(i int) string { return strings.Repeat(fmt.Sprintf("%03d\n", i), 3000) }

func outageDataset(t *testing.T) string {
	shards := map[string][]byte{"warm.tar": tarOf("warm.x", "warm.y"), "other.tar": tarOf("other.x")}
	for shard := range coldShards {
		members := []member{{name: strings.TrimPrefix(emptyName(shard), "files/")}}
		for i := shard; i < coldFiles; i += coldShards {
			members = append(members, member{name: strings.TrimPrefix(coldName(i), "files/"), data: coldContent(i)})
		}
		data := pack(tar.FormatPAX, members...)
		name := fmt.Sprintf("cold-%d.tar", shard)
		if shard == coldShards-1 {
			var compressed bytes.Buffer
			w := gzip.NewWriter(&compressed)
			must(w.Write(data))
			check(t, w.Close())
			data = compressed.Bytes()
			name += ".gz"
		}
		shards[name] = data
	}
	dir := directoryOf(t, shards)
	succeed(t, shardfs, "index", dir)
	return dir
}

// exceptOther gives the requests for every shard but other.tar to a hook.
func exceptOther(hook store.Hook) store.Hook {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.URL.Path == "/other.tar" {
			serve(w, r)
		} else {
			hook(w, r, serve)
		}
	}
}

// A readerProcess is killed at the end of its test.
type readerProcess struct {
	*exec.Cmd
	output string // the path of a file
	ended  chan struct{}
}

func startReader(t *testing.T, command ...string) *readerProcess {
	t.Helper()
	output := must(os.CreateTemp(shared, "reader"))
	defer output.Close()
	r := &readerProcess{Cmd: exec.Command(command[0], command[1:]...), output: output.Name(), ended: make(chan struct{})}
	r.Stdout = output
	check(t, r.Start())
	go func() {
		_ = r.Wait() // its state says all
		close(r.ended)
	}()
	t.Cleanup(func() {
		_ = r.Process.Kill() // it may have ended
		r.awaitEnd(t)
	})
	return r
}

func (r *readerProcess) awaitEnd(t *testing.T) {
	t.Helper()
	select {
	case <-r.ended:
	case <-time.After(promptly):
		t.Fatalf("%q does not end", r.Args)
	}
}

func (r *readerProcess) wantOutput(t *testing.T, want string) {
	t.Helper()
	r.awaitEnd(t)
	got := string(readFile(t, r.output))
	if !r.ProcessState.Success() || got != want {
		t.Errorf("%q: %v, with output %.40q", r.Args, r.ProcessState, got)
	}
}

func (r *readerProcess) hasMapped(t *testing.T, m *mounted) bool {
	return bytes.Contains(readFile(t, fmt.Sprintf("/proc/%d/maps", r.Process.Pid)), []byte(m.point))
}

// awaitWaiting returns once n reads are waiting for storage in the daemon.
func (m *mounted) awaitWaiting(n int) {
	m.t.Helper()
	before := m.status().Total
	eventually(m.t, fmt.Sprint(n, " reads wait"), func() bool {
		now := m.status().Total
		waiting := (now.WaitSeconds - before.WaitSeconds) / (now.Seconds - before.Seconds)
		before = now
		return waiting > 0.98*float64(n)
	})
}

func (m *mounted) residentBytes() int64 {
	kibibytes := shell(m.t, `awk '/RssAnon/ { print $2 }' /proc/"$1"/status`, fmt.Sprint(m.stats().PID))
	return must(strconv.ParseInt(kibibytes, 10, 64)) << 10
}

func directRead(path string) []string {
	return []string{"dd", "status=none", "iflag=direct", "bs=64k", "if=" + path}
}

func mappedRead(t *testing.T, path string) []string {
	const script = `
import mmap, os, sys
sys.stdout.buffer.write(mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, prot=mmap.PROT_READ)[:])`
	return []string{needPython(t), "-S", "-c", script, path}
}

func TestAnOutageHoldsUpOnlyTheReadsThatNeedTheStore(t *testing.T) {
	t.Parallel()
	dir := outageDataset(t)
	for name, flags := range map[string][]string{"with a disk cache": nil, "with little memory": {"--cache-size=0", "--memory=2MiB"}} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, dir)
			m := mountFresh(t, append(flags, s.URL+"/")...)
			if flags == nil {
				readFile(t, m.path("shards/warm.tar")) // the daemon now has its members, and the kernel does not
			}
			s.Intercept(exceptOther(unavailable))
			var readers []*readerProcess
			for i := range coldFiles {
				command := []string{"cat", m.path(coldName(i))}
				if i%3 == 0 {
					command = directRead(m.path(coldName(i)))
				}
				readers = append(readers, startReader(t, command...))
			}
			m.awaitWaiting(coldFiles)

			began := time.Now()
			startReader(t, "ls", m.path("by-shard/warm")).wantOutput(t, "warm.x\nwarm.y\n")
			startReader(t, "cat", m.path("files/other.x")).wantOutput(t, "other.x")
			if flags == nil {
				startReader(t, "cat", m.path("files/warm.x")).wantOutput(t, "warm.x")
				equal(t, "a cached file, read as by Python", string(must(readWith(true, m.path("files/warm.y")))), "warm.y")
			}
			equal(t, "status says that readers wait", m.status().Waiting, true)
			t.Logf("answered in %v, with %d bytes resident", time.Since(began), m.residentBytes())
			refusal := run(t, shardfs, "unmount", m.point)
			wantRefusal(t, refusal, 1, "is busy")
			equal(t, "the connection is cut", strings.Contains(refusal.stderr, "cut"), false)

			killed, spared := readers[:coldFiles/2], readers[coldFiles/2:]
			began = time.Now()
			for _, r := range killed {
				check(t, r.Process.Kill())
			}
			for _, r := range killed {
				r.awaitEnd(t)
			}
			t.Logf("killed readers ended in %v", time.Since(began))
			s.Intercept(nil)
			for i, r := range spared {
				r.wantOutput(t, coldContent(len(killed)+i))
			}
			equal(t, "read errors", m.stats().ReadErrors, 0)
		})
	}
}

func TestEveryKindOfWaitingReaderCanBeKilled(t *testing.T) {
	t.Parallel()
	dir := outageDataset(t)
	for name, outage := range map[string]store.Hook{"503": unavailable, "silent": store.Stall} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, dir)
			m := mountFresh(t, s.URL+"/")
			s.Intercept(outage)
			var readers []*readerProcess
			signals := []syscall.Signal{unix.SIGKILL, unix.SIGTERM, unix.SIGALRM}
			for i := range signals {
				readers = append(readers,
					startReader(t, "cat", m.path(coldName(i))),
					startReader(t, directRead(m.path(coldName(10+i)))...),
					startReader(t, mappedRead(t, m.path(coldName(20+i)))...),
					startReader(t, "stat", m.path(emptyName(i))))
			}
			m.awaitWaiting(len(readers))
			for i, r := range readers {
				// The kernel would tell the daemon only of the first signal.
				check(t, r.Process.Signal(unix.SIGCONT))
				check(t, r.Process.Signal(signals[i*len(signals)/len(readers)]))
			}
			for _, r := range readers {
				r.awaitEnd(t)
			}
			m.unmount()
		})
	}
}

func TestAWaitingReadSurvivesHandledSignalsAndTheDeathOfAnotherReader(t *testing.T) {
	t.Parallel()
	s := serve(t, outageDataset(t))
	m := mountFresh(t, s.URL+"/")
	s.Intercept(unavailable)
	const handlesSignals = `
import os, signal, sys
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
data = os.read(os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT), 1 << 16)
signal.setitimer(signal.ITIMER_REAL, 0)
sys.stdout.buffer.write(data)`
	signalled := startReader(t, needPython(t), "-S", "-c", handlesSignals, m.path(coldName(0)))
	first := []*readerProcess{startReader(t, "cat", m.path(coldName(1))), startReader(t, "cat", m.path(coldName(2)))}
	m.awaitWaiting(3)

	// These two wait for the pages that the first have asked for.
	plain := startReader(t, "cat", m.path(coldName(1)))
	mapped := startReader(t, mappedRead(t, m.path(coldName(2)))...)
	eventually(t, "the file is mapped", func() bool { return mapped.hasMapped(t, m) })
	for _, r := range first {
		check(t, r.Process.Kill())
		r.awaitEnd(t)
	}
	retries := m.stats().SourceRetries
	eventually(t, "the outage has gone on", func() bool { return m.stats().SourceRetries > retries+6 })
	s.Intercept(nil)
	signalled.wantOutput(t, coldContent(0))
	plain.wantOutput(t, coldContent(1))
	mapped.wantOutput(t, coldContent(2))
}

func TestEveryReaderWaitsOneTimeout(t *testing.T) {
	t.Parallel()
	const timeout = 4 * time.Second
	s := serve(t, outageDataset(t))
	m := mountFresh(t, "--io-timeout", timeout.String(), s.URL+"/")
	s.Intercept(unavailable)
	wantOneTimeout := func(what string, began time.Time) {
		waited := time.Since(began)
		if waited < timeout || waited >= 2*timeout {
			t.Errorf("%s waited %v", what, waited)
		}
	}
	var readers sync.WaitGroup
	start := time.Now()
	for i := range 300 {
		readers.Go(func() {
			name := coldName(min(i, 250)) // the last of them share a file
			began := time.Now()
			if i >= 250 {
				began = start
			}
			wantEIO(t, m.path(name))
			wantOneTimeout(name, began)
		})
	}
	began := time.Now()
	mapper := startReader(t, mappedRead(t, m.path(coldName(coldFiles-2)))...)
	eventually(t, "the file is mapped", func() bool { return mapper.hasMapped(t, m) })
	mapped := time.Now()
	mapper.awaitEnd(t)
	equal(t, "the signal", mapper.ProcessState.Sys().(syscall.WaitStatus).Signal(), unix.SIGBUS)
	if time.Since(began) < timeout || time.Since(mapped) >= 2*timeout {
		t.Errorf("a mapped read waited %v", time.Since(mapped))
	}
	readers.Wait()
}

func TestReadsThatWaitOutAnOutageOutliveACrash(t *testing.T) {
	t.Parallel()
	s := serve(t, outageDataset(t))
	m := mountFresh(t, s.URL+"/")
	needResend(t, m)
	s.Intercept(unavailable)
	var readers []*readerProcess
	for i := range 100 {
		readers = append(readers, startReader(t, "cat", m.path(coldName(i))))
	}
	m.awaitWaiting(len(readers))
	m.crash()
	m.awaitWaiting(len(readers))
	s.Intercept(nil)
	for i, r := range readers {
		r.wantOutput(t, coldContent(i))
	}
}

func TestADecoderThatWaitsForTheStoreHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	compressed := func(members ...member) []byte {
		var out bytes.Buffer
		w := must(zstd.NewWriter(&out, zstd.WithWindowSize(16<<20))) // all the memory that decoders get
		must(w.Write(pack(tar.FormatPAX, members...)))
		check(t, w.Close())
		return out.Bytes()
	}
	first := member{name: "first.x", data: string(noise(seeded(0), 9<<20))}
	remote := directoryOf(t, map[string][]byte{"remote.tar.zst": compressed(first, member{name: "remote.x", data: "remote"})})
	local := directoryOf(t, map[string][]byte{"local.tar.zst": compressed(member{name: "local.x", data: "local"})})
	succeed(t, shardfs, "index", remote)
	s := serve(t, remote)
	m := exactly(t, s, local)

	// The outage begins in the middle of a frame.
	var begun atomic.Bool
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if begun.Swap(true) {
			unavailable(w, r, serve)
		} else {
			store.CutBody(w, r, serve)
		}
	})
	waiting := startReader(t, "cat", m.path("files/remote.x"))
	eventually(t, "the decoder waits", func() bool { return m.stats().SourceRetries > 1 })
	startReader(t, "cat", m.path("files/local.x")).wantOutput(t, "local")
	s.Intercept(nil)
	waiting.wantOutput(t, "remote")
}
