package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"time"

	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// smallStoreSpec is twelve times 128 MiB and a little more.
var smallStoreSpec = synthetic.Spec{Files: 204_000, Size: 8_000, Shards: 16, Classes: 100}

// A stockEpoch is what one epoch of an unmodified DataLoader came to.
type stockEpoch struct {
	seconds float64
	fetched float64 // bytes

	// These are 0 if the order was never recognised.
	recognisedAfter float64 // seconds
	rateAfter       float64 // samples a second
}

// stockEpoch has a DataLoader read an ImageFolder from a fresh mount.
func (r *remote) stockEpoch(root string, args ...string) (e stockEpoch, err error) {
	ctx, stop := context.WithCancel(r.ctx)
	var watching sync.WaitGroup
	var began, recognised time.Time
	var servedBefore float64
	before := func(int) error {
		began = time.Now()
		watching.Go(func() { recognised, servedBefore = awaitPredicted(ctx, root) })
		return nil
	}
	args = append([]string{"-W", "ignore", tools.Script("stock_loader.py"), root}, args...)
	err = r.epochs(args, 1, before, func(_ int, seconds float64) { e.seconds = seconds })
	stop()
	watching.Wait()
	served, servedErr := counter(root, "served_bytes")
	if !recognised.IsZero() {
		e.recognisedAfter = recognised.Sub(began).Seconds()
		e.rateAfter = (served - servedBefore) / float64(r.spec.Size) / (e.seconds - e.recognisedAfter)
	}
	_, sent := r.store.Sent()
	e.fetched = float64(sent)
	return e, errors.Join(err, servedErr, r.noteResident(root))
}

// awaitPredicted returns when a mount first follows a predicted order, and the bytes that it has served until then.
func awaitPredicted(ctx context.Context, root string) (time.Time, float64) {
	for tick := time.Tick(25 * time.Millisecond); ctx.Err() == nil; <-tick {
		stats, _ := os.ReadFile(filepath.Join(root, "..", "stats.json")) // a failure shows as no recognition
		if bytes.Contains(stats, []byte(`"predicted"`)) {
			served, _ := counter(root, "served_bytes")
			return time.Now(), served
		}
	}
	return time.Time{}, 0
}

const onceRecognised = "shardfs, once recognised"

// raceStock has a stock loader on shardfs alternate with a peer. Each run has another seed, except for shuffle=True.
func (r *remote) raceStock(order string, peer contender, peerEpoch func(root string) error) error {
	var delays figures
	seed := 0
	err := r.alternate([]contender{r.mounted(true, "--cache-size", "0"), peer}, func(name, root string) error {
		if name != "shardfs" {
			return peerEpoch(root)
		}
		args := []string{order}
		seed++
		if order != "shuffle" {
			args = append(args, "--seed", fmt.Sprint(seed))
		}
		e, err := r.stockEpoch(root, args...)
		r.rates.addRate(name, r.spec.Files, e.seconds)
		r.rates.add(onceRecognised, e.rateAfter)
		r.fetched.add("bytes", e.fetched)
		delays.add("until it was recognised", e.recognisedAfter)
		return err
	})
	if err != nil {
		return err
	}
	r.report(r.rates, "samples_per_second")
	r.report(delays, "seconds")
	r.atMost("bytes fetched / the files, worst run", r.fetched.most("bytes")/float64(r.spec.Files*r.spec.Size), 1.1)
	return nil
}

func (r *remote) predicted(order string) error {
	err := r.raceStock(order, r.streaming(), func(root string) error { return r.epoch("streaming", root, "ordered", nothing) })
	if err != nil {
		return err
	}
	if order != "shuffle" {
		r.atLeast("shardfs / streaming", r.rates.ratio("shardfs", "streaming"), 0.85)
	}
	r.atLeast("once recognised / streaming", r.rates.ratio(onceRecognised, "streaming"), 0.95)
	return nil
}

func (r *remote) predictedSmall() error {
	peer := contender{name: "one GET per file", source: r.served(r.loose)}
	err := r.raceStock("distributed", peer, func(root string) error {
		args, err := r.reader(root, "shuffled", "--paced", "--limit", peerLimit)
		if err != nil {
			return err
		}
		return r.epochs(args, 1, func(int) error { return nil }, func(_ int, seconds float64) {
			r.rates.addRate(peer.name, r.spec.Files, seconds)
		})
	})
	if err != nil {
		return err
	}
	r.atLeast("once recognised / one GET per file", r.rates.ratio(onceRecognised, peer.name), 20)
	return nil
}

// unpredictable reads for as long as a search for the seed runs beside it.
func (r *remote) unpredictable() error {
	const samples, off = 3000, "shardfs --predict off"
	without := r.mounted(true, "--cache-size", "0", "--predict", "off")
	without.name = off
	runs := 0
	err := r.alternate([]contender{r.mounted(true, "--cache-size", "0"), without}, func(name, root string) error {
		e, err := r.stockEpoch(root, "weighted", "--samples", fmt.Sprint(samples), "--seed", fmt.Sprint(runs/2))
		runs++
		r.rates.addRate(name, samples, e.seconds)
		r.fetched.add(name, e.fetched)
		return err
	})
	if err != nil {
		return err
	}
	r.report(r.rates, "samples_per_second")
	r.atLeast("rate with / without prediction", r.rates.ratio("shardfs", off), 0.95)
	r.atMost("bytes with / without prediction", r.fetched.ratio("shardfs", off), 1.1)
	return nil
}

var searchLine = regexp.MustCompile(`(?m)^BenchmarkFullSearch/(AVX-512|\w+)(-2)?\s+\d+\s+([\d.]+) ns/op`)

// seedSearch times the search's own code, through its Go benchmark, and scales that to all seeds.
func (b *bench) seedSearch() error {
	var f figures
	var fastest string
	for range b.runs {
		out, err := b.output("go", "test", "-C", tools.Checkout(), "./fs/internal/order/guess", "-run", "NONE", "-bench", "FullSearch", "-cpu", "1,2")
		if err != nil {
			return err
		}
		for i, m := range searchLine.FindAllStringSubmatch(out, -1) {
			if i == 0 {
				fastest = m[1]
			}
			cores := ", 1 core"
			if m[2] != "" {
				cores = ", 2 cores"
			}
			nanoseconds, _ := strconv.ParseFloat(m[3], 64) // the pattern takes only numbers
			f.addTime(m[1]+cores, nanoseconds*(1<<32)/1e9)
		}
	}
	b.report(f, "seconds")
	b.atLeast("portable / "+fastest+", 1 core", f.ratio("portable, 1 core", fastest+", 1 core"), 7)
	b.atLeast("portable on 1 core / "+fastest+" on 2", f.ratio("portable, 1 core", fastest+", 2 cores"), 14)
	return nil
}
