package test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/synthetic"
)

func TestShellToolsSeeTheExtractedFiles(t *testing.T) {
	t.Parallel()
	needProgram(t, "rsync")
	dir := generate(t, synthetic.Spec{Files: 400, Size: 10_240, Shards: 4, Classes: 5})
	loose := t.TempDir()
	shell(t, `for shard in "$1"/*.tar; do tar xf "$shard" -C "$2"; done; find "$2" -type f -exec chmod 444 {} +`, dir, loose)
	eachMode(t, func(t *testing.T, mode mode) {
		for _, script := range []string{
			`ls -lR --time-style=+%s | awk '/^-/ { print $1, $5, $6, $7 }'`,
			`cat */* | sha256sum`,
			`find . -type f -size +19 -printf '%p %s %T@\n' | sort`,
			`find . -type f -print0 | du -cb --files0-from=- | tail -1`,
			`cp -r . "$2"; chmod -R u+w "$2"; cd "$2"; sha256sum */*`,
			`rsync -a . "$2"; chmod -R u+w "$2"; rsync -rtcin . "$2" | grep -v '^\.d' || true; cd "$2"; stat -c '%n %Y' */*; sha256sum */*`,
			`tar cf - --sort=name */* | tar xOf - | sha256sum`,
		} {
			m := mode.mount(t, dir)
			got, want := shell(t, `cd "$1"; `+script, m.path("files"), t.TempDir()), shell(t, `cd "$1"; `+script, loose, t.TempDir())
			if got != want || got == "" {
				t.Errorf("%s:\n got %.300s\nwant %.300s", script, got, want)
			}
		}
		// The three views share their inodes, so each member counts once. The rest is the two JSON files.
		equal(t, "du of the mount", shell(t, `du -sk --exclude shards --exclude epochs "$1" | cut -f1`, mode.mount(t, dir).point), "4001")
	})
}

func TestReadsAtAnyOffsetAndThroughMmap(t *testing.T) {
	data := noise(seeded(0), 5<<20+123)
	shard := pack(tar.FormatPAX, member{name: "before.x", data: "x"}, member{name: "big.bin", data: string(data)}, member{name: "after.x", data: "y"})
	plain, indexed := directoryOf(t, map[string][]byte{"0.tar": shard}), directoryOf(t, map[string][]byte{"0.tar": shard})
	succeed(t, shardfs, "index", indexed)
	eachMode(t, func(t *testing.T, mode mode) {
		for _, dir := range []string{plain, indexed} {
			path := mode.mount(t, dir).path("files/big.bin")
			// Direct reads reach the daemon as they are, not rounded to pages.
			for _, flag := range []int{unix.O_DIRECT, 0} {
				f, err := os.OpenFile(path, os.O_RDONLY|flag, 0)
				check(t, err)
				rng := seeded(flag)
				for range 200 {
					off, p := pick(rng, rng.IntN(len(data)), rng.IntN(80)<<16, len(data)-rng.IntN(9000)+100), make([]byte, 1+awkwardSize(rng))
					n, err := f.ReadAt(p, int64(off))
					if want := data[min(off, len(data)):min(off+len(p), len(data))]; !bytes.Equal(p[:n], want) || err != nil && !errors.Is(err, io.EOF) {
						t.Fatalf("%d bytes at %d: got %d and %v", len(p), off, n, err)
					}
				}
				check(t, f.Close())
			}

			fd, err := unix.Open(mode.mount(t, dir).path("files/big.bin"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			check(t, err)
			mapped, err := unix.Mmap(fd, 0, len(data), unix.PROT_READ, unix.MAP_SHARED)
			check(t, err)
			equal(t, "the mapping is right", bytes.Equal(mapped, data), true)
			check(t, errors.Join(unix.Munmap(mapped), unix.Close(fd)))
		}
	})
}

const markEvery = 64<<20 - 4099

// hugeShard writes a sparse file that holds huge.bin, from byte 512, and after.x.
// The first is zeros, but for its own offset at each multiple of markEvery.
func hugeShard(t *testing.T, size int64) string {
	var head bytes.Buffer
	check(t, tar.NewWriter(&head).WriteHeader(&tar.Header{Name: "huge.bin", Size: size, Mode: 0o644, Format: tar.FormatGNU}))
	path := writeFile(t, filepath.Join(t.TempDir(), "0.tar"), head.Bytes())
	shard, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	for off := int64(0); off < size; off += markEvery {
		_, err = shard.WriteAt(fmt.Append(nil, off), 512+off)
		check(t, err)
	}
	_, err = shard.WriteAt(tarOf("after.x"), 512+size)
	check(t, errors.Join(err, shard.Close()))
	return path
}

func TestA5GiBMember(t *testing.T) {
	t.Parallel()
	const size = 5 << 30
	path := hugeShard(t, size)
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, path)
		equal(t, "size", shell(t, `stat -c %s "$1"`, m.path("files/huge.bin")), fmt.Sprint(size))
		equal(t, "the next member", string(readFile(t, m.path("files/after.x"))), "after.x")
		huge, err := os.Open(m.path("files/huge.bin"))
		check(t, err)
		defer huge.Close()
		for off := int64(0); off < size; off += markEvery {
			got := make([]byte, 20)
			_, err := huge.ReadAt(got, off)
			check(t, err)
			equal(t, "the mark", strings.TrimRight(string(got), "\x00"), fmt.Sprint(off))
		}
	})
	shell(t, `cmp -n "$3" -i 0:512 "$1" "$2"`, mount(t, path).path("files/huge.bin"), path, fmt.Sprint(size))
}

