package doctor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A Finding is something that would hurt a training run.
type Finding struct {
	Kind     string `json:"kind"`
	Evidence string `json:"evidence"`
	Remedy   string `json:"remedy"`
}

const repack = "mount it and run shardfs pack MOUNT/files NEWDIR"

func (r *Report) add(kind, remedy, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{kind, fmt.Sprintf(format, args...), remedy})
}

func (r *Report) addOccurrences(kind string, c occurrences, what, remedy string) {
	if c.count > 0 {
		r.add(kind, remedy, "%d of %d samples %s (first: %s)", c.count, r.Samples, what, c.first)
	}
}

func (r *Report) find(s *survey) {
	if s.Gaps != "" {
		r.add("gap", "restore what is missing, unless that is meant", "%s", s.Gaps)
	}
	for _, e := range s.usual[:min(len(s.usual), 3)] {
		r.addOccurrences("lacking-member", e.lacking, "lack the ."+e.Name+" that the rest have",
			"add the files, or have the loader do without them")
	}
	r.addOccurrences("dots-in-keys", s.merged, "hold several files of one type, since a key ends at the first dot",
		"if those are samples of their own, mount with --key-dot last; for streaming loaders, "+repack+" --key-dot last")
	r.addOccurrences("dots-in-keys", s.oddDots, "have a rare extension with a dot in it",
		"if that dot is part of the name, mount with --key-dot last; for streaming loaders, "+repack+" --key-dot last")
	r.addOccurrences("dots-in-keys", s.keyDots, "have a dot in their key, where streaming loaders would end it",
		"for those, "+repack+" --key-dot last")
	for _, o := range s.Index.Oddities() {
		if o.IsRepeat {
			r.add("repeated-keys", "read from samples/ or by-shard/, or repack with keys of their own; "+o.Consequence,
				"%s", o.Evidence)
		} else {
			r.add("oddity", o.Consequence, "%s", o.Evidence)
		}
	}
	r.addOccurrences("not-adjacent", s.apart, "lie among the members of another",
		"a mount joins them, but a streaming loader splits them; for that, "+repack)
	if s.Splits != "" {
		r.add("several-splits", "use splits/ and epochs/SPLIT/, or mount one: "+s.Splits, "the shards are of several splits, so a mount has no classes/")
	}
	if s.Disagreement != "" {
		r.add("classes-disagree", "classes/ and epoch plans go by name; for a loader that reads .cls members, pack the loose files again "+
			"with one --class-names; do not pack MOUNT/files, whose .cls members disagree",
			"the directories number their classes differently: %s", s.Disagreement)
	}
	r.findSorting(s)
	r.findUnevenness(s)
	readers := max(r.Settings.Workers, 1) * r.Settings.World
	if int64(r.Shards) < readers && r.Samples > 0 {
		r.add("too-few-shards", fmt.Sprintf("a mount is not affected; for a streaming loader, %s --max-count %d",
			repack, max(r.Samples/(4*readers), 1)),
			"the job has %d readers, and streaming takes a shard for each, of which there are only %d", readers, r.Shards)
	}
	if len(s.Sequential) > 0 {
		r.add("no-seeking", "keep them within --cache-size, or "+repack+" --compress zstd",
			"%d of %d shards are compressed so that a read decodes from their start (first: %s)",
			len(s.Sequential), r.Shards, s.Sequential[0])
	}
	unindexed := r.Shards - s.Index.Borrowed()
	if unindexed > 0 && s.Splits == "" { // each split may have an index of its own
		r.add("no-portable-index", "run shardfs index, and keep shardfs.index beside the shards",
			"%d of %d shards are in no portable index, so each machine scans them, and their members have no checksums",
			unindexed, r.Shards)
	}
}

// findSorting compares how often neighbours are of one class with how often they
// would be after a shuffle.
func (r *Report) findSorting(s *survey) {
	if s.neighbours == 0 {
		return
	}
	pairs := float64(s.neighbours)
	chance := 0.0
	for _, c := range r.Classes {
		chance += float64(c.Samples) * float64(c.Samples-1) / ((pairs + 1) * pairs)
	}
	share := float64(s.alike) / pairs
	excess := share - chance
	if excess > 0.05*(1-chance) && excess > 3*math.Sqrt(chance*(1-chance)/pairs) && s.alike > 3 {
		r.add("sorted-by-class", "shuffle fully or by an epoch plan; for a streaming loader, "+repack+
			", or if the labels are in no member, shardfs pack --label dir MOUNT/classes NEWDIR",
			"the shards are sorted by class: %.0f%% of neighbouring samples share theirs, where a shuffle gives %.2g%%",
			100*share, 100*chance)
	}
}

// findUnevenness looks for shards of very different lengths. A short last one among many is fine.
func (r *Report) findUnevenness(s *survey) {
	if r.Shards < 2 {
		return
	}
	shards := make([]int, r.Shards)
	for i := range shards {
		shards[i] = i
	}
	samples := func(i int) int64 { return s.Index.Summary(i).Samples }
	bySamples := func(a, b int) int { return cmp.Compare(samples(a), samples(b)) }
	most := slices.MaxFunc(shards, bySamples)
	fewest := slices.MinFunc(shards, bySamples)
	mean := float64(r.Samples) / float64(r.Shards)
	fewestButLast := slices.MinFunc(shards[:r.Shards-1], bySamples)
	isUneven := mean < 0.8*float64(samples(most)) || 2*samples(fewestButLast) < samples(most)
	if isUneven && samples(most)-samples(fewest) > 1 {
		r.add("uneven-shards", fmt.Sprintf("streaming ranks would take unequal steps; "+
			"use epoch plans, or %s --max-count %d --max-size 1T", repack, int64(mean)+1),
			"the shards are uneven: %s has %d samples and %s has %d",
			s.Shards[fewest].Name, samples(fewest), s.Shards[most].Name, samples(most))
	}
}
