// Package status describes a running mount. A Monitor in the daemon turns counters into
// stats.json, rates and a verdict, and Query asks a daemon from another process. The package
// counts nothing itself, and does not lay out text for a terminal.
package status

import (
	"sync"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/frontend"
	"shardfs/index"
)

// A Cache is the part of cache.Reader that a monitor uses.
type Cache interface {
	Stats() cache.Stats
	Fit() (bytes, room int64)
}

// Config is what a monitor reports on.
type Config struct {
	Cache    Cache
	Counters *frontend.Counters

	// Prediction, if set, is predict.Predictor.Describe.
	Prediction func() (text string, isPredicted bool)

	// KernelServes, if set, reports whether the kernel serves the data views by itself.
	KernelServes func() bool

	Shards      int
	Skipped     []string
	Total       func() index.Summary
	Unscanned   func() int // nil if every shard has been scanned
	Fingerprint string
	Restarts    int
}

// A Monitor describes the mount that this process serves. It is safe for concurrent use.
type Monitor struct {
	cfg     Config
	began   time.Time
	stop    chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	history []reading // the oldest first
}

// NewMonitor starts a monitor, which must be closed before the cache is.
func NewMonitor(cfg Config) *Monitor {
	now := time.Now()
	m := &Monitor{cfg: cfg, began: now, stop: make(chan struct{}), history: []reading{{at: now}}}
	m.running.Go(m.keepHistory)
	return m
}

// Close stops the monitor.
func (m *Monitor) Close() {
	close(m.stop)
	m.running.Wait()
}

// A Report is the cache's state, and what has happened lately and since the monitor started.
type Report struct {
	cache.Stats
	Prediction    string
	ContentBytes  int64 // that a shuffle of all shards reads
	Recent, Total Period
}

// Period has the fields of fs.Period, which documents them, so that it converts to that.
type Period struct {
	Seconds                                                          float64
	Reads, ServedBytes, SourceBytes, SourceRequests, Retries, Errors int64
	ServedPerSecond, SourcePerSecond                                 float64
	Hits                                                             map[string]int64
	HitRates                                                         map[string]float64
	Latency                                                          struct{ P50, P95, P99, Sum float64 }
	Faster                                                           map[float64]uint64
	WaitShare, WaitSeconds                                           float64
}

// Report returns what the mount is doing now.
func (m *Monitor) Report() Report {
	now := m.read()
	content, _ := m.cfg.Cache.Fit()
	r := Report{Stats: now.Stats, ContentBytes: content, Recent: between(m.oldest(), now), Total: between(reading{at: m.began}, now)}
	r.Path = m.readPath(r.Path)
	r.Pattern, r.Prediction = m.withPrediction(r.Pattern)
	return r
}

// Unscanned returns how many shards have not been scanned so far.
func (m *Monitor) Unscanned() int {
	if m.cfg.Unscanned == nil {
		return 0
	}
	return m.cfg.Unscanned()
}

// readPath takes the cache's.
func (m *Monitor) readPath(cached cache.ReadPath) cache.ReadPath {
	if m.cfg.KernelServes != nil && m.cfg.KernelServes() {
		return cache.Kernel
	}
	return cached
}

// withPrediction takes the cache's pattern, to which every known order is a plan.
func (m *Monitor) withPrediction(cached string) (pattern, prediction string) {
	if m.cfg.Prediction == nil {
		return cached, ""
	}
	prediction, isPredicted := m.cfg.Prediction()
	if cached == "planned" && isPredicted {
		return "predicted", prediction
	}
	return cached, prediction
}
