package test

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/test/internal/synthetic"
)

func catShard(t *testing.T) string {
	return directoryOf(t, map[string][]byte{"train-000000.tar": tarOf("cat/001.jpg", "cat/001.cls", "README")})
}

func TestAMemberIsOneInodeInEveryViewAndEveryMount(t *testing.T) {
	dir := catShard(t)
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		equal(t, "the root", fmt.Sprint(list(t, m.point)), "[sizes.json stats.json samples files by-shard classes shards epochs]")
		equal(t, "sizes.json", string(readFile(t, m.path("sizes.json"))), "{\n  \"train-000000.tar\": 1\n}\n")
		inodes := shell(t, `stat -c %i "$@" | uniq | wc -l`, m.path("samples/train-000000/cat/001/001.jpg"), m.path("files/cat/001.jpg"),
			m.path("by-shard/train-000000/cat/001.jpg"), mode.mount(t, "--cache-dir", t.TempDir(), dir).path("files/cat/001.jpg"))
		equal(t, "distinct inodes", inodes, "1")
		equal(t, "a directory", shell(t, `stat -c '%a %u' "$1"`, m.path("files/cat")), fmt.Sprint("555 ", os.Getuid()))
	})
}

func TestAViewStandsAloneAtTheRoot(t *testing.T) {
	dir := catShard(t)
	for view, want := range map[string]string{
		"files":    "[cat/001.jpg cat/001.cls README]",
		"by-shard": "[train-000000/cat/001.jpg train-000000/cat/001.cls train-000000/README]",
		"samples":  "[train-000000/cat/001/001.jpg train-000000/cat/001/001.cls]",
		"classes":  "[cat%2F001.cls/cat~001.jpg]",
		"shards":   "[train-000000.tar sizes.json _info.json __len__ shardindex.json]",
	} {
		m := mount(t, "--view", view, dir)
		equal(t, view, fmt.Sprint(paths(walk(t, m.point))), want)
		if _, err := os.Stat(m.path("stats.json")); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("stats.json under --view %s: %v", view, err)
		}
	}
}

func TestEveryWayOfNamingShardsGivesTheSameMount(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{
		"1.tar": tarOf("a.x"), "2.tar": tarOf("b.x"), "10.tar": tarOf("c.x"), "1_stats.json": []byte("{}"),
		"list.txt": []byte("10.tar\n2.tar\n1.tar\n"),
	})
	var first string
	for _, args := range [][]string{
		{dir}, {dir + "/*.tar"}, {dir + "/{10,{1..2}}.tar"}, {"@" + dir + "/list.txt"},
		{dir + "/10.tar", dir + "/2.tar", dir + "/1.tar", dir + "/./2.tar"},
	} {
		m := mount(t, args...)
		equal(t, fmt.Sprint(args), fmt.Sprint(list(t, m.path("by-shard"))), "[1 2 10]")
		if first == "" {
			first = m.stats().Fingerprint
		}
		equal(t, "fingerprint", m.stats().Fingerprint, first)
	}
	if mount(t, dir+"/{1,2}.tar").stats().Fingerprint == first {
		t.Error("a subset has the fingerprint of the whole")
	}
}

func TestEachOddityGetsOneWarningOnEveryMount(t *testing.T) {
	odd := pack(tar.FormatPAX, member{name: "a.x"}, member{name: "a.x"}, member{name: "a.x"}, member{name: "../out\n\x1b[2J.x"},
		member{name: "pipe.x", kind: tar.TypeFifo})
	unclosed := tarOf("z.x")
	dir := directoryOf(t, map[string][]byte{
		"0.tar": odd, "1.tar": odd, "2.tar": tarOf("README"), "3.tar": unclosed[:len(unclosed)-1024],
		"4.tar":      append(tarOf("x.x"), tarOf("y.x")...),
		"sizes.json": []byte(`{"0.tar": 7}`),
	})
	for range 2 {
		m := mount(t, dir)
		mentions(t, m.warnings, "4 samples repeat a member's name", "3 samples repeat a key of an earlier shard",
			`2 members have paths that leave the root (first: "../out\n\x1b[2J.x" in 0.tar)`, "2 members are devices or FIFOs",
			"1 shard has files but no samples (2.tar)", "1 shard has no proper end marker (3.tar)", "0.tar has 7 samples, but it has 3",
			"1 shard has members after an end marker (4.tar)")
		equal(t, "lines", strings.Count(m.warnings, "\n"), 8)
		equal(t, "files", fmt.Sprint(list(t, m.path("files"))), "[a.x a~2.x a~3.x a~1.x a~2~1.x a~3~1.x README z.x x.x y.x]")
	}
}

func TestLinksReadAsTheirTargets(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": pack(tar.FormatPAX,
		symlink("early.jpg", "d/a.jpg"), member{name: "d/a.jpg", data: "image"}, symlink("d/chain.jpg", "../early.jpg"),
		symlink("alias", "d"), symlink("through.jpg", "alias/a.jpg"), symlink("outside", "/etc/passwd"))})
	var got []string
	for _, f := range walk(t, mount(t, dir).path("files")) {
		got = append(got, fmt.Sprintf("%s %c %s", f.path, f.mode.String()[0], f.data))
	}
	equal(t, "files", strings.Join(got, ", "),
		"early.jpg - image, d/a.jpg - image, d/chain.jpg - image, alias L d, through.jpg - image, outside L /etc/passwd")
}

