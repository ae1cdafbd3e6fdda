package cache

import (
	"time"

	"shardfs/cache/internal/meter"
	"shardfs/cache/internal/source"
)

// Stats is a snapshot of a reader's counters.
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

// Waits is how long reads have waited for storage.
type Waits struct {
	Any time.Duration // while at least one did
	Sum time.Duration // over all of them
}

// Waits returns Stats().Waits, without the cost of counting the disk cache.
func (r *Reader) Waits() (w Waits) {
	w.Any, w.Sum = r.files.tiers.meter.Waited()
	return w
}

func countedStats(counters *source.Counters, m *meter.Meter) Stats {
	s := Stats{
		SourceBytes: counters.Bytes.Load(), SourceRequests: counters.Requests.Load(), SourceRetries: counters.Retries.Load(),
		MemoryReads: m.Reads(meter.Memory), PageCacheReads: m.Reads(meter.PageCache),
		DiskReads: m.Reads(meter.Disk), SourceReads: m.Reads(meter.Source),
	}
	s.Waits.Any, s.Waits.Sum = m.Waited()
	return s
}

// Stats returns the counters.
func (r *Reader) Stats() Stats {
	usage := r.path.Usage()
	s := countedStats(r.files.counters, r.files.tiers.meter)
	s.Path = r.pathName
	s.Pattern = r.prefetch.Pattern().String()
	s.MemoryBytes = usage.Memory
	s.DiskBytes = usage.Disk

	var passed int64
	s.Filling, passed = r.prefetch.FillProgress()
	bytes, room := r.Fit()
	switch {
	case r.pathName == Blocks:
		// A block may be in both tiers, so their sum counts only as far as a fill has come.
		held := max(usage.Disk, usage.Memory, min(passed, usage.Disk+usage.Memory))
		s.FillGoal = min(bytes, room)
		s.FillBytes = min(held, s.FillGoal)
	case bytes <= room:
		s.FillGoal = bytes
		s.FillBytes = min(passed, bytes)
	}
	return s
}
