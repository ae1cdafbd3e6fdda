package test

import (
	"debug/elf"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

// onScratchSystem runs a script as root in a view of the machine that keeps no change.
// It is in a directory with data/0.tar and mnt/, outside the checkout.
func onScratchSystem(t *testing.T, script string, args ...string) string {
	t.Helper()
	needRoot(t)
	needFUSE(t)
	dir := directoryOf(t, map[string][]byte{"data/0.tar": tarOf("a.x")})
	r := succeed(t, "unshare", append([]string{"--mount", "bash", "-euo", "pipefail", "-c", `
		cd "$0"; mkdir mnt changes; mount -t tmpfs none changes
		for dir in $(realpath /usr /etc /var/lib /var/log /var/cache /sbin | grep -v ^/usr/); do
			mkdir -p changes/upper$dir changes/work$dir
			mount -t overlay -o lowerdir=$dir,upperdir=changes/upper$dir,workdir=changes/work$dir none $dir
		done
		export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
		trap 'umount -l mnt 2>/dev/null || true' EXIT
		` + script, dir}, args...)...)
	return r.stdout
}

const tryInstalled = `
	shardfs mount data mnt; cat mnt/files/a.x; shardfs unmount mnt
	mount -t shardfs -o view=files data mnt; cat mnt/a.x; shardfs unmount mnt; echo
	MANWIDTH=200 man --warnings shardfs 2>&1 | grep -c -e '--allow-other' -e troff
	systemd-analyze verify shardfs@example.service 2>&1 | grep shardfs || true
`

func TestThePackagesInstallAndMount(t *testing.T) {
	t.Parallel()
	needProgram(t, "dpkg-deb", "man", "systemd-analyze")
	out := t.TempDir()
	shell(t, `cd "$1"; git clone -q . "$2/clone"; cd "$2/clone"; make -s dist VERSION=v1.2.3 ARCHS="$3"`, tools.Checkout(), out, runtime.GOARCH)
	out += "/clone/dist"
	dir := t.TempDir()
	shell(t, `tar xf "$1/shardfs-1.2.3-linux-$2.tar.gz" --strip-components=1 -C "$3"; dpkg-deb -x "$1/shardfs_1.2.3_$2.deb" "$3"; cmp "$3/bin/shardfs" "$3/usr/bin/shardfs"`, out, runtime.GOARCH, dir)
	binary := must(elf.Open(dir + "/bin/shardfs"))
	defer binary.Close()
	equal(t, "it is static", binary.Section(".interp") == nil, true)
	got := onScratchSystem(t, `dpkg -i "$1" >/dev/null; shardfs --version`+tryInstalled+`
		bash -c '. /usr/share/bash-completion/completions/shardfs; complete -p shardfs >/dev/null'
		dpkg -r shardfs >/dev/null; ls /usr/bin/shardfs /sbin/mount.shardfs 2>/dev/null || echo removed`, filepath.Join(out, "shardfs_1.2.3_"+runtime.GOARCH+".deb"))
	equal(t, "the output", got, "shardfs v1.2.3\na.xa.x\n1\nremoved\n")
}

func TestMakeInstallFromAFreshClone(t *testing.T) {
	t.Parallel()
	needProgram(t, "git", "man", "systemd-analyze")
	got := onScratchSystem(t, `git clone -q "$1" clone; make -s -C clone install; mv clone elsewhere; command -v shardfs`+tryInstalled+`
		make -s -C elsewhere uninstall; find /usr/local/bin /usr/local/share /sbin/ -name '*shardfs*' ! -type d`, tools.Checkout())
	equal(t, "the output", strings.TrimSpace(got), "/usr/local/bin/shardfs\na.xa.x\n1")
}
