package screen

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"shardfs/fs"
)

// Diagnosis returns what doctor prints.
func Diagnosis(d *fs.Diagnosis) string {
	var p page
	p.line("%s, %s, %s, %s", count(int64(d.Shards), "shard", "shards"), count(d.Samples, "sample", "samples"), count(d.Files, "file", "files"), Size(d.Bytes))
	p.line("")
	left := histogram("shard size", d.ShardBytes)
	right := histogram("sample size", d.SampleBytes)
	for i := range max(len(left), len(right)) {
		left, right = append(left, ""), append(right, "")
		p.line("%-*s%s", width/2, left[i], right[i])
	}
	p.line("")
	if s := d.ShardSamples; s.Min == s.Max {
		p.item("shards", "%s each", count(s.Max, "sample", "samples"))
	} else {
		p.item("shards", "%s to %s samples each, median %s", humanize.Comma(s.Min), humanize.Comma(s.Max), humanize.Comma(s.Median))
	}
	p.item("members", "%s", members(d))
	p.item("classes", "%s", classes(d))
	p.line("")
	if len(d.Findings) == 0 {
		p.line("No findings.")
	} else {
		p.line("Findings")
	}
	for _, f := range d.Findings {
		p.hang("  *", 4, "%s.", f.Evidence)
		p.hang("    Remedy:", labelWidth, "%s.", f.Remedy)
	}
	p.line("")
	p.settings(d)
	return p.String()
}

func histogram(title string, s fs.Spread) []string {
	const barWidth = 14
	lines := []string{fmt.Sprintf("%s (median %s)", title, Size(s.Median))}
	most := int64(1)
	for _, b := range s.Buckets {
		most = max(most, b.Count)
	}
	for _, b := range s.Buckets {
		span := Size(b.From)
		if Size(b.To) != span {
			span += " - " + Size(b.To)
		}
		lines = append(lines, fmt.Sprintf("  %-19s %-*s %s", span, barWidth, strings.Repeat("#", int((b.Count*barWidth+most-1)/most)), humanize.Comma(b.Count)))
	}
	return lines
}

func members(d *fs.Diagnosis) string {
	const shown = 6
	var parts []string
	var others, inSamples int64
	for _, e := range d.Extensions {
		inSamples += e.Files
		if len(parts) < shown && !strings.HasPrefix(e.Name, "/") {
			parts = append(parts, fmt.Sprintf("%s .%.40s (%s)", humanize.Comma(e.Files), e.Name, Size(e.Bytes)))
		} else {
			others += e.Files
		}
	}
	if others > 0 {
		parts = append(parts, humanize.Comma(others)+" with other extensions")
	}
	if d.Files > inSamples || parts == nil {
		parts = append(parts, humanize.Comma(d.Files-inSamples)+" outside samples")
	}
	return strings.Join(parts, ", ")
}

func classes(d *fs.Diagnosis) string {
	if len(d.Classes) == 0 {
		return "none; --label names a source of labels"
	}
	largest, smallest := d.Classes[0], d.Classes[len(d.Classes)-1]
	text := fmt.Sprintf("%s, with %s each", humanize.Comma(int64(len(d.Classes))), count(largest.Samples, "sample", "samples"))
	if largest.Samples != smallest.Samples {
		text = fmt.Sprintf("%s, from %s (%.40q) to %s (%.40q), median %s", humanize.Comma(int64(len(d.Classes))), count(smallest.Samples, "sample", "samples"),
			smallest.Name, humanize.Comma(largest.Samples), largest.Name, humanize.Comma(d.Classes[len(d.Classes)/2].Samples))
	}
	if d.Unlabelled > 0 {
		text += "; " + count(d.Unlabelled, "sample has", "samples have") + " no label"
	}
	return text
}

func (p *page) settings(d *fs.Diagnosis) {
	const indent = 2 + labelWidth
	s := d.Settings
	p.line("Settings for this machine")
	order := "shuffle=True"
	if s.World > 1 {
		order = "sampler=DistributedSampler(dataset)"
	}
	verdict := "fits"
	if !s.Fits {
		verdict = "does not fit"
	}
	p.hang("  cache", indent, "%s %s the %s, which has room for %s", Size(s.ContentBytes), verdict, s.Cache, Size(s.CacheBytes))
	if s.ReadPath == "kernel" {
		p.hang("  mount", indent, "--read-path kernel would be faster, but needs root and does not check each read")
	}
	if s.Fits {
		p.hang("  order", indent, "a plain shuffle")
	} else {
		taken := "the list of files"
		if s.Plan == "idx" {
			taken = "the sampler"
		}
		p.hang("  order", indent, "a plain shuffle, which the mount works out and fetches with a request for each sample")
		p.hang("", indent, "for far fewer requests, or for an order of your own, use epoch plans: take %s from epochs/SEED/EPOCH/RANK-of-%d.%s",
			taken, s.World, s.Plan)
	}
	arguments := fmt.Sprintf("batch_size=%d, %s, num_workers=%d", s.BatchSize, order, s.Workers)
	if s.Workers > 0 {
		arguments += fmt.Sprintf(", persistent_workers=True, prefetch_factor=%d", s.PrefetchFactor)
	}
	p.hang("  DataLoader", indent, "%s", arguments)
	if s.Workers < min(s.AdvisedWorkers, 4) {
		p.hang("", indent, "use 4 or more workers, so that reads overlap; here %d", s.AdvisedWorkers)
	}
	if s.World > 1 {
		p.hang("", indent, "call loader.sampler.set_epoch(epoch) before each epoch, or all have the same order")
	}
	p.hang("  steps", indent, "%s per epoch on %s, or %s with drop_last=True",
		humanize.Comma(s.Steps), count(s.World, "rank", "ranks"), humanize.Comma(s.StepsDropLast))
	buffer := fmt.Sprintf("a sample buffer of %s (%s in each worker)", humanize.Comma(s.SampleBuffer), Size(s.SampleBuffer*d.SampleBytes.Mean))
	switch {
	case !s.ShuffleShards:
		p.hang("  streaming", indent, "%s; the shards are too few for their order to mix much", buffer)
	case s.SampleBuffer > 0:
		p.hang("  streaming", indent, "shard-level shuffling, and %s", buffer)
	default:
		p.hang("  streaming", indent, "shard-level shuffling; there are shards enough to do without a buffer")
	}
}
