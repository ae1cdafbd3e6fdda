package frontend

import (
	"testing"
	"time"
)

func TestALatencyLiesJustBelowItsBucketsBound(t *testing.T) {
	for took := time.Microsecond; took < time.Hour; took += took / 7 {
		var l Latencies
		l.Add(took)
		for i := range l.Counts {
			bound := LatencyBound(i)
			if l.Counts[i].Load() == 1 && (bound <= took || bound > took+took/4+time.Microsecond) {
				t.Errorf("%v is counted as under %v", took, bound)
			}
		}
	}
}
