package dataset

import (
	"fmt"
	"slices"
	"strings"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
)

// Gaps returns the numbers that are missing among the files' names. isExcused can say that
// the file of some name is no gap, as when it exists and was only not asked for.
func (s *Source) Gaps(isExcused func(name string, l cache.Location) bool) []shardset.Gap {
	return shardset.Gaps(s.Set.Names(), func(name string) bool { return isExcused(name, s.Set.Dir.Join(name)) })
}

// DescribeGap returns a gap in words.
func (s *Source) DescribeGap(gap shardset.Gap) string {
	first := s.Set.Dir.Join(gap.First)
	text := fmt.Sprintf("there is no %s", first)
	if gap.Count > 1 {
		text = fmt.Sprintf("the %d shards from %s to %s are not there", gap.Count, first, gap.Last)
	}
	if gap.Unsure {
		return "the shards' numbers start late: " + text
	}
	return "the shards' numbering has a gap: " + text
}

// DescribeGaps returns one sentence on the shards that seem to be missing, or "". It covers
// the directories that were searched, and any series whose names say how long it is.
func (d *Dataset) DescribeGaps() string { return d.Source.describeGaps(d.Skipped) }

func (s *Source) describeGaps(skipped []string) string {
	c := s.TakeCensus()
	gaps := s.Gaps(func(name string, l cache.Location) bool {
		expected := strings.Contains(name, "-of-") || c.searched[l.Dir().String()] || s.Set.WasSwept(l)
		return !expected || slices.Contains(skipped, name) || c.Exists(l)
	})
	if len(gaps) == 0 {
		return ""
	}
	more := 0
	for _, gap := range gaps[1:] {
		more += gap.Count
	}
	return s.DescribeGap(gaps[0]) + andMore(more)
}

// WarnOfGaps warns of shards that seem to be missing.
func (d *Dataset) WarnOfGaps() { d.Source.warnOfGaps(d.Skipped) }

// WarnOfGaps is like that of a Dataset.
func (r *Roster) WarnOfGaps() { r.Source.warnOfGaps(r.Skipped) }

func (s *Source) warnOfGaps(skipped []string) {
	gaps := s.describeGaps(skipped)
	if gaps != "" {
		s.Config.Log.Warn(gaps + "; restore what is missing, unless that is meant")
	}
}
