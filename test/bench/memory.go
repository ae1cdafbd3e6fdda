package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"shardfs/test/internal/synthetic"
)

// These rows check that memory does not grow with the dataset.

func emptyFiles(files, shards int) synthetic.Spec {
	return synthetic.Spec{Files: files, Shards: shards, Classes: 100}
}

// newCgroup makes a cgroup without swap, and returns its directory. With version 1 of cgroups it lies below
// this process's own. Version 2 allows that only for one without processes, so there it lies at the top.
func newCgroup(bytes int) (dir string, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	parent := "/sys/fs/cgroup"
	limit := "memory.max"
	swap := "memory.swap.max"
	noSwap := 0
	if found := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(own); found != nil {
		parent = "/sys/fs/cgroup/memory" + string(found[1])
		limit = "memory.limit_in_bytes"
		swap = "memory.memsw.limit_in_bytes"
		noSwap = bytes
	}
	dir, err = os.MkdirTemp(parent, "shardfs-bench")
	if err != nil {
		return "", fmt.Errorf("a cgroup needs root: %w", err)
	}
	if err := os.WriteFile(filepath.Join(dir, limit), fmt.Append(nil, bytes), 0); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	_ = os.WriteFile(filepath.Join(dir, swap), fmt.Append(nil, noSwap), 0) // the kernel may have no swap
	return dir, nil
}

// timeInCgroup runs a first mount or shardfs index from a cold page cache, and returns its seconds.
func (d dataset) timeInCgroup(cgroup, command string) (seconds float64, err error) {
	shards, err := d.shards()
	if err := errors.Join(err, os.RemoveAll(d.cacheDir()), d.dropCaches()); err != nil {
		return 0, err
	}
	run := func(args ...string) error {
		args = append([]string{cgroup, d.shardfs, command, "--cache-dir", d.cacheDir(), "--label", "dir"}, args...)
		seconds, err = d.shell(`echo $$ >"$1/cgroup.procs"; shift; exec "$@"`, args...)
		return err
	}
	if command == "index" {
		err = run("--output", filepath.Join(d.dir, "portable.index"), shards)
		return seconds, err
	}
	c := d.shardfsWith(command)
	c.within = "classes"
	c.mount = func(source, point string) error { return run("--memory", "64M", source, point) }
	err = d.with(c, func(root string) error {
		last := d.spec.Name(d.spec.Files - 1)
		_, err := os.Stat(filepath.Join(root, filepath.Dir(last), strings.ReplaceAll(last, "/", "~")))
		return err
	})
	return seconds, err
}

func (b *bench) indexMemory() error {
	cgroup, err := newCgroup(384 << 20)
	if err != nil {
		return err
	}
	defer os.Remove(cgroup)
	var f figures
	name := func(command string, files, shards int) string {
		return fmt.Sprintf("%s, %d files in %d", command, files, shards)
	}
	const few, many = 1_000_000, 10_000_000
	for _, shards := range []int{1, 1000} {
		for _, command := range []string{"mount", "index"} {
			for range b.runs {
				for _, files := range []int{few, many} {
					seconds, err := b.dataset(emptyFiles(files, shards)).timeInCgroup(cgroup, command)
					if err != nil {
						return err
					}
					f.addTime(name(command, files, shards), seconds)
				}
			}
			b.atMost(name(command, many, shards)+" / a tenth of them", f.ratio(name(command, many, shards), name(command, few, shards)), 12)
		}
	}
	b.report(f, "seconds")
	return nil
}

func (b *bench) manyShards() error {
	d := b.dataset(emptyFiles(200_000, 100_000))
	var f figures
	for _, form := range []func() (string, error){d.shards, d.indexed} {
		c := d.shardfsWith("shardfs")
		c.source = form
		err := b.alternate([]contender{c}, func(_, root string) error {
			time.Sleep(2 * time.Second) // the daemon collects the garbage of its start once it is ready
			bytes, err := counter(root, "heap_bytes")
			f.add("heap for each shard", bytes/float64(d.spec.Shards))
			return err
		})
		if err != nil {
			return err
		}
	}
	b.report(f, "bytes")
	b.atMost("bytes of heap for each shard, worst run", f.most("heap for each shard"), 1024)
	return nil
}
