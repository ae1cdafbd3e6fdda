package test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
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

func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("run make soak")
	}
	needRoot(t)
	faulty := store.Start(generateIndexed(t, soakSpec), store.Speed{Latency: 5 * time.Millisecond})
	t.Cleanup(faulty.Close)
	address := freeAddress(t)
	m := mountFresh(t, "--memory", "64M", "--cache-size", "200M", "--shuffle-window", "4M", "--metrics-addr", address, faulty.URL+"/")
	faulty.Intercept(store.Sometimes(1, 0.02, store.Faults...))

	ctx, cancel := context.WithTimeout(t.Context(), *soak)
	defer cancel()
	var running sync.WaitGroup
	var files, started atomic.Int64
	for r := range 32 {
		running.Go(func() {
			for rng := seeded(r); ctx.Err() == nil; {
				life, end := context.WithTimeout(ctx, time.Duration(1+rng.IntN(40))*time.Second)
				var stderr bytes.Buffer
				reader := exec.CommandContext(life, os.Args[0])
				reader.Env, reader.Stdout, reader.Stderr = []string{fmt.Sprint(readerVariable, "=", started.Add(1), " ", m.point)}, countingWriter{&files}, &stderr
				for err := reader.Start(); err == nil && life.Err() == nil; time.Sleep(time.Duration(rng.IntN(200)) * time.Millisecond) {
					for _, signal := range pick(rng, []os.Signal{unix.SIGUSR1}, []os.Signal{unix.SIGSTOP, unix.SIGCONT}) {
						_ = reader.Process.Signal(signal) // it may be dead
					}
				}
				_ = reader.Wait() // it was killed
				if end(); stderr.Len() > 0 {
					t.Error(stderr.String())
				}
			}
		})
	}

	gauges := map[string][]float64{"process_resident_memory_bytes": nil, "process_open_fds": nil, "go_goroutines": nil}
	for round := 0; ctx.Err() == nil; round++ {
		if time.Sleep(time.Second); round%5 == 0 {
			check(t, os.WriteFile("/proc/sys/vm/drop_caches", []byte("3"), 0))
		}
		text := []byte(scrape(t, address))
		for name := range gauges {
			gauges[name] = append(gauges[name], must(strconv.ParseFloat(string(regexp.MustCompile(`\n` + name + ` (.*)`).FindSubmatch(text)[1]), 64)))
		}
	}
	running.Wait()

	s := m.status()
	t.Logf("%d files were right, for %d readers; %d requests, %d retries", files.Load(), started.Load(), s.Total.SourceRequests, s.Total.Retries)
	equal(t, "errors and restarts", fmt.Sprint(s.Total.Errors, s.Restarts), "0 0")
	equal(t, "files were read, and faults met", files.Load() > 0 && s.Total.Retries > 0, true)
	for name, values := range gauges {
		quarter := func(n int) float64 {
			part := slices.Sorted(slices.Values(values[n*len(values)/4 : (n+1)*len(values)/4]))
			return part[len(part)/2]
		}
		t.Logf("%s: medians of the quarters %.0f %.0f %.0f %.0f, most %.0f", name, quarter(0), quarter(1), quarter(2), quarter(3), slices.Max(values))
		if quarter(3) > 1.15*quarter(1)+20 {
			t.Errorf("%s grows", name)
		}
	}
}
