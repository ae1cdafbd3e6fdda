package fs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/fusefs"
	"shardfs/fs/internal/mountpoint"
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
	Shards        int       `json:"shards"`
	SkippedShards int       `json:"skipped_shards"`
	Samples       int64     `json:"samples"`
	Since         time.Time `json:"since"`
	PID           int       `json:"pid"`
	SupervisorPID int       `json:"supervisor_pid"`
	Restarts      int       `json:"restarts"`
	SurvivesCrash bool      `json:"survives_crash"` // without an error for its readers
	Log           string    `json:"log"`            // empty for standard error

	ReadPath       string `json:"read_path"`
	Pattern        string `json:"pattern"`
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

// A Period is what has happened in some seconds. What the kernel has cached is read without the daemon.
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

	// Faster counts the reads that took less than each of some seconds.
	Faster map[float64]uint64 `json:"-"`

	// WaitShare is how much of the time some read was waiting for storage. WaitSeconds sums all their waits.
	WaitShare   float64 `json:"wait_share"`
	WaitSeconds float64 `json:"wait_seconds"`
}

func between(from, to counts) Period {
	p := Period{
		Seconds: to.at.Sub(from.at).Seconds(), ServedBytes: to.served - from.served, Errors: to.errors - from.errors,
		SourceBytes: to.SourceBytes - from.SourceBytes, SourceRequests: to.SourceRequests - from.SourceRequests, Retries: to.SourceRetries - from.SourceRetries,
		WaitSeconds: (to.Waits.Sum - from.Waits.Sum).Seconds(), Faster: map[float64]uint64{}, HitRates: map[string]float64{},
		Hits: map[string]int64{"source": to.SourceReads - from.SourceReads},
	}
	seconds := max(p.Seconds, 1e-3)
	p.ServedPerSecond, p.SourcePerSecond = float64(p.ServedBytes)/seconds, float64(p.SourceBytes)/seconds
	p.WaitShare, p.Latency.Sum = min((to.Waits.Any-from.Waits.Any).Seconds()/seconds, 1), (to.latencySum - from.latencySum).Seconds()
	if to.Path == cache.Direct {
		p.Hits["page_cache"] = to.PageCacheReads - from.PageCacheReads
	} else {
		p.Hits["memory"], p.Hits["disk"] = to.MemoryReads-from.MemoryReads, to.DiskReads-from.DiskReads
	}
	all := p.Hits["source"] + p.Hits["page_cache"] + p.Hits["memory"] + p.Hits["disk"]
	for tier, hits := range p.Hits {
		p.HitRates[tier] = float64(hits) / float64(max(all, 1))
	}
	for i := range to.latencies {
		p.Reads += to.latencies[i] - from.latencies[i]
	}
	var faster int64
	for i := range to.latencies {
		before, bound := faster, fusefs.LatencyBound(i).Seconds()
		if faster += to.latencies[i] - from.latencies[i]; i%8 == 7 {
			p.Faster[bound] = uint64(faster)
		}
		for percent, value := range map[int64]*float64{50: &p.Latency.P50, 95: &p.Latency.P95, 99: &p.Latency.P99} {
			if 100*before < percent*p.Reads && percent*p.Reads <= 100*faster {
				*value = bound
			}
		}
	}
	return p
}

// Activity returns nil once the mount is gone.
func (m *Mount) Activity() *Activity {
	m.closing.RLock()
	defer m.closing.RUnlock()
	if m.closed {
		return nil
	}
	now, d := m.count(), m.dataset
	total, _ := d.cache.Fit()
	a := &Activity{
		Shards: len(d.shards), SkippedShards: len(d.skipped), Samples: d.index.Total().Samples, Since: m.shown.Since.Truncate(time.Second),
		PID: os.Getpid(), Restarts: m.restarts, ReadPath: string(now.Path), Pattern: now.Pattern, MemoryBytes: now.MemoryBytes, DiskCacheBytes: now.DiskBytes,
		Fill: Fill{now.Filling, now.FillBytes, now.FillGoal, total}, Recent: between(m.history.oldest(), now), Total: between(counts{at: m.history.began}, now),
	}
	if m.cfg.Supervisor == os.Getppid() {
		a.SupervisorPID, a.SurvivesCrash = m.cfg.Supervisor, m.resends.Load()
	}
	if m.cfg.LogFile {
		a.Log, _ = os.Readlink("/proc/self/fd/2") // it may be /dev/null, or deleted
	}
	a.Waiting = a.Recent.WaitShare >= noticeableWait
	a.Verdict = verdict(a)
	return a
}

// A loader that prefetches hides shorter waits.
const noticeableWait = 0.1

func verdict(a *Activity) string {
	recent := a.Recent
	switch {
	case !a.Waiting && recent.Reads == 0:
		return "Readers are not waiting for storage: no read has reached the daemon lately, so they are idle or the kernel has their files."
	case !a.Waiting:
		return "Readers are not waiting for storage."
	}
	why := "They read faster than the storage delivers."
	switch {
	case recent.Retries > 0:
		why = "Requests to it are failing or stalling."
	case a.Pattern == "shuffled" && a.Fill.GoalBytes < a.Fill.TotalBytes:
		why = "They shuffle more data than the caches hold; use an epoch plan, or raise --cache-size."
	case a.Fill.Running && a.Fill.Bytes < a.Fill.GoalBytes:
		why = "That should end once the caches are filled."
	case a.Pattern == "stray":
		why = "Their reads have no pattern that could be fetched ahead."
	}
	return fmt.Sprintf("Readers are waiting for storage %.0f%% of the time. %s", 100*recent.WaitShare, why)
}

func (m *Mount) statusJSON() []byte {
	out, err := json.Marshal(m.Activity())
	if err != nil {
		panic(err) // no rate is divided by 0
	}
	return out
}

// StatusOf asks the mount at a path, or if that is empty every mount that can be seen.
func StatusOf(point string) ([]Status, error) {
	mounts, err := mountpoint.List()
	if err == nil && point != "" {
		point, err = mountpoint.Find(point)
	}
	if err != nil {
		return nil, err
	}
	all := []Status{}
	for _, m := range mounts {
		if point == "" || m.Point == point {
			all = append(all, Status{MountPoint: m.Point, Source: m.Source})
		}
	}
	var asking sync.WaitGroup
	for i := range all {
		asking.Go(all[i].ask)
	}
	asking.Wait()
	return all, nil
}

func (s *Status) ask() {
	text, err := askDaemon(func() ([]byte, error) { return fusefs.Status(s.MountPoint) })
	if err == nil {
		err = json.Unmarshal(text, &s.Activity)
	}
	switch {
	case err == nil:
		return
	case mountpoint.IsCut(err):
		s.Error = "its daemon is dead; mount it again, or unmount it"
	case errors.Is(err, os.ErrPermission):
		s.Error = "it is not open to this user"
	case errors.Is(err, syscall.ENOTTY):
		s.Error = "its daemon is of a release without status; read its stats.json"
	default:
		s.Error = err.Error()
	}
	s.Activity = nil
}
