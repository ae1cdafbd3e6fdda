package cache

import "time"

// A throttle finds how few fetches at once keep a link full. Any more would only
// take their share of it from the reads that someone is waiting for.
type throttle struct {
	limit, most int

	since   time.Time
	bytes   int64
	rate    float64 // at the last limit that was kept
	probing bool
	rest    int // periods until the next probe
}

const (
	leastFetches   = 8
	throttlePeriod = 500 * time.Millisecond
	throttleRest   = 20
)

func newThrottle(most int) *throttle { return &throttle{limit: min(leastFetches, most), most: most} }

// allow takes the bytes fetched so far, and returns the limit. Now and then it
// doubles that, and keeps it if the rate grows with it.
func (t *throttle) allow(now time.Time, bytes int64) int {
	elapsed := now.Sub(t.since)
	if elapsed < throttlePeriod {
		return t.limit
	}
	rate, begun := float64(bytes-t.bytes)/elapsed.Seconds(), !t.since.IsZero()
	t.since, t.bytes = now, bytes
	switch {
	case !begun:
	case t.probing && rate <= 1.15*t.rate:
		t.limit, t.probing, t.rest = max(t.limit/2, leastFetches), false, throttleRest
	case t.rest > 0:
		t.rest--
	default:
		t.rate, t.probing = rate, t.limit < t.most
		t.limit = min(2*t.limit, t.most)
	}
	return t.limit
}
