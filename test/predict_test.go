package test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// predictSpec is six times predictMemory.
var predictSpec = synthetic.Spec{Files: 6000, Size: 8000, Shards: 6, Classes: 20, Labelled: true}

const predictMemory = "8MiB"

// A stockDataset is one dataset as shards and as loose files.
type stockDataset struct{ shards, loose string }

func newStockDataset(t *testing.T) stockDataset {
	d := stockDataset{generateIndexed(t, predictSpec), t.TempDir()}
	shell(t, `cat "$1"/*.tar | tar -xi -C "$2"`, d.shards, d.loose)
	return d
}

// A farMount is a mount of a store that is slow enough for readers to wait.
type farMount struct {
	*mounted
	mostInFlight atomic.Int64
}

func (d stockDataset) mount(t *testing.T, flags ...string) *farMount {
	m := &farMount{}
	s := serve(t, d.shards)
	var inFlight atomic.Int64
	s.Intercept(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if n := inFlight.Add(1); n > m.mostInFlight.Load() {
			m.mostInFlight.Store(n)
		}
		time.Sleep(store.Slow.Latency / 4)
		inFlight.Add(-1)
		serve(w, r)
	})
	m.mounted = mountFresh(t, append(flags, "--cache-size", "0", "--memory", predictMemory, s.URL+"/")...)
	return m
}

// evict takes the files out of the kernel's cache, as a dataset larger than memory would.
func (m *mounted) evict() {
	for i := range predictSpec.Files {
		name := predictSpec.Name(i)
		m.evictFile(name)
		m.evictFile(strings.TrimSuffix(name, "bin") + "cls")
	}
}

func (m *mounted) evictFile(name string) {
	fd, err := unix.Open(m.path("files", name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	check(m.t, err)
	check(m.t, unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED))
	unix.Close(fd)
}

// A stockLoader is a running stock_loader.py.
type stockLoader struct {
	t      *testing.T
	input  io.Writer
	output *bufio.Scanner
	stderr bytes.Buffer
}

// startLoader takes the script's arguments after the root, with spaces between.
func startLoader(t *testing.T, root, args string) *stockLoader {
	t.Helper()
	l := &stockLoader{t: t}
	script := []string{"-W", "ignore", tools.Script("stock_loader.py"), root, "--digest"}
	cmd := exec.Command(needPython(t, "torchvision", "accelerate"), append(script, strings.Fields(args)...)...)
	cmd.Stderr = &l.stderr
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		input.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("the loader failed: %v\n%s", err, &l.stderr)
		}
	})
	l.input, l.output = input, bufio.NewScanner(output)
	l.output.Scan() // it is ready
	return l
}

// epoch returns the digest of the samples that one epoch yields.
func (l *stockLoader) epoch() string {
	_, _ = fmt.Fprintln(l.input) // a loader that has failed gives no digest
	if !l.output.Scan() {
		l.t.Error("the loader ended early")
	}
	return l.output.Text()
}

// wantPredicted checks what status says, and that the samples were fetched ahead and only once.
func (m *farMount) wantPredicted(before stats, samples int, words ...string) {
	m.t.Helper()
	mentions(m.t, m.status().Prediction, words...)
	after := m.stats()
	const stored = 8000 + 2048 // a sample with its label and headers
	atMost(m.t, "bytes fetched", after.SourceBytes-before.SourceBytes, int64(samples)*stored*5/4)
	if most := m.mostInFlight.Swap(0); most < 8 {
		m.t.Errorf("only %d requests were in flight at once", most)
	}
}

func TestAStockLoaderIsRecognisedAndYieldsWhatItDoesOnLooseFiles(t *testing.T) {
	d := newStockDataset(t)
	all := predictSpec.Files
	for _, c := range []struct {
		args    string
		samples int
		words   []string // for each epoch
	}{
		{"unshuffled", all, []string{"following a loader in list order, over the .bin files in"}},
		{"generator --seed 5 --persistent", all, []string{"PyTorch's shuffle, seed 5", "PyTorch's shuffle, seed 5"}},
		{"shuffle --seed 42 --weights 300000", all, []string{"torch.manual_seed(42)", "torch.manual_seed(42)"}},
		{"distributed --seed 7 --world 4 --rank 3 --first-epoch 90", all / 4,
			[]string{"DistributedSampler, seed 97, rank 3 of 4", "DistributedSampler, seed 98, rank 3 of 4"}},
		{"accelerate --seed 0 --seedable --world 2 --rank 1 --batch-size 32 --workers 2", all * 3 / 4, []string{"this machine's batches of 32"}},
		{"python --seed 3 --list sorted --labels", all, []string{"random.shuffle, seed 3", "random.shuffle, seed 3"}},
		{"numpy --seed 42 --list pathlib --workers 0", all, []string{"NumPy's shuffle, seed 42"}},
	} {
		t.Run(c.args, func(t *testing.T) {
			t.Parallel()
			m := d.mount(t)
			onMount, onFiles := startLoader(t, m.path("files"), c.args), startLoader(t, d.loose, c.args)
			for _, words := range c.words {
				m.evict()
				before := m.stats()
				equal(t, "the epoch's digest", onMount.epoch(), onFiles.epoch())
				m.wantPredicted(before, c.samples, words)
			}
			if strings.Contains(m.log(), "cannot work out") {
				t.Error(m.log())
			}
		})
	}
}

