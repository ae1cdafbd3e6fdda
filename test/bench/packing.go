package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"shardfs/test/internal/synthetic"
	"shardfs/test/internal/tools"
)

// A packer packs a tree into an empty directory, and returns the seconds that it took.
type packer struct {
	name   string
	source func() (string, error)
	pack   func(source, out string) (float64, error)
}

func (b *bench) script(text string) func(source, out string) (float64, error) {
	return func(source, out string) (float64, error) { return b.shell(text, source, out, b.shardfs) }
}

const packScript = `"$3" pack "$1" "$2"`

func (b *bench) packing() error {
	d := b.dataset(smallSpec)
	f, err := b.packInTurn([]packer{
		{"shardfs pack", d.loose, b.script(packScript)},
		{"tar cf", d.loose, b.script(`tar cf "$2/all.tar" -C "$1" .`)},
		{"tar cf, then sync", d.loose, b.script(`tar cf "$2/all.tar" -C "$1" .; sync "$2/all.tar"`)},
		{"ShardWriter", d.loose, func(source, out string) (float64, error) {
			return b.number(b.python, "-B", "-W", "ignore", tools.Script("shard_writer.py"), source, out)
		}},
	})
	if err == nil {
		b.atLeast("ShardWriter / shardfs pack", f.ratio("ShardWriter", "shardfs pack"), 5)
		b.atMost("shardfs pack / tar cf", f.ratio("shardfs pack", "tar cf"), 1.5)
	}
	return err
}

// packingScale has its trees in /dev/shm. A kernel that reclaims idle pages keeps the smaller one
// cached and not the larger, and the row would compare memory with the disk.
func (b *bench) packingScale() error {
	memory, err := os.MkdirTemp("/dev/shm", "shardfs-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(memory)
	inMemory := func(files int) func() (string, error) {
		d := b.dataset(synthetic.Spec{Files: files, Size: 1000, Shards: files / 10_000, Classes: 100})
		copied := dataset{bench: b, dir: memory}
		return func() (string, error) { return copied.derived(fmt.Sprint(files), d.shards, extract) }
	}
	f, err := b.packInTurn([]packer{{"100,000 files", inMemory(100_000), b.script(packScript)}, {"1,000,000 files", inMemory(1_000_000), b.script(packScript)}})
	if err == nil {
		b.atMost("1,000,000 / 100,000", f.ratio("1,000,000 files", "100,000 files"), 12)
	}
	return err
}

// packInTurn starts each run with the source in the page cache, and an idle disk.
func (b *bench) packInTurn(packers []packer) (f figures, err error) {
	out := filepath.Join(b.dir, "packed")
	defer os.RemoveAll(out)
	for run := range b.runs {
		for i := range packers {
			p := packers[(run+i)%len(packers)]
			source, err := p.source()
			if err == nil {
				_, err = b.shell(`tar cf - -C "$1" . | cat >/dev/null; rm -rf "$2"; mkdir "$2"`, source, out)
			}
			syscall.Sync()
			if err != nil {
				return f, err
			}
			seconds, err := p.pack(source, out)
			f.addTime(p.name, seconds)
			if err != nil {
				return f, err
			}
		}
	}
	b.report(f, "seconds")
	return f, nil
}
