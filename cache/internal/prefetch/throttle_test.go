package prefetch

import (
	"testing"
	"time"
)

func TestTheThrottleSettlesWhereTheLinkIsFull(t *testing.T) {
	const perFetch = 40e6
	for link, want := range map[float64]int{10e6: 8, 320e6: 8, 600e6: 16, 5e9: 32} {
		throttle, now, bytes, periods := newThrottle(32), time.Unix(1e9, 0), 0.0, map[int]int{}
		for range 200 {
			limit := throttle.limitAt(now, int64(bytes))
			periods[limit]++
			now, bytes = now.Add(throttlePeriod), bytes+min(link, float64(limit)*perFetch)*throttlePeriod.Seconds()
		}
		if periods[want] < 180 {
			t.Errorf("%g bytes a second: periods by limit %v, want most at %d", link, periods, want)
		}
	}
}
