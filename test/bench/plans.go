package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// planned has one rank of a world read its plan from the slow store.
func (r *remote) planned(world int) error {
	shardfs := r.mounted(true, "--cache-size", "0", "--shuffle-window", fmt.Sprint(r.memory/4, "MiB"))
	seed := 0
	err := r.alternate([]contender{shardfs, r.streaming()}, func(name, root string) error {
		if name != "shardfs" {
			return r.epoch(name, root, "ordered", nothing)
		}
		seed++
		point := filepath.Dir(root)
		plan := fmt.Sprintf("%s/epochs/%d/0/%d-of-%d.txt", point, seed, seed%world, world)
		err := r.epochs([]string{tools.Script("read_files.py"), point, plan, "ordered", "--paced"}, 1, func(int) error { return nil },
			func(_ int, seconds float64) { r.rates.addRate(name, r.spec.Files/world, seconds) })
		if err != nil {
			return err
		}
		_, sent := r.store.Sent()
		r.fetched.add("bytes", float64(sent))
		return r.noteResident(root)
	})
	if err != nil {
		return err
	}
	r.report(r.rates, "samples_per_second")
	if share := r.fetched.most("bytes") * float64(world) / r.shardBytes; world == 1 {
		r.atLeast("shardfs / streaming", r.rates.ratio("shardfs", "streaming"), 0.85)
		r.atMost("bytes fetched / the shards, worst run", share, 1.15)
	} else {
		r.atMost("bytes fetched / the rank's share, worst run", share, 1.2)
	}
	return nil
}

func (b *bench) planTime() error {
	d := b.dataset(synthetic.Spec{Files: 10_000_000, Shards: 100, Classes: 100})
	const shuffle = `import random, time
indices = list(range(1_250_000)); start = time.perf_counter(); random.shuffle(indices); print(time.perf_counter() - start)`
	var f figures
	for run := range b.runs {
		seconds, err := b.number(b.python, "-c", shuffle)
		f.addTime("random.shuffle", seconds)
		if err != nil {
			return err
		}
		for _, form := range []string{"txt", "tsv", "idx"} {
			flags := []string{"--label", "dir"}
			if form == "txt" {
				flags = nil
			}
			err := d.with(d.shardfsWith("shardfs", flags...), func(root string) error {
				if _, err := d.shell(`cat "$1"/index/*.index >/dev/null`, d.cacheDir()); err != nil {
					return err
				}
				start := time.Now()
				text, err := os.ReadFile(fmt.Sprintf("%s/../epochs/%d/0/3-of-8.%s", root, run, form))
				f.addTime("."+form, time.Since(start).Seconds())
				if err == nil && bytes.Count(text, []byte("\n")) != d.spec.Files/8 {
					return fmt.Errorf("the .%s plan has the wrong length", form)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	b.report(f, "seconds")
	for _, form := range []string{".txt", ".tsv", ".idx"} {
		b.atMost(form+" / random.shuffle", f.ratio(form, "random.shuffle"), 1)
	}
	return nil
}

// number runs a program that prints one.
func (b *bench) number(program string, args ...string) (float64, error) {
	out, err := b.output(program, args...)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(out, 64)
}

// accuracy takes the mean of three seeds, however many runs are asked for.
func (b *bench) accuracy() error {
	const source, seeds = "/usr/share/datasets/fashion-mnist", 3
	script := []string{"-B", "-W", "ignore", tools.Script("accuracy.py")}
	d := dataset{bench: b, dir: filepath.Join(b.dir, "fashion")}
	dir, err := d.form("sorted", func(path string) error {
		_, err := b.output(b.python, append(script, "write", source, path)...)
		return err
	})
	if err != nil {
		return err
	}
	at := func(name string) func() (string, error) {
		return func() (string, error) { return filepath.Join(dir, name), nil }
	}
	// A window counts each member as 1 KiB more than it is. This one has 3,000 samples.
	plan := d.shardfsWith("plan", "--shuffle-window", fmt.Sprint(3000*(784+1+2*1024)))
	plan.source = at("shards")
	plan.within = ""
	var means figures
	for _, c := range []contender{{name: "loose", source: at("loose")}, plan, {name: "streaming", source: at("shards")}} {
		mean := 0.0
		for seed := range seeds {
			err := b.with(c, func(root string) error {
				percent, err := b.number(b.python, append(script, c.name, source, root, fmt.Sprint(seed))...)
				mean += percent / 100 / seeds
				return err
			})
			if err != nil {
				return err
			}
		}
		means.add(c.name, mean)
	}
	b.report(means, "accuracy_share")
	b.atMost("points below the full shuffle of loose files", 100*(means.median("loose")-means.median("plan")), 1)
	return nil
}
