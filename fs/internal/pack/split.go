package pack

import (
	"encoding/binary"
	"fmt"
	"sort"

	"github.com/zeebo/xxh3"
)

// maxShards keeps their numbers to six digits.
const maxShards = 1_000_000

// A shard is the plan of one output file, and the state of writing it.
type shard struct {
	name    string
	groups  []group
	samples int64
	size    int64 // of its tar

	// inputHash is a hash of everything that its bytes are made from.
	inputHash string

	kept    bool // it is there from an earlier run
	written writeProgress
	stored  int64 // the size of its file, once that has been read
}

func split(set *sampleSet, cfg Config) ([]*shard, error) {
	// The bytes and the samples before each group, and after the last.
	bytes := make([]int64, len(set.groups)+1)
	counts := make([]int64, len(set.groups)+1)
	var large tally
	for i := range set.groups {
		g := &set.groups[i]
		bytes[i+1] = bytes[i] + g.size()
		counts[i+1] = int64(min(i+1, set.samples))
		if bytes[i+1]-bytes[i] > cfg.MaxSize-endSize {
			large.add(g.files[0].path)
		}
	}
	cuts := cutEvenly(bytes, counts, cfg.MaxSize-endSize, cfg.MaxCount)
	if len(cuts)-1 > maxShards {
		return nil, fmt.Errorf("%d shards exceed the limit of %d; raise [PackConfig.MaxCount] or [PackConfig.MaxSize]",
			len(cuts)-1, maxShards)
	}
	large.warn(cfg.Log, "sample exceeds [PackConfig.MaxSize]", "samples exceed [PackConfig.MaxSize]",
		"; each has a shard to itself")
	shards := make([]*shard, len(cuts)-1)
	for n := range shards {
		from, to := cuts[n], cuts[n+1]
		shards[n] = &shard{
			name: fmt.Sprintf("%s-%06d%s", cfg.Name, n, formats[cfg.Compress].extension), groups: set.groups[from:to],
			samples: counts[to] - counts[from], size: bytes[to] - bytes[from] + endSize, inputHash: hashInputs(set.groups[from:to]),
		}
	}
	return shards, nil
}

// cutEvenly splits groups into the fewest shards that keep both bounds. It takes running totals
// of the groups' bytes and samples, and returns where each shard starts and where the last ends.
// The shards are even in samples if that bound alone calls for so many, and otherwise in bytes.
func cutEvenly(bytes, counts []int64, maxBytes, maxCount int64) []int {
	end := len(bytes) - 1
	fits := func(from, to int) bool {
		return to-from <= 1 || bytes[to]-bytes[from] <= maxBytes && counts[to]-counts[from] <= maxCount
	}
	// The last n shards can hold what lies from earliest[n] on.
	earliest := []int{end}
	for to := end; to > 0; earliest = append(earliest, to) {
		to = sort.Search(to, func(from int) bool { return fits(from, to) })
	}
	shards := len(earliest) - 1
	measure := bytes
	if counts[end] > 0 && int64(shards) == (counts[end]-1)/maxCount+1 {
		measure = counts
	}
	cuts := []int{0}
	for from, left := 0, shards; left > 1; left-- {
		latest := from + sort.Search(end-from, func(n int) bool { return !fits(from, from+n+1) })
		aim := measure[from] + (measure[end]-measure[from])/int64(left)
		to := sort.Search(end, func(i int) bool { return measure[i] >= aim })
		if to > 0 && aim-measure[to-1] < measure[to]-aim {
			to--
		}
		from = min(max(to, earliest[left-1], from+1), latest)
		cuts = append(cuts, from)
	}
	return append(cuts, end)
}

func hashInputs(groups []group) string {
	digest := xxh3.New()
	var record []byte
	for _, g := range groups {
		for _, f := range g.files {
			record = append(append(record[:0], f.name...), 0)
			record = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(record, f.version), uint32(g.class))
			if f.exact != nil {
				record = append(record, f.exact.kind)
			}
			_, _ = digest.Write(record) // a hash cannot fail
		}
	}
	return fmt.Sprintf("%016x", digest.Sum64())
}
