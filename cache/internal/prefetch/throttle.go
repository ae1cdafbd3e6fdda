package prefetch

import "time"

// A throttle finds the fewest fetches at once that keep a link full. More would only take
// bandwidth from the reads that someone is waiting for.
//
// Now and then it doubles its limit for one period, and keeps that if the rate grows too.
type throttle struct {
	limit, maxLimit int

	periodStart time.Time
	startBytes  int64

	probing     bool
	rateBefore  float64 // at the limit before the probe
	restPeriods int     // until the next probe
}

const (
	minFetches     = 8
	throttlePeriod = 500 * time.Millisecond

	// A probe has failed unless the rate grows by minGain. The next one comes restAfterProbe periods later.
	minGain        = 1.15
	restAfterProbe = 20
)

func newThrottle(maxLimit int) *throttle {
	return &throttle{limit: min(minFetches, maxLimit), maxLimit: maxLimit}
}

// limitAt takes the bytes fetched so far, and returns how many fetches may run.
func (t *throttle) limitAt(now time.Time, bytes int64) int {
	elapsed := now.Sub(t.periodStart)
	if elapsed < throttlePeriod {
		return t.limit
	}
	isFirstCall := t.periodStart.IsZero()
	rate := float64(bytes-t.startBytes) / elapsed.Seconds()
	t.periodStart = now
	t.startBytes = bytes
	switch {
	case isFirstCall:
	case t.probing && rate <= minGain*t.rateBefore:
		t.limit = max(t.limit/2, minFetches)
		t.probing = false
		t.restPeriods = restAfterProbe
	case t.restPeriods > 0:
		t.restPeriods--
	default:
		t.rateBefore = rate
		t.probing = t.limit < t.maxLimit
		t.limit = min(2*t.limit, t.maxLimit)
	}
	return t.limit
}
