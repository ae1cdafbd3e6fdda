package httpstore

import (
	"context"
	"sync"
	"time"

	"shardfs/cache/internal/backend"
)

const (
	// renewEarly is how long before its end a token is renewed.
	renewEarly = 3 * time.Minute

	// tokenPause is the least time between two requests for a token.
	tokenPause = 2 * time.Second

	tokenTimeout = time.Minute
)

// A Token is a bearer token that is renewed before it expires, and after it has been refused. It is safe for concurrent use.
type Token struct {
	// Fetch returns a new token. Its error must hold no secret.
	Fetch func(context.Context) (value string, expires time.Time, err error)

	mu        sync.Mutex
	value     string
	expires   time.Time
	fetchedAt time.Time
	failure   error
	hasWorked bool
}

// Get returns the token. If none has ever been had, the error is permanent.
func (t *Token) Get(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Until(t.expires) < renewEarly && time.Since(t.fetchedAt) >= tokenPause {
		t.renew(ctx)
	}
	switch {
	case t.failure == nil || time.Now().Before(t.expires):
		return t.value, nil
	case t.hasWorked:
		return "", t.failure
	}
	return "", backend.Permanent(t.failure)
}

// renew outlasts the request that needs the token, since others wait for it too.
func (t *Token) renew(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tokenTimeout)
	defer cancel()
	value, expires, err := t.Fetch(ctx)
	t.fetchedAt = time.Now()
	t.failure = err
	if err == nil {
		t.value = value
		t.expires = expires
		t.hasWorked = true
	}
}

// Refused says that a store has not taken the token.
func (t *Token) Refused() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expires = time.Time{}
}
