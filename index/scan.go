package index

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"shardfs/index/internal/tarscan"
)

const (
	// chunkSize is how much of a member one checksum covers, and so the least
	// that a checked read must fetch.
	chunkSize = 64 << 10

	blockSize = 512

	// reportEvery is how many bytes pass between looks at the context.
	reportEvery = 8 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errTooMany = fmt.Errorf("it exceeds the limit of %d files or directories; pack it as several shards", maxMembers)
)

// A scan turns one shard into its section.
type scan struct {
	ctx       context.Context
	tar       *tarscan.Scanner
	size      int64
	checksums bool
	advance   func(bytes int64)
	reported  int64
}

func (s *scan) run() ([]byte, shardInfo, error) {
	d := newDraft()
	var first, last tarscan.Member
	for {
		m, err := s.tar.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = s.take(d, m)
		}
		if err != nil {
			return nil, shardInfo{}, err
		}
		if last = m; first.Offset == 0 {
			first = m
		}
	}
	if !s.tar.Closed() {
		d.notes[noteUnfinished].count++
	}
	if s.tar.Joined() {
		d.notes[noteJoined].count++
	}
	if err := d.resolveLinks(); err != nil {
		return nil, shardInfo{}, err
	}
	d.settleNames()
	data, info := d.encode()
	if info.dirs > maxMembers {
		return nil, shardInfo{}, errTooMany
	}
	s.advance(s.size - s.reported)
	if !s.checksums {
		return data, info, nil
	}

	info.checked = 1
	end := s.tar.End()
	for i, bounds := range [][2]int64{{first.Start, first.Offset}, {last.Start, last.Offset}, {end, min(end+2*blockSize, s.size)}} {
		sum, err := s.sum(bounds[0], bounds[1])
		if err != nil {
			return nil, shardInfo{}, err
		}
		info.probes[i] = span{uint64(bounds[0]), uint64(bounds[1] - bounds[0]), uint64(sum)}
	}
	return data, info, nil
}

func (s *scan) take(d *draft, m tarscan.Member) error {
	if err := s.report(m.Start); err != nil {
		return err
	}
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
	case len(d.entries) == maxMembers:
		return errTooMany
	}
	if err := checkPath(p); err != nil {
		return err
	}
	e := entry{path: p, content: content{offset: m.Offset, size: m.Size, modTime: m.ModTime, executable: m.Executable}}
	if s.checksums {
		if err := s.sumContent(d, m, &e.content); err != nil {
			return err
		}
	}
	if m.Kind != tarscan.File {
		e.link = &link{target: m.Target, hard: m.Kind == tarscan.HardLink}
		if s.checksums {
			e.link.headers = span{uint64(m.Start), uint64(m.Offset - m.Start), uint64(e.sum)}
		}
	}
	d.add(e)
	return nil
}

func (s *scan) sumContent(d *draft, m tarscan.Member, c *content) (err error) {
	end := m.Offset + m.Size
	c.headerBlocks = uint32((m.Offset - m.Start) / blockSize)
	if c.sum, err = s.sum(m.Start, min(m.Offset+chunkSize, end)); err != nil {
		return err
	}
	if m.Size > chunkSize {
		c.moreSums = uint64(len(d.sums))
	}
	for off := m.Offset + chunkSize; off < end; off += chunkSize {
		sum, err := s.sum(off, min(off+chunkSize, end))
		if err == nil {
			err = s.report(off)
		}
		if err != nil {
			return err
		}
		d.sums = append(d.sums, sum)
	}
	return nil
}

func (s *scan) sum(from, to int64) (uint32, error) {
	b, err := s.tar.Bytes(from, int(to-from))
	return crc32.Checksum(b, castagnoli), err
}

func (s *scan) report(pos int64) error {
	if pos-s.reported < reportEvery {
		return nil
	}
	s.advance(pos - s.reported)
	s.reported = pos
	return s.ctx.Err()
}
