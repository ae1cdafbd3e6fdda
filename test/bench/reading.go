package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

var (
	smallSpec = synthetic.Spec{Files: 100_000, Size: 8_000, Shards: 10, Classes: 100}
	largeSpec = synthetic.Spec{Files: 20_000, Size: 110_000, Shards: 20, Classes: 100}
)

func (d dataset) reader(root, order string, flags ...string) ([]string, error) {
	if d.spec.Labelled {
		flags = append(flags, "--labels")
	}
	names, err := d.names()
	return append([]string{tools.Script("read_files.py"), root, names, order}, flags...), err
}

// warmed makes contenders read their source into the page cache before every
// run, since the kernel may have evicted it during another's.
func (d dataset) warmed(contenders ...contender) []contender {
	for i, c := range contenders {
		contenders[i].source = func() (string, error) {
			source, err := c.source()
			if err == nil {
				_, err = d.shell(`find "$1" -type f -exec cat {} + >/dev/null`, source)
			}
			return source, err
		}
	}
	return contenders
}

// warmEpochs measures two shuffled epochs of each contender from the page cache.
// It calls between before the second and after it.
func (d dataset) warmEpochs(f *figures, contenders []contender, between func(name, root string) error) error {
	return d.alternate(d.warmed(contenders...), func(name, root string) error {
		args, err := d.reader(root, "shuffled")
		if err != nil {
			return err
		}
		err = d.epochs(args, 2, func(epoch int) error {
			if epoch == 1 {
				return nil
			}
			return between(name, root)
		}, func(epoch int, seconds float64) {
			f.addRate(fmt.Sprintf("%s, epoch %d", name, epoch), d.spec.Files, seconds)
		})
		return errors.Join(err, between(name, root))
	})
}

func (b *bench) smallFiles() error {
	d := b.dataset(smallSpec)
	var f figures
	var served []float64 // before and after each epoch 2
	contenders := []contender{d.shardfsWith("shardfs"), d.kernelPath(), d.ratarmount(), d.squashfuse(), d.kernelSquashfs(), d.looseFiles()}
	err := d.warmEpochs(&f, contenders, func(name, root string) error {
		if name != "shardfs" {
			return nil
		}
		bytes, err := counter(root, "served_bytes")
		served = append(served, bytes)
		return err
	})
	if err != nil {
		return err
	}
	b.report(f, "files_per_second")
	b.atLeast("epoch 1 / ratarmount", f.ratio("shardfs, epoch 1", "ratarmount, epoch 1"), 3.5)
	b.atLeast("epoch 1 / squashfuse", f.ratio("shardfs, epoch 1", "squashfuse, epoch 1"), 2)
	b.atLeast("epoch 2 / ratarmount", f.ratio("shardfs, epoch 2", "ratarmount, epoch 2"), 5)
	b.aim("epoch 1 / ratarmount", f.ratio("shardfs, epoch 1", "ratarmount, epoch 1"), 5)
	b.atLeast("epoch 1 / loose files", f.ratio("shardfs, epoch 1", "loose files, epoch 1"), 0.3)
	b.atLeast("kernel, epoch 1 / loose files", f.ratio(kernelPath+", epoch 1", "loose files, epoch 1"), 0.55)
	b.atLeast("kernel, epoch 2 / loose files", f.ratio(kernelPath+", epoch 2", "loose files, epoch 2"), 0.95)
	most := 0.0
	for i := 0; i < len(served); i += 2 {
		most = max(most, served[i+1]-served[i])
	}
	b.atMost("bytes that the daemon served in epoch 2, worst run", most, 0)
	return nil
}

// withoutIoctl is smallFiles with Python 3.14, whose open() does not ask whether a file is a terminal.
func (b *bench) withoutIoctl() (err error) {
	b.python, err = tools.Find("python3.14", "python3.14")
	if err != nil {
		return err
	}
	d := b.dataset(smallSpec)
	var f figures
	if err := d.warmEpochs(&f, []contender{d.shardfsWith("shardfs"), d.looseFiles()}, func(_, _ string) error { return nil }); err != nil {
		return err
	}
	b.report(f, "files_per_second")
	b.aim("epoch 2 / loose files", f.ratio("shardfs, epoch 2", "loose files, epoch 2"), 0.9)
	return nil
}

// coldEpoch measures one epoch of a mounted tree from an empty page cache.
func (d dataset) coldEpoch(root, order string, record func(seconds float64)) error {
	args, err := d.reader(root, order)
	if err != nil {
		return err
	}
	return d.epochs(args, 1, func(int) error { return d.dropCaches() }, func(_ int, seconds float64) { record(seconds) })
}

