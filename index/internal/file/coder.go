package file

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"shardfs/index/internal/format/registry"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/warning"
)

// A coder writes fields to a run of uvarints and strings, or reads them from one. One
// description of the catalog thus serves both directions. Writing changes no field.
type coder struct {
	data    []byte
	version uint32
	reading bool
	failed  bool
}

func numbers[T ~uint64 | ~int64 | ~uint32](c *coder, fields ...*T) {
	for _, field := range fields {
		if !c.reading {
			c.data = binary.AppendUvarint(c.data, uint64(*field))
			continue
		}
		value, size := binary.Uvarint(c.data)
		if size <= 0 {
			c.failed = true
			return
		}
		*field = T(value)
		c.data = c.data[size:]
	}
}

// shifted codes a field that is stored with a constant added to it.
func (c *coder) shifted(field *int64, shift uint64) {
	stored := uint64(*field) + shift
	numbers(c, &stored)
	if c.reading {
		*field = int64(stored - shift)
	}
}

func (c *coder) boolean(field *bool) {
	var stored uint64
	if *field {
		stored = 1
	}
	numbers(c, &stored)
	if c.reading {
		*field = stored != 0
	}
}

// length codes the number of items that follow, each of which takes at least one byte.
func (c *coder) length(n int) int {
	stored := uint64(n)
	numbers(c, &stored)
	if c.reading && (c.failed || stored > uint64(len(c.data))) {
		c.failed = true
		return 0
	}
	return int(stored)
}

func (c *coder) text(field *string) {
	size := c.length(len(*field))
	if !c.reading {
		c.data = append(c.data, *field...)
		return
	}
	*field = string(c.data[:size])
	c.data = c.data[size:]
}

func list[T any](c *coder, items *[]T, codeItem func(*T)) {
	count := c.length(len(*items))
	for i := 0; i < count && !c.failed; i++ {
		if c.reading {
			*items = append(*items, *new(T))
		}
		codeItem(&(*items)[i])
	}
}

func (c *coder) blob(b *Blob) { numbers(c, &b.Offset, &b.Size, &b.ID) }

func (c *coder) warnings(all *warning.Tallies) {
	for kind := range c.length(len(all)) {
		tally := &warning.Tally{} // a kind from a later release is read and dropped
		if kind < len(all) {
			tally = &all[kind]
		}
		numbers(c, &tally.Count)
		if tally.Count > 0 {
			c.text(&tally.Example)
		}
	}
}

func (c *coder) shard(s *Shard) {
	c.text(&s.Name)
	c.text(&s.Stem)
	numbers(c, &s.Size)
	numbers(c, &s.Version)
	c.blob(&s.Section)
	numbers(c, &s.Members, &s.Dirs, &s.Samples, &s.Bytes, &s.Digest)
	c.shifted(&s.Newest, section.PackTime(0))
	c.boolean(&s.HasChecksums)
	for i := range s.Probes {
		numbers(c, &s.Probes[i].Offset, &s.Probes[i].Size)
		numbers(c, &s.Probes[i].CRC)
	}
	var warnings warning.Tallies
	if s.Warnings != nil {
		warnings = *s.Warnings
	}
	c.warnings(&warnings)
	if c.reading {
		if strings.HasPrefix(s.Name, s.Stem) {
			s.Stem = s.Name[:len(s.Stem)] // and so they share their memory
		}
		s.Warnings = warnings.OrNil()
		s.WidsSamples = -1
	}
	if c.version == 1 {
		s.Revision = 1
		s.KeyDot = OnlyFirstDot
		return
	}
	numbers(c, &s.Revision, &s.Format, &s.StreamMapSize)
	numbers(c, &s.KeyDot)
	numbers(c, &s.StreamedSamples)
	c.text(&s.LabelField)
	c.text(&s.Outer)
	numbers(c, &s.Offset)
	numbers(c, &s.NonSampleMembers, &s.NonSampleBytes)
	if c.version >= 3 {
		c.shifted(&s.WidsSamples, 1)
		c.text(&s.FirstPart)
	}
}

func (c *coder) catalog(all *Catalog) {
	c.blob(&all.Merged)
	c.warnings(&all.Warnings)
	list(c, &all.Shards, c.shard)
	if c.version > 1 {
		c.blob(&all.Classes.Blob)
		numbers(c, &all.Classes.LabelConfigHash, &all.Classes.Unlabelled, &all.Classes.Digest)
		list(c, &all.Classes.Examples, c.text)
	}
	if c.version >= 3 {
		numbers(c, &all.Classes.DirDepth)
	}
}

func (c *Catalog) encode() []byte {
	out := coder{version: Version}
	out.catalog(c)
	return out.data
}

var errMalformed = errors.New("its catalog is malformed")

// decodeCatalog reads a catalog whose blobs must all lie within the file's first limit bytes.
func decodeCatalog(data []byte, version uint32, limit uint64) (*Catalog, error) {
	c := new(Catalog)
	in := coder{data: data, version: version, reading: true}
	in.catalog(c)
	if in.failed || len(c.Shards) > MaxShards || !c.Merged.within(limit) || !c.Classes.Blob.within(limit) {
		return nil, errMalformed
	}
	c.Shards = slices.Clone(c.Shards) // without the room that appending has left
	var sectionBytes uint64           // sections do not overlap, so the file limits their sum too
	for i := range c.Shards {
		s := &c.Shards[i]
		sectionBytes += s.Section.Size
		shardFormat := registry.ByNumber(s.Format)
		if shardFormat == nil || !s.Section.within(limit) || sectionBytes > limit || !s.isPlausible() {
			return nil, errMalformed
		}
		s.Traits = shardFormat.Traits()
	}
	c.computeTotals()
	if c.Classes.Unlabelled > uint64(c.Total.Samples) || c.Classes.DirDepth > 2*names.MaxDepth {
		return nil, errMalformed
	}
	return c, nil
}

func (b Blob) within(limit uint64) bool { return b.Offset <= limit && b.Size <= limit-b.Offset }

// isPlausible checks the numbers that others loop over or allocate by. Each member and
// each directory takes at least a byte of the section.
func (s *Shard) isPlausible() bool {
	for _, probe := range s.Probes {
		if probe.Offset < 0 || probe.Size < 0 || probe.Size > section.MaxHeaderSize {
			return false
		}
	}
	maxRows := min(s.Section.Size, section.MaxMembers)
	countsFit := s.Samples <= s.Members && s.Members <= maxRows && 1 <= s.Dirs && s.Dirs <= maxRows
	return countsFit && s.Size >= 0 && s.Offset >= 0 && 1 <= s.Revision && s.Revision <= Version
}
