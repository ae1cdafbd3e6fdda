package index

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/zeebo/xxh3"
)

// The catalog is what a mount needs at once: a few numbers for each shard.
type catalog struct {
	shards   []shardInfo
	mergedAt extent
	notes    notes // of the merge

	classesAt  extent // empty if no sample has a label
	recipe     uint64 // of the classes
	unlabelled uint64
	examples   []string // of samples without a label
	labelSum   uint64

	// Derived from shards by total.
	bases  []base
	newest int64
	sum    Summary
}

// An extent is where a blob lies in the file.
type extent struct{ off, size, id uint64 }

// A base turns a shard's numbers into dataset-wide ones.
type base struct{ member, dir, sample uint64 }

type shardInfo struct {
	name, stem string
	size       uint64
	version    uint64 // of what the section was made from; 0 in a portable index
	section    extent

	members, dirs, samples, bytes uint64

	digest  uint64
	newest  uint64 // the latest time of a member, as stored by packTime
	checked uint64 // 1 if the section holds checksums of the members
	notes   notes

	// Of a plain tar, these cover the first member's headers, the last one's, and the
	// end marker. Of any other shard, the first two cover its ends.
	probes [3]span

	revision uint64 // the format version that the section was written in; the rest came with 2
	format   uint64
	mapSize  uint64 // not 0 if it is compressed
	dots     uint64 // the keyDot that the section depends on, or 0 if either gives it
	streamed uint64
	field    string // that labels were read from, besides .cls members
	outer    string // these two place a nested shard
	offset   uint64

	outsiders, outsideBytes uint64 // the members that are in no sample

	// These came with version 3.
	wids      uint64 // see widsCount.stored
	firstPart string // see Shard.FirstPart
}

// The formats of a shard's content.
const (
	tarFormat = iota
	recordFormat
)

func (s *shardInfo) isPlainTar() bool { return s.format == tarFormat && s.mapSize == 0 }

const endProbe = 2

// A span is a stretch of a shard and its CRC-32C.
type span struct{ off, size, sum uint64 }

func (s *shardInfo) summary() Summary {
	return Summary{
		Files: int64(s.members), Samples: int64(s.samples), Bytes: int64(s.bytes),
		Digest: s.digest, Unfinished: s.notes[noteUnfinished].count > 0 || s.format == recordFormat,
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
		c.bases[i+1] = base{c.bases[i].member + s.members, c.bases[i].dir + s.dirs, c.bases[i].sample + s.samples}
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
	version uint32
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
	if c.version == 1 {
		s.revision, s.dots = 1, firstDot.stored()
		return
	}
	c.numbers(&s.revision, &s.format, &s.mapSize, &s.dots, &s.streamed)
	c.text(&s.field)
	c.text(&s.outer)
	c.numbers(&s.offset, &s.outsiders, &s.outsideBytes)
	if c.version >= 3 {
		c.numbers(&s.wids)
		c.text(&s.firstPart)
	}
}

// each codes a list, which it makes as it reads.
func each[T any](c *coder, list *[]T, one func(*T)) {
	for i, n := 0, c.length(len(*list)); i < n && !c.failed; i++ {
		if c.reading {
			*list = append(*list, *new(T))
		}
		one(&(*list)[i])
	}
}

func (c *coder) catalog(all *catalog) {
	c.extent(&all.mergedAt)
	c.notes(&all.notes)
	each(c, &all.shards, c.shard)
	if c.version > 1 {
		c.extent(&all.classesAt)
		c.numbers(&all.recipe, &all.unlabelled, &all.labelSum)
		each(c, &all.examples, c.text)
	}
}

func (c *catalog) encode() []byte {
	out := coder{version: formatVersion}
	out.catalog(c)
	return out.data
}

// decode reads a catalog whose blobs all lie within the file's first limit bytes.
func (c *catalog) decode(data []byte, version uint32, limit uint64) error {
	in := coder{data: data, version: version, reading: true}
	in.catalog(c)
	outside := func(e extent) bool { return e.off > limit || e.size > limit-e.off }
	if in.failed || outside(c.mergedAt) || outside(c.classesAt) || slices.ContainsFunc(c.shards, func(s shardInfo) bool { return outside(s.section) }) {
		return errors.New("its catalog is malformed")
	}
	c.total()
	return nil
}
