package status

import (
	"time"

	"shardfs/cache"
	"shardfs/fs/internal/frontend"
)

// A reading is a mount's counters at one moment.
type reading struct {
	at time.Time
	cache.Stats
	served, errors int64
	latencies      [frontend.LatencyBuckets]int64
	latencySum     time.Duration
}

func (m *Monitor) read() reading {
	c := m.cfg.Counters
	r := reading{
		at:         time.Now(),
		Stats:      m.cfg.Cache.Stats(),
		served:     c.ServedBytes.Load(),
		errors:     c.ReadErrors.Load(),
		latencySum: time.Duration(c.Latencies.Sum.Load()),
	}
	for i := range r.latencies {
		r.latencies[i] = c.Latencies.Counts[i].Load()
	}
	return r
}

// The monitor keeps its last few readings, so that a single question can be answered with rates.
const (
	historyStep  = 2 * time.Second
	historySteps = 5
)

func (m *Monitor) keepHistory() {
	tick := time.Tick(historyStep)
	for {
		select {
		case <-tick:
			now := m.read()
			m.mu.Lock()
			m.history = append(m.history[max(len(m.history)-historySteps+1, 0):], now)
			m.mu.Unlock()
		case <-m.stop:
			return
		}
	}
}

func (m *Monitor) oldest() reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.history[0]
}

// between returns what has happened from one reading to a later one.
func between(from, to reading) Period {
	elapsed := to.at.Sub(from.at).Seconds()
	p := Period{
		Seconds:        elapsed,
		ServedBytes:    to.served - from.served,
		Errors:         to.errors - from.errors,
		SourceBytes:    to.SourceBytes - from.SourceBytes,
		SourceRequests: to.SourceRequests - from.SourceRequests,
		Retries:        to.SourceRetries - from.SourceRetries,
		WaitSeconds:    (to.Waits.Sum - from.Waits.Sum).Seconds(),
	}
	elapsed = max(elapsed, 1e-3)
	p.ServedPerSecond = float64(p.ServedBytes) / elapsed
	p.SourcePerSecond = float64(p.SourceBytes) / elapsed
	p.WaitShare = min((to.Waits.Any-from.Waits.Any).Seconds()/elapsed, 1)
	setHits(&p, from, to)
	setLatencies(&p, from, to)
	return p
}

func setHits(p *Period, from, to reading) {
	p.Hits = map[string]int64{"source": to.SourceReads - from.SourceReads}
	if to.Path == cache.Direct {
		p.Hits["page_cache"] = to.PageCacheReads - from.PageCacheReads
	} else {
		p.Hits["memory"] = to.MemoryReads - from.MemoryReads
		p.Hits["disk"] = to.DiskReads - from.DiskReads
	}
	all := p.Hits["source"] + p.Hits["page_cache"] + p.Hits["memory"] + p.Hits["disk"]
	p.HitRates = map[string]float64{}
	for tier, hits := range p.Hits {
		p.HitRates[tier] = float64(hits) / float64(max(all, 1))
	}
}

func setLatencies(p *Period, from, to reading) {
	p.Latency.Sum = (to.latencySum - from.latencySum).Seconds()
	for i := range to.latencies {
		p.Reads += to.latencies[i] - from.latencies[i]
	}
	p.Faster = map[float64]uint64{}
	percentiles := map[int64]*float64{50: &p.Latency.P50, 95: &p.Latency.P95, 99: &p.Latency.P99}
	var faster int64
	for i := range to.latencies {
		bound := frontend.LatencyBound(i).Seconds()
		before := faster
		faster += to.latencies[i] - from.latencies[i]
		if i%8 == 7 { // each bound is four times the last
			p.Faster[bound] = uint64(faster)
		}
		for percent, value := range percentiles {
			if 100*before < percent*p.Reads && percent*p.Reads <= 100*faster {
				*value = bound
			}
		}
	}
}
