// Package keylock has one mutex for each key, and waits that a context can end.
package keylock

import (
	"context"
	"sync"
)

// A Set is ready to use when it is zero.
type Set struct {
	held sync.Map // from a key to a channel that is closed when it is unlocked
}

// Lock waits until key is free or ctx ends.
func (s *Set) Lock(ctx context.Context, key string) (unlock func(), err error) {
	own := make(chan struct{})
	for {
		holder, isHeld := s.held.LoadOrStore(key, own)
		if !isHeld {
			return func() {
				s.held.Delete(key)
				close(own)
			}, nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
