package meter

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOverlappingWaitsCountOnceInAnyAndTwiceInTheSum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		first, second, deferred := m.Trace(Memory), m.Trace(PageCache), m.Trace(Memory)
		first.Wait(Source)
		first.Wait(Disk)
		time.Sleep(time.Second)
		second.Wait(Memory)
		time.Sleep(2 * time.Second)
		first.End()
		second.End()
		deferred.Wait(Source)
		deferred.Cancel()
		time.Sleep(time.Hour)

		if anyRead, sum := m.Waited(); anyRead != 3*time.Second || sum != 5*time.Second {
			t.Errorf("waited %v, and %v in all", anyRead, sum)
		}
		got := [...]int64{m.Reads(Memory), m.Reads(PageCache), m.Reads(Disk), m.Reads(Source)}
		if got != [...]int64{0, 1, 0, 1} {
			t.Errorf("reads by tier: %v", got)
		}
	})
}