func (d dataset) coldEpochs(f *figures, order, suffix string, contenders ...contender) error {
	return d.alternate(contenders, func(name, root string) error {
		return d.coldEpoch(root, order, func(seconds float64) { f.addRate(name+suffix, d.spec.Files, seconds) })
	})
}

func (b *bench) coldFiles(order string) error {
	d := b.dataset(largeSpec)
	var f figures
	if err := d.coldEpochs(&f, order, "", d.shardfsWith("shardfs"), d.kernelPath(), d.ratarmount(), d.kernelSquashfs(), d.looseFiles()); err != nil {
		return err
	}
	b.report(f, "files_per_second")
	b.atLeast("shardfs / ratarmount", f.ratio("shardfs", "ratarmount"), 2)
	if order == "shuffled" {
		b.versusLooseFiles(f, "", 0.7, 0.95)
	} else {
		b.atLeast("shardfs / loose files", f.ratio("shardfs", "loose files"), 0.8)
	}
	return nil
}

func (b *bench) coldSmallFiles() error {
	d := b.dataset(smallSpec)
	var f figures
	if err := d.coldEpochs(&f, "shuffled", "", d.shardfsWith("shardfs"), d.kernelPath(), d.kernelSquashfs(), d.looseFiles()); err != nil {
		return err
	}
	b.report(f, "files_per_second")
	b.versusLooseFiles(f, "", 1.5, 2.5)
	return nil
}

// versusLooseFiles takes the targets of FUSE and of the kernel's read path.
func (b *bench) versusLooseFiles(f figures, suffix string, fuse, kernel float64) {
	b.atLeast("shardfs / loose files"+suffix, f.ratio("shardfs"+suffix, "loose files"+suffix), fuse)
	b.atLeast("kernel / loose files"+suffix, f.ratio(kernelPath+suffix, "loose files"+suffix), kernel)
}

// readPaths has no target. It is the evidence for what --read-path auto chooses.
func (b *bench) readPaths() error {
	paths := func(d dataset) []contender {
		return []contender{d.shardfsWith("direct", "--read-path", "direct"), d.shardfsWith("blocks", "--read-path", "blocks")}
	}
	small, large := b.dataset(smallSpec), b.dataset(largeSpec)
	var f figures
	err := errors.Join(
		small.warmEpochs(&f, paths(small), func(_, _ string) error { return nil }),
		large.coldEpochs(&f, "ordered", ", 110 KB cold in order", paths(large)...),
		large.coldEpochs(&f, "shuffled", ", 110 KB cold shuffled", paths(large)...))
	b.report(f, "files_per_second")
	return err
}

func (b *bench) beyondRAM() error {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return err
	}
	spec := largeSpec
	spec.Shards = int(uint64(machine.Totalram) * uint64(machine.Unit) * 5 / 4 / uint64(1000*spec.Size)) //nolint:unconvert // narrower on some machines
	spec.Files = 1000 * spec.Shards
	d := b.dataset(spec)
	var f figures
	err := b.alternate([]contender{d.shardfsWith("shardfs"), {name: "cat", source: d.shards}}, func(name, root string) error {
		if name == "shardfs" {
			return d.coldEpoch(root, "ordered", func(seconds float64) { f.addRate(name, spec.Files, seconds) })
		}
		if err := b.dropCaches(); err != nil {
			return err
		}
		seconds, err := b.shell(`cat "$1"/*.tar >/dev/null`, root)
		f.addRate(name, spec.Files, seconds)
		return err
	})
	if err != nil {
		return err
	}
	b.report(f, "files_per_second")
	b.atLeast("shardfs / cat", f.ratio("shardfs", "cat"), 0.7)
	return nil
}

func (b *bench) imageFolder() error {
	d := dataset{bench: b, dir: filepath.Join(b.dir, "jpegs"), spec: synthetic.Spec{Files: 6000}, jpegs: true}
	var f figures
	err := b.alternate(d.warmed(d.shardfsWith("shardfs"), d.kernelPath(), d.kernelSquashfs(), d.looseFiles()), func(name, root string) error {
		return b.epochs([]string{"-W", "ignore", tools.Script("decode_images.py"), root}, 1, func(int) error { return nil },
			func(_ int, seconds float64) { f.addRate(name, d.spec.Files, seconds) })
	})
	if err != nil {
		return err
	}
	b.report(f, "images_per_second")
	b.versusLooseFiles(f, "", 0.93, 0.98)
	return nil
}
