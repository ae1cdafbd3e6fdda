package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"shardfs/test/internal/synthetic"
)

// tenGigabytes has 100 shards of 100 MB.
var tenGigabytes = synthetic.Spec{Files: 100 * 904, Size: 110_000, Shards: 100, Classes: 100}

// jobs has some loaders read one epoch each, at once and in orders of their own. It calls
// meanwhile once all have begun, and returns the seconds that each took.
func (r *remote) jobs(root string, orders []string, meanwhile func() error, flags ...string) ([]float64, error) {
	seconds := make([]float64, len(orders))
	errs := make([]error, len(orders)+1)
	var ready, running sync.WaitGroup
	ready.Add(len(orders))
	for job, order := range orders {
		args, err := r.reader(root, order, slices.Concat(flags, []string{"--paced", "--seed", fmt.Sprint(100 * job)})...)
		running.Go(func() {
			arrive := sync.OnceFunc(ready.Done)
			defer arrive()
			errs[job] = err
			if err == nil {
				errs[job] = r.epochs(args, 1, func(int) error {
					arrive()
					ready.Wait()
					return nil
				}, func(_ int, took float64) { seconds[job] = took })
			}
		})
	}
	ready.Wait()
	errs[len(orders)] = meanwhile()
	running.Wait()
	return seconds, errors.Join(errs...)
}

// look times ls and cat of one file after another, from the end of the last shard, where a
// fill comes last. A try counts only if the file had to be fetched, or was on its way.
func (r *remote) look(root, when string, from int, pause time.Duration, times *figures) error {
	for try := range 7 {
		time.Sleep(pause)
		file := filepath.Join(root, r.spec.Name(r.spec.Files-1-from-50*try))
		listing, lsErr := r.shell(`ls -l "$(dirname "$1")" >/dev/null`, file)
		reading, catErr := r.shell(`cat "$1" >/dev/null`, file)
		if err := errors.Join(lsErr, catErr); err != nil {
			return err
		}
		times.addTime("ls, "+when, listing)
		if roundTrips(reading) >= 1 {
			times.addTime("cat, "+when, reading)
		}
	}
	return nil
}

func (r *remote) sharing() error {
	var times figures
	err := r.alternate([]contender{r.mounted(true), r.streaming()}, func(name, root string) error {
		if name != "shardfs" {
			return r.epoch(name, root, "ordered", nothing)
		}
		if err := r.look(root, "idle", 0, 0, &times); err != nil {
			return err
		}
		seconds, err := r.jobs(root, slices.Repeat([]string{"shuffled"}, 4), func() error { return r.look(root, "beside the jobs", 423, time.Second, &times) })
		if err != nil {
			return err
		}
		_, sent := r.store.Sent()
		r.fetched.add("bytes", float64(sent))
		r.rates.addRate("the slowest of 4 jobs", r.spec.Files, slices.Max(seconds))
		return r.noteResident(root)
	})
	if err != nil {
		return err
	}
	r.report(r.rates, "samples_per_second")
	r.report(times, "seconds")
	r.atLeast("the slowest of 4 jobs / streaming alone", r.rates.ratio("the slowest of 4 jobs", "streaming"), 0.6)
	r.atMost("bytes fetched / the shards, worst run", r.fetched.most("bytes")/r.shardBytes, 1.1)
	for _, command := range []string{"ls", "cat"} {
		r.atMost(command+" beside the jobs / idle", times.ratio(command+", beside the jobs", command+", idle"), 5)
	}
	return nil
}

// crowded has 16 jobs of 4 readers go through all the data once, which takes minutes.
func (r *remote) crowded() error {
	return r.with(r.mounted(true), func(root string) error {
		seconds, err := r.jobs(root, slices.Repeat([]string{"shuffled", "shuffled", "shuffled", "ordered"}, 4), nothing)
		if err != nil {
			return err
		}
		_, sent := r.store.Sent()
		r.rates.addRate("the slowest of 16 jobs", r.spec.Files, slices.Max(seconds))
		r.report(r.rates, "samples_per_second")
		r.fetched.add("fetched", float64(sent))
		r.report(r.fetched, "bytes")
		return r.noteResident(root)
	})
}
