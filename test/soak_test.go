package test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
)

var soak = flag.Duration("soak", 0, "how long TestSoak runs")

var soakSpec = synthetic.Spec{Files: 12_000, Size: 50_000, Shards: 12, Classes: 20}

// readerVariable makes this program one of the soak's readers: its number, and the mount point.
const readerVariable = "SOAK_READER"

// soakReader reads until it is killed, and writes a byte for each file that was right.
func soakReader(job string) error {
	text, point, _ := strings.Cut(job, " ")
	number, _ := strconv.Atoi(text)
	spec, rng := soakSpec, seeded(number)
	for {
		order := inOrder(spec.Files)[rng.IntN(spec.Files):]
		switch number % 4 {
		case 0, 1:
			order = rng.Perm(spec.Files)
		case 2:
			plan, err := os.ReadFile(fmt.Sprintf("%s/epochs/%d/0/%d-of-8.txt", point, rng.IntN(1000), rng.IntN(8)))
			if order = nil; err != nil {
				return err
			}
			for line := range strings.Lines(string(plan)) {
				i, _ := strconv.Atoi(line[len(line)-17 : len(line)-5])
				order = append(order, i)
			}
		}
		for _, i := range order[:min(len(order), 1000)] {
			data, err := readWith(number%8 < 4, point+"/files/"+spec.Name(i))
			if err == nil && i%500 == 0 {
				_, err = os.ReadDir(fmt.Sprintf("%s/files/%03d", point, i%spec.Classes))
			}
			if err != nil || !bytes.Equal(data, spec.Content(i)) {
				return fmt.Errorf("%s is wrong: %w", spec.Name(i), err)
			}
			os.Stdout.WriteString(".")
		}
	}
}

type countingWriter struct{ *atomic.Int64 }

func (w countingWriter) Write(p []byte) (int, error) {
	w.Add(int64(len(p)))
	return len(p), nil
}

// TestSoak has a mount of each kind of store at once.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("run make soak")
	}
	needRoot(t)
	root, loose := t.TempDir(), t.TempDir()
	shell(t, `mkdir "$1/top"; mv "$2" "$1/top/data"; cat "$1"/top/data/*.tar | tar -xi -C "$3"`, root, generateIndexed(t, soakSpec), loose)
	var mounts sync.WaitGroup
	for _, protocol := range append([]store.Cloud{{Name: "http"}}, store.Clouds...) {
		mounts.Go(func() {
			t.Run(protocol.Name, func(t *testing.T) {
				c := &cloud{Store: store.Start(root, store.Speed{Latency: 5 * time.Millisecond}), t: t}
				t.Cleanup(c.Close)
				c.url = c.URL + "/top/data/"
				c.hook = func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) { serve(w, r) }
				if protocol.Hook != nil {
					c.url, c.env, c.hook = protocol.URL("top/data"), protocol.Env(c.Store), protocol.Hook(c.Store)
				}
				c.Intercept(c.hook)
				soakOneMount(t, c, loose)
			})
		})
	}
	for end := time.Now().Add(*soak); time.Now().Before(end); time.Sleep(5 * time.Second) {
		if err := os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0); err != nil {
			t.Error(err)
		}
	}
	mounts.Wait()
}

