package predict

import (
	"iter"
	"path"
	"slices"
	"strings"

	"shardfs/cache"
	"shardfs/fs/internal/order"
	"shardfs/fs/internal/order/filelist"
	"shardfs/fs/internal/order/shuffle"
	"shardfs/fs/internal/scratch"
	"shardfs/index"
)

// A dataset is a list of files as order.Samples: what a loader's Dataset reads for each index.
type dataset struct {
	*filelist.List
	index *index.Index

	// alsoRead has the endings of the other members that the loader reads with each file, such as ".txt".
	alsoRead []string
}

func (d *dataset) Visit(samples iter.Seq[int64], visit func([]cache.Expected)) error {
	isAlsoRead := func(name string) bool {
		return slices.ContainsFunc(d.alsoRead, func(ending string) bool { return strings.HasSuffix(name, ending) })
	}
	var bytes []cache.Expected
	for sample := range samples {
		bytes = bytes[:0]
		if member := d.Member(sample); member != 0 {
			err := d.index.Ranges(member, isAlsoRead, func(start, end int64) {
				bytes = append(bytes, cache.Expected{Shard: member.Shard(), Span: cache.Span{Start: start, End: end}})
			})
			if err != nil {
				return err
			}
		}
		visit(bytes)
	}
	return nil
}

// endingsAlsoRead returns the endings of the files among some reads that are not in a list, but
// are of the same sample as one that is.
func endingsAlsoRead(x *index.Index, list *filelist.List, reads []index.Node) []string {
	samples := x.Samples(false)
	isListed := map[int64]bool{}
	for _, member := range reads {
		if _, ok := list.Number(member); ok {
			sample, inSample := samples.Number(member)
			isListed[sample] = isListed[sample] || inSample
		}
	}
	var endings []string
	for _, member := range reads {
		_, inList := list.Number(member)
		sample, inSample := samples.Number(member)
		if inList || !inSample || !isListed[sample] {
			continue
		}
		p, err := x.Path(member)
		if err == nil {
			endings = append(endings, path.Ext(p))
		}
	}
	slices.Sort(endings)
	return slices.Compact(endings)
}

// A permutation is a shuffle of some length, and its inverse. For no shuffle, both are nil.
type permutation struct {
	indexAt, positionOf []uint32
	free                func()
}

func newPermutation(s shuffle.Shuffle, n int64, scratchDir string) (*permutation, error) {
	if s.Algorithm == shuffle.None {
		return &permutation{free: func() {}}, nil
	}
	both, free, err := scratch.Make[uint32](scratchDir, int(2*n))
	if err != nil {
		return nil, err
	}
	p := &permutation{indexAt: both[:n], positionOf: both[n:], free: free}
	s.Permute(p.indexAt)
	for position, i := range p.indexAt {
		p.positionOf[i] = uint32(position)
	}
	return p, nil
}

func (p *permutation) index(position int64) int64 {
	if p.indexAt == nil {
		return position
	}
	return int64(p.indexAt[position])
}

func (p *permutation) position(index int64) int64 {
	if p.positionOf == nil {
		return index
	}
	return int64(p.positionOf[index])
}

func (p *permutation) positions(indexes []uint32) []int64 {
	positions := make([]int64, len(indexes))
	for i, index := range indexes {
		positions[i] = p.position(int64(index))
	}
	return positions
}

// A dealing says how a shuffled list is dealt out: each of World ranks takes Run items in turn.
// A DistributedSampler deals single items, and Accelerate whole batches.
type dealing struct{ World, Run int64 }

// A dealtOrder is an order.Order of a permuted dataset. The last round of dealing is made up with
// items from the start, as PyTorch and Accelerate do.
type dealtOrder struct {
	dataset     *dataset
	permutation *permutation
	dealing
	perRank int64
}

func newDealtOrder(d *dataset, p *permutation, how dealing) *dealtOrder {
	round := how.World * how.Run
	return &dealtOrder{dataset: d, permutation: p, dealing: how, perRank: (d.Len() + round - 1) / round * how.Run}
}

func (o *dealtOrder) Samples() order.Samples { return o.dataset }
func (o *dealtOrder) Len() int64             { return o.World * o.perRank }

func (o *dealtOrder) Sample(position int64) int64 {
	rank, nth := position/o.perRank, position%o.perRank
	round, inRun := nth/o.Run, nth%o.Run
	return o.permutation.index(((round*o.World+rank)*o.Run + inRun) % o.dataset.Len())
}

func (o *dealtOrder) Position(sample int64) (int64, bool) {
	shuffled := o.permutation.position(sample)
	run, inRun := shuffled/o.Run, shuffled%o.Run
	round, rank := run/o.World, run%o.World
	return rank*o.perRank + round*o.Run + inRun, true
}

func (o *dealtOrder) Around(position int64) (rank, window order.Range) {
	start := position - position%o.perRank
	return order.Range{Start: start, End: start + o.perRank}, order.Range{}
}
