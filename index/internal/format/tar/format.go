// Package tar owns the tar format: it lists an archive's members and where their bytes are.
// Resolving links and grouping samples are left to package memberlist.
//
// archive/tar cannot serve here: it takes a cut archive for a whole one, stops
// silently at the first of two concatenated archives, and allocates too much.
package tar

import (
	"errors"
	"io"
	"strings"

	"shardfs/index/internal/format"
	"shardfs/index/internal/loaders"
	"shardfs/index/internal/memberlist"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
	"shardfs/index/internal/window"
)

// Format is the format.Format of tar archives.
type Format struct{}

// Traits implements format.Format.
func (Format) Traits() format.Traits { return format.Traits{Archive: true, HasEndMarker: true} }

// Sniff looks for a header with a valid checksum.
func (Format) Sniff(head []byte) bool { return isHeader(head) }

// AcceptsEmpty is false: even a tar without members has an end marker.
func (Format) AcceptsEmpty(string) bool { return false }

// Generate returns nothing: a tar has no generated members.
func (Format) Generate([]byte) []byte { return nil }

// NewChecker implements format.Format.
func (Format) NewChecker(content *window.Window) format.Checker { return newScanner(content) }

func (s *scanner) CheckNext() error {
	_, err := s.Next()
	return err
}

// A lister moves members from a scanner to a list.
type lister struct {
	scanner *scanner
	list    *memberlist.List
	opts    format.Options
	result  format.Result
}

// Scan implements format.Format.
func (Format) Scan(content *window.Window, list *memberlist.List, opts format.Options) (format.Result, error) {
	s := newScanner(content)
	s.readsAllData = opts.Checksums
	l := lister{scanner: s, list: list, opts: opts}
	var first, last Member
	var streamed loaders.StreamCounter
	wids := loaders.NewWidsCounter(list.Arena)
	for {
		m, err := s.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = l.add(&m)
		}
		if err != nil {
			return format.Result{}, err
		}
		if m.Kind == File && !s.Concatenated() {
			streamed.Add(m.Name)
			wids.Add(m.Name, s.HeaderName(), m.Sparse != nil)
		}
		if first.Offset == 0 {
			first = m
		}
		last = m
	}
	l.result.StreamedSamples = streamed.Samples
	l.result.WidsSamples = wids.Samples()
	if !s.HasEndMarker() {
		list.Warnings[warning.NoEndMarker].Count++
	}
	if s.Concatenated() {
		list.Warnings[warning.Concatenated].Count++
	}
	if !opts.KeepsChecksums() || content.IsStream() {
		return l.result, nil
	}
	ranges := [][2]int64{{first.Start, first.Offset}, {last.Start, last.Offset}, {s.End(), s.End() + 2*blockSize}}
	for i, r := range ranges {
		probe, err := format.Probe(content, r[0], r[1]-r[0])
		if err != nil {
			return format.Result{}, err
		}
		l.result.Probes[i] = probe
	}
	return l.result, nil
}

// add takes a member of any kind.
func (l *lister) add(m *Member) error {
	p, insideRoot := names.Clean(m.Name)
	if insideRoot && names.CheckLimits(p) == nil {
		p = l.list.ExtractedPath(p)
	}
	switch {
	case m.Kind == VolumeLabel:
		return nil
	case m.Kind == Directory:
		return l.addDir(m, p, insideRoot)
	case m.Kind == Special || m.Kind == HardLink && l.list.IsSpecial(m.Target):
		l.list.Warnings.AddPath(warning.SpecialFile, m.Name)
		return l.list.AddSpecial(p)
	case !insideRoot:
		l.list.Warnings.AddPath(warning.PathEscapes, m.Name)
		return nil
	}
	if strings.Contains(p, `\`) {
		l.list.Warnings.AddPath(warning.Backslash, p)
	}
	return l.addFileOrLink(m, p)
}

func (l *lister) addDir(m *Member, p string, insideRoot bool) error {
	if p == "." {
		p = ""
	} else if !insideRoot || names.CheckLimits(p) != nil {
		return nil
	}
	return l.list.AddDir(p, m.Mode, m.ModTime)
}

func (l *lister) addFileOrLink(m *Member, p string) (err error) {
	if l.opts.MaxSummed > 0 && m.Size > l.opts.MaxSummed && !l.scanner.in.IsStream() {
		return format.ErrTooLargeToSum
	}
	e := memberlist.Entry{InSample: names.InSample(p)}
	e.Path = p
	e.Content = section.Content{Offset: m.Offset, Size: m.Size, StoredSize: m.Size, ModTime: m.ModTime, Mode: m.Mode}
	if e.InSample {
		e.Dot = l.opts.KeyDot
		if names.FirstDot.KeyPath(p) != names.LastDot.KeyPath(p) {
			l.result.DependsOnKeyDot = true
		}
	}
	switch {
	case m.Sparse != nil:
		e.Size = m.Sparse.Size
		e.Runs = l.list.AddRuns(m.Sparse.storedRuns())
	case m.Kind == File && e.InSample:
		e.Label, err = l.list.Labels.FromMember(e.Dot.Extension(p), m.Size, func() ([]byte, error) { return l.data(m) })
		if err != nil {
			return err
		}
	}
	if l.opts.KeepsChecksums() && !l.list.ReuseChecksums(&e.Content, l.opts.Earlier) {
		if err := l.list.ComputeChecksums(&e.Content, m.Start, l.scanner.Bytes); err != nil {
			return err
		}
	}
	if m.Kind != File {
		e.Link = memberlist.NewLink(m.Target, m.Kind == HardLink, m.ModTime)
		e.Link.Stays = m.StaysLink && m.Kind == Symlink
		if l.opts.KeepsChecksums() {
			e.HeaderChecksum = &section.Checksum{Offset: m.Start, Size: m.Offset - m.Start, CRC: e.FirstSum}
		}
	}
	return l.list.Add(e)
}

// data returns a member's data. It reads the headers too, so that a stream still has them for the checksum.
func (l *lister) data(m *Member) ([]byte, error) {
	headerSize := m.Offset - m.Start
	b, err := l.scanner.Bytes(m.Start, int(headerSize+m.Size))
	return b[min(headerSize, int64(len(b))):], err
}

func (s *Sparse) storedRuns() []section.Run {
	runs := make([]section.Run, len(s.Runs))
	var stored int64
	for i, r := range s.Runs {
		runs[i] = section.Run{Offset: r.At, Size: r.Size, StoredOffset: stored}
		stored += r.Size
	}
	return runs
}
