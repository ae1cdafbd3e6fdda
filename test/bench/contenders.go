package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"shardfs/test/internal/tools"
)

// A contender shows a dataset as a tree of files.
type contender struct {
	name string

	// source makes the dataset in the contender's form, and returns its path.
	source func() (string, error)

	// mount is nil if the source is the tree. The tree is at within below it.
	mount   func(source, point string) error
	unmount []string
	within  string
}

func (d dataset) looseFiles() contender { return contender{name: "loose files", source: d.loose} }

func (d dataset) cacheDir() string { return filepath.Join(d.dir, "cache") }

func (d dataset) shardfsWith(name string, flags ...string) contender {
	return contender{
		name: name, source: d.shards, within: "files", unmount: []string{d.shardfs, "unmount"},
		mount: func(source, point string) error {
			_, err := d.output(d.shardfs, append([]string{"mount", "--cache-dir", d.cacheDir(), source, point}, flags...)...)
			return err
		},
	}
}

const kernelPath = "shardfs, kernel"

func (d dataset) kernelPath() contender { return d.shardfsWith(kernelPath, "--read-path", "kernel") }

// kernelSquashfs is the kernel's own, on a loop device.
func (d dataset) kernelSquashfs() contender {
	return contender{name: "squashfs", source: d.squashfs, unmount: []string{"umount"}, mount: func(source, point string) error {
		_, err := d.output("mount", "-t", "squashfs", "-o", "ro,loop,threads=multi", source, point)
		if err != nil { // not every kernel has that option
			_, err = d.output("mount", "-t", "squashfs", "-o", "ro,loop", source, point)
		}
		return err
	}}
}

var fusermount = []string{"fusermount3", "-u"}

// ratarmount keeps its index beside the archive, so only the first run builds it.
func (d dataset) ratarmount(flags ...string) contender {
	return contender{name: "ratarmount", source: d.oneTar, unmount: fusermount, mount: func(source, point string) error {
		program, err := tools.Find("ratarmount", "ratarmount")
		if err == nil {
			// It refuses to detach from a URL, and so is put in the background from here.
			_, err = d.shell(`point=$1; shift; "$@" "$point" >/dev/null 2>&1 &
				until mountpoint -q "$point"; do kill -0 $!; sleep 0.05; done`,
				append([]string{point, program, "-f", "-o", "ro,kernel_cache,entry_timeout=86400,attr_timeout=86400"}, append(flags, source)...)...)
		}
		return err
	}}
}

func (d dataset) squashfuse() contender {
	return contender{name: "squashfuse", source: d.squashfs, unmount: fusermount, mount: func(source, point string) error {
		_, err := d.output("squashfuse_ll", "-o", "ro", source, point)
		return err
	}}
}

// with calls use with the root of a contender's tree, freshly mounted.
func (b *bench) with(c contender, use func(root string) error) error {
	source, err := c.source()
	if err != nil {
		return err
	}
	if c.mount == nil {
		return use(source)
	}
	point, err := os.MkdirTemp(b.dir, "mount")
	if err != nil {
		return err
	}
	defer os.Remove(point)
	if err := c.mount(source, point); err != nil {
		return err
	}
	err = use(filepath.Join(point, c.within))
	cleanup := *b
	cleanup.ctx = context.WithoutCancel(b.ctx)
	_, unmountErr := cleanup.output(c.unmount[0], append(c.unmount[1:], point)...)
	return errors.Join(err, unmountErr)
}

// counter reads a number from the stats.json beside a shardfs contender's root.
func counter(root, name string) (float64, error) {
	data, err := os.ReadFile(filepath.Join(root, "..", "stats.json"))
	if err != nil {
		return 0, err
	}
	var stats map[string]any
	if err := json.Unmarshal(data, &stats); err != nil {
		return 0, err
	}
	value, ok := stats[name].(float64)
	if !ok {
		return 0, errors.New("stats.json has no number " + name)
	}
	return value, nil
}
