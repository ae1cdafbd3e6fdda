package scratch

import (
	"os"
	"testing"
)

func TestArraysHoldTheirValuesAndLeaveNoFile(t *testing.T) {
	dir := t.TempDir()
	for _, in := range []string{dir, "", "/nowhere"} {
		for _, n := range []int{1, maxOnHeap} {
			array, free, err := Make[uint64](in, n)
			if err != nil || len(array) != n || array[n-1] != 0 {
				t.Fatalf("%d values in %q: %v", n, in, err)
			}
			array[n-1] = 1 << 60
			if entries, _ := os.ReadDir(dir); len(entries) > 0 || array[n-1] != 1<<60 {
				t.Errorf("%d values in %q: the directory has %v", n, in, entries)
			}
			free()
		}
	}
}
