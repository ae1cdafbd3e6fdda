package epochs

import (
	"errors"
	"sort"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// Paths appends the path by which a plan names a sample's main member. That has no
// tab or line break.
type Paths func(out []byte, s *index.Sample) []byte

// A File is one rank's plan as text. It keeps none of that, only where each page of
// it starts, and writes the pages that a read asks for.
type File struct {
	epochs *Epochs
	plan   plan.Plan
	format string
	paths  Paths

	offsets []int64 // of each page, and of the end
}

const (
	pageLines = 512

	// shareLines is the least that is worth a goroutine's while to measure.
	shareLines = 16 << 10
)

// Size returns the file's bytes.
func (f *File) Size() int64 { return f.offsets[len(f.offsets)-1] }

// measure takes each window's samples in the order of the index, where that is quick.
func (f *File) measure() error {
	f.offsets = make([]int64, (f.plan.Lines+pageLines-1)/pageLines+1)
	var group errgroup.Group
	for next := int64(0); next < f.plan.Lines; {
		start, end := next, f.plan.WindowAt(min(next+shareLines, f.plan.Lines)-1).End
		next = end
		f.epochs.write(&group, func() (err error) {
			sizes, text := make([]int64, (end-1)/pageLines-start/pageLines+1), []byte(nil)
			for line := start; line < end && err == nil; {
				w, n := f.plan.WindowAt(line), int64(0)
				line, err = w.End, f.epochs.samples.Visit(w.Runs, f.details(), func(s *index.Sample) {
					text = f.appendLine(text[:0], s)
					sizes[w.Line(n)/pageLines-start/pageLines] += int64(len(text))
					n++
				})
			}
			for i, size := range sizes {
				atomic.AddInt64(&f.offsets[start/pageLines+int64(i)+1], size)
			}
			return err
		})
	}
	err := group.Wait()
	for n := range len(f.offsets) - 1 {
		f.offsets[n+1] += f.offsets[n]
	}
	return err
}

func (f *File) details() index.Detail {
	return map[string]index.Detail{"txt": index.WithPath, "tsv": index.WithPath | index.WithClass}[f.format]
}

func (f *File) appendLine(out []byte, s *index.Sample) []byte {
	switch f.format {
	case "txt":
		out = f.paths(out, s)
	case "tsv":
		out = append(append(f.paths(out, s), '\t'), s.Class...)
	default:
		out = strconv.AppendInt(out, s.Position, 10)
	}
	return append(out, '\n')
}

// Read fills p from an offset, unless the file ends first.
func (f *File) Read(p []byte, off int64) (int, error) {
	if p = p[:max(min(int64(len(p)), f.Size()-off), 0)]; len(p) == 0 {
		return 0, nil
	}
	pageAt := func(off int64) int {
		return sort.Search(len(f.offsets), func(n int) bool { return f.offsets[n] > off }) - 1
	}
	first, end := pageAt(off), pageAt(off+int64(len(p))-1)+1
	step := max((end-first+1)/2, 1)
	var group errgroup.Group
	for page := first; page < end; page += step {
		f.epochs.write(&group, func() error { return f.render(page, min(page+step, end), p, off) })
	}
	return len(p), group.Wait()
}

// render writes what the pages from first up to end have of p, which starts at off.
func (f *File) render(first, end int, p []byte, off int64) (err error) {
	at, buf := f.offsets[first], []byte(nil)
	put := func(line []byte) {
		if skip := max(off-at, 0); skip < int64(len(line)) && at < off+int64(len(p)) {
			copy(p[at+skip-off:], line[skip:])
		}
		at += int64(len(line))
	}
	for line, limit := int64(first)*pageLines, min(int64(end)*pageLines, f.plan.Lines); line < limit && err == nil; {
		w, stop := f.plan.WindowAt(line), limit
		if w.End-w.Start >= largeWindow {
			stop = min(w.End, limit)
		}
		if t := f.epochs.texts.get(f, w, line); t != nil && t.write() == nil {
			t.pick(line, stop, put)
			line = stop
			continue
		}
		line, err = stop, f.epochs.samples.Visit(f.plan.Samples(line, stop), f.details(), func(s *index.Sample) {
			buf = f.appendLine(buf[:0], s)
			put(buf)
		})
	}
	if err == nil && at != f.offsets[end] {
		return errors.New("internal error: a plan is not as long as it was")
	}
	return err
}
