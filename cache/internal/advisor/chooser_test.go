package advisor

import (
	"testing"
	"time"
)

func TestTheMethodFollowsTheMembersAndTheDisk(t *testing.T) {
	const quick, seek = 200 * time.Microsecond, 8 * time.Millisecond
	for name, c := range map[string]struct {
		sizes  []int64
		times  []time.Duration
		isCold bool
		want   Method // for at least nine in ten reads
	}{
		"small members":       {[]int64{8000}, []time.Duration{quick}, true, Long},
		"a cold SSD":          {[]int64{110_000}, []time.Duration{quick}, true, Uncached},
		"images with labels":  {[]int64{110_000, 2}, []time.Duration{quick}, true, Uncached},
		"an SSD with hiccups": {[]int64{110_000}, []time.Duration{quick, quick, quick, quick, quick, quick, time.Second}, true, Uncached},
		"cached shards":       {[]int64{110_000}, []time.Duration{quick}, false, Exact},
		"a spinning disk":     {[]int64{110_000}, []time.Duration{seek}, true, Long},
		"one half cached":     {[]int64{110_000}, []time.Duration{seek, quick}, false, Long},
	} {
		var chooser Chooser
		const reads = 2000
		wanted := 0
		for i := range reads {
			size := c.sizes[i%len(c.sizes)]
			chooser.NoteSize(size)
			method := chooser.Choose()
			if method != Long {
				chooser.NoteResult(size, c.times[i%len(c.times)], c.isCold && method == Exact)
			}
			if method == c.want {
				wanted++
			}
		}
		if wanted < reads*9/10 {
			t.Errorf("%s: only %d of %d reads had method %d", name, wanted, reads, c.want)
		}
	}
}
