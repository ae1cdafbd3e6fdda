package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

var kernelMode = mode{"--read-path", "kernel"}

// needKernelPath skips a test on a machine that cannot mount EROFS from a file, which no script can change.
func needKernelPath(t *testing.T) {
	t.Helper()
	needRoot(t)
	point := mountPoint(t)
	r := run(t, shardfs, "mount", "--read-path", "kernel", directoryOf(t, map[string][]byte{"0.tar": tarOf("a.x")}), point)
	if strings.Contains(r.stderr, "Linux 6.12") || strings.Contains(r.stderr, "no EROFS") {
		t.Skip(r.stderr)
	}
	succeed(t, shardfs, "unmount", point)
}

// mountsAt returns the type of each mount at or below a path.
func mountsAt(t *testing.T, point string) string {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(point))
	check(t, err)
	var types []string
	for _, m := range mounts {
		types = append(types, m.FSType)
	}
	return strings.Join(types, " ")
}

// eachLayout runs a test with all views, and with one at the root. files is where that one is.
func eachLayout(t *testing.T, test func(t *testing.T, flags mode, files string)) {
	t.Parallel()
	needKernelPath(t)
	t.Run("all views", func(t *testing.T) { test(t, kernelMode, "files") })
	t.Run("one view", func(t *testing.T) { test(t, append(mode{"--view", "files"}, kernelMode...), "") })
}

func TestTheKernelShowsWhatFUSEShows(t *testing.T) {
	t.Parallel()
	needKernelPath(t)
	dir := t.TempDir()
	spec := smallSpec
	spec.Files, spec.Classes, spec.Labelled = 3000, 2, true
	check(t, spec.WriteShards(dir))
	shell(t, `cd "$2"; mkdir -p d/e; echo run >d/e/x.sh; chmod +x d/e/x.sh; : >'d/!.bin'; ln d/e/x.sh hard; ln -s d/e link
		ln -s "$(printf 'n%.0s' {1..900})" far; echo long >"$(printf 'n%.0s' {1..255})"; touch -d '1960-01-01 00:00:00.5' 'd/!.bin'
		tar --format=posix -cf "$1/train-x.tar" .`, dir, t.TempDir())
	flags := []string{dir, "--label", "cls", "--drop-unlabelled", "--allow-other", "--uid", "70000", "--gid", "5", "--umask", "027"}
	kernel, fuse := kernelMode.mount(t, flags...), mount(t, flags...)
	const describe = `cd "$1"; views="samples files by-shard classes"
		find $views -printf '%p %y %m %U %G %n %T@ %l\n' | sort; find $views -type f -printf '%p %s\n' -exec cksum {} + | sort`
	equal(t, "the trees are the same", shell(t, describe, kernel.point) == shell(t, describe, fuse.point), true)
	equal(t, "inodes of one member", shell(t, `cd "$1"; stat -c %d:%i files/"$2" by-shard/*/"$2" | sort -u | wc -l`, kernel.point, spec.Name(1)), "1")

	s := kernel.stats()
	equal(t, "read path", s.ReadPath, "kernel")
	equal(t, "bytes that the daemon served", s.ServedBytes, 0)
	equal(t, "fingerprint", s.Fingerprint, fuse.stats().Fingerprint)
	equal(t, "a plan", fmt.Sprint(kernel.plan("0/0/0-of-1.txt")), fmt.Sprint(fuse.plan("0/0/0-of-1.txt")))
}

func TestTheKernelServesNestedShards(t *testing.T) {
	t.Parallel()
	needKernelPath(t)
	outer := shardOf("0.tar", string(shardOf("a.x", "first")), "1.tar", string(shardOf("b.x", "second")))
	m := kernelMode.mount(t, "--nested", directoryOf(t, map[string][]byte{"outer.tar": outer}))
	equal(t, "the members", shell(t, `cat "$1"/files/*`, m.point), "firstsecond")
}

func TestAWriterTakesTheKernelsViewsAwayBeforeItWrites(t *testing.T) {
	eachLayout(t, func(t *testing.T, flags mode, files string) {
		for _, afterCrash := range []bool{false, true} {
			dir := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.x", "right"), "1.tar": shardOf("b.x", "other")})
			m := flags.mount(t, dir)
			if afterCrash {
				m.crash()
			}
			equal(t, "read path", m.status().ReadPath, "kernel")
			shell(t, `printf WRONG | dd of="$1" bs=1 seek=512 conv=notrunc status=none`, dir+"/0.tar")
			wantEIO(t, m.path(files, "a.x"))
			equal(t, "another shard's member", string(readFile(t, m.path(files, "b.x"))), "other")
			equal(t, "read path", m.status().ReadPath, "direct")
			mentions(t, string(readFile(t, m.status().Log)), "0.tar is being opened for writing")
		}
	})
}

