package extent

import (
	"cmp"
	"slices"
)

// MaxGap is the most that is fetched between two samples to save a request.
const MaxGap = 16 << 10

// A Coalesced is a range that holds neighbouring samples, which one request can fetch.
type Coalesced struct {
	Extent

	// Samples are in the order of their offsets, and do not overlap.
	Samples []Extent

	// FirstUse is the lowest index that any of them had in the list given to Coalesce.
	FirstUse int
}

// Coalesce groups samples into ranges, and returns those by source and offset. A range of
// several samples is no longer than a chunk.
//
// Links can make two samples overlap. The later of the two is left out.
func Coalesce(samples []Extent) []Coalesced {
	byOffset := make([]int, len(samples))
	for i := range byOffset {
		byOffset[i] = i
	}
	slices.SortFunc(byOffset, func(a, b int) int {
		return cmp.Or(cmp.Compare(samples[a].Source, samples[b].Source), cmp.Compare(samples[a].Off, samples[b].Off))
	})

	var ranges []Coalesced
	for _, use := range byOffset {
		sample := samples[use]
		if len(ranges) == 0 || !ranges[len(ranges)-1].canTake(sample) {
			ranges = append(ranges, Coalesced{Extent: sample, Samples: []Extent{sample}, FirstUse: use})
			continue
		}
		last := &ranges[len(ranges)-1]
		if sample.Off < last.End() {
			continue
		}
		last.Samples = append(last.Samples, sample)
		last.Size = sample.End() - last.Off
		last.FirstUse = min(last.FirstUse, use)
	}
	return ranges
}

// canTake reports whether a sample that starts no earlier than c overlaps it or may extend it.
func (c *Coalesced) canTake(sample Extent) bool {
	if sample.Source != c.Source || sample.Off > c.End()+MaxGap {
		return false
	}
	return sample.Off < c.End() || sample.End() <= c.Off+ChunkSize
}
