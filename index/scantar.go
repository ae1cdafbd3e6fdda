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
	var wids widsCount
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
			wids.add(m, tar.HeaderName())
		}
		if last = m; first.Offset == 0 {
			first = m
		}
	}
	s.info.streamed = streamed.samples
	s.info.wids = wids.stored()
	if !tar.Closed() {
		d.notes[noteUnfinished].count++
	}
	if tar.Joined() {
		d.notes[noteJoined].count++
	}
	if !s.keepsSums() || content.IsStream() {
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
	if inside && checkPath(p) == nil {
		p = d.extractedPath(p)
	}
	switch {
	case m.Kind == tarscan.Directory:
		// It shows only if it gets files, but a link may lead to it or through it.
		if inside && checkPath(p) == nil {
			d.addDir(p, false)
			return d.spend(len(p))
		}
		return nil
	case m.Kind == tarscan.Special || m.Kind == tarscan.HardLink && d.isSpecial(m.Target):
		d.notes.add(noteSpecial, quoted(m.Name))
		d.special[p] = true
		return d.spend(len(p))
	case !inside:
		d.notes.add(noteEscapes, quoted(m.Name))
		return nil
	}
	if strings.Contains(p, `\`) {
		d.notes.add(noteBackslash, quoted(p))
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
	if s.keepsSums() && !s.reuseSums(&e.content) {
		if err := s.sumChunks(&e.content, m.Start, tar.Bytes); err != nil {
			return err
		}
	}
	if m.Kind != tarscan.File {
		e.link = &link{target: m.Target, hard: m.Kind == tarscan.HardLink, bound: noEntry}
		if s.keepsSums() {
			e.witness = &span{uint64(m.Start), uint64(m.Offset - m.Start), uint64(e.sum)}
		}
	}
	return d.add(e)
}
