package test

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// wantRefusal checks for one message and the given exit status.
func wantRefusal(t *testing.T, r result, code int, parts ...string) {
	t.Helper()
	if r.code != code || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.HasPrefix(r.stderr, "shardfs: ") {
		t.Errorf("want one message and exit %d, got %+v", code, r)
	}
	mentions(t, r.stderr, parts...)
}

// refuse tries a mount, attached and detached, which must fail and leave nothing.
func refuse(t *testing.T, args []string, parts ...string) {
	t.Helper()
	point := mountPoint(t)
	for _, foreground := range []string{"--foreground=false", "--foreground"} {
		wantRefusal(t, run(t, shardfs, append([]string{"mount", foreground}, append(args, point)...)...), 1, parts...)
		if isMounted(t, point) || daemonsOf(point) != nil {
			t.Fatal("a mount or a process was left behind")
		}
	}
}

func flipped(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1
	return data
}

func TestABadShardStopsTheMount(t *testing.T) {
	good := pack(tar.FormatUSTAR, member{name: "a.jpg", data: strings.Repeat("a", 1000)}, member{name: "b.jpg", data: "b"})
	for name, test := range map[string]struct {
		data []byte
		want string
	}{
		"empty":           {nil, "the file is empty"},
		"text":            {[]byte(strings.Repeat("not a tar\n", 500)), "not a tar archive"},
		"short text":      {[]byte("x"), "not a tar archive"},
		"error page":      {[]byte("<!DOCTYPE html><title>404</title>"), "HTML"},
		"cut in data":     {good[:1000], `cut short at byte 1000, in member "a.jpg"`},
		"cut in padding":  {good[:1520], `cut short at byte 1520, in member "a.jpg"`},
		"cut in a header": {good[:1600], `cut short in a header at byte 1600, after member "a.jpg"`},
		"bad checksum":    {flipped(good, 1537), `bad checksum at byte 1536, after member "a.jpg"`},
		"bad first block": {flipped(good, 1), "bad checksum at byte 0"},
		"dangling link":   {pack(tar.FormatPAX, member{name: "a.jpg", kind: tar.TypeSymlink, target: "/data/a.jpg"}), `"a.jpg" is a link to "/data/a.jpg"`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := directoryOf(t, map[string][]byte{"0.tar": good, "1.tar": test.data, "2.tar": good})
			refuse(t, []string{dir}, filepath.Join(dir, "1.tar"), test.want)
			wantRefusal(t, run(t, shardfs, "index", dir), 1, "1.tar", test.want)
			equal(t, "files beside the shards", len(list(t, dir)), 3)
		})
	}
}

func TestAMissingShardStopsTheMount(t *testing.T) {
	dir := directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x"), "1.tar": tarOf("b.x"), "2.tar": tarOf("c.x"), "list": []byte("0.tar\n1.tar\n")})
	succeed(t, shardfs, "index", dir)
	check(t, os.Remove(dir+"/1.tar"))
	refuse(t, []string{dir + "/1.tar"}, dir+"/1.tar does not exist")
	refuse(t, []string{dir + "/{0..2}.tar"}, dir+"/1.tar does not exist")
	refuse(t, []string{"@" + dir + "/list"}, "line 2", dir+"/1.tar does not exist")
	refuse(t, []string{dir + "/val-*.tar"}, "matches no shard")
	refuse(t, []string{t.TempDir()}, "holds no shards")
	refuse(t, []string{dir}, "1.tar is missing", "shardfs.index lists it")
	equal(t, "shards that a glob mounts", mount(t, dir+"/*.tar").stats().Shards, 2)

	check(t, os.Remove(dir+"/shardfs.index"))
	writeFile(t, dir+"/sizes.json", []byte(`{"0.tar": 1, "1.tar": 1, "2.tar": 1}`))
	refuse(t, []string{dir}, "1.tar is missing", "sizes.json lists it")

	check(t, unix.Mkfifo(dir+"/1.tar", 0o644))
	refuse(t, []string{dir}, "1.tar", "not a regular file")
}

func TestAShardCutBetweenMembersIsDamageIfItIsKnownToHaveHeldMore(t *testing.T) {
	whole := tarOf("a.x", "b.x")
	counted := directoryOf(t, map[string][]byte{"0.tar": whole[:1024], "sizes.json": []byte(`{"0.tar": 2}`)})
	refuse(t, []string{counted}, "cut short", "sizes.json says 2")

	indexed := directoryOf(t, map[string][]byte{"0.tar": whole})
	succeed(t, shardfs, "index", indexed)
	check(t, os.Truncate(indexed+"/0.tar", 1024))
	refuse(t, []string{indexed}, "cut short", "shardfs.index lists 2")
}

func TestABadMountPointIsRefused(t *testing.T) {
	dir := catShard(t)
	first := mount(t, dir)
	for point, want := range map[string]string{
		dir + "/absent": "does not exist", dir + "/train-000000.tar": "is not a directory", first.point: "is already mounted", dir: "would hide shard",
	} {
		wantRefusal(t, run(t, shardfs, "mount", dir, point), 1, point, want)
	}
	equal(t, "processes: a supervisor and its server", len(daemonsOf(dir)), 2)
	equal(t, "the first mount", first.stats().Files, 3)
	wantRefusal(t, run(t, shardfs, "unmount", dir), 1, "is not mounted")
	wantRefusal(t, run(t, shardfs, "unmount", "/proc"), 1, "is not a shardfs mount")
}

func TestAMachineWithoutFUSEIsNamedAsTheCause(t *testing.T) {
	needRoot(t)
	point := mountPoint(t)
	const emptyDev = `mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; exec "$@"`
	wantRefusal(t, run(t, "unshare", "--mount", "sh", "-ec", emptyDev, "sh", shardfs, "mount", catShard(t), point), 1, "FUSE is not available", "/dev/fuse")
}

func TestWrongUsageExitsWith2(t *testing.T) {
	for line, want := range map[string]string{
		"": "a command is needed", "mont": "did you mean mount", "mount only-one": "and then a mount point", "unmount": "one mount point",
		"index": "one or more shards", "mount --memory lots a b": "want a size", "mount --view all a b": "want samples|files|by-shard",
		"mount --read-path fast a b": "want auto|direct|blocks", "mount --frobnicate a b": "unknown flag",
		"mount --label json a b": "want cls, json:FIELD", "mount --label regex:( a b": "missing closing )", "mount --main , a b": "want extensions",
		"mount --key-dot second a b": "want first|last", "mount --on-error ignore a b": "want fail|skip",
	} {
		wantRefusal(t, run(t, shardfs, strings.Fields(line)...), 2, want)
	}
}