func TestAWriterWaitsForAFileThatIsOpenInTheKernelsViews(t *testing.T) {
	t.Parallel()
	needKernelPath(t)
	dir := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.x", "right")})
	m := kernelMode.mount(t, dir)
	// The reader has its own copy of the mounts, as a container does.
	const script = `mount --make-rprivate /; exec 3<"$1"
		printf WRONG | dd of="$2" bs=1 seek=512 conv=notrunc status=none 3<&- &
		while [ "$(stat -f -c %T "$1")" = erofs ]; do sleep 0.01; done
		cat <&3; exec 3<&-; wait; cat "$1" 2>&1 || true`
	got := succeed(t, "unshare", "--mount", "bash", "-ec", script, "bash", m.path("files/a.x"), dir+"/0.tar").stdout
	mentions(t, got, "rightcat: ", "Input/output error")
}

func TestAShardThatChangesWhileNoServerRunsEndsTheKernelsViews(t *testing.T) {
	t.Parallel()
	needKernelPath(t)
	dir := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.x", "right")})
	m := kernelMode.mount(t, dir)
	s := m.status()
	check(t, unix.Kill(s.SupervisorPID, unix.SIGSTOP))
	check(t, unix.Kill(s.PID, unix.SIGKILL))
	writeFile(t, dir+"/0.tar", shardOf("a.x", "WRONG"))
	check(t, unix.Kill(s.SupervisorPID, unix.SIGCONT))
	eventually(t, "the views are gone", func() bool { return mountsAt(t, m.point) == "fuse.shardfs" })
	wantEIO(t, m.path("files/a.x"))
}

func TestALoaderHasTheShardsLoadedAndVerified(t *testing.T) {
	t.Parallel()
	needKernelPath(t)
	spec := smallSpec
	spec.Files = 1000
	dir := generateIndexed(t, spec)
	shell(t, `printf WRONG | dd of="$1" bs=1 seek=1000 conv=notrunc status=none`, dir+"/train-000000.tar")
	m := kernelMode.mount(t, dir)
	next := 1
	eventually(t, "the damage is found", func() bool {
		readFile(t, m.path("files", spec.Name(next)))
		next = min(next+1, spec.Files-1)
		return m.stats().ReadPath == "direct"
	})
	wantEIO(t, m.path("files", spec.Name(0)))
	mentions(t, m.log(), "does not match its checksum")
}

func TestADamagedOrStaleImageIsWrittenAgain(t *testing.T) {
	t.Parallel()
	needKernelPath(t)
	dir, cache := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.x", "first")}), t.TempDir()
	read := func() (content, warnings, image string) {
		m := kernelMode.mount(t, "--cache-dir", cache, dir)
		defer m.unmount()
		return shell(t, `cat "$1"/files/*`, m.point), m.warnings, shell(t, `ls -i "$1"/index/*.erofs`, cache)
	}
	_, _, first := read()
	_, _, second := read()
	equal(t, "the image of a second mount", second, first)

	path := strings.SplitN(first, " ", 2)[1]
	for _, damage := range []string{`printf x | dd of="$1" bs=1 seek=2630 conv=notrunc status=none`, `truncate -s -512 "$1"`, `: >"$1"`} {
		shell(t, damage, path)
		content, warnings, _ := read()
		equal(t, "the member", content, "first")
		mentions(t, warnings, "is damaged")
	}
	writeFile(t, dir+"/0.tar", shardOf("a.x", "again", "b.x", " and more"))
	content, warnings, images := read()
	equal(t, "after a change", content+warnings, "again and more")
	equal(t, "further images", strings.Count(images, "\n"), 0)
}

func TestWhatTheKernelCannotServeIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	needKernelPath(t)
	made := func(script string) string {
		dir := t.TempDir()
		shell(t, `cd "$2"; echo data >a.x; `+script, dir, t.TempDir())
		return dir
	}
	plain := made(`tar cf "$1/0.tar" a.x`)
	written := made(`tar cf "$1/0.tar" a.x`)
	writer, err := os.OpenFile(written+"/0.tar", os.O_WRONLY, 0)
	check(t, err)
	defer writer.Close()
	for want, args := range map[string][]string{
		"is compressed":         {made(`tar czf "$1/0.tar.gz" a.x`)},
		`"s.x" is sparse`:       {made(`truncate -s 1M s.x; echo end >>s.x; tar cSf "$1/0.tar" a.x s.x`)},
		"is split into parts":   {made(`tar cf - a.x | split -b 4096 - "$1/0.tar."`)},
		"longer than 255 bytes": {directoryOf(t, map[string][]byte{"0.tar": tarOf(strings.Repeat("n", 300) + ".x")})},
		"is not a plain tar":    {"testdata/formats/2-tfrecord/a.tfrecord"},
		"is not local":          {serve(t, plain).URL + "/0.tar"},
		"network filesystem":    {mount(t, plain).path("shards/0.tar")},
		"is open for writing":   {written},
		"--view shards":         {"--view", "shards", plain},
	} {
		point := mountPoint(t)
		r := run(t, shardfs, append(append([]string{"mount", "--read-path", "kernel"}, args...), point)...)
		mentions(t, r.stderr, "--read-path kernel cannot be used", want)
		equal(t, "exit status and mounts", fmt.Sprint(r.code, mountsAt(t, point)), "1")
	}
	needProgram(t, "setpriv")
	r := run(t, "setpriv", "--bounding-set", "-sys_admin", shardfs, "mount", "--read-path", "kernel", plain, mountPoint(t))
	mentions(t, r.stderr, "needs root")
}

