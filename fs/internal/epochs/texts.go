package epochs

import (
	"slices"
	"sync"
	"time"

	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// The samples of a large window lie all over the index, and to write their lines one by
// one takes four times as long as to write them in the index's order and pick from that.
// Such texts are held while there is room, and plans are read without them while there
// is none, so that readers never take it from each other.
const (
	largeWindow  = 16 << 10 // lines
	textRoom     = 24 << 20
	textPatience = time.Second
)

type texts struct {
	mu    sync.Mutex
	held  []*text
	bytes int64
}

// A text is the lines of one window before their shuffle.
type text struct {
	file   *File
	window plan.Window
	size   int64
	used   time.Time

	write func() error
	lines []byte
	ends  []uint32 // of the line before each, and of the last
}

// get returns nil unless it is worth having a text for a reader who has come to a line.
func (all *texts) get(f *File, w plan.Window, line int64) *text {
	all.mu.Lock()
	defer all.mu.Unlock()
	if i := slices.IndexFunc(all.held, func(t *text) bool { return t.file == f && t.window.Start == w.Start }); i >= 0 {
		all.held[i].used = time.Now()
		return all.held[i]
	}
	if w.End-w.Start < largeWindow || line > (w.Start+w.End)/2 {
		return nil
	}
	all.held = slices.DeleteFunc(all.held, func(t *text) bool {
		stale := t.file == f && t.window.End <= w.Start || time.Since(t.used) > textPatience
		if stale {
			all.bytes -= t.size
		}
		return stale
	})
	bytes := f.offsets[(w.End-1)/pageLines+1] - f.offsets[w.Start/pageLines]
	t := &text{file: f, window: w, size: bytes + 4*(w.End-w.Start), used: time.Now()}
	if all.bytes+t.size > textRoom {
		return nil
	}
	t.write = sync.OnceValue(func() error {
		t.lines, t.ends = make([]byte, 0, bytes), make([]uint32, 1, w.End-w.Start+1)
		return f.epochs.samples.Visit(w.Runs, f.details(), func(s *index.Sample) {
			t.lines = f.appendLine(t.lines, s)
			t.ends = append(t.ends, uint32(len(t.lines)))
		})
	})
	all.held, all.bytes = append(all.held, t), all.bytes+t.size
	return t
}

// pick is for a text that has been written. It takes each step for many lines at a
// time, so that their cache misses overlap.
func (t *text) pick(start, end int64, put func(line []byte)) {
	var picks [128]int64
	var lines [len(picks)][]byte
	for ; start < end; start += int64(len(picks)) {
		n := min(end-start, int64(len(picks)))
		for i := range n {
			picks[i] = t.window.Pick(start + i)
		}
		for i, pick := range picks[:n] {
			lines[i] = t.lines[t.ends[pick]:t.ends[pick+1]]
		}
		for _, line := range lines[:n] {
			put(line)
		}
	}
}
