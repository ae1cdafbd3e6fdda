package prefetch

import (
	"testing"
	"time"
)

// A link answers after a latency, and queues the requests beyond its capacity.
type link struct {
	*pacer
	capacity int
	retries  int64
}

func newLink(capacity int) *link {
	l := &link{capacity: capacity}
	l.pacer = newPacer(newScheduler([kinds]int{}), 16, func() int64 { return l.retries })
	return l
}

// run keeps as many fetches in flight as the pacer allows. The store refuses those beyond refusesAbove.
func (l *link) run(rounds, refusesAbove int) {
	for range rounds {
		inFlight := l.limit
		l.scheduler.queues[scheduled].active = inFlight
		l.retries += int64(max(inFlight-refusesAbove, 0))
		for range inFlight {
			l.note(latency * time.Duration(max(inFlight, l.capacity)) / time.Duration(l.capacity))
		}
	}
}

func TestFetchesInFlightGrowToWhatTheLinkNeeds(t *testing.T) {
	for _, capacity := range []int{8, 20, 50, 100, 10_000} {
		l := newLink(capacity)
		l.run(50, maxScheduled)
		if l.limit < min(capacity, maxScheduled) || l.limit > min(3*capacity, maxScheduled) {
			t.Errorf("%d fetches in flight on a link that takes %d", l.limit, capacity)
		}
	}
}

func TestFetchesInFlightFallWhileTheStoreRefusesThem(t *testing.T) {
	l := newLink(200)
	l.run(20, maxScheduled)
	l.run(10, 8)
	if l.limit > 10 {
		t.Errorf("%d fetches in flight on a store that takes 8", l.limit)
	}
	l.run(30, maxScheduled)
	if l.limit < 200 {
		t.Errorf("only %d fetches in flight after the store has recovered", l.limit)
	}
}

func TestRefusalsInTheFirstRoundLowerTheLimit(t *testing.T) {
	l := newLink(200)
	l.run(1, 4)
	if l.limit != minScheduled {
		t.Errorf("%d fetches in flight on a store that takes 4", l.limit)
	}
}
