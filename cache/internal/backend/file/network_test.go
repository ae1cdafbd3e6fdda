package file

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// pretendMount returns a mount table that gives the filesystem of path another type and source.
func pretendMount(t *testing.T, path, fsType, source string) []*mountinfo.Info {
	t.Helper()
	device, err := deviceOf(path)
	if err != nil {
		t.Fatal(err)
	}
	return []*mountinfo.Info{{Major: int(unix.Major(device)), Minor: int(unix.Minor(device)), FSType: fsType, Source: source}}
}

func noNetworkMagic(string) bool { return false }

func TestNetworkFilesystemsAreKnownFromTheMountTable(t *testing.T) {
	for _, c := range []struct {
		fsType, source string
		want           bool
	}{
		{"9p", "share", true},
		{"gfs2", "/dev/sdb", true},
		{"ocfs2", "/dev/sdb", true},
		{"cvfs", "snfs1", true},
		{"fuse.gcsfuse", "bucket", true},
		{"newfs", "10.0.0.1@tcp:/export", true},
		{"newfs", "//server/share", true},
		{"ext4", "/dev/disk/by-path/pci-0000:00:1f.2", false},
		{"bcachefs", "/dev/sda:/dev/sdb", false},
		{"zfs", "tank/a:b", false},
	} {
		got := onNetwork([]string{"/"}, pretendMount(t, "/", c.fsType, c.source), noNetworkMagic)
		if got[0] != c.want {
			t.Errorf("%s from %s: got %v, want %v", c.fsType, c.source, got[0], c.want)
		}
	}
}

func TestEachShardIsJudgedByItsOwnFilesystem(t *testing.T) {
	// The directory stands for NFS, and /proc for a local disk.
	dir := t.TempDir()
	err := errors.Join(os.WriteFile(dir+"/plain", nil, 0o644), os.Symlink("/proc/version", dir+"/link"))
	if err != nil {
		t.Fatal(err)
	}
	paths := []string{dir + "/link", dir + "/plain", dir + "/missing/too"}
	got := onNetwork(paths, pretendMount(t, dir, "nfs", "server:/"), noNetworkMagic)
	want := []bool{false, true, true}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFilesystemIsAskedForItsTypeOnce(t *testing.T) {
	dir := t.TempDir()
	var paths []string
	for i := range 1000 {
		paths = append(paths, fmt.Sprintf("%s/%d/0.tar", dir, i))
	}
	calls := 0
	got := onNetwork(paths, nil, func(string) bool {
		calls++
		return true
	})
	if calls != 1 || slices.Contains(got, false) {
		t.Errorf("%d calls of statfs, want 1 whose answer holds for all shards", calls)
	}
}
