package fs

import (
	"fmt"
	"slices"
	"strings"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
)

// gaps returns the numbers that are missing among the shards' names, unless exists says
// that such a shard is there and was only not asked for.
func (d *dataset) gaps(exists func(name string, l cache.Location) bool) []shardset.Gap {
	names := make([]string, len(d.set.Shards))
	for i, s := range d.set.Shards {
		names[i] = s.Name
	}
	return shardset.Gaps(names, func(name string) bool { return exists(name, d.set.Dir.Join(name)) })
}

// exists asks the server about a shard that no listing would have shown.
func (d *dataset) exists(c census, l cache.Location) bool {
	if l.IsLocal() || c.searched[l.Dir().String()] {
		return c.exists(l)
	}
	content, _, err := d.storage.Fetch(d.sidecars.ctx, l)
	if err == nil {
		content.Close()
	}
	return err == nil
}

func (d *dataset) describeGap(gap shardset.Gap) string {
	first := d.set.Dir.Join(gap.First)
	text := fmt.Sprintf("there is no %s", first)
	if gap.Count > 1 {
		text = fmt.Sprintf("the %d shards from %s to %s are not there", gap.Count, first, gap.Last)
	}
	if gap.Unsure {
		return "the shards' numbers start late: " + text
	}
	return "the shards' numbering has a gap: " + text
}

// describeGaps returns one sentence on the shards that seem to be missing, or "". It covers
// the directories that were searched, and any series whose names say how long it is.
func (d *dataset) describeGaps() string {
	c := takeCensus(d.set)
	gaps := d.gaps(func(name string, l cache.Location) bool {
		expected := strings.Contains(name, "-of-") || c.searched[l.Dir().String()] || d.set.WasSwept(l)
		return !expected || slices.Contains(d.skipped, name) || d.exists(c, l)
	})
	if len(gaps) == 0 {
		return ""
	}
	text := d.describeGap(gaps[0])
	more := 0
	for _, gap := range gaps[1:] {
		more += gap.Count
	}
	if more > 0 {
		text += fmt.Sprintf(" (and %d more)", more)
	}
	return text
}
