package httpstore

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"shardfs/cache/internal/backend"
)

func TestATokenIsRenewedThroughAWeekOfFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fetches, isDown := 0, true
		token := Token{Fetch: func(context.Context) (string, time.Time, error) {
			fetches++
			if isDown {
				return "", time.Time{}, errors.New("it is down")
			}
			expires := time.Now().Add(time.Hour)
			return expires.Format(time.RFC3339), expires, nil
		}}
		if _, err := token.Get(t.Context()); err == nil || backend.Retryable(err) {
			t.Fatalf("the first failure is %v", err)
		}
		for minute := range 7 * 24 * 60 {
			time.Sleep(time.Minute)
			isDown = minute%2 == 1
			value, err := token.Get(t.Context())
			if expires, _ := time.Parse(time.RFC3339, value); err != nil || !expires.After(time.Now()) {
				t.Fatalf("minute %d: %q, %v", minute, value, err)
			}
		}
		token.Refused()
		time.Sleep(time.Minute)
		if _, err := token.Get(t.Context()); err == nil || !backend.Retryable(err) || fetches > 3*7*24 {
			t.Errorf("after %d fetches and a refusal: %v", fetches, err)
		}
	})
}
