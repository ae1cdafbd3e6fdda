// Package split takes some of an index's shards, such as those for validation, and numbers their
// samples by themselves. It does not decide which shard is of which split.
package split

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"sort"
	"sync"

	"shardfs/index"
)

// Names lists the splits in the order that a mount shows them.
func Names() []string { return []string{"train", "val", "test", "other"} }

// A Split is the samples of some shards. It has the methods of index.Samples, and is safe for concurrent use.
type Split struct {
	Name string

	all    index.Samples
	shards []int // in order
	ranges []sampleRange
	ranks  func() (*rankTable, error)
}

// A sampleRange is the samples of neighbouring shards.
type sampleRange struct {
	first, length int64 // among all samples
	own           int64 // the number that the first has in the split
}

// New takes the numbers of the split's shards, in order.
func New(name string, all index.Samples, shards []int) (*Split, error) {
	s := &Split{Name: name, all: all, shards: shards}
	s.ranks = sync.OnceValues(s.rankPositions)
	for rest := shards; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0]+n {
			n++
		}
		first, err := firstSample(all, rest[0])
		if err != nil {
			return nil, err
		}
		end, err := firstSample(all, rest[0]+n)
		if err != nil {
			return nil, err
		}
		if end > first {
			s.ranges = append(s.ranges, sampleRange{first, end - first, s.Len()})
		}
		rest = rest[n:]
	}
	return s, nil
}

// firstSample returns how many samples the shards before one have.
func firstSample(all index.Samples, shard int) (first int64, err error) {
	isPast := func(i int) (past bool) {
		one := func(yield func(int64, int64) bool) { yield(int64(i), 1) }
		visitErr := all.Visit(one, 0, func(s *index.Sample) { past = s.Shard >= shard })
		err = cmp.Or(err, visitErr)
		return past
	}
	first = int64(sort.Search(int(all.Len()), isPast))
	return first, err
}

// NextShard returns the first of the split's shards that is not before the given one.
func (s *Split) NextShard(shard int) (next int, ok bool) {
	i, _ := slices.BinarySearch(s.shards, shard)
	if i == len(s.shards) {
		return 0, false
	}
	return s.shards[i], true
}

// Len returns the number of samples.
func (s *Split) Len() int64 {
	if len(s.ranges) == 0 {
		return 0
	}
	last := s.ranges[len(s.ranges)-1]
	return last.own + last.length
}

// Number returns the sample that a node is a member of, if that is in the split.
func (s *Split) Number(n index.Node) (number int64, ok bool) {
	number, ok = s.all.Number(n)
	i := sort.Search(len(s.ranges), func(i int) bool { return s.ranges[i].first+s.ranges[i].length > number })
	if !ok || i == len(s.ranges) || number < s.ranges[i].first {
		return 0, false
	}
	return s.ranges[i].own + number - s.ranges[i].first, true
}

// Visit leaves each sample's Position as it is among all samples. Positions translates those.
func (s *Split) Visit(runs iter.Seq2[int64, int64], details index.Detail, visit func(*index.Sample)) error {
	amongAll := func(yield func(int64, int64) bool) {
		for first, length := range runs {
			i := sort.Search(len(s.ranges), func(i int) bool { return s.ranges[i].own+s.ranges[i].length > first })
			for ; length > 0; i++ {
				skipped := first - s.ranges[i].own
				n := min(length, s.ranges[i].length-skipped)
				if !yield(s.ranges[i].first+skipped, n) {
					return
				}
				first += n
				length -= n
			}
		}
	}
	return s.all.Visit(amongAll, details, visit)
}

// Positions returns a function that turns a labelled sample's position in classes/ into that in the
// split's own directory. ImageFolder sorts both alike, so that is how many of the split's come before it.
func (s *Split) Positions() (func(int64) int64, error) {
	table, err := s.ranks()
	return table.rank, err
}

// A rankTable is a set of positions, which takes two bits for each sample of the dataset.
type rankTable struct {
	words  []uint64
	before []int64 // how many bits are set in the words before each
}

func (t *rankTable) rank(position int64) int64 {
	lower := t.words[position/64] & (1<<(position%64) - 1)
	return t.before[position/64] + int64(bits.OnesCount64(lower))
}

func (s *Split) rankPositions() (*rankTable, error) {
	size := s.all.Len()/64 + 1
	t := &rankTable{make([]uint64, size), make([]int64, size+1)}
	whole := func(yield func(int64, int64) bool) { yield(0, s.Len()) }
	err := s.Visit(whole, 0, func(sample *index.Sample) { t.words[sample.Position/64] |= 1 << (sample.Position % 64) })
	for i, word := range t.words {
		t.before[i+1] = t.before[i] + int64(bits.OnesCount64(word))
	}
	return t, err
}
