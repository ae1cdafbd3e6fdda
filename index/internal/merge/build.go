package merge

import (
	"context"
	"iter"

	"shardfs/index/internal/file"
	"shardfs/index/internal/scratch"
	"shardfs/index/internal/section"
	"shardfs/index/internal/table"
)

// A Result holds the merged tables, before they are encoded.
type Result struct {
	arena    *scratch.Arena
	catalog  *file.Catalog
	sections *file.Sections
	chains   []DirChain
	renames  []uint32
}

// Build merges the sections of a catalog's shards, and adds to the catalog's warnings. It treats
// a file outside samples as a sample of one member. It panics with table.Damage.
func Build(ctx context.Context, arena *scratch.Arena, c *file.Catalog, sections *file.Sections) (*Result, error) {
	total := c.Starts[len(c.Shards)]
	r := &Result{
		arena:    arena,
		catalog:  c,
		sections: sections,
		chains:   scratch.Make[DirChain](arena, int(total.Dir)),
		renames:  scratch.Make[uint32](arena, int(total.Member)),
	}
	for _, step := range []func(context.Context, *scratch.Arena){r.chainDirs, r.markRepeats, r.numberTakenNames} {
		ofStep := arena.Sibling()
		func() {
			defer ofStep.Close()
			step(ctx, ofStep)
		}()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Encode returns the blob of the tables, and its ID. They are of no use if ctx has ended.
func (r *Result) Encode(ctx context.Context) (blob []byte, id uint64) {
	byName := table.NewHash(r.arena, uint64(len(r.renames)+len(r.chains)))
	for dir, name := range r.dirNames(ctx) {
		byName.Add(NameHash(name.dir, name.text), uint64(dir))
	}
	for sample := range r.samples(ctx) {
		for member, name := range r.namesOf(sample, r.Mark(sample.Shard(), sample.Number())) {
			byName.Add(NameHash(name.dir, name.text), uint64(member))
		}
	}
	var b table.Builder
	b.Table(len(r.chains), dirColumns, func(i int, row []uint64) {
		chain := r.chains[i]
		row[colFirstShard] = uint64(chain.First.Shard())
		row[colFirstRef] = uint64(chain.First.Ref())
		row[colNextShard] = uint64(chain.Next.Shard())
		row[colNextRef] = uint64(chain.Next.Ref())
	})
	b.Column(r.renames)
	b.Hash(byName)
	return b.Finish(r.arena)
}

// Mark is like Tables.Mark.
func (r *Result) Mark(shard int, member uint64) string {
	return rename(r.renames[r.catalog.Starts[shard].Member+member]).mark(r.catalog.Shards[shard].Stem)
}

// dirs yields the directories of all shards, until ctx ends.
func (r *Result) dirs(ctx context.Context) iter.Seq[section.GlobalRef] {
	return func(yield func(section.GlobalRef) bool) {
		for shard := 0; shard < len(r.catalog.Shards) && ctx.Err() == nil; shard++ {
			for dir := range r.catalog.Shards[shard].Dirs {
				if !yield(section.DirRef(dir).In(shard)) {
					return
				}
			}
		}
	}
}

// samples yields the samples of all shards, until ctx ends.
func (r *Result) samples(ctx context.Context) iter.Seq[section.GlobalRef] {
	return func(yield func(section.GlobalRef) bool) {
		for shard := 0; shard < len(r.catalog.Shards) && ctx.Err() == nil; shard++ {
			for number, row := range r.sections.At(shard).Members() {
				startsSample := !row.Has(section.InSample) || row.Has(section.FirstInSample)
				if startsSample && !yield(section.SampleRef(number).In(shard)) {
					return
				}
			}
		}
	}
}

// dirNumber returns a directory's dataset-wide number.
func (r *Result) dirNumber(shard int, dir uint64) uint64 {
	table.Require(dir < r.catalog.Shards[shard].Dirs, "an entry lies in a directory that its shard does not have")
	return r.catalog.Starts[shard].Dir + dir
}

func (r *Result) chain(dir section.GlobalRef) *DirChain {
	return &r.chains[r.dirNumber(dir.Shard(), dir.Number())]
}

// chainDirs links the directories that have the same path.
func (r *Result) chainDirs(ctx context.Context, arena *scratch.Arena) {
	refs := scratch.Make[section.GlobalRef](arena, len(r.chains))
	pathHashes := scratch.Make[uint64](arena, len(r.chains))
	repeats := scratch.NewRepeats(arena, uint64(len(r.chains)))
	for dir := range r.dirs(ctx) {
		number := r.dirNumber(dir.Shard(), dir.Number())
		refs[number] = dir
		if dir.Number() > 0 {
			s := r.sections.At(dir.Shard())
			row := s.Dir(dir.Number())
			pathHashes[number] = scratch.Key{Scope: pathHashes[r.dirNumber(dir.Shard(), row.Parent())], Name: s.Name(row)}.Hash()
		}
		repeats.Add(pathHashes[number])
	}
	earlier := repeats.Find()
	for dir := range r.dirs(ctx) {
		r.chain(dir).First = dir
		for number := range earlier.Than(r.dirNumber(dir.Shard(), dir.Number())) {
			if r.nameOfDir(refs[number]) == r.nameOfDir(dir) {
				r.chain(dir).First = r.chains[number].First
				r.chains[number].Next = dir
				break
			}
		}
	}
}
