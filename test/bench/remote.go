package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"shardfs/test/internal/store"
	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// storeSpec has shards of 100 MB, which four streaming workers share evenly.
var storeSpec = synthetic.Spec{Files: 24 * 904, Size: 110_000, Shards: 24, Classes: 100}

var pairSpec = synthetic.Spec{Files: 100_000, Size: 8_000, Shards: 8, Classes: 100, Labelled: true}

const (
	defaultMemory = 1024 // MiB

	// peerLimit is how many seconds of an epoch the slowest peers get.
	peerLimit = "15"
)

// A remote is a dataset on the slow store, and what a row has measured of it.
type remote struct {
	dataset
	store      *store.Store
	shardBytes float64
	indexBytes float64

	rates, fetched figures
	memory         int     // MiB of --memory
	resident       float64 // the most MiB of any daemon
}

// fromStore runs a row with a slow store that serves all datasets.
func fromStore(spec synthetic.Spec, memory int, row func(*remote) error) func(*bench) error {
	return func(b *bench) error {
		r := &remote{dataset: b.dataset(spec), store: store.Start(b.dir, store.Slow), memory: memory}
		defer r.store.Close()
		defer os.RemoveAll(r.cacheDir())
		dir, err := r.indexed()
		if err != nil {
			return err
		}
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, path := range files {
			info, err := os.Stat(path)
			if err != nil {
				return err
			}
			if filepath.Ext(path) == ".tar" {
				r.shardBytes += float64(info.Size())
			} else {
				r.indexBytes += float64(info.Size())
			}
		}
		if err := errors.Join(os.RemoveAll(r.cacheDir()), row(r)); err != nil {
			return err
		}
		b.atMost("MiB resident, worst run", r.resident, float64(memory+100+int(r.indexBytes)>>20))
		return nil
	}
}

func (d dataset) indexed() (string, error) {
	return d.form("indexed", func(path string) error {
		shards, err := d.shards()
		if err == nil {
			_, err = d.shell(`cp -rl "$1" "$2"; "$3" index --cache-dir "$4" "$2"`, shards, path, d.shardfs, d.cacheDir())
		}
		return err
	})
}

// served turns a form into its URL. The store has it in memory, as its speed assumes.
func (r *remote) served(form func() (string, error)) func() (string, error) {
	return func() (string, error) {
		path, err := r.warmed(contender{source: form})[0].source()
		return r.store.URL + strings.TrimPrefix(path, r.bench.dir), err
	}
}

// mounted is shardfs on the store. If cold, each run starts with an empty cache directory.
func (r *remote) mounted(cold bool, flags ...string) contender {
	c := r.shardfsWith("shardfs", append(flags, "--memory", fmt.Sprint(r.memory, "MiB"))...)
	c.source = func() (string, error) {
		if cold {
			if err := os.RemoveAll(r.cacheDir()); err != nil {
				return "", err
			}
		}
		url, err := r.served(r.indexed)()
		r.store.Sent()
		return url + "/", err
	}
	return c
}

func (r *remote) streaming() contender {
	return contender{name: "streaming", source: r.served(r.indexed)}
}

// The peers that fetch file by file take largeSpec, which has the same files.
func (r *remote) oneGETPerFile() contender {
	return contender{name: "one GET per file", source: r.served(r.bench.dataset(largeSpec).loose)}
}

// ratarmount is given an index that was built from the local archive.
func (r *remote) ratarmount() contender {
	large := r.bench.dataset(largeSpec)
	c := large.ratarmount("--index-file", filepath.Join(large.dir, "one.tar.index.sqlite"))
	c.source = func() (string, error) {
		if err := r.with(large.ratarmount(), func(string) error { return nil }); err != nil {
			return "", err
		}
		return r.served(large.oneTar)()
	}
	return c
}

