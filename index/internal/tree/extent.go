package tree

import (
	"cmp"
	"slices"

	"shardfs/index/internal/section"
)

// Extent is index.Extent, which documents the fields.
type Extent struct {
	Shard                  int
	Start, End             int64
	SampleStart, SampleEnd int64
	Checked, Again         bool
	Stored                 bool
}

// maxNeighbours bounds the work of finding a sample's extent, on either side.
const maxNeighbours = 32

// Extent returns where a member lies. Unless withSample is set, the sample's extent is the member's own.
func (t *Tree) Extent(n Node, row section.Row, withSample bool) Extent {
	info := &t.Shards[n.Shard()]
	start, end := row.Bounds()
	e := Extent{Shard: n.Shard(), Start: start, End: end, SampleStart: start, SampleEnd: end, Checked: info.HasChecksums}
	if !withSample {
		return e
	}
	s := t.Section(n.Shard())
	first, last := n.Number(), n.Number()
	for first > 0 && n.Number()-first < maxNeighbours && s.Member(first-1).NextInSample() == 1 {
		first--
	}
	for last-n.Number() < maxNeighbours && s.Member(last).NextInSample() == 1 {
		last++
	}
	start, _ = s.Member(first).Bounds()
	lastStart, end := s.Member(last).Bounds()
	marker := info.Probes.EndMarker()
	switch {
	case info.Traits.Records:
		start = min(start, lastStart) // the last member may be made from the whole record
		end = row.HeaderChecksum().End()
	case last == info.Members-1 && e.Checked && info.IsPlainArchive() && marker.Offset-end < section.BlockSize:
		end = marker.End() // a read of the last member checks the end marker too
	}
	e.SampleStart = min(start, e.Start)
	e.SampleEnd = max(end, e.End)
	return e
}

// A Range is the bytes of a shard from Start up to End.
type Range struct{ Start, End int64 }

// smallGap is about what the headers and the padding of a tiny member take.
const smallGap = 4 << 10

// AppendRanges implements index.Index.Ranges. out must be empty.
func (t *Tree) AppendRanges(out []Range, n Node, alsoRead func(name string) bool) []Range {
	s, row := t.Member(n)
	whole := t.Extent(n, row, true)
	info := &t.Shards[n.Shard()]
	sample, inSample := s.SampleNumber(n.Number())
	if !inSample || info.Traits.Records {
		return append(out, Range{whole.SampleStart, whole.SampleEnd})
	}

	var label Node
	if info.HasChecksums {
		label = t.LabelMember(n)
	}
	var rows section.Cursor
	first, _ := rows.FirstMember(s, sample)
	for number, row := range s.SampleMembers(first) {
		member := MemberNode(n.Shard(), number)
		if member != n && member != label && !alsoRead(rows.Name(s, row)) {
			continue
		}
		start, end := row.Bounds()
		last := len(out) - 1
		if last >= 0 && out[last].End <= start && start <= out[last].End+smallGap {
			out[last].End = end
		} else {
			out = append(out, Range{start, end})
		}
	}
	for i, r := range out {
		isNearlyWhole := whole.SampleEnd-whole.SampleStart <= r.End-r.Start+smallGap
		if isNearlyWhole && whole.SampleStart <= r.Start && r.End <= whole.SampleEnd {
			out[i] = Range{whole.SampleStart, whole.SampleEnd}
		}
	}
	return out
}

// UsedRanges implements index.Index.UsedRanges. Ranges that nearly touch are one.
func (t *Tree) UsedRanges(shard int) (ranges []Range) {
	add := func(ranges []Range, r Range) []Range {
		last := len(ranges) - 1
		if r.Start >= r.End {
			return ranges
		}
		if last < 0 || r.Start < ranges[last].Start || r.Start > ranges[last].End+smallGap {
			return append(ranges, r)
		}
		ranges[last].End = max(ranges[last].End, r.End)
		return ranges
	}
	for number, row := range t.Section(shard).Members() {
		if !row.Has(section.Symlink) {
			e := t.Extent(MemberNode(shard, number), row, true)
			ranges = add(ranges, Range{e.SampleStart, e.SampleEnd})
			ranges = add(ranges, rangeOf(row.HeaderChecksum()))
		}
	}
	if info := &t.Shards[shard]; len(ranges) > 0 && info.IsPlainArchive() {
		ranges = add(ranges, rangeOf(info.Probes.EndMarker()))
	}
	// A link's data lies elsewhere.
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	merged := ranges[:0]
	for _, r := range ranges {
		merged = add(merged, r)
	}
	return merged
}

func rangeOf(c section.Checksum) Range { return Range{c.Offset, c.End()} }
