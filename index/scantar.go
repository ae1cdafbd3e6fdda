package index

import (
	"errors"
	"io"
	"strings"

	"shardfs/index/internal/tarscan"
	"shardfs/index/internal/window"
)

func (s *scan) tar(content *window.Window) error {
	tar, d := tarscan.New(content), s.draft
	tar.Thorough = s.cfg.Checksums
	var first, last tarscan.Member
	var streamed streamCount
	for {
		m, err := tar.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = s.take(tar, m)
		}
		if err != nil {
			return err
		}
		if m.Kind == tarscan.File && !tar.Joined() {
			streamed.add(m.Name)
		}
		if last = m; first.Offset == 0 {
			first = m
		}
	}
	s.info.streamed = streamed.samples
	if !tar.Closed() {
		d.notes[noteUnfinished].count++
	}
	if tar.Joined() {
		d.notes[noteJoined].count++
	}
	if !s.cfg.Checksums || content.IsStream() {
		return nil
	}
	for i, bounds := range [][2]int64{{first.Start, first.Offset}, {last.Start, last.Offset}, {tar.End(), tar.End() + 2*blockSize}} {
		var err error
		if s.info.probes[i], err = probe(content, bounds[0], bounds[1]-bounds[0]); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) take(tar *tarscan.Scanner, m tarscan.Member) error {
	d := s.draft
	p, inside := cleanPath(m.Name)
	switch {
	case m.Kind == tarscan.Directory:
		return nil // directories are implied by their files
	case m.Kind == tarscan.Special:
		d.notes.add(noteSpecial, quoted(m.Name))
		return nil
	case !inside:
		d.notes.add(noteEscapes, quoted(m.Name))
		return nil
	}
	e := entry{path: p, inSample: InSample(p), content: content{offset: m.Offset, size: m.Size, stored: m.Size, modTime: m.ModTime, executable: m.Executable}}
	if e.inSample {
		e.dot = keyDot(s.cfg.LastDot)
		if firstDot.keyPath(p) != lastDot.keyPath(p) {
			s.info.dots = e.dot.stored()
		}
	}
	switch {
	case m.Sparse != nil:
		runs, storedAt := make([]run, len(m.Sparse.Runs)), int64(0)
		for i, r := range m.Sparse.Runs {
			runs[i], storedAt = run{r.At, r.Size, storedAt}, storedAt+r.Size
		}
		e.size, e.runs = m.Sparse.Size, d.addRuns(runs)
	case m.Kind == tarscan.File && e.inSample:
		var err error
		e.label, err = s.labelOf(e.dot.extension(p), m.Size, func() ([]byte, error) {
			b, err := tar.Bytes(m.Start, int(m.Offset-m.Start+m.Size)) // from the start, which the checksum needs
			return b[min(m.Offset-m.Start, int64(len(b))):], err
		})
		if err != nil {
			return err
		}
	}
	if s.cfg.Checksums {
		if err := s.sumChunks(&e.content, m.Start, tar.Bytes); err != nil {
			return err
		}
	}
	if m.Kind != tarscan.File {
		e.link = &link{target: m.Target, hard: m.Kind == tarscan.HardLink}
		if s.cfg.Checksums {
			e.witness = &span{uint64(m.Start), uint64(m.Offset - m.Start), uint64(e.sum)}
		}
	}
	return d.add(e)
}

// A streamCount counts the samples that the webdataset library yields from the
// regular files before an end marker. It starts one whenever the key changes, and
// takes names as they are spelt.
type streamCount struct {
	key     string
	samples uint64
}

func (c *streamCount) add(name string) {
	top, _, _ := strings.Cut(name, "/")
	dir, base := splitPath(name)
	_, parent := splitPath(dir)
	dot := strings.IndexByte(base, '.')
	if isMetadata(top) || dot < 0 || dot == 0 && (base == name || strings.Contains(parent, ".")) {
		return
	}
	if key := name[:len(name)-len(base)+dot]; key != c.key {
		c.key, c.samples = key, c.samples+1
	}
}

// Streamed returns how many samples a streaming reader yields from shard i. That
// is more than it has if their members lie apart, and fewer if they are links.
func (x *Index) Streamed(i int) (n int64, err error) {
	err = x.read(func(f *file) {
		count := streamCount{samples: f.shards[i].streamed}
		if f.shards[i].revision == 1 { // its names are all that there is to go by
			s := f.section(i)
			for number := range s.members.Len() {
				if row := s.members.Row(number); row.Get(colWitnessSize) == 0 {
					count.add(s.path(row))
				}
			}
		}
		n = int64(count.samples)
	})
	return n, err
}
