package epochs

import (
	"slices"
	"sync"
	"time"

	"shardfs/fs/internal/order/plan"
	"shardfs/index"
)

// The samples of a large window lie all over the index. Rendering their lines in shuffled order
// takes four times as long as rendering them in the index's order and picking from that text.
// So such texts are cached. A text in use is never evicted: if there is no room for another,
// its lines are rendered one by one.
const (
	largeWindow   = 16 << 10 // lines
	textCacheSize = 24 << 20
	textIdleTime  = time.Second
)

type textCache struct {
	mu    sync.Mutex
	texts []*windowText
	bytes int64
}

// A windowText is the lines of one window, unshuffled.
type windowText struct {
	file     *File
	window   plan.Window
	size     int64
	lastUsed time.Time

	render func() error // sets the rest, once
	lines  []byte
	starts []uint32 // of each line, and then the end of the last
}

// get returns the text of a window for a reader who has come to a line in it. It returns nil
// if the window is small, if most of it has been passed, or if there is no room.
func (c *textCache) get(f *File, w plan.Window, line int64) *windowText {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.texts {
		if t.file == f && t.window.Start == w.Start {
			t.lastUsed = time.Now()
			return t
		}
	}
	lines := w.End - w.Start
	if lines < largeWindow || line > (w.Start+w.End)/2 {
		return nil
	}
	c.texts = slices.DeleteFunc(c.texts, func(t *windowText) bool {
		stale := t.file == f && t.window.End <= w.Start || time.Since(t.lastUsed) > textIdleTime
		if stale {
			c.bytes -= t.size
		}
		return stale
	})
	bytes := f.offsets[(w.End-1)/pageLines+1] - f.offsets[w.Start/pageLines]
	t := &windowText{file: f, window: w, size: bytes + 4*lines, lastUsed: time.Now()}
	if c.bytes+t.size > textCacheSize {
		return nil
	}
	t.render = sync.OnceValue(func() error {
		t.lines = make([]byte, 0, bytes)
		t.starts = make([]uint32, 1, lines+1)
		return f.samples.Visit(w.Runs, f.details(), func(s *index.Sample) {
			t.lines = f.appendLine(t.lines, s)
			t.starts = append(t.starts, uint32(len(t.lines)))
		})
	})
	c.texts = append(c.texts, t)
	c.bytes += t.size
	return t
}

// pick calls put with the lines from start up to end, in shuffled order. It takes each step
// for many lines at a time, so that their misses in the CPU's cache overlap.
func (t *windowText) pick(start, end int64, put func(line []byte)) {
	var picks [128]int64
	var lines [len(picks)][]byte
	for ; start < end; start += int64(len(picks)) {
		n := min(end-start, int64(len(picks)))
		for i := range n {
			picks[i] = t.window.Pick(start + i)
		}
		for i, pick := range picks[:n] {
			lines[i] = t.lines[t.starts[pick]:t.starts[pick+1]]
		}
		for _, line := range lines[:n] {
			put(line)
		}
	}
}
