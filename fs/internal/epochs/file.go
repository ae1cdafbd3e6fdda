package epochs

import (
	"errors"
	"slices"
	"sort"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"shardfs/fs/internal/plan"
	"shardfs/index"
)

// Paths appends the path by which a plan names a sample's main member. That has no
// tab or line break.
type Paths func(out []byte, s *index.Sample) []byte

// A File is one rank's plan as text. It keeps none of that, only where each chunk
// of it starts, and writes a chunk again when it is read.
type File struct {
	epochs *Epochs
	plan   plan.Plan
	format string
	paths  Paths

	lines, offsets []int64 // of each chunk, and of the end
}

// A chunk is whole windows, of at least chunkLines lines unless it is the last.
const chunkLines = 16 << 10

// Size returns the file's bytes.
func (f *File) Size() int64 { return f.offsets[len(f.offsets)-1] }

func (f *File) measure() error {
	f.lines = []int64{0}
	for line := int64(0); line < f.plan.Lines; {
		line = f.plan.WindowAt(min(line+chunkLines, f.plan.Lines) - 1).End
		f.lines = append(f.lines, line)
	}
	f.offsets = make([]int64, len(f.lines))
	var group errgroup.Group
	for n := range len(f.lines) - 1 {
		f.epochs.renderers <- struct{}{}
		group.Go(func() (err error) {
			defer func() { <-f.epochs.renderers }()
			var line []byte
			for at := f.lines[n]; at < f.lines[n+1] && err == nil; {
				w := f.plan.WindowAt(at)
				at, err = w.End, f.visit(w, func(s *index.Sample) {
					line = f.appendLine(line[:0], s)
					f.offsets[n+1] += int64(len(line))
				})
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

func (f *File) visit(w plan.Window, visit func(*index.Sample)) error {
	details := map[string]index.Detail{"txt": index.WithPath, "tsv": index.WithPath | index.WithClass}[f.format]
	return f.epochs.samples.Visit(w.Runs, details, visit)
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

// render writes each window's lines in the order of the index, where that is
// quick, and then shuffles them.
func (f *File) render(n int) ([]byte, error) {
	f.epochs.renderers <- struct{}{}
	defer func() { <-f.epochs.renderers }()
	size := f.offsets[n+1] - f.offsets[n]
	out, unshuffled, ends := make([]byte, 0, size), make([]byte, 0, size), make([]int, 0, f.lines[n+1]-f.lines[n]+1)
	for line := f.lines[n]; line < f.lines[n+1]; {
		w := f.plan.WindowAt(line)
		unshuffled, ends = unshuffled[:0], append(ends[:0], 0)
		err := f.visit(w, func(s *index.Sample) {
			unshuffled = f.appendLine(unshuffled, s)
			ends = append(ends, len(unshuffled))
		})
		if err != nil {
			return nil, err
		}
		for ; line < w.End; line++ {
			i := w.Pick(line)
			out = append(out, unshuffled[ends[i]:ends[i+1]]...)
		}
	}
	if int64(len(out)) != size {
		return nil, errors.New("internal error: a plan is not as long as it was")
	}
	return out, nil
}

// Read fills p from an offset, unless the file ends first.
func (f *File) Read(p []byte, off int64) (filled int, err error) {
	for filled < len(p) && off < f.Size() {
		n := sort.Search(len(f.offsets), func(n int) bool { return f.offsets[n] > off }) - 1
		text, err := f.epochs.chunks.get(f, n)
		if err != nil {
			return 0, err
		}
		copied := copy(p[filled:], text[off-f.offsets[n]:])
		filled, off = filled+copied, off+int64(copied)
	}
	return filled, nil
}

// chunkBytes bounds the text that is kept for reads to come, beyond one chunk for
// each of a few readers.
const (
	chunkBytes = 16 << 20
	minChunks  = 4
)

// A chunkCache holds the chunks that were read last.
type chunkCache struct {
	mu      sync.Mutex
	chunks  []*chunk // the latest comes last
	bytes   int64
	working sync.WaitGroup
}

type chunk struct {
	file *File
	n    int
	text func() ([]byte, error)
}

func (c *chunk) size() int64 { return c.file.offsets[c.n+1] - c.file.offsets[c.n] + 1<<10 }

// get also starts on the next chunk, since plans are read from front to back.
func (c *chunkCache) get(f *File, n int) ([]byte, error) {
	if n+2 < len(f.offsets) {
		if next, added := c.find(f, n+1); added {
			c.working.Go(func() { _, _ = next.text() }) // its reader will meet the same error
		}
	}
	wanted, _ := c.find(f, n)
	text, err := wanted.text()
	if err != nil {
		c.clear()
	}
	return text, err
}

func (c *chunkCache) find(f *File, n int) (found *chunk, added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.chunks, func(held *chunk) bool { return held.file == f && held.n == n }); i >= 0 {
		found = c.chunks[i]
		c.chunks = append(slices.Delete(c.chunks, i, i+1), found)
		return found, false
	}
	found = &chunk{f, n, sync.OnceValues(func() ([]byte, error) { return f.render(n) })}
	c.chunks, c.bytes = append(c.chunks, found), c.bytes+found.size()
	for c.bytes > chunkBytes && len(c.chunks) > minChunks {
		c.bytes -= c.chunks[0].size()
		c.chunks = slices.Delete(c.chunks, 0, 1)
	}
	return found, true
}

func (c *chunkCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.chunks, c.bytes = nil, 0
}
