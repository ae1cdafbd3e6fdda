package fs

import (
	"encoding/json"
	"os"
	"time"

	"shardfs/fs/internal/status"
)

// A Status is what a mount is doing. Scripts depend on its fields: add, but never rename.
type Status struct {
	MountPoint string `json:"mount_point"`
	Source     string `json:"source"`

	// Error says why there is no Activity.
	Error string `json:"error,omitempty"`
	*Activity
}

// Activity is what a daemon says of itself. Totals start again with each restart.
type Activity struct {
	Shards          int       `json:"shards"`
	SkippedShards   int       `json:"skipped_shards"`
	UnscannedShards int       `json:"unscanned_shards"` // Samples does not count theirs
	Samples         int64     `json:"samples"`
	Since           time.Time `json:"since"`
	PID             int       `json:"pid"`
	SupervisorPID   int       `json:"supervisor_pid"`
	Restarts        int       `json:"restarts"`
	SurvivesCrash   bool      `json:"survives_crash"` // with no error for its readers
	Log             string    `json:"log"`            // empty for standard error

	ReadPath       string `json:"read_path"`
	Pattern        string `json:"pattern"`
	Prediction     string `json:"prediction"` // what order is being followed, or why none is; it may be empty
	MemoryBytes    int64  `json:"memory_bytes"`
	DiskCacheBytes int64  `json:"disk_cache_bytes"`
	Fill           Fill   `json:"fill"`

	Recent Period `json:"recent"`
	Total  Period `json:"total"`

	Waiting bool   `json:"waiting"` // for storage
	Verdict string `json:"verdict"`
}

// A Fill is how far the caches have got with a shuffle's shards.
type Fill struct {
	Running    bool  `json:"running"`
	Bytes      int64 `json:"bytes"`
	GoalBytes  int64 `json:"goal_bytes"` // as much as they have room for
	TotalBytes int64 `json:"total_bytes"`
}

// A Period is what has happened in some seconds. It lacks the reads that the kernel served from its own cache.
type Period struct {
	Seconds        float64 `json:"seconds"`
	Reads          int64   `json:"reads"`
	ServedBytes    int64   `json:"served_bytes"`
	SourceBytes    int64   `json:"source_bytes"`
	SourceRequests int64   `json:"source_requests"`
	Retries        int64   `json:"retries"`
	Errors         int64   `json:"errors"`

	ServedPerSecond float64 `json:"served_bytes_per_second"`
	SourcePerSecond float64 `json:"source_bytes_per_second"`

	// Hits counts the reads of shards by the slowest tier that each needed, and HitRates gives their shares.
	Hits     map[string]int64   `json:"hits"`
	HitRates map[string]float64 `json:"hit_rates"`

	// Each percentile is rounded up by a quarter at most.
	Latency struct {
		P50 float64 `json:"p50"`
		P95 float64 `json:"p95"`
		P99 float64 `json:"p99"`
		Sum float64 `json:"sum"`
	} `json:"latency_seconds"`

	// Faster is a cumulative histogram: how many reads took less than each number of seconds.
	Faster map[float64]uint64 `json:"-"`

	// WaitShare is how much of the time some read was waiting for storage. WaitSeconds sums all their waits.
	WaitShare   float64 `json:"wait_share"`
	WaitSeconds float64 `json:"wait_seconds"`
}

// Activity returns what the mount is doing, or nil once it is gone.
func (m *Mount) Activity() *Activity {
	m.closing.RLock()
	defer m.closing.RUnlock()
	if m.closed {
		return nil
	}
	now := m.monitor.Report()
	a := &Activity{
		Shards:          m.about.Shards,
		SkippedShards:   len(m.about.Skipped),
		UnscannedShards: m.monitor.Unscanned(),
		Samples:         m.about.Total().Samples,
		Since:           m.shown.Since.Truncate(time.Second),
		PID:             os.Getpid(),
		Restarts:        m.restarts,
		ReadPath:        string(now.Path),
		Pattern:         now.Pattern,
		Prediction:      now.Prediction,
		MemoryBytes:     now.MemoryBytes,
		DiskCacheBytes:  now.DiskBytes,
		Fill:            Fill{now.Filling, now.FillBytes, now.FillGoal, now.ContentBytes},
		Recent:          Period(now.Recent),
		Total:           Period(now.Total),
		Waiting:         now.Waiting(),
		Verdict:         now.Verdict(),
	}
	if m.cfg.Supervisor == os.Getppid() { // else it has died
		a.SupervisorPID = m.cfg.Supervisor
		a.SurvivesCrash = m.canResend.Load()
	}
	if m.cfg.LogFile {
		a.Log, _ = os.Readlink("/proc/self/fd/2") // it may be /dev/null, or deleted
	}
	return a
}

func (m *Mount) statusJSON() []byte {
	out, err := json.Marshal(m.Activity())
	if err != nil {
		panic(err) // only NaN and infinity fail, and no rate is divided by 0
	}
	return out
}

// StatusOf asks the mount at a path, or if that is empty every mount that can be seen.
func StatusOf(point string) ([]Status, error) {
	answers, err := status.Query[Activity](point)
	if err != nil {
		return nil, err
	}
	all := []Status{}
	for _, a := range answers {
		all = append(all, Status{MountPoint: a.Point, Source: a.Source, Error: a.WhyNot, Activity: a.Activity})
	}
	return all, nil
}
