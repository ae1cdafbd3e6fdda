package index

import "shardfs/index/internal/table"

// An Extent is where a member lies in its shard.
type Extent struct {
	Shard int

	// Start and End bound all that a read of the member may ask for: its data,
	// and if that is checked, its headers.
	Start, End int64

	// SampleStart and SampleEnd add the members of its sample that lie next to it.
	// They are worked out only for a remote shard.
	SampleStart, SampleEnd int64

	// Checked is set if Read compares the bytes with checksums, so that nothing
	// else need vouch for them. Again is set once they have failed that.
	Checked, Again bool

	// Stored is set for a shard's own bytes. All other offsets are in its content,
	// which differs from those if it is compressed.
	Stored bool
}

// maxNeighbours bounds the work of finding a sample's extent, on either side.
const maxNeighbours = 32

func bounds(row table.Row) (start, end int64) {
	offset := int64(row.Get(colOffset))
	return offset - int64(row.Get(colHeaderSize))*blockSize, offset + storedSize(row)
}

func (f *file) extent(n Node, row table.Row, remote bool) Extent {
	info := &f.shards[n.shard()]
	e := Extent{Shard: n.shard(), Checked: info.checked != 0}
	e.Start, e.End = bounds(row)
	if e.SampleStart, e.SampleEnd = e.Start, e.End; !remote {
		return e
	}
	members := &f.section(n.shard()).members
	first, last := n.number(), n.number()
	for first > 0 && n.number()-first < maxNeighbours && members.Row(first-1).Get(colSibling) == 1 {
		first--
	}
	for last-n.number() < maxNeighbours && members.Row(last).Get(colSibling) == 1 {
		last++
	}
	start, _ := bounds(members.Row(first))
	lastStart, end := bounds(members.Row(last))
	if footer := witness(row); info.format == recordFormat {
		start, end = min(start, lastStart), int64(footer.off+footer.size) // the last may be all of the record
	} else if marker := info.probes[endProbe]; last == info.members-1 && e.Checked && info.isPlainTar() && int64(marker.off)-end < blockSize {
		end = int64(marker.off + marker.size) // Read checks it along with the last member
	}
	e.SampleStart, e.SampleEnd = min(start, e.Start), max(end, e.End)
	return e
}
