// Package memory holds shard data in the daemon's memory, within a bound. It fetches nothing.
//
// It has two parts. Every entry starts in staging, which admits all that fits and lets many
// readers wait for one fetch. A block that staging evicts is offered to ristretto, which
// keeps the blocks that are read most often. Ristretto alone would not do: once it is full,
// it refuses most prefetched blocks, since nobody has read them yet.
//
// The life of an entry is Claim, and then either Fail, or Publish and Settle.
package memory

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"

	"shardfs/cache/internal/extent"
)

const maxStaging = 256 << 20

// A Tier is safe for concurrent use. Finding an entry does not take its lock.
type Tier struct {
	*room
	firstSource int // is added to the source of an extent, to make its key
	isView      bool
}

// A room is what the views of a tier share.
type room struct {
	ristretto      *ristretto.Cache[uint64, *Entry]
	ristrettoLimit int64
	ristrettoBytes atomic.Int64

	staging      sync.Map // from extent.Extent to *Entry; it changes only under mu
	stagingLimit int64

	// used is a stack of the entries that were found since the lock was last taken.
	used atomic.Pointer[Entry]

	mu           sync.Mutex
	stagingBytes int64
	expanded     bool // staging has most of ristretto's room

	// Entries that have been read are evicted first. In one list they would outlast
	// those that were prefetched earlier and are still to be read.
	read, unread lruList
}

// A User is who asks for an entry. After a Reader has asked, the entry is among the first to be
// evicted. After the Prefetcher has, it counts as still to be read.
type User uint32

// The users.
const (
	Prefetcher User = iota + 1
	Reader
)

// A Retention says how long an entry stays once it has been fetched.
type Retention uint8

// The retentions.
const (
	Discard Retention = iota // it leaves memory at once
	Stage                    // it stays until staging needs the room
	Keep                     // as Stage, and it is then offered to ristretto
)

// New returns a tier that holds at most limit bytes, fetches in progress included.
func New(limit int64) (*Tier, error) {
	t := &Tier{room: &room{stagingLimit: min(limit/2, maxStaging) / extent.BlockSize * extent.BlockSize}}
	t.ristrettoLimit = limit - t.stagingLimit
	var err error
	t.ristretto, err = ristretto.NewCache(&ristretto.Config[uint64, *Entry]{
		NumCounters:        t.ristrettoLimit / extent.BlockSize * 10,
		MaxCost:            t.ristrettoLimit,
		BufferItems:        64,
		IgnoreInternalCost: true,
		// Ristretto uses an integer key as it is, and needs all its bits to vary.
		// Multiplying by an odd number maps no two keys to one.
		KeyToHash: func(key uint64) (uint64, uint64) { return (key + 1) * 0x9e3779b97f4a7c15, key + 1 },
		OnExit: func(e *Entry) {
			if e != nil {
				t.ristrettoBytes.Add(-Cost(e.Size))
			}
		},
	})
	return t, err
}

// View returns a tier that shares t's room, and has entries of its own. Its source 0 is t's firstSource.
// Its Reserve and Close do nothing.
func (t *Tier) View(firstSource int) *Tier {
	return &Tier{room: t.room, firstSource: firstSource, isView: true}
}

// shared returns what an extent is called among all views.
func (t *Tier) shared(x extent.Extent) extent.Extent {
	x.Source += t.firstSource
	return x
}

// keyOf is ristretto's key for a block. A sample buffer has the key of the block that it starts in.
func keyOf(x extent.Extent) uint64 { return uint64(x.Source)<<40 | uint64(x.Off/extent.BlockSize) }

// Find returns the entry for exactly x, which may still be being fetched, or nil.
func (t *Tier) Find(x extent.Extent, by User) *Entry {
	if e := t.staged(x); e != nil {
		t.noteUse(e, by)
		return e
	}
	e, ok := t.ristretto.Get(keyOf(t.shared(x)))
	if ok && e.Extent == x {
		return e
	}
	return nil
}

// Peek returns the bytes of exactly x if they are here now, or nil. It asks as the Prefetcher, since
// a reader may still come for them.
func (t *Tier) Peek(x extent.Extent) []byte {
	e := t.Find(x, Prefetcher)
	if e == nil || !e.IsDone() {
		return nil
	}
	return e.data
}

// MarkRead makes an entry that no reader is going to ask for one of the first to be evicted.
func (t *Tier) MarkRead(x extent.Extent) {
	e := t.staged(x)
	if e != nil {
		t.noteUse(e, Reader)
	}
}

func (t *Tier) staged(x extent.Extent) *Entry {
	value, _ := t.staging.Load(t.shared(x))
	e, _ := value.(*Entry)
	return e
}

