package keylock

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestHoldersOfOneKeyTakeTurnsAndAWaitCanEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Set
		var holders sync.WaitGroup
		start := time.Now()
		for _, key := range []string{"a", "a", "a", "b", "b"} {
			holders.Go(func() {
				unlock, _ := locks.Lock(t.Context(), key)
				time.Sleep(time.Second)
				unlock()
			})
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := locks.Lock(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		holders.Wait()
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("took %v", took)
		}
	})
}
