package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"shardfs/test/internal/synthetic"
)

var millionSpec = synthetic.Spec{Files: 1_000_000, Size: 1000, Shards: 100, Classes: 100}

// timedMount mounts the dataset, calls use, and returns the seconds until the
// first file could be looked up.
func (d dataset) timedMount(use func(root string) error) (seconds float64, err error) {
	return d.timedMountOf(d.shardfsWith("shardfs"), use)
}

func (d dataset) timedMountOf(c contender, use func(root string) error) (seconds float64, err error) {
	start := time.Now()
	err = d.with(c, func(root string) error {
		_, err := os.Stat(filepath.Join(root, d.spec.Name(d.spec.Files-1)))
		seconds = time.Since(start).Seconds()
		if err != nil || use == nil {
			return err
		}
		return use(root)
	})
	return seconds, err
}

func (b *bench) mountTimes() error {
	d := b.dataset(millionSpec)
	var f figures
	for range b.runs {
		shards, err := d.warmed(d.shardfsWith("shardfs"))[0].source()
		if err != nil {
			return err
		}
		tar, tarErr := b.shell(`for shard in "$1"/*.tar; do tar tf "$shard"; done >/dev/null`, shards)
		clearErr := os.RemoveAll(d.cacheDir())
		first, firstErr := d.timedMount(nil)
		second, secondErr := d.timedMount(nil)
		if err := errors.Join(tarErr, clearErr, firstErr, secondErr); err != nil {
			return err
		}
		f.addTime("tar tf", tar)
		f.addTime("first mount", first)
		f.addTime("second mount", second)

		clearErr = os.RemoveAll(d.cacheDir())
		first, firstErr = d.timedMountOf(d.kernelPath(), nil)
		second, secondErr = d.timedMountOf(d.kernelPath(), nil)
		if err := errors.Join(clearErr, firstErr, secondErr); err != nil {
			return err
		}
		f.addTime("first mount, kernel", first)
		f.addTime("second mount, kernel", second)
	}
	b.report(f, "seconds")
	b.atMost("first mount / tar tf", f.ratio("first mount", "tar tf"), 1.5)
	b.atMost("second mount / tar tf", f.ratio("second mount", "tar tf"), 0.1)
	b.atMost("first mount, kernel / tar tf", f.ratio("first mount, kernel", "tar tf"), 2)
	b.atMost("second mount, kernel / tar tf", f.ratio("second mount, kernel", "tar tf"), 0.2)
	return nil
}

func (b *bench) scale() error {
	one := b.dataset(synthetic.Spec{Files: 1_000_000, Shards: 100, Classes: 100})
	ten := b.dataset(synthetic.Spec{Files: 10_000_000, Shards: 100, Classes: 100})
	for _, d := range []dataset{one, ten} {
		clearErr := os.RemoveAll(d.cacheDir())
		if _, err := d.timedMount(nil); err != nil || clearErr != nil {
			return errors.Join(clearErr, err)
		}
	}
	var f figures
	var heap float64
	for range b.runs {
		small, smallErr := one.timedMount(nil)
		large, largeErr := ten.timedMount(func(root string) error {
			// The heap is read after use, since the index is parsed as it is needed.
			for i := 0; i < ten.spec.Files; i += 997 {
				if _, err := os.Stat(filepath.Join(root, ten.spec.Name(i))); err != nil {
					return err
				}
			}
			bytes, err := counter(root, "heap_bytes")
			heap = max(heap, bytes)
			return err
		})
		if err := errors.Join(smallErr, largeErr); err != nil {
			return err
		}
		f.addTime("second mount of 1,000,000 files", small)
		f.addTime("second mount of 10,000,000 files", large)
	}
	b.report(f, "seconds")
	b.atMost("10,000,000 / 1,000,000", f.ratio("second mount of 10,000,000 files", "second mount of 1,000,000 files"), 3)
	b.atMost("MiB of heap, worst run", heap/(1<<20), 32)
	return ten.indexSizes()
}

func (d dataset) indexSizes() error {
	cached, _ := filepath.Glob(filepath.Join(d.cacheDir(), "index", "*.index"))
	if len(cached) != 1 {
		return errors.New("the cache does not hold exactly one index")
	}
	report := func(kind, path string) error {
		info, err := os.Stat(path)
		if err == nil {
			d.atMost("bytes a file in the "+kind+" index", float64(info.Size())/float64(d.spec.Files), 64)
		}
		return err
	}
	if err := report("cached", cached[0]); err != nil {
		return err
	}
	portable := filepath.Join(d.dir, "portable.index")
	if _, err := d.output(d.shardfs, "index", "--cache-dir", d.cacheDir(), "--output", portable, filepath.Join(d.dir, "shards")); err != nil {
		return err
	}
	return report("portable", portable)
}
