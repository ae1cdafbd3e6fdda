package fs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	indexes, err := v.findIndexes()
	if err == nil {
		err = v.openShards(ctx)
	}
	if err == nil && v.cfg.Nested && len(v.shards) > 0 {
		v.portable = indexes[len(indexes)-1].portable
		indexes, err = indexes[len(indexes)-1:], v.unnest(ctx)
	}
	if err != nil {
		return err
	}
	var total int64
	for i, s := range v.shards {
		in := indexes[slices.IndexFunc(indexes, func(x *indexedDir) bool { return strings.HasPrefix(s.Name, x.prefix) })]
		s.Name, total = s.Name[len(in.prefix):], total+s.Size
		in.shards, in.layouts = append(in.shards, s), append(in.layouts, v.layouts[i])
	}
	for _, in := range indexes {
		if err := v.read(ctx, in, total); err != nil {
			return err
		}
	}
	return nil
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
	names := make([]string, len(v.set.Shards))
	for i, s := range v.set.Shards {
		names[i] = s.Name
	}
	for _, gap := range shardset.Gaps(names, func(name string) bool { return v.exists(v.set.Dir.Join(name)) }) {
		text := fmt.Sprintf("there is no %s", v.set.Dir.Join(gap.First))
		if gap.Count > 1 {
			text = fmt.Sprintf("the %d shards from %s to %s are not there", gap.Count, v.set.Dir.Join(gap.First), gap.Last)
		}
		if gap.Unsure {
			v.cfg.Log.Warn("the shards' numbers start late: " + text + "; check that this is meant")
		} else {
			v.report(numberingGap, gap.First, "the shards' numbering has a gap: %s; restore what is missing", text)
		}
	}
}

// exists asks the server about a shard that no listing would have shown.
func (v *verification) exists(l cache.Location) bool {
	if l.IsLocal() || v.census.searched[l.Dir().String()] {
		return v.census.exists(l)
	}
	content, _, err := v.storage.Fetch(v.sidecars.ctx, l)
	if err == nil {
		content.Close()
	}
	return err == nil
}

// An indexedDir is the shards that one portable index should describe.
type indexedDir struct {
	prefix   string // of their names
	at       string
	portable *index.Portable // nil for those that have none

	shards  []index.Shard
	layouts []cache.Layout
}

// findIndexes returns the deepest directories first, and the shared one last.
func (v *verification) findIndexes() (found []*indexedDir, err error) {
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(v.census.dirs))) {
		dir := v.census.dirs[key]
		at, isTop := dir.Join(shardset.IndexName), key == v.set.Dir.String()
		below, inside := strings.CutPrefix(dir.Path()+"/", strings.TrimSuffix(v.set.Dir.Path(), "/")+"/")
		if !isTop && (!inside || v.cfg.Index != "") {
			continue
		}
		x := &indexedDir{prefix: below, at: cmp.Or(v.cfg.Index, at.String())}
		var damage error
		if v.cfg.Index != "" {
			x.portable, err = v.sidecars.portableFor(dir)
		} else if file := v.sidecars.indexAt(at); file.failed != nil {
			err = fmt.Errorf("index %s: %w", at, file.failed)
		} else {
			x.portable, damage = file.content, file.invalid
		}
		if err != nil {
			return nil, err
		}
		if x.portable != nil {
			damage = x.portable.Check()
		}
		if damage != nil {
			v.report(index.NotAsListed, "", "index %s is damaged: %v; copy it again and verify once more, since shardfs index would accept the shards as they are", x.at, damage)
		}
		if isTop {
			x.prefix = ""
		}
		if isTop || x.portable != nil {
			found = append(found, x)
		}
	}
	slices.SortStableFunc(found, func(a, b *indexedDir) int { return cmp.Compare(len(b.prefix), len(a.prefix)) })
	return found, nil
}

func (v *verification) read(ctx context.Context, in *indexedDir, total int64) error {
	cfg, before := v.indexConfig(in.shards, in.layouts), v.Bytes
	if cfg.Portable = in.portable; v.cfg.Progress != nil {
		cfg.Progress = func(done, _ int64) { v.cfg.Progress(before+done, total) }
	}
	verdicts, warnings, err := index.Verify(ctx, cfg)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		v.cfg.Log.Warn(warning)
	}
	for i, verdict := range verdicts {
		s, found := in.shards[i], verdict.Found
		name := in.prefix + s.Name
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
		switch {
		case in.portable == nil || verdict.Indexed:
		case in.portable.Nested(s.Name) != nil:
			v.report(index.NotAsListed, name, "shard %s: %s describes the tars inside it; verify with --nested", s.Location, in.at)
		default:
			v.report(index.NotAsListed, name, "shard %s: %s does not list it; run shardfs index, or remove the shard", s.Location, in.at)
		}
	}
	return nil
}
