package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// A dataset is a directory that holds one set of files in each contender's
// form. Each form is made when it is first needed, and kept.
type dataset struct {
	*bench
	dir  string
	spec synthetic.Spec

	// jpegs makes the files images and not spec's noise.
	jpegs bool
}

func (b *bench) dataset(spec synthetic.Spec) dataset {
	return dataset{bench: b, spec: spec, dir: filepath.Join(b.dir, fmt.Sprintf("%dx%d-in-%d", spec.Files, spec.Size, spec.Shards))}
}

// form returns a path in the dataset, which write makes under another name first.
func (d dataset) form(name string, write func(path string) error) (string, error) {
	path := filepath.Join(d.dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	fmt.Fprintln(os.Stderr, "making", path)
	if _, err := d.shell(`mkdir -p "$1"; rm -rf "$2.part"`, d.dir, path); err != nil {
		return "", err
	}
	if err := write(path + ".part"); err != nil {
		return "", err
	}
	defer syscall.Sync() // so that no run shares the disk with the write-back
	return path, os.Rename(path+".part", path)
}

func (d dataset) shards() (string, error) {
	if !d.jpegs {
		return d.form("shards", d.spec.WriteShards)
	}
	return d.form("shards", func(path string) error {
		_, err := d.shell(`mkdir "$3"; "$@"`, d.python, tools.Script("make_jpegs.py"), path, fmt.Sprint(d.spec.Files))
		return err
	})
}

// derived makes a form from another with a script, which gets both as arguments.
func (d dataset) derived(name string, from func() (string, error), script string) (string, error) {
	return d.form(name, func(path string) error {
		source, err := from()
		if err == nil {
			_, err = d.shell(script, source, path)
		}
		return err
	})
}

const extract = `mkdir "$2"; for shard in "$1"/*.tar; do tar xf "$shard" -C "$2"; done`

func (d dataset) loose() (string, error) {
	return d.derived("loose", d.shards, extract)
}

// squashfs has no fragments, since squashfuse reads a whole one for each file in it.
func (d dataset) squashfs() (string, error) {
	return d.derived("image.squashfs", d.loose, `mksquashfs "$1" "$2" -quiet -no-progress -noI -noD -noF -noX -no-fragments -no-duplicates`)
}

// oneTar is for ratarmount, which looks a name up in each archive of a union in turn.
func (d dataset) oneTar() (string, error) {
	return d.derived("one.tar", d.shards, `for shard in "$1"/*.tar; do head -c -1024 "$shard"; done >"$2"; head -c 1024 /dev/zero >>"$2"`)
}

// names lists the files in shard order.
func (d dataset) names() (string, error) {
	return d.form("names.txt", func(path string) error {
		var list bytes.Buffer
		for i := range d.spec.Files {
			list.WriteString(d.spec.Name(i) + "\n")
		}
		return os.WriteFile(path, list.Bytes(), 0o644)
	})
}
