package retry

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/backend"
	"shardfs/cache/internal/backend/mem"
)

// A step is what one call of a request does. The last step of a script repeats.
type step struct {
	takes time.Duration
	err   error
}

// play returns when each call began, and which one won.
func play(t *testing.T, script ...step) (began []time.Duration, winner int, err error) {
	var mu sync.Mutex
	start := time.Now()
	host := NewHost("host", 5*time.Minute, slog.New(slog.DiscardHandler))
	winner, err = call(t.Context(), host, func(ctx context.Context) (int, error) {
		mu.Lock()
		n := len(began)
		began = append(began, time.Since(start))
		mu.Unlock()
		s := script[min(n, len(script)-1)]
		return n, errors.Join(backend.Sleep(ctx, s.takes), s.err)
	})
	synctest.Wait()
	return began, winner, err
}

func TestAnOutageIsWaitedOutWithGrowingJitteredPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		began, _, err := play(t, step{err: mem.ErrUnavailable})
		if !errors.Is(err, ErrOutage) || time.Since(start) != 5*time.Minute {
			t.Errorf("%v after %v", err, time.Since(start))
		}
		pauses := map[time.Duration]bool{}
		for n := 1; n < len(began); n++ {
			pause := began[n] - began[n-1]
			most := min(firstBackoff<<min(n-1, 10), maxBackoff)
			pauses[pause] = true
			if pause < most/2 || pause > most {
				t.Errorf("pause %d is %v", n, pause)
			}
		}
		if len(pauses) < 60 {
			t.Errorf("only %d different pauses", len(pauses))
		}
	})
}

func TestAStalledRequestIsRacedAndMayStillWin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if began, winner, _ := play(t, step{takes: time.Hour}, step{}); winner != 1 || began[1] != minStall {
			t.Errorf("call %d won of %v", winner, began)
		}
		if began, winner, _ := play(t, step{takes: time.Hour}, step{takes: time.Hour}, step{}); winner != 2 {
			t.Errorf("call %d won of %v", winner, began)
		}
		// A store that is merely slow, as one that recalls a tape is.
		if began, winner, err := play(t, step{takes: 4 * time.Minute}); winner != 0 || err != nil || len(began) > 15 {
			t.Errorf("call %d won of %v: %v", winner, began, err)
		}
	})
}

func TestWhatIsNotRetryableIsTriedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, cause := range []error{mem.ErrDenied, backend.ErrChanged, errTooLarge} {
			if began, _, err := play(t, step{err: cause}); len(began) != 1 || !errors.Is(err, cause) {
				t.Errorf("%v: %d calls and %v", cause, len(began), err)
			}
		}
	})
}

func TestAHostThatHasNeverAnsweredIsGivenUpOnSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, _, err := play(t, step{err: mem.ErrReset})
		if !errors.Is(err, mem.ErrReset) || errors.Is(err, ErrOutage) || time.Since(start) > unknownHostPatience+maxBackoff {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
}
