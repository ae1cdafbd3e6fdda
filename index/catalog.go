package index

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/zeebo/xxh3"
)

// The catalog is what a mount needs at once: a few numbers for each shard.
type catalog struct {
	shards   []shardInfo
	mergedAt extent
	notes    notes // of the merge

	// Derived from shards by total.
	bases  []base
	newest int64
	sum    Summary
}

// An extent is where a blob lies in the file.
type extent struct{ off, size, id uint64 }

// A base turns a shard's member and directory numbers into dataset-wide ones.
type base struct{ member, dir uint64 }

type shardInfo struct {
	name, stem string
	size       uint64
	version    uint64 // of what the section was made from; 0 in a portable index
	section    extent

	members, dirs, samples, bytes uint64

	digest  uint64
	newest  uint64  // the latest time of a member, as stored by packTime
	checked uint64  // 1 if the section holds checksums of the members
	probes  [3]span // over the first member's headers, the last one's, and the end marker
	notes   notes
}

const endProbe = 2

// A span is a stretch of a shard and its CRC-32C.
type span struct{ off, size, sum uint64 }

func (s *shardInfo) summary() Summary {
	return Summary{
		Files: int64(s.members), Samples: int64(s.samples), Bytes: int64(s.bytes),
		Digest: s.digest, Unfinished: s.notes[noteUnfinished].count > 0,
	}
}

// packTime maps times to unsigned numbers of the same order.
func packTime(ns int64) uint64  { return uint64(ns) ^ 1<<63 }
func unpackTime(v uint64) int64 { return int64(v ^ 1<<63) }

func (c *catalog) total() {
	c.bases, c.newest = make([]base, len(c.shards)+1), math.MinInt64
	digest := xxh3.New()
	for i := range c.shards {
		s := &c.shards[i]
		one := s.summary()
		c.sum.Files, c.sum.Samples, c.sum.Bytes = c.sum.Files+one.Files, c.sum.Samples+one.Samples, c.sum.Bytes+one.Bytes
		_, _ = digest.Write(binary.LittleEndian.AppendUint64([]byte(s.name+"\x00"), s.digest)) // a hash cannot fail
		c.bases[i+1] = base{c.bases[i].member + s.members, c.bases[i].dir + s.dirs}
		if s.members > 0 {
			c.newest = max(c.newest, unpackTime(s.newest))
		}
	}
	if c.sum.Digest = digest.Sum64(); c.sum.Files == 0 {
		c.newest = 0
	}
}

// A coder writes fields to, or reads them from, a run of uvarints and strings.
// One description of the catalog serves both directions.
type coder struct {
	data    []byte
	reading bool
	failed  bool
}

func (c *coder) numbers(fields ...*uint64) {
	for _, field := range fields {
		if !c.reading {
			c.data = binary.AppendUvarint(c.data, *field)
		} else if v, n := binary.Uvarint(c.data); n > 0 {
			*field, c.data = v, c.data[n:]
		} else {
			c.failed = true
		}
	}
}

// length codes the number of items that follow, each of at least one byte.
func (c *coder) length(n int) int {
	v := uint64(n)
	c.numbers(&v)
	if c.reading && v > uint64(len(c.data)) {
		c.failed = true
		return 0
	}
	return int(v)
}

func (c *coder) text(field *string) {
	n := c.length(len(*field))
	if c.reading {
		*field, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *field...)
	}
}

func (c *coder) extent(e *extent) { c.numbers(&e.off, &e.size, &e.id) }

func (c *coder) notes(all *notes) {
	for kind := range c.length(len(all)) {
		n := &note{} // a kind that is not known here is read and dropped
		if kind < len(all) {
			n = &all[kind]
		}
		if c.numbers(&n.count); n.count > 0 {
			c.text(&n.example)
		}
	}
}

func (c *coder) shard(s *shardInfo) {
	c.text(&s.name)
	c.text(&s.stem)
	c.numbers(&s.size, &s.version)
	c.extent(&s.section)
	c.numbers(&s.members, &s.dirs, &s.samples, &s.bytes, &s.digest, &s.newest, &s.checked)
	for i := range s.probes {
		c.numbers(&s.probes[i].off, &s.probes[i].size, &s.probes[i].sum)
	}
	c.notes(&s.notes)
}

func (c *catalog) encode() []byte {
	var out coder
	out.extent(&c.mergedAt)
	out.notes(&c.notes)
	out.length(len(c.shards))
	for i := range c.shards {
		out.shard(&c.shards[i])
	}
	return out.data
}

// decode reads a catalog whose blobs all lie within the file's first limit bytes.
func (c *catalog) decode(data []byte, limit uint64) error {
	in := coder{data: data, reading: true}
	inside := func(e extent) bool { return e.off <= limit && e.size <= limit-e.off }
	in.extent(&c.mergedAt)
	in.notes(&c.notes)
	ok := inside(c.mergedAt)
	for n := in.length(0); ok && len(c.shards) < n; {
		var s shardInfo
		in.shard(&s)
		c.shards = append(c.shards, s)
		ok = !in.failed && inside(s.section)
	}
	if !ok || in.failed {
		return errors.New("its catalog is malformed")
	}
	c.total()
	return nil
}
