package test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestSparseMembersReadWithTheirHoles(t *testing.T) {
	t.Parallel()
	needProgram(t, "tar", "bsdtar")
	loose, rng := t.TempDir(), seeded(0)
	for name, runs := range map[string]int{"holes.bin": 0, "one.bin": 1, "a long name, " + string(slices.Repeat([]byte("n"), 120)) + ".bin": 60} {
		f, err := os.Create(filepath.Join(loose, name))
		check(t, err)
		for range runs {
			_, err := f.WriteAt(noise(rng, 1+awkwardSize(rng)/4), rng.Int64N(2<<20))
			check(t, err)
		}
		check(t, f.Truncate(int64(2<<20+runs%2*(1<<20)+77)))
		check(t, f.Chmod(0o444))
		check(t, f.Close())
	}
	check(t, os.Link(loose+"/one.bin", loose+"/link.bin"))
	writers := map[string]string{
		"gnu": "tar --format=gnu -S", "0.0": "tar --format=posix --sparse-version=0.0", "0.1": "tar --format=posix --sparse-version=0.1",
		"1.0": "tar --format=posix -S", "bsdtar": "bsdtar --format=pax", "gzip": "tar -Sz",
	}
	dir, want := t.TempDir(), byPath(walk(t, loose))
	for name, writer := range writers {
		shell(t, `cd "$1"; `+writer+` -cf "$2" *`, loose, filepath.Join(dir, name+".tar"))
	}
	atMost(t, "bytes in the shards", bytesOf(t, dir), int64(len(writers))<<20)
	for _, indexed := range []bool{false, true} {
		if indexed {
			succeed(t, shardfs, "index", dir)
		}
		m := mountFresh(t, dir)
		for name := range maps.Keys(writers) {
			sameFiles(t, byPath(walk(t, m.path("by-shard", name))), want)
		}
	}
}
