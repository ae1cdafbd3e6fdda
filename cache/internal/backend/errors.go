package backend

import (
	"errors"
	"time"
)

// ErrChanged reports that an object is no longer the version that was opened.
var ErrChanged = errors.New("the shard has been changed, replaced or touched since it was opened; mount again")

// A Refusal is a store's answer that it will not serve a request. Unlike a timeout or a
// reset, it shows that the store can be reached.
type Refusal struct {
	// Err is fs.ErrNotExist or fs.ErrPermission where the answer means so.
	Err error

	Retryable  bool          // a later attempt may succeed
	RetryAfter time.Duration // how long the store asks us to wait
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Permanent marks an error as one that no retry can cure.
func Permanent(err error) error { return permanent{err} }

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Retryable reports whether another attempt could succeed. That is assumed of every
// error but ErrChanged, a Permanent one, and a Refusal that says otherwise.
func Retryable(err error) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	if refused {
		return refusal.Retryable
	}
	_, isPermanent := errors.AsType[permanent](err)
	return !isPermanent && !errors.Is(err, ErrChanged)
}