func Test64ReadersAtOnce(t *testing.T) {
	spec := synthetic.Spec{Files: 2000, Size: 20_000, Shards: 5, Classes: 7}
	dir := generate(t, spec)
	eachMode(t, func(t *testing.T, mode mode) {
		for _, order := range [][]int{inOrder(spec.Files), seeded(1).Perm(spec.Files)} {
			m := mode.mount(t, dir)
			readEpoch(t, m.path("files"), spec, order, 64)
			if s := m.stats(); s.MemoryBytes > 8<<20 || s.ReadErrors > 0 {
				t.Errorf("%+v", s)
			}
		}
	})
}

func Test5000ShardsWith256Descriptors(t *testing.T) {
	t.Parallel()
	spec := synthetic.Spec{Files: 10_000, Size: 100, Shards: 5000, Classes: 3}
	dir := generate(t, spec)
	eachMode(t, func(t *testing.T, mode mode) {
		m := &mounted{t: t, point: mountPoint(t)}
		shell(t, `ulimit -n 256; exec "$@"`, append([]string{shardfs, "mount", "--cache-dir", t.TempDir(), dir, m.point}, mode...)...)
		equal(t, "shards in sizes.json", len(m.sizes()), 5000)
		readEpoch(t, m.path("files"), spec, seeded(2).Perm(spec.Files), 16)
	})
}

func TestShardsAreFetchedOnceAndInLargePieces(t *testing.T) {
	spec := synthetic.Spec{Files: 4000, Size: 7680, Shards: 4, Classes: 7}
	const shardBytes = 4000*8192 + 4*1024
	dir := generate(t, spec)
	for pattern, test := range map[string]struct {
		order  []int
		memory string
	}{"in order": {inOrder(spec.Files), "16MiB"}, "shuffled": {seeded(3).Perm(spec.Files), "128MiB"}} {
		m := mount(t, "--read-path", "blocks", "--memory", test.memory, dir)
		readEpoch(t, m.path("files"), spec, test.order, 1)
		if s := m.stats(); s.Pattern != pattern || s.SourceBytes > shardBytes*21/20 || s.SourceRequests > 300 {
			t.Errorf("%s: %+v", pattern, s)
		}
	}

	m := mount(t, "--read-path", "blocks", dir)
	shell(t, `ls -l "$1/000"; cat "$1/$2"`, m.path("files"), spec.Name(7))
	equal(t, "bytes fetched for ls and cat", m.stats().SourceBytes, 7680)
}

func TestAFileIsReadFromTheDaemonOnce(t *testing.T) {
	dir := catShard(t)
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		for _, path := range []string{"files/cat/001.jpg", "files/cat/001.jpg", "samples/train-000000/cat/001/001.jpg"} {
			readFile(t, m.path(path))
		}
		equal(t, "reads that reached the daemon", m.stats().ReadRequests, 1)
	})
}

func TestALongRunThroughMoreThanMemoryIsTakenOutOfThePageCache(t *testing.T) {
	var machine unix.Sysinfo_t
	check(t, unix.Sysinfo(&machine))
	memory := int64(machine.Totalram) * int64(machine.Unit)
	m := mount(t, hugeShard(t, memory>>20<<21))
	const tail = 256 << 20
	run := (memory/16 + tail) >> 20
	read := func(fromMiB, count int64) (served int64) {
		before := m.stats().ServedBytes
		shell(t, `dd status=none bs=1M skip="$2" count="$3" if="$1" of=/dev/null`, m.path("files/huge.bin"), fmt.Sprint(fromMiB), fmt.Sprint(count))
		return m.stats().ServedBytes - before
	}
	read(0, run)
	if served := read(run-tail>>20+32, 64); served < 48<<20 {
		t.Errorf("only %d of 64 MiB behind the reader were served again", served)
	}
}
