package fs

import (
	"encoding/json"
	"os"
	"runtime/metrics"
)

// stats is stats.json. Scripts depend on its fields: add, but never rename.
type stats struct {
	Shards         int      `json:"shards"`
	Samples        int64    `json:"samples"`
	Files          int64    `json:"files"`
	Fingerprint    string   `json:"fingerprint"`
	SkippedShards  []string `json:"skipped_shards"`
	ServedBytes    int64    `json:"served_bytes"`
	ReadRequests   int64    `json:"read_requests"`
	ReadErrors     int64    `json:"read_errors"`
	SourceBytes    int64    `json:"source_bytes"`
	SourceRequests int64    `json:"source_requests"`
	SourceRetries  int64    `json:"source_retries"`
	MemoryBytes    int64    `json:"memory_bytes"`
	DiskCacheBytes int64    `json:"disk_cache_bytes"`
	HeapBytes      uint64   `json:"heap_bytes"`
	ReadPath       string   `json:"read_path"`
	Pattern        string   `json:"pattern"`
	PID            int      `json:"pid"`
	Restarts       int      `json:"restarts"`
}

func (m *Mount) stats() []byte {
	total, cached := m.dataset.index.Total(), m.dataset.cache.Stats()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	out, err := json.MarshalIndent(stats{
		Shards: len(m.dataset.shards), Samples: total.Samples, Files: total.Files,
		Fingerprint: m.shown.Fingerprint, SkippedShards: m.dataset.skipped,
		ServedBytes: m.counters.ServedBytes.Load(), ReadRequests: m.counters.ReadRequests.Load(), ReadErrors: m.counters.ReadErrors.Load(),
		SourceBytes: cached.SourceBytes, SourceRequests: cached.SourceRequests, SourceRetries: cached.SourceRetries,
		MemoryBytes: cached.MemoryBytes, DiskCacheBytes: cached.DiskBytes,
		HeapBytes: heap[0].Value.Uint64(), ReadPath: string(cached.Path), Pattern: cached.Pattern, PID: os.Getpid(), Restarts: m.restarts,
	}, "", "  ")
	if err != nil {
		panic(err) // numbers and strings always encode
	}
	return append(out, '\n')
}
