package prefetch

import (
	"testing"
	"time"
)

func TestBrowsingEndsWithOverlapsManyJumpsOrManyBytes(t *testing.T) {
	for name, c := range map[string]struct {
		size     int64
		overlaps bool
		pause    time.Duration
		want     int
	}{
		"one reader":      {size: 1, want: jumpsOfLoader - 1},
		"several readers": {size: 1, overlaps: true, want: freeJumps + overlapsOfLoader},
		"large reads":     {size: 10_000, want: 4},
		"now and then":    {size: 10_000, pause: 2 * browsePause, want: 5000},
	} {
		b := browsing{datasetBytes: 1_000_000}
		now, browsed := time.Now(), 0
		for ; browsed < 5000; browsed++ {
			if b.begin(c.size, now) && !c.overlaps {
				b.end()
			}
			if b.isOver.Load() {
				break
			}
			now = now.Add(c.pause)
		}
		if browsed != c.want || b.isOver.Load() != (c.pause == 0) {
			t.Errorf("%s: %d reads were browsing", name, browsed)
		}
	}
}
