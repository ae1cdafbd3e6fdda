package tree

import "shardfs/index/internal/section"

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