// noteUse queues a move of e to the front of the user's list. Whoever takes the lock next
// makes the move, so that a cached read need not take it.
func (t *Tier) noteUse(e *Entry, by User) {
	if by == Reader && !e.wasRead.Load() {
		e.wasRead.Store(true)
	}
	if User(e.pendingUse.Load()) == by {
		return
	}
	alreadyQueued := e.pendingUse.Swap(uint32(by)) != 0
	if alreadyQueued {
		return
	}
	for {
		e.nextUsed = t.used.Load()
		if t.used.CompareAndSwap(e.nextUsed, e) {
			return
		}
	}
}

// lock takes the lock, and makes the moves that noteUse has queued.
func (t *Tier) lock() {
	t.mu.Lock()
	var latestFirst []*Entry
	for e := t.used.Swap(nil); e != nil; e = e.nextUsed {
		latestFirst = append(latestFirst, e)
	}
	for _, e := range slices.Backward(latestFirst) {
		e.nextUsed = nil
		by := User(e.pendingUse.Swap(0))
		if e.list != nil {
			e.list.remove(e)
			t.listFor(by == Reader).pushFront(e)
		}
	}
}

func (t *Tier) listFor(wasRead bool) *lruList {
	if wasRead {
		return &t.read
	}
	return &t.unread
}

// Claim is Find, but it makes a new entry if there is none. The caller must then fetch that.
// It returns nil if fetches in progress take all of staging.
func (t *Tier) Claim(x extent.Extent, by User) (e *Entry, isNew bool) {
	t.lock()
	defer t.mu.Unlock()
	if found := t.Find(x, by); found != nil {
		return found, false
	}
	fetching := t.stagingBytes - t.read.bytes - t.unread.bytes
	if fetching+Cost(x.Size) > t.stagingRoom(t.expanded) {
		return nil, false
	}
	e = &Entry{Extent: x, shared: t.shared(x), done: make(chan struct{})}
	e.wasRead.Store(by == Reader)
	t.staging.Store(e.shared, e)
	t.stagingBytes += Cost(x.Size)
	t.evict()
	return e, true
}

// evict brings staging back within its room. It may release the lock for a while.
func (t *Tier) evict() {
	var toKeep []*Entry
	for t.stagingBytes > t.stagingRoom(t.expanded) {
		from := &t.read
		if t.read.entries.Len() == 0 || t.unread.bytes > t.unreadLimit(t.expanded) {
			from = &t.unread
		}
		oldest := from.oldest()
		from.remove(oldest)
		t.stagingBytes -= Cost(oldest.Size)
		if oldest.retention == Keep {
			toKeep = append(toKeep, oldest)
		} else {
			t.staging.Delete(oldest.shared)
		}
	}
	// An entry stays in the map until ristretto has decided, so Find cannot miss it in between.
	for _, e := range toKeep {
		t.mu.Unlock()
		t.offerToRistretto(e)
		t.mu.Lock()
		t.staging.Delete(e.shared)
		if e.forgotten {
			t.ristretto.Del(keyOf(e.shared))
		}
	}
}

func (t *Tier) offerToRistretto(e *Entry) {
	cost := Cost(e.Size)
	t.ristrettoBytes.Add(cost)
	if !t.ristretto.Set(keyOf(e.shared), e, cost) {
		t.ristrettoBytes.Add(-cost)
	}
	t.ristretto.Wait()
}

// Publish hands an entry's bytes to its readers. It reports false if another fetch has
// ended the entry already. Otherwise the caller must call Settle.
func (t *Tier) Publish(e *Entry, data []byte) bool {
	t.lock()
	defer t.mu.Unlock()
	if e.IsDone() {
		return false
	}
	e.data = data
	close(e.done)
	return true
}

// Settle lets a published entry be evicted.
func (t *Tier) Settle(e *Entry, r Retention) {
	t.lock()
	defer t.mu.Unlock()
	e.retention = r
	if r == Discard || e.forgotten {
		t.remove(e)
	} else {
		t.listFor(e.wasRead.Load()).pushFront(e)
	}
}

// Fail gives an entry's readers an error and removes it, unless another fetch has ended it already.
func (t *Tier) Fail(e *Entry, err error) {
	t.lock()
	defer t.mu.Unlock()
	if !e.IsDone() {
		e.err = err
		t.remove(e)
		close(e.done)
	}
}

func (t *Tier) remove(e *Entry) {
	t.staging.Delete(e.shared)
	t.stagingBytes -= Cost(e.Size)
}

// Forget drops bytes that may be wrong. An entry that is not settled yet goes when it is.
func (t *Tier) Forget(x extent.Extent) {
	t.lock()
	if e := t.staged(x); e != nil {
		e.forgotten = true
		if e.list != nil {
			e.list.remove(e)
			t.remove(e)
		}
	}
	t.mu.Unlock()
	t.ristretto.Del(keyOf(t.shared(x)))
	t.ristretto.Wait()
}

// Close releases the tier. No other call may be under way or follow.
func (t *Tier) Close() {
	if !t.isView {
		t.ristretto.Close()
	}
}
