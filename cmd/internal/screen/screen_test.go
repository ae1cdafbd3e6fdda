package screen

import (
	"strings"
	"testing"

	"shardfs/fs"
)

func TestLongTextWrapsBesideItsLabel(t *testing.T) {
	var p page
	p.item("label", "%s", strings.TrimSpace(strings.Repeat("é23456789 ", 10)))
	want := "label       " + strings.TrimSpace(strings.Repeat("é23456789 ", 8)) + "\n            é23456789 é23456789\n"
	if p.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &p, want)
	}
}

func TestANameCannotDriveTheTerminal(t *testing.T) {
	got := Status([]fs.Status{{MountPoint: "/mnt/\x1b[2J", Source: "a\nb", Error: "its daemon is dead"}})
	if want := `/mnt/\x1b[2J: a\nb` + "\n  its daemon is dead\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMountOfUnknownSizeIsNotCalledTooLarge(t *testing.T) {
	if got := fill(&fs.Activity{}); got != "none" {
		t.Errorf("the fill line says %q", got)
	}
}
