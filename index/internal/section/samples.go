package section

import (
	"sort"

	"shardfs/index/internal/table"
)

// A section lists the first member of every checkpointInterval-th sample. Going between a
// sample's number and its members then takes a short walk from the nearest checkpoint.
const checkpointInterval = 16

func listCheckpoints(members int, isFirstInSample func(member int) bool) (checkpoints []uint32) {
	samples := 0
	for i := range members {
		if !isFirstInSample(i) {
			continue
		}
		if samples%checkpointInterval == 0 {
			checkpoints = append(checkpoints, uint32(i))
		}
		samples++
	}
	return checkpoints
}

func (s *Section) checkpoint(n uint64) uint64 {
	if s.checkpoints.Len() > 0 {
		return s.checkpoints.Row(n).Get(0)
	}
	computed := s.computedCheckpoints.Load()
	if computed == nil {
		computed = new(listCheckpoints(int(s.Len()), func(i int) bool { return s.Member(uint64(i)).Has(FirstInSample) }))
		s.computedCheckpoints.Store(computed)
	}
	table.Require(n < uint64(len(*computed)), errWrongCount)
	return uint64((*computed)[n])
}

// FirstMember returns the first member of the sample with the given number.
func (c *Cursor) FirstMember(s *Section, sample uint64) (uint64, Row) {
	number, row := c.NextSample(s, s.checkpoint(sample/checkpointInterval))
	for range sample % checkpointInterval {
		number, row = c.NextSample(s, number+1)
	}
	return number, row
}

// NextSample returns the first member from the given one on that starts a sample. There must be one.
func (c *Cursor) NextSample(s *Section, number uint64) (uint64, Row) {
	for ; ; number++ {
		row := c.Member(s, number)
		if row.Has(FirstInSample) {
			return number, row
		}
	}
}

// SampleNumber returns the number of a member's sample. It reports false if the member is in none.
func (s *Section) SampleNumber(member uint64) (uint64, bool) {
	row := s.Member(member)
	if !row.Has(InSample | FirstInSample) {
		return 0, false
	}
	first := member
	if !row.Has(FirstInSample) {
		sample, _ := s.FindSample(row.Parent(), s.Key(row))
		first = sample.Number()
	}
	checkpoints := int(s.samples+checkpointInterval-1) / checkpointInterval
	nearest := uint64(sort.Search(checkpoints, func(i int) bool { return s.checkpoint(uint64(i)) > first }) - 1)
	number := nearest * checkpointInterval
	for earlier := s.checkpoint(nearest); earlier < first; earlier++ {
		if s.Member(earlier).Has(FirstInSample) {
			number++
		}
	}
	table.Require(number < s.samples, errWrongCount)
	return number, true
}
