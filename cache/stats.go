package cache

import "shardfs/cache/internal/policy"

// Stats is a snapshot of a cache's counters.
type Stats struct {
	Path           ReadPath
	Pattern        string
	SourceBytes    int64 // read from the shards, scans of local ones aside
	SourceRequests int64
	SourceRetries  int64
	MemoryBytes    int64
	DiskBytes      int64

	// Each read counts for the slowest of these that it needed.
	MemoryReads, PageCacheReads, DiskReads, SourceReads int64

	Waits Waits

	// A fill is to bring in FillGoal bytes, which is 0 if it can keep none.
	Filling             bool
	FillBytes, FillGoal int64
}

// Stats returns the counters.
func (c *Cache) Stats() Stats {
	counters, reads := &c.shards.counters, &c.meter.reads
	s := Stats{
		Path: c.pathName, Pattern: policy.Pattern(c.pattern.Load()).String(),
		SourceBytes: counters.Bytes.Load(), SourceRequests: counters.Requests.Load(), SourceRetries: counters.Retries.Load(),
		MemoryBytes: c.Memory(), DiskBytes: c.path.diskBytes(),
		MemoryReads: reads[inMemory].Load(), PageCacheReads: reads[inPageCache].Load(), DiskReads: reads[onDisk].Load(), SourceReads: reads[atSource].Load(),
		Waits: c.meter.count(0), Filling: c.fills.running.Load(),
	}
	bytes, room := c.Fit()
	if c.pathName == Blocks {
		s.FillGoal = min(bytes, room)
		s.FillBytes = min(max(s.DiskBytes, s.MemoryBytes, min(c.fills.passed.Load(), s.DiskBytes+s.MemoryBytes)), s.FillGoal)
	} else if bytes <= room {
		s.FillBytes, s.FillGoal = min(c.fills.passed.Load(), bytes), bytes
	}
	return s
}
