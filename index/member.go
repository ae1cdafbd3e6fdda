package index

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
)

// A ReadFunc fills p from offset off of the shard that holds a member.
type ReadFunc func(member Extent, p []byte, off int64) error

var errMismatch = errors.New("it does not match its checksum in the index: the shard is damaged or has changed; " +
	"if it was changed on purpose, run shardfs index and mount again")

// Read copies a member's bytes from offset off into p, and returns how many:
// len(p), unless the member ends first. Where the index has checksums, it
// checks those bytes, and at offset 0 the member's headers too.
func (x *Index) Read(n Node, p []byte, off int64, read ReadFunc) (int, error) {
	var (
		e       Extent
		at      int64 // of p in the shard
		apart   [2]span
		backing [8]span
		chunks  = backing[:0]
		remote  = x.cfg.Shards[n.shard()].Remote
	)
	err := x.read(func(f *file) {
		s := f.section(n.shard())
		row := s.members.Row(n.number())
		offset, size := int64(row.Get(colOffset)), int64(row.Get(colSize))
		e, at = f.extent(n, row, remote), offset+off
		p = p[:max(0, min(int64(len(p)), size-off))]
		apart, chunks = [2]span{}, chunks[:0] // this may be a second run, after a repair
		if !e.Checked || len(p) == 0 && off > 0 {
			return
		}
		apart[0] = span{row.Get(colLinkAt), row.Get(colLinkSize), row.Get(colLinkSum)}
		if info := &f.shards[n.shard()]; remote && off == 0 && n.number() == info.members-1 {
			apart[1] = info.probes[endProbe] // members may have been added in the padding
		}
		for i := off / chunkSize; i <= max(off+int64(len(p))-1, 0)/chunkSize; i++ {
			c := span{off: uint64(offset + i*chunkSize), size: uint64(min(chunkSize, size-i*chunkSize))}
			if i == 0 {
				c = span{uint64(e.Start), c.size + uint64(offset-e.Start), row.Get(colSum)}
			} else {
				c.sum = s.sums.Row(row.Get(colMoreSums) + uint64(i) - 1).Get(0)
			}
			chunks = append(chunks, c)
		}
	})
	if err != nil {
		return 0, err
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
		return 0, fmt.Errorf("shard %s, member %q at byte %d: %w", x.cfg.Shards[e.Shard].Location, x.pathOf(n), at, err)
	}
	return len(p), nil
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// readChecked reads adjacent chunks, checks each, and fills p from shard offset off.
// It gives them a second chance, since a cache may have kept a garbled transfer.
func readChecked(e Extent, p []byte, off int64, chunks []span, read ReadFunc) error {
	start, last := chunks[0].off, chunks[len(chunks)-1]
	size := int(last.off + last.size - start)
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	if cap(*buf) < size {
		*buf = make([]byte, size+chunkSize)
	}
	data := (*buf)[:size]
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

// pathOf returns a member's path for a message, or nothing if it cannot be had.
func (x *Index) pathOf(n Node) (path string) {
	_ = x.read(func(f *file) {
		s := f.section(n.shard())
		path = strings.Clone(s.path(s.members.Row(n.number())))
	})
	return path
}
