// Package verify reads every byte of a dataset and reports all that is wrong with it. It owns
// the checks between shards and their sidecars. Those within a shard are the index's.
package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"shardfs/cache"
	"shardfs/fs/internal/dataset"
	"shardfs/fs/internal/shardset"
	"shardfs/index"
)

// A Problem is one thing that is wrong with a dataset. It converts to an fs.Problem.
type Problem struct{ Kind, Shard, Member, Message string }

// The kinds of Problem, besides dataset.Missing and those of an index.Fault.
const (
	numberingGap    = "gap"
	wrongSizes      = "sizes"
	classesDisagree = "classes"
	unfinishedPack  = "unfinished"
)

// A Report says what reading a whole dataset has shown, as an fs.VerifyReport does.
type Report struct {
	Shards, Compared      int
	Samples, Files, Bytes int64
	Problems              []Problem
}

type verifier struct {
	Report
	source *dataset.Source
}

// Run reads the shards from where they are, and from no cache. An error means that it could
// not go on. The report then holds the problems found until then.
func Run(ctx context.Context, cfg dataset.Config) (Report, error) {
	cfg.SkipDamaged = true
	cfg.CacheDir = ""
	cfg.Cache = cache.Config{Memory: cache.MinMemory}
	src, err := dataset.Resolve(ctx, cfg)
	if err != nil {
		return Report{}, err
	}
	defer src.Close()
	v := &verifier{source: src}
	err = v.run(ctx)
	slices.SortStableFunc(v.Problems, func(a, b Problem) int { return shardset.CompareNatural(a.Shard, b.Shard) })
	return v.Report, err
}

func (v *verifier) add(kind, shard, format string, args ...any) {
	v.Problems = append(v.Problems, Problem{Kind: kind, Shard: shard, Message: fmt.Sprintf(format, args...)})
}

// policy reports each problem and goes on.
func (v *verifier) policy() dataset.Policy {
	policy := dataset.DefaultPolicy(v.source.Config)
	skipped := func(shard, kind string, cause error) { v.add(kind, shard, "%v", cause) }
	policy.Skips = dataset.NewSkipList(skipped, dataset.Missing, index.Damaged, index.Unreadable)
	policy.InvalidSizes = func(file dataset.InvalidFile) {
		v.add(wrongSizes, "", "%s cannot be used: %v; repair or remove it", file.At, file.Cause)
	}
	policy.UnfinishedTar = func(outer index.Shard) {
		v.add(index.NoEndMarker, outer.Name, "shard %s: it has no proper end marker, so it may be cut; copy it again",
			outer.Location)
	}
	return policy
}

func (v *verifier) run(ctx context.Context) error {
	policy := v.policy()
	for _, dir := range v.source.Set.Unfinished {
		v.add(unfinishedPack, "", "%v", shardset.UnfinishedError(dir))
	}
	counts, err := dataset.ReadCounts(v.source, policy)
	if err != nil {
		return err
	}
	v.checkAllCounted(counts)
	v.checkNumbering()
	if example := v.source.ClassNames.Disagreement; example != "" {
		v.add(classesDisagree, "", "the directories number their classes differently: %s; pack all with one [PackConfig.ClassNames]", example)
	}
	indexes, err := dataset.FindIndexes(v.source)
	if err != nil {
		return err
	}
	for _, file := range indexes.Damaged() {
		if errors.Is(file.Cause, os.ErrInvalid) {
			v.add(index.NotAsListed, "", "index %s cannot be fetched: %v", file.At, file.Cause)
			continue
		}
		v.add(index.NotAsListed, "", "index %s is damaged: %v; copy it again and verify once more, "+
			"since shardfs index would accept the shards as they are", file.At, file.Cause)
	}
	files, err := dataset.OpenFiles(ctx, v.source, policy.Skips)
	if err != nil {
		return err
	}
	defer files.Close()
	list, err := dataset.ListShards(ctx, files, indexes, policy)
	if err != nil {
		return err
	}
	verdicts, warnings, err := index.Verify(ctx, files.IndexConfig(list, indexes))
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		v.source.Config.Log.Warn(warning)
	}
	for i, verdict := range verdicts {
		v.addVerdict(list.Shards[i], verdict, counts)
		if !verdict.Indexed {
			v.checkUnlisted(list.Shards[i], files.LocationOf(list, i), indexes)
		}
	}
	return nil
}

// checkAllCounted finds each shard that the sizes.json beside it leaves out. A sizes.json that
// lists none of the shards is about something else, such as the tars nested in them.
func (v *verifier) checkAllCounted(counts dataset.Counts) {
	listsSome := map[cache.Location]bool{}
	for _, stated := range counts {
		listsSome[stated.By] = true
	}
	for _, s := range v.source.Set.Shards {
		beside := s.Location.Dir().Join(shardset.SizesName)
		_, listed := counts[s.Location.String()]
		if !listed && listsSome[beside] {
			v.add(wrongSizes, s.Name, "shard %s: %s does not list it; add it there, or remove the shard", s.Location, beside)
		}
	}
}

func (v *verifier) checkNumbering() {
	census := v.source.TakeCensus()
	for _, gap := range v.source.Gaps(func(_ string, l cache.Location) bool { return census.Exists(l) }) {
		if gap.Unsure {
			v.source.Config.Log.Warn(v.source.DescribeGap(gap) + "; check that this is meant")
		} else {
			v.add(numberingGap, gap.First, "%s; restore what is missing", v.source.DescribeGap(gap))
		}
	}
}

func (v *verifier) addVerdict(s index.Shard, verdict index.Verdict, counts dataset.Counts) {
	found := verdict.Found
	v.Shards++
	v.Bytes += s.Size
	v.Samples += found.Samples
	v.Files += found.Files
	if verdict.Compared {
		v.Compared++
	}
	for _, f := range verdict.Faults {
		v.Problems = append(v.Problems, Problem{f.Kind, s.Name, f.Member, fmt.Sprintf("shard %s: %s", s.Location, f.Text)})
	}
	stated, isStated := counts[s.Location]
	if verdict.Joined && !verdict.Compared && !isStated {
		v.add(index.Damaged, s.Name, "shard %s: members follow an end marker, where tar and streaming loaders stop; "+
			"it has a zeroed stretch, or if it is archives joined end to end, run shardfs index to vouch for it", s.Location)
	}
	if isStated && verdict.Scanned && stated.Samples != found.Samples {
		v.add(wrongSizes, s.Name, "shard %s: it has %d samples, and %s says %d; copy the shard again, or correct that",
			s.Location, found.Samples, stated.By, stated.Samples)
	}
}

// checkUnlisted takes a shard that no portable index lists. That is a problem if one should.
func (v *verifier) checkUnlisted(s index.Shard, file cache.Location, indexes *dataset.Indexes) {
	if s.Outer == "" && indexes.Nested(file) != nil {
		v.add(index.NotAsListed, s.Name, "shard %s: %s describes the tars inside it; verify with [Config.Nested]",
			s.Location, indexes.Listing(file).At)
		return
	}
	nearest := indexes.Of(file)
	if len(nearest) > 0 && !nearest[0].IsAbove {
		v.add(index.NotAsListed, s.Name, "shard %s: %s does not list it; run shardfs index, or remove the shard",
			s.Location, nearest[0].At)
	}
}
