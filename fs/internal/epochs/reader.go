package epochs

import (
	"fmt"
	"slices"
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
	route *cache.Route
	legs  []leg // in order

	line  int64 // the furthest that has been read
	first int64 // legs have been made of those from first up to next
	next  int64
	lines int64 // read so far

	heard   int64 // the follower's count of samples at its latest read
	heardAt time.Time
}

// A leg is the lines from start up to end: a window, or a part of one if whole
// windows do not fit.
type leg struct {
	*cache.Leg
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
	r.line, r.lines, r.heard, r.heardAt = max(r.line, line), r.lines+1, f.seen, time.Now()
	for i := range r.legs {
		if l := &r.legs[i]; l.start <= line && line < l.end {
			l.heard = r.lines
		}
	}
	r.legs = slices.DeleteFunc(r.legs, func(l leg) bool {
		stale := l.end <= r.line && r.lines-l.heard > staleAfter
		if stale {
			l.End()
		}
		return stale
	})
	// After an error nothing is done, since the reads will meet the same one.
	if line < r.first-1 && f.followed(r.plan, line) {
		f.catchUp(r, line+1)
	}
	for r.next < r.plan.Lines && (len(r.legs) < 2 || r.legs[len(r.legs)-1].start <= r.line) {
		start := max(r.next, r.line-reach)
		expected, end, err := f.expect(r.plan, start, r.plan.Lines)
		if err != nil {
			return
		}
		r.legs, r.next = append(r.legs, leg{r.route.Add(expected), start, end, r.lines}), end
	}
}

// catchUp serves a worker that is behind the one by which the reader was found.
func (f *follower) catchUp(r *reader, start int64) {
	var all []cache.Expected
	for line := start; line < r.first; {
		expected, end, err := f.expect(r.plan, line, r.first)
		if err != nil {
			return
		}
		all, line = append(all, expected...), end
	}
	r.legs, r.first = slices.Insert(r.legs, 0, leg{r.route.AddOverdue(all), start, r.first, r.lines}), start
}

// expect returns the unread samples of the leg that begins at start, and its end.
func (f *follower) expect(p plan.Plan, start, limit int64) (expected []cache.Expected, end int64, err error) {
	w := p.WindowAt(start)
	spans, bytes := make([]cache.Expected, 0, w.End-w.Start), int64(0)
	err = f.samples.Visit(w.Runs, index.WithExtent, func(s *index.Sample) {
		spans = append(spans, cache.Expected{Shard: s.Shard, Span: cache.Span{Start: s.Extent.SampleStart, End: s.Extent.SampleEnd}})
		bytes += s.Extent.SampleEnd - s.Extent.SampleStart
	})
	if err != nil {
		return nil, 0, err
	}
	end = min(start+f.legLines(w.End-w.Start, bytes), w.End, limit)
	for line := start; line < end; line++ {
		if !f.recent.has[p.Sample(line)] {
			expected = append(expected, spans[w.Pick(line)])
		}
	}
	return expected, end, nil
}

// legLines returns how much of a window makes a leg. The next leg is fetched as
// the present one is used up, so a reader needs room for a little more than one.
func (f *follower) legLines(lines, bytes int64) int64 {
	active := int64(0)
	for _, r := range f.readers {
		if f.seen-r.heard < staleAfter && r.next < r.plan.Lines {
			active++
		}
	}
	room, need := f.cfg.Cache.RouteRoom(), max(active, 1)*(bytes+bytes/4)
	if need <= room {
		return lines
	}
	if !f.warned {
		f.warned = true
		f.cfg.Log.Warn(fmt.Sprintf("following the epoch plans of %d ranks takes %s, but the caches have room for %s, so samples are fetched in smaller runs; "+
			"raise --memory or --cache-size, or lower --shuffle-window", max(active, 1), humanize.IBytes(uint64(need)), humanize.IBytes(uint64(room))))
	}
	return max(int64(float64(lines)*float64(room)/float64(need)), 1)
}
