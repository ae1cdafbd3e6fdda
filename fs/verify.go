package fs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"shardfs/cache"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A Problem is one thing that is wrong with a dataset.
type Problem struct {
	Kind    string `json:"kind"`
	Shard   string `json:"shard,omitempty"`
	Member  string `json:"member,omitempty"`
	Message string `json:"message"`
}

// The kinds of Problem, besides those of an index.Fault.
const (
	missingShard   = "missing"
	numberingGap   = "gap"
	wrongSizes     = "sizes"
	unfinishedPack = "unfinished"
)

// A VerifyReport says what reading a whole dataset has shown.
type VerifyReport struct {
	Shards   int       `json:"shards"` // that were there to be read
	Samples  int64     `json:"samples"`
	Files    int64     `json:"files"`
	Bytes    int64     `json:"bytes"`
	Compared int       `json:"compared_shards"` // with the checksums in a portable index
	Problems []Problem `json:"problems"`
}

type verification struct {
	*dataset
	VerifyReport
	census census
	stated map[string]statedCount
}

// Verify reads every byte of the shards, from where they are and from no cache. An
// error means that it could not go on, and not that there are problems.
func Verify(ctx context.Context, cfg Config) (VerifyReport, error) {
	cfg.SkipDamaged, cfg.CacheDir, cfg.Cache = true, "", cache.Config{Memory: cache.MinMemory}
	d, err := findDataset(ctx, cfg, false)
	if err != nil {
		return VerifyReport{}, err
	}
	defer d.close()
	v := &verification{dataset: d, census: takeCensus(d.set), VerifyReport: VerifyReport{Problems: []Problem{}}}
	d.problems = func(p Problem) { v.Problems = append(v.Problems, p) }
	err = v.run(ctx)
	slices.SortStableFunc(v.Problems, func(a, b Problem) int { return shardset.CompareNatural(a.Shard, b.Shard) })
	return v.VerifyReport, err
}

func (v *verification) report(kind, shard, format string, args ...any) {
	v.problems(Problem{Kind: kind, Shard: shard, Message: fmt.Sprintf(format, args...)})
}

func (v *verification) run(ctx context.Context) (err error) {
	for _, dir := range v.set.Unfinished {
		v.report(unfinishedPack, "", "%v", shardset.UnfinishedError(dir))
	}
	if v.stated, err = v.readStatements(); err != nil {
		return err
	}
	v.checkSizes()
	v.checkNumbering()
	if v.indexes, err = v.findIndexes(); err != nil {
		return err
	}
	v.checkIndexes()
	if err := v.openShards(ctx); err != nil {
		return err
	}
	if v.cfg.Nested && len(v.shards) > 0 {
		if err := v.unnest(ctx); err != nil {
			return err
		}
	}
	return v.read(ctx)
}

// checkSizes finds each sizes.json that cannot be read, and each shard that the one
// beside it leaves out.
func (v *verification) checkSizes() {
	for _, key := range slices.Sorted(maps.Keys(v.census.dirs)) {
		if dir := v.census.dirs[key]; v.sidecars.sizesIn(dir).invalid != nil {
			v.report(wrongSizes, "", "%s cannot be used: %v; repair or remove it", dir.Join(shardset.SizesName), v.sidecars.sizesIn(dir).invalid)
		}
	}
	// One that speaks of no shard here is about something else, such as those in nested tars.
	speaking := map[cache.Location]bool{}
	for _, claim := range v.stated {
		speaking[claim.by] = true
	}
	for _, s := range v.set.Shards {
		beside := s.Location.Dir().Join(shardset.SizesName)
		if _, listed := v.stated[s.Location.String()]; !listed && speaking[beside] {
			v.report(wrongSizes, s.Name, "shard %s: %s does not list it; add it there, or remove the shard", s.Location, beside)
		}
	}
}

func (v *verification) checkNumbering() {
	exists := func(_ string, l cache.Location) bool { return v.exists(v.census, l) }
	for _, gap := range v.gaps(exists) {
		if gap.Unsure {
			v.cfg.Log.Warn(v.describeGap(gap) + "; check that this is meant")
		} else {
			v.report(numberingGap, gap.First, "%s; restore what is missing", v.describeGap(gap))
		}
	}
}

func (v *verification) checkIndexes() {
	damaged := v.indexes.invalid
	for _, p := range v.indexes.all() {
		if damage := p.Check(); damage != nil {
			damaged = append(damaged, invalidIndex{p.at, damage})
		}
	}
	for _, file := range damaged {
		v.report(index.NotAsListed, "", "index %s is damaged: %v; copy it again and verify once more, since shardfs index would accept the shards as they are", file.at, file.cause)
	}
}

func (v *verification) read(ctx context.Context) error {
	verdicts, warnings, err := index.Verify(ctx, v.indexConfig(v.shards, v.layouts))
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		v.cfg.Log.Warn(warning)
	}
	for i, verdict := range verdicts {
		s, found := v.shards[i], verdict.Found
		name := s.Name
		v.Shards, v.Bytes, v.Samples, v.Files = v.Shards+1, v.Bytes+s.Size, v.Samples+found.Samples, v.Files+found.Files
		if verdict.Compared {
			v.Compared++
		}
		for _, f := range verdict.Faults {
			v.problems(Problem{f.Kind, name, f.Member, fmt.Sprintf("shard %s: %s", s.Location, f.Text)})
		}
		claim, stated := v.stated[s.Location]
		if verdict.Joined && !verdict.Compared && !stated {
			v.report(index.Damaged, name, "shard %s: members follow an end marker, where tar and streaming loaders stop; it has a zeroed stretch, "+
				"or if it is archives joined end to end, run shardfs index to vouch for it", s.Location)
		}
		if stated && verdict.Scanned && claim.samples != found.Samples {
			v.report(wrongSizes, name, "shard %s: it has %d samples, and %s says %d; copy the shard again, or correct that", s.Location, found.Samples, claim.by, claim.samples)
		}
		if !verdict.Indexed {
			v.reportUnlisted(s, v.set.Shards[v.layouts[i].File].Location)
		}
	}
	return nil
}

// reportUnlisted is for a shard that no index lists. It is a problem if one should.
func (v *verification) reportUnlisted(s index.Shard, file cache.Location) {
	if v.indexes.nested(file) != nil && s.Outer == "" {
		v.report(index.NotAsListed, s.Name, "shard %s: %s describes the tars inside it; verify with [Config.Nested]", s.Location, v.indexes.listing(file).at)
		return
	}
	if nearest := v.indexes.of(file); len(nearest) > 0 && !nearest[0].above {
		v.report(index.NotAsListed, s.Name, "shard %s: %s does not list it; run shardfs index, or remove the shard", s.Location, nearest[0].at)
	}
}