func TestEveryWriteFailsWithEROFS(t *testing.T) {
	dir := catShard(t)
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		old, fresh := m.path("files/README"), m.path("files/new")
		for name, err := range map[string]error{
			"overwrite": os.WriteFile(old, nil, 0), "create": os.WriteFile(fresh, nil, 0), "truncate": os.Truncate(old, 0),
			"mkdir": os.Mkdir(fresh, 0), "remove": os.Remove(old), "rename": os.Rename(old, fresh), "chmod": os.Chmod(old, 0),
			"link": os.Link(old, fresh), "symlink": os.Symlink(old, fresh), "xattr": unix.Setxattr(old, "user.a", nil, 0),
		} {
			if !errors.Is(err, unix.EROFS) {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestStatfsGivesTrueTotals(t *testing.T) {
	m := mount(t, generate(t, synthetic.Spec{Files: 100, Size: 5120, Shards: 3, Classes: 2}))
	var st unix.Statfs_t
	check(t, unix.Statfs(m.point, &st))
	equal(t, "bytes, free blocks and files", [3]uint64{st.Blocks * uint64(st.Frsize), st.Bavail, st.Files}, [3]uint64{512_000, 0, 100})
}

func TestAListingResumesFromAnyOffset(t *testing.T) {
	dir := generate(t, synthetic.Spec{Files: 3000, Shards: 7, Classes: 1})
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		for _, path := range []string{"files/000", "samples/train-000003/000", "by-shard"} {
			// Each step opens the directory anew and goes on where the last one ended.
			var names []string
			for offset, n := int64(0), 1; n > 0; {
				fd, err := unix.Open(m.path(path), unix.O_RDONLY|unix.O_CLOEXEC, 0)
				check(t, err)
				_, err = unix.Seek(fd, offset, unix.SEEK_SET)
				check(t, err)
				buf := make([]byte, 200)
				n, err = unix.Getdents(fd, buf)
				check(t, err)
				_, _, names = unix.ParseDirent(buf[:n], -1, names)
				offset, err = unix.Seek(fd, 0, unix.SEEK_CUR)
				check(t, errors.Join(err, unix.Close(fd)))
			}
			if whole := list(t, m.path(path)); !slices.Equal(names, whole) || len(whole) < 7 {
				t.Errorf("%s: %d names in steps, %d at once", path, len(names), len(whole))
			}
		}
	})
}

func TestStatsAreFreshAndWholeAtEveryOpen(t *testing.T) {
	spec := synthetic.Spec{Files: 300, Size: 1000, Shards: 2, Classes: 2}
	dir := generate(t, spec)
	eachMode(t, func(t *testing.T, mode mode) {
		m := mode.mount(t, dir)
		var fields map[string]any
		check(t, json.Unmarshal(readFile(t, m.path("stats.json")), &fields))
		mentions(t, fmt.Sprint(slices.Collect(maps.Keys(fields))), "shards", "samples", "files", "served_bytes", "source_bytes",
			"source_requests", "memory_bytes", "disk_cache_bytes", "read_errors", "skipped_shards", "fingerprint")

		var watcher sync.WaitGroup
		defer watcher.Wait()
		watcher.Go(func() {
			for range 500 {
				if data, err := os.ReadFile(m.path("stats.json")); err != nil || !json.Valid(data) {
					t.Errorf("stats.json: %v: %s", err, data)
				}
			}
		})
		for i := range spec.Files {
			readFile(t, filepath.Join(m.path("files"), spec.Name(i)))
			equal(t, "served_bytes", m.stats().ServedBytes, int64(i+1)*1000)
		}
	})
}

func TestAListingBringsNamesAloneUntilFilesAreLookedUp(t *testing.T) {
	t.Parallel()
	var (
		spec synthetic.Spec
		m    *mounted
		io   string
	)
	walk := func(files, directories int) (order []int) {
		spec = synthetic.Spec{Files: files, Size: 1, Shards: 2, Classes: directories}
		m = mount(t, generate(t, spec))
		io = fmt.Sprint("/proc/", m.stats().PID, "/io")
		names := 0
		for _, dir := range list(t, m.path("files")) {
			names += len(list(t, m.path("files", dir)))
		}
		equal(t, "names", names, files)
		return seeded(0).Perm(files)
	}
	requestsFor := func(files []int) int64 { // each is one read of the connection
		count := func() (n int64) {
			_, text, _ := strings.Cut(string(readFile(t, io)), "syscr:")
			_, err := fmt.Sscan(text, &n)
			check(t, err)
			return n
		}
		before := count()
		for _, i := range files {
			_, err := os.Lstat(m.path("files", spec.Name(i)))
			check(t, err)
		}
		return count() - before
	}
	atMost(t, "requests for the files of small directories", requestsFor(walk(1000, 50)), 50)
	order := walk(20_000, 2)
	atMost(t, "of 100 files in large ones, those that the kernel knew", 100-requestsFor(order[:100]), 20)
	atMost(t, "requests for all", requestsFor(order), 15_000)
}
