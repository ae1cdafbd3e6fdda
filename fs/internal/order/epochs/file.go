package epochs

import (
	"errors"
	"sort"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/plan"
	"shardfs/index"
)

// AppendPath appends the path by which a plan names a sample's main member. The path must
// hold no tab or line break.
type AppendPath func(out []byte, s *index.Sample) []byte

// A File is one rank's plan as text. It stores only the offset at which each page of the text
// starts, and renders the pages that a read asks for.
type File struct {
	epochs     *Epochs
	samples    order.IndexSamples
	plan       plan.Plan
	format     string // txt, tsv or idx
	appendPath AppendPath
	position   func(inClasses int64) int64 // gives the line of an idx

	offsets []int64 // of each page, and of the end
}

const (
	pageLines = 512

	// minTaskLines is the fewest lines that are worth measuring on a goroutine of their own.
	minTaskLines = 16 << 10
)

// Size returns the file's bytes.
func (f *File) Size() int64 { return f.offsets[len(f.offsets)-1] }

// measure sets f.offsets.
func (f *File) measure() error {
	pages := (f.plan.Lines + pageLines - 1) / pageLines
	f.offsets = make([]int64, pages+1)
	var group errgroup.Group
	for next := int64(0); next < f.plan.Lines; {
		start := next
		end := f.plan.WindowAt(min(start+minTaskLines, f.plan.Lines) - 1).End
		f.epochs.onFreeCore(&group, func() error { return f.measureWindows(start, end) })
		next = end
	}
	err := group.Wait()
	for page := range pages {
		f.offsets[page+1] += f.offsets[page]
	}
	return err
}

// measureWindows adds the size of each line from start up to end to the entry after its page's.
// It visits each window's samples unshuffled, since the index is fastest in its own order.
func (f *File) measureWindows(start, end int64) error {
	firstPage := start / pageLines
	sizes := make([]int64, (end-1)/pageLines-firstPage+1)
	var text []byte
	for line := start; line < end; {
		w := f.plan.WindowAt(line)
		var n int64
		err := f.samples.Visit(w.Runs, f.details(), func(s *index.Sample) {
			text = f.appendLine(text[:0], s)
			sizes[w.Line(n)/pageLines-firstPage] += int64(len(text))
			n++
		})
		if err != nil {
			return err
		}
		line = w.End
	}
	for i, size := range sizes {
		atomic.AddInt64(&f.offsets[firstPage+int64(i)+1], size) // neighbouring tasks share a page
	}
	return nil
}

func (f *File) details() index.Detail {
	switch f.format {
	case "txt":
		return index.WithPath
	case "tsv":
		return index.WithPath | index.WithClass
	}
	return 0
}

func (f *File) appendLine(out []byte, s *index.Sample) []byte {
	switch f.format {
	case "txt":
		out = f.appendPath(out, s)
	case "tsv":
		out = append(f.appendPath(out, s), '\t')
		out = append(out, s.Class...)
	default:
		out = strconv.AppendInt(out, f.position(s.Position), 10)
	}
	return append(out, '\n')
}

// Read fills p from an offset, unless the file ends first.
func (f *File) Read(p []byte, off int64) (int, error) {
	size := min(int64(len(p)), f.Size()-off)
	if size <= 0 {
		return 0, nil
	}
	first := f.pageAt(off)
	end := f.pageAt(off+size-1) + 1
	half := (end - first + 1) / 2
	var group errgroup.Group
	for page := first; page < end; page += half {
		f.epochs.onFreeCore(&group, func() error { return f.render(page, min(page+half, end), p[:size], off) })
	}
	return int(size), group.Wait()
}

func (f *File) pageAt(off int64) int {
	return sort.Search(len(f.offsets), func(page int) bool { return f.offsets[page] > off }) - 1
}

// render renders the pages from first up to end, and copies what overlaps p, which starts at off.
func (f *File) render(first, end int, p []byte, off int64) error {
	at := f.offsets[first]
	put := func(line []byte) {
		skip := max(off-at, 0)
		if skip < int64(len(line)) && at < off+int64(len(p)) {
			copy(p[at+skip-off:], line[skip:])
		}
		at += int64(len(line))
	}
	limit := min(int64(end)*pageLines, f.plan.Lines)
	for line := int64(first) * pageLines; line < limit; {
		w := f.plan.WindowAt(line)
		stop := limit
		if w.End-w.Start >= largeWindow {
			stop = min(w.End, limit)
		}
		if err := f.renderLines(w, line, stop, put); err != nil {
			return err
		}
		line = stop
	}
	if at != f.offsets[end] {
		return errors.New("internal error: a plan is not as long as it was")
	}
	return nil
}

// renderLines calls put with each line from start, which is in w, up to end.
func (f *File) renderLines(w plan.Window, start, end int64, put func(line []byte)) error {
	cached := f.epochs.texts.get(f, w, start)
	if cached != nil && cached.render() == nil {
		cached.pick(start, end, put)
		return nil
	}
	var line []byte
	return f.samples.Visit(f.plan.Samples(start, end), f.details(), func(s *index.Sample) {
		line = f.appendLine(line[:0], s)
		put(line)
	})
}
