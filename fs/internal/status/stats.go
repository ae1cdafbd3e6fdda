package status

import (
	"encoding/json"
	"os"
	"runtime/metrics"
)

// stats is stats.json. Scripts depend on its fields: add, but never rename.
type stats struct {
	Shards          int      `json:"shards"`
	UnscannedShards int      `json:"unscanned_shards"`
	Samples         int64    `json:"samples"`
	Files           int64    `json:"files"`
	Fingerprint     string   `json:"fingerprint"`
	SkippedShards   []string `json:"skipped_shards"`
	ServedBytes     int64    `json:"served_bytes"`
	ReadRequests    int64    `json:"read_requests"`
	ReadErrors      int64    `json:"read_errors"`
	SourceBytes     int64    `json:"source_bytes"`
	SourceRequests  int64    `json:"source_requests"`
	SourceRetries   int64    `json:"source_retries"`
	MemoryBytes     int64    `json:"memory_bytes"`
	DiskCacheBytes  int64    `json:"disk_cache_bytes"`
	HeapBytes       uint64   `json:"heap_bytes"`
	ReadPath        string   `json:"read_path"`
	Pattern         string   `json:"pattern"`
	PID             int      `json:"pid"`
	Restarts        int      `json:"restarts"`
}

// StatsJSON returns the content of stats.json as of now.
func (m *Monitor) StatsJSON() []byte {
	cached := m.cfg.Cache.Stats()
	pattern, _ := m.withPrediction(cached.Pattern)
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	out, err := json.MarshalIndent(stats{
		Shards:          m.cfg.Shards,
		UnscannedShards: m.Unscanned(),
		Samples:         m.cfg.Total().Samples,
		Files:           m.cfg.Total().Files,
		Fingerprint:     m.cfg.Fingerprint,
		SkippedShards:   m.cfg.Skipped,
		ServedBytes:     m.cfg.Counters.ServedBytes.Load(),
		ReadRequests:    m.cfg.Counters.ReadRequests.Load(),
		ReadErrors:      m.cfg.Counters.ReadErrors.Load(),
		SourceBytes:     cached.SourceBytes,
		SourceRequests:  cached.SourceRequests,
		SourceRetries:   cached.SourceRetries,
		MemoryBytes:     cached.MemoryBytes,
		DiskCacheBytes:  cached.DiskBytes,
		HeapBytes:       heap[0].Value.Uint64(),
		ReadPath:        string(m.readPath(cached.Path)),
		Pattern:         pattern,
		PID:             os.Getpid(),
		Restarts:        m.cfg.Restarts,
	}, "", "  ")
	if err != nil {
		panic(err) // numbers and strings always encode
	}
	return append(out, '\n')
}
