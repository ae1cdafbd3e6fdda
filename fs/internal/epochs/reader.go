package epochs

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/dustin/go-humanize"

	"shardfs/cache"
	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// A reader is one rank of a job, with all its workers, and the route ahead of it.
type reader struct {
	epoch *plan.Epoch
	plan  plan.Plan
	route *cache.Schedule
	legs  []leg // in order

	line  int64 // the furthest that has been read
	next  int64 // the first after all legs
	lines int64 // read so far

	heard   int64 // the follower's count of samples at its latest read
	heardAt time.Time
}

// A leg is the lines from start up to end: a window, or a part of one if whole
// windows do not fit.
type leg struct {
	*cache.Batch
	start, end int64
	heard      int64 // the reader's count of lines at its latest read
}

const (
	// A leg that the reader has passed is given up when this many of its reads have
	// gone elsewhere. Until then some worker may still be in it.
	staleAfter = 512

	// reach is how many lines a reader's workers may be apart.
	reach = 8192
)

func (r *reader) covers(p plan.Plan, line int64) bool {
	from := r.line - reach
	if len(r.legs) > 0 {
		from = min(from, r.legs[0].start)
	}
	return p.Rank == r.plan.Rank && from <= line && line < r.next+reach
}

func (r *reader) close() {
	for _, l := range r.legs {
		l.End()
	}
	r.route.Close()
}

// advance keeps a reader's route one leg ahead of the one that it is in.
func (f *follower) advance(r *reader, line int64) {
	// Beside jobs that shuffle, some reads match by chance. Those must not keep a reader that has gone.
	if f.followed(r.plan, line) {
		r.heard, r.heardAt = f.seen, time.Now()
	}
	r.line, r.lines = max(r.line, line), r.lines+1
	// The leg that has the next line, or else the first after it.
	at := sort.Search(len(r.legs), func(i int) bool { return r.legs[i].end > line+1 })
	for i := max(at-1, 0); i < min(at+1, len(r.legs)); i++ {
		if l := &r.legs[i]; l.start <= line && line < l.end {
			l.heard = r.lines
		}
	}
	// A worker may be behind the one by which the reader was found, or have started over.
	gapEnd := r.next
	if at < len(r.legs) {
		gapEnd = r.legs[at].start
	}
	if line+1 < gapEnd && f.followed(r.plan, line) {
		if expected, end, err := f.expect(r, line+1, gapEnd); err == nil {
			r.legs = slices.Insert(r.legs, at, leg{r.route.AddOverdue(expected), line + 1, end, r.lines})
		}
	}
	r.legs = slices.DeleteFunc(r.legs, func(l leg) bool {
		stale := l.end <= r.line && r.lines-l.heard > staleAfter
		if stale {
			l.End()
		}
		return stale
	})
	for r.next < r.plan.Lines && (len(r.legs) < 2 || r.legs[len(r.legs)-1].start <= r.line) {
		start := max(r.next, r.line-reach)
		expected, end, err := f.expect(r, start, r.plan.Lines)
		if err != nil {
			return // the reads will meet the same error
		}
		r.legs, r.next = append(r.legs, leg{r.route.Add(expected), start, end, r.lines}), end
	}
}

// expect returns the unread samples of the leg that begins at start, and its end. The
// next leg is fetched as this one is used up, so a reader needs room for a little more than one.
func (f *follower) expect(r *reader, start, limit int64) (expected []cache.Expected, end int64, err error) {
	active := int64(1)
	for _, other := range f.readers {
		if other != r && f.seen-other.heard < staleAfter && other.next < other.plan.Lines {
			active++
		}
	}
	w := r.plan.WindowAt(start)
	room, samples := f.cfg.Cache.ScheduleRoom()
	share, cost, number := room/active/5*4, int64(0), int64(0)
	end, limit = start, min(limit, w.End, start+max(samples/active, 1))
	err = f.samples.Visit(func(yield func(int64, int64) bool) {
		for number = range r.plan.Samples(start, limit) {
			if cost >= share && end > start || !yield(number, 1) {
				return
			}
		}
	}, index.WithExtent, func(s *index.Sample) {
		e := cache.Expected{Shard: s.Shard, Span: cache.Span{Start: s.Extent.SampleStart, End: s.Extent.SampleEnd}}
		if end, cost = end+1, cost+e.Cost(); !f.recent.has[number] {
			expected = append(expected, e)
		}
	})
	// A new reader may only have taken the place of another, which still counts as active.
	need := float64(cost) / float64(end-start) * float64(w.End-w.Start) * 5 / 4
	if cost >= share && need*float64(active) > 1.1*float64(room) && (need > float64(room) || r.lines > 2*staleAfter || active > 2) && !f.warned {
		f.warned = true
		f.cfg.Log.Warn(fmt.Sprintf("following an epoch plan takes about %s for each rank on the mount, but the caches have room for %s in all, so samples are fetched in smaller runs; "+
			"raise [Config.Memory] or [Config.DiskSize], or lower [MountConfig.ShuffleWindow]", humanize.IBytes(uint64(need)), humanize.IBytes(uint64(room))))
	}
	return expected, end, err
}