func TestRanksAndAValidationPassShareAMount(t *testing.T) {
	t.Parallel()
	m := newStockDataset(t).mount(t)
	loaders := []*stockLoader{
		startLoader(t, m.path("files"), "distributed --seed 7 --world 8 --rank 2 --workers 2 --batch-size 16"),
		startLoader(t, m.path("files"), "distributed --seed 7 --world 8 --rank 3 --workers 2 --batch-size 16"),
		startLoader(t, m.path("files", "019"), "unshuffled --list listing --workers 1"),
	}
	var running sync.WaitGroup
	for _, l := range loaders {
		running.Go(func() { l.epoch() })
	}
	running.Wait()
	mentions(t, m.status().Prediction, "DistributedSampler, seed 7, ranks 2 to 3 of 8", "in list order")
	eventually(t, "the log tells of it", func() bool { return strings.Contains(m.log(), "following DistributedSampler") })
}

func TestLightningsDefaultsAreRecognised(t *testing.T) {
	t.Parallel()
	python := needPython(t, "torchvision", "pytorch_lightning")
	d := newStockDataset(t)
	m := d.mount(t)
	train := func(root string) string {
		return succeed(t, python, "-W", "ignore", tools.Script("lightning_job.py"), root, t.TempDir()).stdout
	}
	want, before := train(d.loose), m.stats()
	equal(t, "the ranks' digests", train(m.path("files")), want)
	m.wantPredicted(before, predictSpec.Files)
	mentions(t, m.log(), "following DistributedSampler, seed 11")
}

func TestAManifestIsFollowedAlsoAfterACrash(t *testing.T) {
	t.Parallel()
	d := newStockDataset(t)
	manifest := []byte("label,file\r\n")
	for _, i := range seeded(1).Perm(predictSpec.Files)[:4000] {
		manifest = fmt.Appendf(manifest, "%d,%s\r\n", i%7, predictSpec.Name(i))
	}
	list := writeFile(t, filepath.Join(t.TempDir(), "train.csv"), manifest)
	m := d.mount(t, "--file-list", list)
	equal(t, "warnings", m.warnings, "")
	needResend(t, m.mounted)

	args := "generator --seed 9 --list " + list
	onMount, want := startLoader(t, m.path("files"), args), startLoader(t, d.loose, args).epoch()
	digest := make(chan string)
	go func() { digest <- onMount.epoch() }()
	eventually(t, "the order is followed", func() bool { return m.stats().Pattern == "predicted" })
	m.crash()
	m.mostInFlight.Store(0)
	equal(t, "the epoch's digest", <-digest, want)
	m.wantPredicted(stats{}, 4000, "PyTorch's shuffle, seed 9, over the files in "+list+" (4000)")
}

func TestAFileListThatCannotBeUsedIsRefused(t *testing.T) {
	t.Parallel()
	dir := generate(t, smallSpec)
	for content, want := range map[string]string{
		"":                   "it has no paths",
		"nowhere/1.jpg\n":    `"nowhere/1.jpg") name no files of the mount`,
		`["000/1.bin", "0`:   "not valid JSON",
		"\x00\x00\x01binary": "not a text file",
	} {
		list := writeFile(t, filepath.Join(t.TempDir(), "list"), []byte(content))
		r := run(t, shardfs, "mount", "--file-list", list, dir, mountPoint(t))
		equal(t, "exit status", r.code, 1)
		mentions(t, r.stderr, "file list "+list, want)
	}
}

func TestAnOrderThatCannotBeWorkedOutCostsNoFetchesAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	d := newStockDataset(t)
	const args = "weighted --seed 1 --samples 3000"
	off, on := d.mount(t, "--predict", "off"), d.mount(t)
	want := startLoader(t, off.path("files"), args).epoch()
	equal(t, "status with --predict off", off.status().Prediction, "")

	onMount := startLoader(t, on.path("files"), args)
	digest := make(chan string)
	go func() { digest <- onMount.epoch() }()
	server := on.stats().PID
	eventually(t, "a search runs", func() bool { return hasChild(server) })
	mentions(t, on.log(), "searching")
	equal(t, "the epoch's digest", <-digest, want)
	eventually(t, "the search has stopped", func() bool { return !hasChild(server) })
	atMost(t, "bytes fetched", on.stats().SourceBytes, off.stats().SourceBytes*11/10)
}

func hasChild(pid int) bool {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		if children, _ := os.ReadFile(list); len(children) > 0 {
			return true
		}
	}
	return false
}
