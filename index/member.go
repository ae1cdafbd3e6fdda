package index

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"

	"shardfs/index/internal/table"
)

// A ReadFunc fills p from offset off of the shard that holds a member.
type ReadFunc func(member Extent, p []byte, off int64) error

var errMismatch = errors.New("it does not match its checksum in the index: the shard is damaged or has changed; " +
	"if it was changed on purpose, run shardfs index and mount again")

// Read copies a member's bytes from offset off into p, and returns how many:
// len(p), unless the member ends first. Where the index has checksums, it checks
// those bytes. At the member's start or end it also checks whatever else the index
// has relied on: its headers, and the member that its label was read from.
func (x *Index) Read(n Node, p []byte, off int64, read ReadFunc) (int, error) {
	if n.kind() == storedNode {
		return x.readShard(n.shard(), p, off, read)
	}
	var (
		size  int64
		flags uint64
		label Node
		own   Extent
	)
	err := x.read(func(f *file) {
		row := f.section(n.shard()).members.Row(n.number())
		size, flags = int64(row.Get(colSize)), row.Get(colFlags)
		if info := &f.shards[n.shard()]; info.checked != 0 && info.format == tarFormat {
			if role := f.roleOf(n.shard(), n.number()); role != 0 {
				label, own = n+Node(role.distance()), f.extent(n, row, x.cfg.Shards[n.shard()].Remote)
			}
		}
	})
	if err != nil {
		return 0, err
	}
	p = p[:max(0, min(int64(len(p)), size-off))]
	if len(p) == 0 && off > 0 {
		return 0, nil
	}
	// The label is read where it lies, so that a run through the shard stays one.
	if label != 0 && label < n && off == 0 {
		err = x.checkLabel(label, own, read)
	}
	switch {
	case err != nil:
	case flags&flagSparse != 0:
		err = x.readSparse(n, p, off, read)
	case flags&flagRendered != 0:
		err = x.readRendered(n, p, off, size, read)
	default:
		err = x.readStored(n, p, off, read)
	}
	if err == nil && label > n && off+int64(len(p)) == size {
		err = x.checkLabel(label, own, read)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (x *Index) readShard(i int, p []byte, off int64, read ReadFunc) (int, error) {
	shard := x.cfg.Shards[i]
	if p = p[:max(0, min(int64(len(p)), shard.Size-off))]; len(p) == 0 {
		return 0, nil
	}
	if err := read(Extent{Shard: i, End: shard.Size, Stored: true}, p, off); err != nil {
		return 0, fmt.Errorf("shard %s, byte %d: %w", shard.Location, off, err)
	}
	return len(p), nil
}

// readStored fills p from a member's data as it lies in the shard.
func (x *Index) readStored(n Node, p []byte, off int64, read ReadFunc) error {
	var (
		e       Extent
		at      int64 // of p in the shard
		apart   [2]span
		backing [8]span
		chunks  = backing[:0]
		remote  = x.cfg.Shards[n.shard()].Remote
	)
	err := x.read(func(f *file) {
		s, info := f.section(n.shard()), &f.shards[n.shard()]
		row := s.members.Row(n.number())
		offset, size := int64(row.Get(colOffset)), storedSize(row)
		e, at = f.extent(n, row, remote), offset+off
		apart, chunks = [2]span{}, chunks[:0] // this may be a second run, after a repair
		if !e.Checked {
			return
		}
		if info.format == tarFormat || off+int64(len(p)) == size || row.Get(colFlags)&flagRendered != 0 {
			apart[0] = witness(row)
		}
		if remote && off == 0 && n.number() == info.members-1 && info.isPlainTar() {
			apart[1] = info.probes[endProbe] // members may have been added in the padding
		}
		for i := off / chunkSize; i <= max(off+int64(len(p))-1, 0)/chunkSize; i++ {
			chunks = append(chunks, s.chunk(row, i))
		}
	})
	if err != nil {
		return err
	}
	switch {
	case len(chunks) > 0:
		err = readChecked(e, p, at, chunks, read)
	case len(p) > 0:
		err = read(e, p, at)
	}
	for i := range apart {
		if err == nil && apart[i].size > 0 {
			err = readChecked(e, nil, int64(apart[i].off), apart[i:i+1], read)
		}
	}
	if err != nil {
		return x.failed(n, at, err)
	}
	return nil
}

// chunk returns what a member's ith checksum covers.
func (s *section) chunk(row table.Row, i int64) span {
	start, end := bounds(row)
	from := int64(row.Get(colOffset)) + i*chunkSize
	if end = min(from+chunkSize, end); i == 0 {
		return span{uint64(start), uint64(end - start), row.Get(colSum)}
	}
	return span{uint64(from), uint64(end - from), s.sums.Row(row.Get(colMoreSums) + uint64(i) - 1).Get(0)}
}

func (x *Index) failed(n Node, at int64, cause error) error {
	var path string
	_ = x.read(func(f *file) { // the message does without the path
		s := f.section(n.shard())
		path = strings.Clone(s.path(s.members.Row(n.number())))
	})
	return fmt.Errorf("shard %s, member %q at byte %d: %w", x.cfg.Shards[n.shard()].Location, path, at, cause)
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// takeScratch returns a buffer, which goes back with scratch.Put.
func takeScratch(size int64) *[]byte {
	buf := scratch.Get().(*[]byte)
	if int64(cap(*buf)) < size {
		*buf = make([]byte, size+chunkSize)
	}
	*buf = (*buf)[:size]
	return buf
}

// readChecked reads adjacent chunks, checks each, and fills p from shard offset off.
// It gives them a second chance, since a cache may have kept a garbled transfer.
func readChecked(e Extent, p []byte, off int64, chunks []span, read ReadFunc) error {
	start, last := chunks[0].off, chunks[len(chunks)-1]
	buf := takeScratch(int64(last.off + last.size - start))
	defer scratch.Put(buf)
	data := *buf
	if err := read(e, data, int64(start)); err != nil {
		return err
	}
	for _, c := range chunks {
		switch {
		case c.matches(data[c.off-start:][:c.size]):
		case e.Again:
			return errMismatch
		default:
			e.Again = true
			return readChecked(e, p, off, chunks, read)
		}
	}
	if copy(p, data[off-int64(start):]) < len(p) {
		return errors.New("the index has no checksums for part of it")
	}
	return nil
}

func (s span) matches(data []byte) bool { return uint64(crc32.Checksum(data, castagnoli)) == s.sum }

// checkLabel reads a member as a part of the read of another, whose extent is given.
func (x *Index) checkLabel(n Node, other Extent, read ReadFunc) error {
	a, err := x.Stat(n)
	if err != nil {
		return err
	}
	buf := takeScratch(a.Size)
	defer scratch.Put(buf)
	return x.readStored(n, *buf, 0, func(e Extent, p []byte, off int64) error {
		other.Again = e.Again
		return read(other, p, off)
	})
}
