package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"sort"
	"time"
)

// A Part is one of the files that a shard has been split into.
type Part struct {
	Name string
	File
}

// Join returns the file that is its parts end to end. It has Local if they all do. Its Pin
// gives only its size: to reopen it, reopen each part and join them again.
func Join(parts []Part) File {
	starts := make([]int64, len(parts)+1) // of each part, and then the end of the last
	j := &joined{parts: parts, pieceAt: func(off int64) overlap {
		i := sort.Search(len(parts), func(i int) bool { return starts[i+1] > off })
		return overlap{i, off - starts[i], parts[i].Size()}
	}}
	whole := File{Source: j}
	locals := make([]Local, len(parts))
	for i, part := range parts {
		j.size += part.Size()
		starts[i+1] = j.size
		locals[i] = part.Local
		whole.Unversioned = whole.Unversioned || part.Unversioned
	}
	if !slices.Contains(locals, nil) {
		whole.Local = &joinedFiles{j, locals}
	}
	return whole
}

// A joined is pieces of some parts, end to end.
type joined struct {
	parts []Part
	size  int64

	// pieceAt returns the rest of the piece that holds an offset.
	pieceAt func(off int64) overlap
}

func (j *joined) Size() int64 { return j.size }
func (j *joined) Seeks() bool { return j.parts[0].Seeks() }

func (j *joined) Version() string {
	digest := sha256.New()
	for _, part := range j.parts {
		fmt.Fprintf(digest, "%q %q\n", part.Name, part.Version())
	}
	return fmt.Sprintf("%.16x", digest.Sum(nil))
}

// Outage returns the outage of the first part that is in one.
func (j *joined) Outage() *Outage {
	for _, part := range j.parts {
		outage := part.Outage()
		if outage != nil {
			return outage
		}
	}
	return nil
}

func (j *joined) OutageError(since time.Time) error {
	for _, part := range j.parts {
		if err := part.OutageError(since); err != nil {
			return err
		}
	}
	return nil
}

// An overlap is the bytes that one part has of a range.
type overlap struct {
	part     int
	off, end int64 // in the part
}

func (o overlap) size() int64 { return o.end - o.off }

// overlapAt returns the first overlap of a range that is not empty and lies in the file.
func (j *joined) overlapAt(off, end int64) overlap {
	o := j.pieceAt(off)
	o.end = min(o.end, o.off+end-off)
	return o
}

// overlaps yields the share that each part has of n bytes at off.
func (j *joined) overlaps(off, n int64) iter.Seq[overlap] {
	return func(yield func(overlap) bool) {
		end := min(off+n, j.Size())
		for off < end {
			o := j.overlapAt(off, end)
			if !yield(o) {
				return
			}
			off += o.size()
		}
	}
}

func (j *joined) inPart(part int, err error) error {
	if j.parts[part].Name == "" {
		return err
	}
	return fmt.Errorf("part %s: %w", j.parts[part].Name, err)
}

func (j *joined) Range(ctx context.Context, off, end int64, patience time.Duration) io.ReadCloser {
	open := func(o overlap) io.ReadCloser { return j.parts[o.part].Range(ctx, o.off, o.end, patience) }
	return &joinedRange{joined: j, open: open, pos: off, end: min(end, j.Size())}
}

// A joinedRange reads one part's range after another.
type joinedRange struct {
	*joined
	open     func(overlap) io.ReadCloser
	pos, end int64

	current io.ReadCloser // nil between two parts
}

func (r *joinedRange) Read(p []byte) (int, error) {
	if r.pos >= r.end {
		return 0, io.EOF
	}
	rest := r.overlapAt(r.pos, r.end)
	if r.current == nil {
		r.current = r.open(rest)
	}
	n, err := r.current.Read(p)
	r.pos += int64(n)
	if int64(n) == rest.size() {
		return n, r.Close()
	}
	if err != nil {
		return n, r.inPart(rest.part, err)
	}
	return n, nil
}

func (r *joinedRange) Close() error {
	if r.current == nil {
		return nil
	}
	err := r.current.Close()
	r.current = nil
	return err
}

// joinedFiles is a joined source whose parts are all on mounted filesystems.
type joinedFiles struct {
	*joined
	files []Local
}

// fill calls read for each part's share of p.
func (j *joinedFiles) fill(p []byte, off int64, read func(f Local, p []byte, off int64) error) error {
	for o := range j.overlaps(off, int64(len(p))) {
		if err := read(j.files[o.part], p[:o.size()], o.off); err != nil {
			return j.inPart(o.part, err)
		}
		p = p[o.size():]
	}
	if len(p) > 0 {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (j *joinedFiles) Read(p []byte, off int64, anyVersion bool) error {
	return j.fill(p, off, func(f Local, p []byte, off int64) error { return f.Read(p, off, anyVersion) })
}

func (j *joinedFiles) ReadUncached(p []byte, off int64, anyVersion bool) error {
	return j.fill(p, off, func(f Local, p []byte, off int64) error { return f.ReadUncached(p, off, anyVersion) })
}

func (j *joinedFiles) ReadOrNotify(p []byte, off int64, anyVersion bool, notify func()) error {
	return j.fill(p, off, func(f Local, p []byte, off int64) error { return f.ReadOrNotify(p, off, anyVersion, notify) })
}

func (j *joinedFiles) RangeOfAnyVersion(ctx context.Context, off, end int64) io.ReadCloser {
	open := func(o overlap) io.ReadCloser { return j.files[o.part].RangeOfAnyVersion(ctx, o.off, o.end) }
	return &joinedRange{joined: j.joined, open: open, pos: off, end: min(end, j.Size())}
}

func (j *joinedFiles) Warm(off, n int64) (wasCold bool) {
	for o := range j.overlaps(off, n) {
		o.off -= o.off % int64(os.Getpagesize())
		if j.files[o.part].Warm(o.off, o.size()) {
			wasCold = true
		}
	}
	return wasCold
}

func (j *joinedFiles) Expect(off, n int64) {
	for o := range j.overlaps(off, n) {
		j.files[o.part].Expect(o.off, o.size())
	}
}

func (j *joinedFiles) Drop(off, n int64) {
	for o := range j.overlaps(off, n) {
		j.files[o.part].Drop(o.off, o.size())
	}
}

func (j *joinedFiles) Scan() (Scanner, error) { return &joinedScanner{joinedFiles: j}, nil }

// A joinedScanner has one part open at a time.
type joinedScanner struct {
	*joinedFiles
	file    Local
	scanner Scanner // of file
}

func (s *joinedScanner) ReadAt(p []byte, off int64) (int, error) {
	n := int(max(0, min(int64(len(p)), s.Size()-off)))
	if err := s.fill(p[:n], off, s.readPart); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (s *joinedScanner) readPart(f Local, p []byte, off int64) error {
	if f != s.file {
		scanner, err := f.Scan()
		if err != nil {
			return err
		}
		s.Close()
		s.file = f
		s.scanner = scanner
	}
	_, err := s.scanner.ReadAt(p, off)
	return err
}

func (s *joinedScanner) Close() error {
	if s.scanner == nil {
		return nil
	}
	return s.scanner.Close()
}
