package daemon

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestWhichMountPointsAnAutomounterManages(t *testing.T) {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(
		"40 1 0:35 / /mnt/train rw,relatime shared:9 - autofs systemd-1 rw,fd=48,pgrp=1,timeout=0,minproto=5,maxproto=5,direct\n"+
			"41 1 0:36 / /datasets rw,relatime - autofs /etc/auto.datasets rw,fd=6,pgrp=812,timeout=300,minproto=5,maxproto=5,indirect\n"), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		group int
		point string
		want  bool
	}{
		{1, "/mnt/train", true},
		{1, "/mnt/train2", false},
		{1, "/datasets/train", false},
		{812, "/datasets/train", true},
		{81, "/datasets/train", false},
	} {
		got := managesMountPoint(mounts, c.group, c.point)
		if got != c.want {
			t.Errorf("group %d and %s: got %v, want %v", c.group, c.point, got, c.want)
		}
	}
}