// epoch has one contender read one epoch, after a call of before.
func (r *remote) epoch(name, root, order string, before func() error, flags ...string) error {
	d := r.dataset
	if name == "ratarmount" || name == "one GET per file" {
		d = r.bench.dataset(largeSpec)
		flags = append(flags, "--limit", peerLimit)
	}
	args, err := d.reader(root, order, append(flags, "--paced")...)
	if err != nil {
		return err
	}
	if name == "streaming" {
		args = []string{"-W", "ignore", tools.Script("stream_shards.py"), fmt.Sprint(d.spec.Files)}
		for n := range d.spec.Shards {
			args = append(args, root+"/"+synthetic.ShardName(n))
		}
	}
	err = r.epochs(args, 1, func(int) error { return before() }, func(_ int, seconds float64) {
		r.rates.addRate(name, d.spec.Files, seconds)
	})
	if err != nil || name != "shardfs" {
		return err
	}
	return r.noteFetched(root)
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (r *remote) noteResident(root string) error {
	pid, err := counter(root, "pid")
	if err != nil {
		return err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", int(pid)))
	if err != nil {
		return err
	}
	kilobytes, err := strconv.ParseFloat(string(peakResident.FindSubmatch(status)[1]), 64)
	r.resident = max(r.resident, kilobytes/1024)
	return err
}

func nothing() error { return nil }

// race compares shardfs, which comes first, with the contender after it.
func (r *remote) race(order string, before func() error, rate, bytes float64, contenders ...contender) error {
	seed := 0
	err := r.alternate(contenders, func(name, root string) error {
		seed++
		return r.epoch(name, root, order, before, "--seed", fmt.Sprint(seed))
	})
	if err != nil {
		return err
	}
	r.report(r.rates, "samples_per_second")
	r.atLeast("shardfs / "+contenders[1].name, r.rates.ratio("shardfs", contenders[1].name), rate)
	r.atMost("bytes fetched / the shards, worst run", r.fetched.most("bytes")/r.shardBytes, bytes)
	return nil
}

// firstEpoch leaves the disk cache as a shuffled epoch does.
func (r *remote) firstEpoch(c contender) error {
	err := r.with(c, func(root string) error { return r.epoch(c.name, root, "shuffled", nothing) })
	r.rates, r.fetched = figures{}, figures{}
	return err
}

func (r *remote) inOrder() error {
	return r.race("ordered", nothing, 0.9, 1.05, r.mounted(true, "--cache-size", "0"), r.streaming(), r.ratarmount())
}

// inOrderFromClouds is inOrder through each protocol's backend. They share the store, and so take turns at its hook.
func (r *remote) inOrderFromClouds() error {
	defer os.RemoveAll(filepath.Join(r.bench.dir, ".hub"))
	for _, cloud := range store.Clouds {
		for _, variable := range cloud.Env(r.store) {
			name, value, _ := strings.Cut(variable, "=")
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	plain := r.streaming()
	streaming := plain
	streaming.source = func() (string, error) {
		r.store.Intercept(nil)
		return plain.source()
	}
	contenders := []contender{streaming}
	for _, cloud := range store.Clouds {
		overHTTP := r.mounted(true, "--cache-size", "0")
		c := overHTTP
		c.name = cloud.Name
		c.source = func() (string, error) {
			r.store.Intercept(cloud.Hook(r.store))
			url, err := overHTTP.source()
			return cloud.URL(strings.TrimPrefix(url, r.store.URL+"/")), err
		}
		contenders = append(contenders, c)
	}
	err := r.alternate(contenders, func(name, root string) error {
		if err := r.epoch(name, root, "ordered", nothing); err != nil || name == streaming.name {
			return err
		}
		return r.noteFetched(root)
	})
	r.report(r.rates, "samples_per_second")
	for _, cloud := range store.Clouds {
		r.atLeast(cloud.Name+" / streaming", r.rates.ratio(cloud.Name, streaming.name), 0.9)
	}
	r.atMost("bytes fetched / the shards, worst run", r.fetched.most("bytes")/r.shardBytes, 1.05)
	return err
}

func (r *remote) pairsInOrder() error {
	return r.race("ordered", nothing, 0.9, 1.05, r.mounted(true, "--cache-size", "0"), r.streaming())
}

func (r *remote) shuffled() error {
	return r.race("shuffled", nothing, 0.9, 1.1, r.mounted(true), r.streaming(), r.ratarmount())
}

// filled is what a shuffle gets whose order is not worked out.
func (r *remote) filled() error {
	return r.race("shuffled", nothing, 0.8, 1.1, r.mounted(true, "--predict", "off"), r.streaming())
}

func (r *remote) remounted() error {
	local := r.shardfsWith("from local disk")
	local.source = r.indexed
	if err := r.firstEpoch(r.mounted(true)); err != nil {
		return err
	}
	return r.race("shuffled", r.dropCaches, 0.8, 0, r.mounted(false), local)
}

func (r *remote) quarterCached() error {
	flags := []string{"--predict", "off", "--cache-size", fmt.Sprint(int64(r.shardBytes / 4))}
	if err := r.firstEpoch(r.mounted(true, flags...)); err != nil {
		return err
	}
	return r.race("shuffled", nothing, 1.2, 0.85, r.mounted(false, flags...), r.oneGETPerFile(), r.ratarmount())
}

func roundTrips(seconds float64) float64 { return seconds / store.Slow.Latency.Seconds() }

func (r *remote) lookAround() error {
	var requests figures
	err := r.alternate([]contender{r.mounted(true), r.ratarmount()}, func(name, root string) error {
		file := filepath.Join(root, r.spec.Name(largeSpec.Files/2))
		if name != "shardfs" {
			r.store.Sent()
		}
		seconds, err := r.shell(`ls -l "$(dirname "$1")"; cat "$1" >/dev/null`, file)
		gets, bytes := r.store.Sent()
		r.rates.addTime(name, seconds)
		requests.add(name+", asked", float64(gets))
		r.fetched.add(name+", fetched", float64(bytes))
		if err != nil || name != "shardfs" {
			return err
		}
		return r.noteResident(root)
	})
	if err != nil {
		return err
	}
	r.report(r.rates, "seconds")
	r.report(requests, "requests")
	r.report(r.fetched, "bytes")
	r.atMost("requests, worst run", requests.most("shardfs, asked"), 1)
	r.atMost("MB fetched, worst run", r.fetched.most("shardfs, fetched")/1e6, 2)
	return nil
}

func (r *remote) mountTime() error {
	c := r.mounted(true)
	mount := c.mount
	c.mount = func(source, point string) error {
		start := time.Now()
		defer func() { r.rates.addTime("shardfs", time.Since(start).Seconds()) }()
		return mount(source, point)
	}
	err := r.alternate([]contender{c}, func(_, root string) error { return r.noteFetched(root) })
	if err != nil {
		return err
	}
	r.report(r.rates, "seconds")
	r.atMost("round trips' time", roundTrips(r.rates.median("shardfs")), 100)
	r.atMost("bytes of shard data, worst run", r.fetched.most("bytes"), 0)
	return nil
}
