package memory

import (
	"container/list"
	"sync/atomic"

	"shardfs/cache/internal/extent"
)

// An Entry is bytes that are in memory or are being fetched. It is a block, or else a sample
// buffer: the exact bytes of one sample or member. Its bytes are never reused, so a reader
// may use them without holding anything.
type Entry struct {
	extent.Extent
	shared extent.Extent // see Tier.shared

	done chan struct{}
	data []byte // set before done is closed
	err  error  // the same

	wasRead atomic.Bool // a reader has asked for it

	// These queue the entry for a move to the front of its list. See noteUse.
	pendingUse atomic.Uint32 // a User, or 0 if it is not queued
	nextUsed   *Entry

	// The tier's lock guards these.
	retention Retention
	forgotten bool     // its bytes are suspect, so it leaves as soon as it can
	list      *lruList // nil until it is settled, and once it has left staging
	element   *list.Element
}

// Done is closed when the fetch has ended, with the bytes or with an error.
func (e *Entry) Done() <-chan struct{} { return e.done }

// IsDone reports whether Done is closed.
func (e *Entry) IsDone() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// Result returns what the fetch gave. Done must be closed.
func (e *Entry) Result() ([]byte, error) { return e.data, e.err }

// entryOverhead is about what an entry takes beside its bytes.
const entryOverhead = 512

// Cost returns how much of the tier's room an entry of the given size takes. Small ones
// pay for their bookkeeping, which could otherwise fill the heap.
func Cost(size int64) int64 { return min(size+entryOverhead, max(size, extent.BlockSize)) }

// An lruList holds settled entries, the most recently used first.
type lruList struct {
	entries list.List
	bytes   int64
}

func (l *lruList) pushFront(e *Entry) {
	e.list = l
	e.element = l.entries.PushFront(e)
	l.bytes += Cost(e.Size)
}

func (l *lruList) remove(e *Entry) {
	l.entries.Remove(e.element)
	l.bytes -= Cost(e.Size)
	e.list = nil
	e.element = nil
}

func (l *lruList) oldest() *Entry { return l.entries.Back().Value.(*Entry) }
