package status

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/fixture"
	"shardfs/fs/internal/frontend"
	"shardfs/index"
)

type fakeCache struct{ stats cache.Stats }

func (c fakeCache) Stats() cache.Stats       { return c.stats }
func (c fakeCache) Fit() (bytes, room int64) { return 100, 100 }

func TestRecentRatesForgetWhatTotalsKeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counters frontend.Counters
		stats := cache.Stats{Path: cache.Blocks, MemoryReads: 3, SourceReads: 1}
		m := NewMonitor(Config{Cache: fakeCache{stats}, Counters: &counters, Skipped: []string{}, Total: func() index.Summary { return index.Summary{} }})
		defer m.Close()
		counters.ServedBytes.Add(1000)
		for i := range 100 {
			counters.Latencies.Add(time.Duration(1+i/98*999) * time.Microsecond)
		}
		time.Sleep(time.Second)
		p := m.Report().Recent
		fixture.Equal(t, []any{p.Reads, p.ServedPerSecond, p.HitRates["memory"]}, "[100 1000 0.75]")
		fixture.Equal(t, []any{p.Latency.P50, p.Latency.P99}, "[2e-06 0.001024]")

		time.Sleep(time.Minute)
		r := m.Report()
		fixture.Equal(t, []any{r.Recent.Reads, r.Recent.Seconds, r.Total.Reads}, "[0 9 100]")
		fixture.Mentions(t, string(m.StatsJSON()), `"served_bytes": 1000`, `"skipped_shards": []`, `"read_path": "blocks"`)
	})
}

func TestTheVerdictSaysWhyReadersWait(t *testing.T) {
	waiting := Period{WaitShare: 0.5}
	for want, r := range map[string]Report{
		"they are idle":                     {},
		"not waiting for storage.":          {Recent: Period{Reads: 1, WaitShare: 0.05}},
		"50% of the time. They read faster": {Recent: waiting},
		"failing or stalling":               {Recent: Period{WaitShare: 0.5, Retries: 1}},
		"use an epoch plan":                 {Recent: waiting, Stats: cache.Stats{Pattern: "shuffled"}, ContentBytes: 1},
		"once the caches":                   {Recent: waiting, Stats: cache.Stats{Filling: true, FillGoal: 1}},
		"have no pattern":                   {Recent: waiting, Stats: cache.Stats{Pattern: "stray"}},
	} {
		fixture.Mentions(t, r.Verdict(), want)
	}
}

func TestADaemonThatGivesNoAnswerIsExplained(t *testing.T) {
	for want, err := range map[string]error{"is dead": syscall.ENOTCONN, "not open": os.ErrPermission, "release": syscall.ENOTTY} {
		_, whyNot := parseAnswer[int](nil, err)
		fixture.Mentions(t, whyNot, want)
	}
	answer, whyNot := parseAnswer[int]([]byte("7"), nil)
	fixture.Equal(t, []any{*answer, whyNot}, "[7 ]")
	_, err := Query[int](t.TempDir())
	fixture.Mentions(t, err, "is not mounted")
}
