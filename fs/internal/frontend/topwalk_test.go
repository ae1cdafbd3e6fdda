package frontend

import (
	"strings"
	"testing"

	"shardfs/fs/internal/fixture"
	"shardfs/index"
)

func TestOnlyOnePythonThreadInAllViewsGetsAWarning(t *testing.T) {
	const find = 99
	var log fixture.Log
	w := NewTopWalk([]index.Node{1, 2, 3}, log.Logger())
	w.isPython = func(thread int) bool { return thread != find }
	walk := func(thread int, dirs ...index.Node) int {
		for _, dir := range dirs {
			w.Listing(thread, dir)
		}
		return strings.Count(log.String(), "three times")
	}
	fixture.Equal(t, []int{walk(find, 1, 2, 3), walk(1, 1, 1, 2, 7), walk(2, 3), walk(1, 3), walk(2, 1, 2)}, "[0 0 0 1 1]")
}
