// Package format defines what the index needs from a format of shards. Each format is a package
// below this one, with a line in package registry. Compression is not a format: a scan removes
// it first.
package format

import (
	"errors"

	"shardfs/index/internal/memberlist"
	"shardfs/index/internal/names"
	"shardfs/index/internal/section"
	"shardfs/index/internal/window"
)

// HeadSize is how much of a shard's content Sniff is given, unless the shard is shorter.
const HeadSize = 512

// A Format reads one kind of shard.
type Format interface {
	Traits() Traits

	// Sniff reports whether content that starts with head is surely of this format.
	Sniff(head []byte) bool

	// AcceptsEmpty reports whether an empty file with this name is a shard of this format.
	AcceptsEmpty(name string) bool

	// Scan adds every member of the content to the list. It stops at the first damage.
	Scan(content *window.Window, list *memberlist.List, opts Options) (Result, error)

	// NewChecker returns a Checker at the start of the content.
	NewChecker(content *window.Window) Checker

	// Generate returns the bytes of a member that Scan marked as generated, given the stored
	// bytes of its runs. An index stores their size, so the result must never change.
	Generate(input []byte) []byte
}

// A Checker walks a shard's content and, unlike a scan, can go on after damage.
type Checker interface {
	// CheckNext checks the next member or record. It returns io.EOF after the last.
	CheckNext() error

	// Recover moves past the damage that CheckNext has found. It reports false if nothing follows.
	Recover() bool
}

// Traits are the properties of a format that matter after its scan.
type Traits struct {
	// Archive is set if members are files that other tools can find in an uncompressed shard, as
	// wids does in a tar. The scan of such a shard chooses its probes.
	Archive bool

	// HasEndMarker is set if a shard that was cut between two members can be told from a whole one.
	HasEndMarker bool

	// Records is set if each sample is one record that ends in a CRC, which is the header checksum of
	// all its members. The scan then reads every byte anyway, and always computes checksums.
	Records bool

	// NamedByStem is set if members' paths are made from the shard's stem, so that a section
	// cannot be reused under another stem.
	NamedByStem bool

	// PrefixedExtensions is set if a member's extension is a field's name followed by a file
	// type, as in image.jpg.
	PrefixedExtensions bool
}

// Options are the settings of one scan.
type Options struct {
	Stem   string
	KeyDot names.KeyDot

	// Checksums asks for a checksum of every member.
	Checksums bool

	// MaxSummed, if it is not 0, ends the scan of a plain archive with ErrTooLargeToSum at a larger member.
	MaxSummed int64

	// Earlier, if it is not nil, has checksums to keep. Members that it lacks get new ones.
	Earlier *memberlist.EarlierChecksums
}

// ErrTooLargeToSum is explained at Options.MaxSummed.
var ErrTooLargeToSum = errors.New("a member is too large to be read for its checksum")

// KeepsChecksums reports whether the section is to have checksums.
func (o Options) KeepsChecksums() bool { return o.Checksums || o.Earlier != nil }

// A Result is what a scan found out besides the members.
type Result struct {
	// DependsOnKeyDot is set if the other choice of Options.KeyDot would give other keys.
	DependsOnKeyDot bool

	StreamedSamples uint64 // that a streaming reader yields
	WidsSamples     int64  // that wids finds, or -1 if it cannot read the shard

	// Probes is set for an uncompressed Archive with checksums.
	Probes Probes
}

// Probes are the checksums of a few small ranges, by which a portable index recognises its shard.
// In an uncompressed Archive they cover the first member's headers, the last member's, and the
// end marker. In any other shard, the first two cover the start and the end of the file.
type Probes [3]section.Checksum

// EndMarker returns the probe of an uncompressed Archive's end marker.
func (p *Probes) EndMarker() section.Checksum { return p[2] }

// Probe returns the checksum of size bytes from an offset, or of fewer at the end.
func Probe(content *window.Window, off, size int64) (section.Checksum, error) {
	data, err := content.Read(off, int(size), 0)
	return section.ChecksumOf(off, data), err
}