func TestAPrivateMountStaysPrivateUnderTheKernelsViews(t *testing.T) {
	eachLayout(t, func(t *testing.T, flags mode, files string) {
		needProgram(t, "setpriv")
		dir := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.x", "secret")})
		for want, more := range map[string][]string{"": {"--uid", "65534"}, "secret": {"--allow-other"}} {
			m := flags.mount(t, append(more, dir)...)
			// The directories above are root's alone, so the reader starts in the mount's parent.
			check(t, os.Chmod(filepath.Dir(m.point), 0o755))
			const script = `cd "$1/.."; setpriv --reuid 65534 --regid 65534 --clear-groups cat "$(basename "$1")/$2/a.x" || true`
			equal(t, "what another user reads", shell(t, script, m.point, files), want)
		}
	})
}

func TestNothingOfTheKernelsViewsIsLeftBehind(t *testing.T) {
	eachLayout(t, func(t *testing.T, flags mode, files string) {
		dir := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.x", "data")})
		for name, end := range map[string]func(*mounted){
			"unmount":   (*mounted).unmount,
			"SIGTERM":   func(m *mounted) { check(t, unix.Kill(m.status().SupervisorPID, unix.SIGTERM)) },
			"umount -R": func(m *mounted) { succeed(t, "umount", "--recursive", m.point) },
			"kill and unmount": func(m *mounted) {
				m.killAll()
				m.unmount()
			},
			"kill and mount": func(m *mounted) {
				before := mountsAt(t, m.point)
				m.killAll()
				succeed(t, shardfs, append(append([]string{"mount"}, flags...), dir, m.point)...)
				equal(t, "the mounts", mountsAt(t, m.point), before)
				m.unmount()
			},
			"a mount inside": func(m *mounted) {
				check(t, unix.Mount(dir+"/0.tar", m.path(files, "a.x"), "", unix.MS_BIND, ""))
				before := mountsAt(t, m.point)
				mentions(t, run(t, shardfs, "unmount", m.point).stderr, "is busy")
				equal(t, "the mounts", mountsAt(t, m.point), before)
				check(t, unix.Unmount(m.path(files, "a.x"), 0))
				m.unmount()
			},
			"busy": func(m *mounted) {
				before := mountsAt(t, m.point)
				holder := exec.Command("sleep", "600")
				holder.Dir = m.path(files)
				check(t, holder.Start())
				mentions(t, run(t, shardfs, "unmount", m.point).stderr, "is busy", "sleep")
				mentions(t, run(t, shardfs, "mount", dir, m.point).stderr, "already mounted")
				equal(t, "the mounts", mountsAt(t, m.point), before)
				succeed(t, shardfs, "unmount", "--lazy", m.point)
				check(t, holder.Process.Kill())
				_ = holder.Wait()
			},
		} {
			m := flags.mount(t, dir)
			end(m)
			eventually(t, "all is gone after "+name, func() bool { return mountsAt(t, m.point) == "" && daemonsOf(m.point) == nil })
		}
	})
}

func TestMountAndUmountHandleTheKernelsViews(t *testing.T) {
	eachLayout(t, func(t *testing.T, flags mode, files string) {
		dir, point := directoryOf(t, map[string][]byte{"0.tar": shardOf("a.x", "data")}), t.TempDir()
		options := "read-path=kernel"
		if len(flags) > len(kernelMode) {
			options += ",view=files"
		}
		// The helper goes into an overlay on /sbin, which only this namespace has.
		const script = `sbin=$(readlink -f /sbin); ln -s "$1" "$6/mount.shardfs"
			mount -t overlay -o "lowerdir=$6:$sbin" none "$sbin"
			mount -t shardfs -o "$4" "$2" "$3"; stat -f -c %T "$3/$5"; cat "$3/$5/a.x"; umount ${5:+-R} "$3"
			while mountpoint -q "$3"; do sleep 0.05; done`
		r := succeed(t, "unshare", "--mount", "bash", "-ec", script, "bash", shardfs, dir, point, options, files, t.TempDir())
		equal(t, "what was read", r.stdout, "erofs\ndata")
	})
}