func soakOneMount(t *testing.T, c *cloud, loose string) {
	address := freeAddress(t)
	m := c.mount("--memory", "64M", "--cache-size", "200M", "--shuffle-window", "4M", "--metrics-addr", address, c.url)
	atRest := map[string]float64{}
	for _, name := range []string{"process_open_fds", "go_goroutines"} {
		atRest[name] = gauge(t, address, name)
	}
	c.before(store.Sometimes(1, 0.02, store.Faults...))
	const order = "distributed --seed 7 --world 8 --rank 3 --workers 2"
	onMount, onFiles := startLoader(t, m.path("files"), order), startLoader(t, loose, order)

	ctx, cancel := context.WithTimeout(t.Context(), *soak)
	defer cancel()
	var running sync.WaitGroup
	var files, started, epochs atomic.Int64
	for r := range 6 {
		running.Go(func() {
			for rng := seeded(r); ctx.Err() == nil; {
				harassReader(ctx, t, fmt.Sprint(started.Add(1), " ", m.point), rng, &files)
			}
		})
	}
	running.Go(func() {
		for ctx.Err() == nil && !t.Failed() {
			equal(t, "the digest of an epoch", onMount.epoch(), onFiles.epoch())
			epochs.Add(1)
		}
	})

	wasPredicted := false
	var resident []float64
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		resident = append(resident, gauge(t, address, "process_resident_memory_bytes"))
		wasPredicted = wasPredicted || strings.Contains(m.status().Prediction, "DistributedSampler")
	}
	running.Wait()

	s := m.status()
	t.Logf("%d files were right, for %d readers, and %d epochs; %d requests, %d retries",
		files.Load(), started.Load(), epochs.Load(), s.Total.SourceRequests, s.Total.Retries)
	equal(t, "errors and restarts", fmt.Sprint(s.Total.Errors, s.Restarts), "0 0")
	equal(t, "files were read, and faults met", files.Load() > 0 && s.Total.Retries > 0, true)
	equal(t, "the loader's order was predicted", wasPredicted, true)
	wantNoGrowth(t, "resident memory", resident)
	for name, before := range atRest {
		wantBackAtRest(t, address, name, before)
	}
}

func gauge(t *testing.T, address, name string) float64 {
	found := regexp.MustCompile(`\n` + name + ` (.*)`).FindStringSubmatch(scrape(t, address))
	return must(strconv.ParseFloat(found[1], 64))
}

// wantBackAtRest is for gauges that follow the number of requests in flight, and so show a leak only
// once the readers have gone and the idle connections have been closed.
func wantBackAtRest(t *testing.T, address, name string, before float64) {
	const slack = 20 // for the files of the disk cache, and the workers that readers have started
	now := gauge(t, address, name)
	for end := time.Now().Add(patience); now > before+slack && time.Now().Before(end); time.Sleep(time.Second) {
		now = gauge(t, address, name)
	}
	t.Logf("%s: %.0f before, %.0f after", name, before, now)
	if now > before+slack {
		t.Errorf("%s has grown", name)
	}
}

// harassReader runs one soakReader, stops and signals it, and after a while kills it.
func harassReader(ctx context.Context, t *testing.T, job string, rng *rand.Rand, files *atomic.Int64) {
	life, end := context.WithTimeout(ctx, time.Duration(1+rng.IntN(40))*time.Second)
	defer end()
	var stderr bytes.Buffer
	reader := exec.CommandContext(life, os.Args[0])
	reader.Env = []string{readerVariable + "=" + job}
	reader.Stdout = countingWriter{files}
	reader.Stderr = &stderr
	for err := reader.Start(); err == nil && life.Err() == nil; time.Sleep(time.Duration(rng.IntN(200)) * time.Millisecond) {
		for _, signal := range pick(rng, []os.Signal{unix.SIGUSR1}, []os.Signal{unix.SIGSTOP, unix.SIGCONT}) {
			_ = reader.Process.Signal(signal) // it may be dead
		}
	}
	_ = reader.Wait() // it was killed
	if stderr.Len() > 0 {
		t.Error(stderr.String())
	}
}

func wantNoGrowth(t *testing.T, name string, values []float64) {
	quarter := func(n int) float64 {
		part := slices.Sorted(slices.Values(values[n*len(values)/4 : (n+1)*len(values)/4]))
		return part[len(part)/2]
	}
	t.Logf("%s: medians of the quarters %.0f %.0f %.0f %.0f, most %.0f", name, quarter(0), quarter(1), quarter(2), quarter(3), slices.Max(values))
	if quarter(3) > 1.15*quarter(1) {
		t.Errorf("%s grows", name)
	}
}
