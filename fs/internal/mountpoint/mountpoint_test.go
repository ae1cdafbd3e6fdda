package mountpoint

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/keep"
)

func TestWhatCannotBeAMountPoint(t *testing.T) {
	dir := fixture.Dir(t, fixture.Files{"file": {}})
	for point, want := range map[string]string{
		dir + "/none": "does not exist", dir + "/file": "is not a directory", "/proc/": "(proc)",
	} {
		_, err := Check(point)
		fixture.Mentions(t, err, want)
	}
}

func TestOnlyOurOwnMountsAreFound(t *testing.T) {
	dir := t.TempDir()
	for point, want := range map[string]string{
		dir: "is not mounted", dir + "/none": "no such file", "/proc": "not a shardfs mount",
	} {
		_, err := Find(point)
		fixture.Mentions(t, err, want)
		fixture.Equal(t, []bool{IsShardfs(point), IsDead(point), HasAutomounter(point)}, "[false false false]")
	}
	fixture.Check(t, ClearDead(dir))
	fixture.Check(t, Mount{Point: dir}.Detach(nil))
}

func TestAProcessThatHoldsADirectoryIsNamedUntilItIsKilled(t *testing.T) {
	dir, err := canonical(t.TempDir())
	fixture.Check(t, err)
	child := exec.CommandContext(t.Context(), "sleep", "1000")
	child.Dir = dir
	fixture.Check(t, child.Start())
	pid := child.Process.Pid
	fixture.Mentions(t, describeHolders(dir), fmt.Sprintf("(pid %d)", pid))
	fixture.Equal(t, []bool{isParent(os.Getpid(), pid), IsDying(pid)}, "[true false]")

	fixture.Check(t, child.Process.Kill())
	fixture.Check(t, unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
	fixture.Equal(t, []bool{IsDying(pid), slices.Contains(stuckDaemons(), pid)}, "[true false]")
	_ = child.Wait() // it was killed
	fixture.Mentions(t, describeHolders(dir), "another user's processes")
}

func TestAMemfdIsFoundByItsName(t *testing.T) {
	file, err := keep.NewFile("a-test")
	fixture.Check(t, err)
	defer file.Close()
	found := openMemfd(os.Getpid(), "a-test")
	defer found.Close()
	fixture.Equal(t, []bool{found != nil, openMemfd(os.Getpid(), "another") != nil}, "[true false]")
}

func TestTheHelpersRefusalIsReported(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for script, want := range map[string]string{
		"echo 'not   allowed'; exit 1": "not allowed",
		"echo 'it is busy'; exit 1":    unix.EBUSY.Error(),
		"exit 0":                       "fusermount3 handed over no connection",
	} {
		fixture.Check(t, os.WriteFile(dir+"/fusermount3", []byte("#!/bin/sh\n"+script), 0o755))
		_, err := attachByHelper(dir, Options{})
		fixture.Equal(t, err, want)
	}
}
