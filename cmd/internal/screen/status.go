package screen

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"shardfs/fs"
)

// Status returns what status prints.
func Status(mounts []fs.Status) string {
	var p page
	if len(mounts) == 0 {
		p.line("nothing is mounted")
	}
	for i, m := range mounts {
		if i > 0 {
			p.line("")
		}
		p.line("%s: %s", m.MountPoint, m.Source)
		if m.Activity == nil {
			p.line("  %s", m.Error)
		} else {
			p.activity(m.Activity)
		}
	}
	return p.String()
}

func (p *page) activity(a *fs.Activity) {
	const indent = 2 + labelWidth
	item := func(label, format string, args ...any) { p.hang("  "+label, indent, format, args...) }
	recent := a.Recent
	item("dataset", "%s, mounted %s", dataset(a), a.Since.Local().Format(time.DateTime))
	readsPerSecond := float64(recent.Reads) / max(recent.Seconds, 1e-3)
	item("throughput", "%s/s to readers, %s/s from storage, %s reads/s, over %.0f s",
		Size(int64(recent.ServedPerSecond)), Size(int64(recent.SourcePerSecond)), humanize.Comma(int64(readsPerSecond)), recent.Seconds)
	period, when := recent, ""
	if recent.Reads == 0 {
		period, when = a.Total, ", of earlier reads"
	}
	if period.Reads > 0 {
		var tiers []string
		for _, tier := range []string{"memory", "page_cache", "disk", "source"} {
			if rate, ok := period.HitRates[tier]; ok {
				tiers = append(tiers, fmt.Sprintf("%s %.0f%%", strings.ReplaceAll(tier, "_", " "), 100*rate))
			}
		}
		item("hit rate", "%s%s", strings.Join(tiers, ", "), when)
		item("latency", "p50 %s, p95 %s, p99 %s%s", duration(period.Latency.P50), duration(period.Latency.P95), duration(period.Latency.P99), when)
	}
	item("pattern", "%s", pattern(a))
	if a.Prediction != "" {
		item("order", "%s", a.Prediction)
	}
	item("fill", "%s", fill(a))
	item("faults", "%s, %s, %s",
		count(a.Total.Retries, "retry", "retries"), count(a.Total.Errors, "error", "errors"), count(int64(a.Restarts), "restart", "restarts"))
	switch {
	case a.SupervisorPID == 0:
		item("daemon", "pid %d, with no supervisor: a crash would end the mount", a.PID)
	case !a.SurvivesCrash:
		item("daemon", "pid %d, supervisor %d; on this kernel a crash would fail open files", a.PID, a.SupervisorPID)
	default:
		item("daemon", "pid %d, supervisor %d", a.PID, a.SupervisorPID)
	}
	p.line("  %-*s%s", labelWidth, "log", cmp.Or(a.Log, "the daemon's standard error"))
	p.hang("", 2, "%s", a.Verdict)
}

func dataset(a *fs.Activity) string {
	text := count(int64(a.Shards), "shard", "shards")
	if a.SkippedShards > 0 {
		text += fmt.Sprintf(" (%d skipped)", a.SkippedShards)
	}
	if a.UnscannedShards > 0 && a.UnscannedShards == a.Shards {
		return text + ", none scanned yet"
	}
	text += ", " + count(a.Samples, "sample", "samples")
	if a.UnscannedShards > 0 {
		text += fmt.Sprintf(" in the %s scanned so far", humanize.Comma(int64(a.Shards-a.UnscannedShards)))
	}
	return text
}

// pattern does not call it a shuffle when a loader reads sorted names from shuffled shards.
func pattern(a *fs.Activity) string {
	if a.Pattern == "shuffled" {
		return "shuffled, or else not in the order of the shards"
	}
	return a.Pattern
}

func duration(seconds float64) string { return humanize.SIWithDigits(seconds, 1, "s") }

func fill(a *fs.Activity) string {
	f := a.Fill
	if f.TotalBytes == 0 {
		return "none" // a mount that scans on demand does not know its size
	}
	if f.GoalBytes == 0 {
		return fmt.Sprintf("none: %s does not fit the page cache", Size(f.TotalBytes))
	}
	text := fmt.Sprintf("%d%% of %s", int(100*float64(f.Bytes)/float64(f.GoalBytes)), Size(f.GoalBytes))
	if f.GoalBytes < f.TotalBytes {
		text += ", which is what fits of " + Size(f.TotalBytes)
	}
	if f.Running {
		text += ", running"
	}
	if a.ReadPath == "blocks" {
		text += fmt.Sprintf("; %s in memory, %s on disk", Size(a.MemoryBytes), Size(a.DiskCacheBytes))
	}
	return text
}
