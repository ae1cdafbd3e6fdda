package file

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"

	"shardfs/index/internal/format"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
	"shardfs/index/internal/warning"
)

// MaxShards limits the shards of one index.
const MaxShards = 1 << 20

// A Catalog is what a mount needs at once: a few numbers for each shard, and where the blobs are.
type Catalog struct {
	Shards   []Shard
	Merged   Blob
	Classes  ClassInfo
	Warnings warning.Tallies // of the merge and of the classes

	// These are computed from Shards.
	Total  Summary
	Newest int64   // the latest time of any member
	Starts []Start // one for each shard, and one for the end
}

// A Blob says where a blob lies in the file.
type Blob struct{ Offset, Size, ID uint64 }

// In returns the blob, given the bytes of the file. It reads nothing.
func (b Blob) In(data []byte) *table.Blob { return table.Open(b.bytes(data), b.ID) }

func (b Blob) bytes(data []byte) []byte { return data[b.Offset:][:b.Size] }

// ClassInfo describes the classes of an index.
type ClassInfo struct {
	Blob            Blob   // empty if no sample has a label
	LabelConfigHash uint64 // see labels.Config.Hash
	Digest          uint64 // of which member is in which class
	DirDepth        uint64 // see labels.Config; 0 before format version 3
	Unlabelled      uint64
	Examples        []string // of samples without a label
}

// A Start counts what earlier shards have. It turns a shard's numbers into dataset-wide ones.
type Start struct{ Member, Dir, Sample uint64 }

// A Shard is what the catalog says of one shard.
type Shard struct {
	Name, Stem string
	Size       int64
	Version    uint64 // of what the section was made from; 0 in a portable index
	Outer      string // these three are those of index.Shard
	Offset     int64
	FirstPart  string

	Section  Blob
	Revision uint64 // the format version that the section was written in
	section.Counts
	Warnings *warning.Tallies // nil if there are none

	Probes       format.Probes // all zero without checksums
	HasChecksums bool

	Traits        format.Traits // of its format; not stored
	Format        uint64        // its number in package registry
	StreamMapSize uint64        // not 0 if the shard is compressed
	KeyDot        KeyDotUse
	LabelField    string // the JSON field that labels were read from, besides .cls members

	StreamedSamples uint64 // from revision 2; see File.StreamedSamples
	WidsSamples     int64  // from revision 3; see File.WidsSamples
}

// A KeyDotUse says which key dot a section depends on. These numbers are stored.
type KeyDotUse uint64

// The values of KeyDotUse.
const (
	EitherDot KeyDotUse = iota // no name has two dots
	OnlyFirstDot
	OnlyLastDot
)

// Only returns the KeyDotUse of a section that depends on dot.
func Only(dot names.KeyDot) KeyDotUse {
	if dot == names.LastDot {
		return OnlyLastDot
	}
	return OnlyFirstDot
}

// IsCompressed reports whether the shard's content differs from the bytes of its file.
func (s *Shard) IsCompressed() bool { return s.StreamMapSize > 0 }

// IsPlainArchive reports whether the shard's members are files that lie in it as they are, as in a plain tar.
func (s *Shard) IsPlainArchive() bool { return s.Traits.Archive && !s.IsCompressed() }

// MaxContent returns a limit on the size of the shard's content.
func (s *Shard) MaxContent() int64 {
	if s.IsCompressed() {
		return MaxDecoded(s.Size)
	}
	return s.Size
}

// MaxDecoded returns the most that a compressed file of the given size can decode to.
func MaxDecoded(size int64) int64 {
	const bestRatio = 1 << 15 // of zstd, which is better than gzip's
	return min(size, math.MaxInt64/bestRatio) * bestRatio
}

// HasKeysAndLabels reports whether a scan with these settings would give the section's names and labels.
// The label field is "" if none is wanted.
func (s *Shard) HasKeysAndLabels(dot names.KeyDot, stem, labelField string) bool {
	sameKeys := s.KeyDot == EitherDot || s.KeyDot == Only(dot)
	sameStem := !s.Traits.NamedByStem || s.Stem == stem
	return sameKeys && sameStem && (labelField == "" || labelField == s.LabelField)
}

// OpenSection opens the shard's section, given its blob.
func (s *Shard) OpenSection(blob *table.Blob) *section.Section {
	return section.Open(blob, s.Revision, &s.Counts)
}

// Summary is index.Summary, which documents the fields.
type Summary struct {
	Files, Samples, Bytes int64
	Digest                uint64
	Unfinished            bool
}

// Summary describes the shard as a whole.
func (s *Shard) Summary() Summary {
	return Summary{
		Files: int64(s.Members), Samples: int64(s.Samples), Bytes: int64(s.Bytes), Digest: s.Digest,
		Unfinished: s.Warnings.Has(warning.NoEndMarker) || !s.Traits.HasEndMarker,
	}
}

// NewCatalog returns the catalog of some shards, without merged tables or classes.
func NewCatalog(shards []Shard) *Catalog {
	c := &Catalog{Shards: shards}
	c.computeTotals()
	return c
}

func (c *Catalog) computeTotals() {
	c.Starts = make([]Start, len(c.Shards)+1)
	c.Newest = math.MinInt64
	digest := xxh3.New()
	for i := range c.Shards {
		s := &c.Shards[i]
		c.Total.Files += int64(s.Members)
		c.Total.Samples += int64(s.Samples)
		c.Total.Bytes += int64(s.Bytes)
		_, _ = digest.Write(binary.LittleEndian.AppendUint64([]byte(s.Name+"\x00"), s.Digest)) // a hash cannot fail
		start := c.Starts[i]
		c.Starts[i+1] = Start{start.Member + s.Members, start.Dir + s.Dirs, start.Sample + s.Samples}
		if s.Members > 0 {
			c.Newest = max(c.Newest, s.Newest)
		}
	}
	c.Total.Digest = digest.Sum64()
	if c.Total.Files == 0 {
		c.Newest = 0
	}
}

// AllWarnings adds the warnings of all shards to the catalog's own.
func (c *Catalog) AllWarnings() *warning.Tallies {
	all := c.Warnings
	for i := range c.Shards {
		all.AddShard(c.Shards[i].Name, c.Shards[i].Warnings)
	}
	return &all
}
