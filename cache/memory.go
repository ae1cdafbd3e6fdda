package cache

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"
)

// A memoryTier holds blocks in two places. Each starts on the stage, which
// takes every block and shares a fetch among all who want it. When it has been
// idle there the longest, it is offered to ristretto, which keeps what is asked
// for most. Ristretto alone would refuse most prefetched blocks once it is full.
//
// A block's bytes are never reused, so a reader needs no hold on them.
type memoryTier struct {
	kept      *ristretto.Cache[uint64, *block]
	keptLimit int64
	keptBytes atomic.Int64

	mu         sync.Mutex
	stage      map[piece]*block
	stageBytes int64
	stageLimit int64
	lent       bool // ristretto has given most of its room to the stage

	// The stage's settled blocks, latest first. By age alone, those that have
	// been read would outlast those that were fetched ahead.
	read, unread idleList
}

type idleList struct {
	list.List
	bytes int64
}

// A block is a stretch of a shard between multiples of blockSize, or else a
// scrap: the exact bytes of one sample, which only the stage holds.
type block struct {
	piece
	done chan struct{}
	data []byte // these two are set before done is closed
	err  error

	wanted  bool // by a reader
	keep    bool // it is worth a place in ristretto
	in      *idleList
	element *list.Element
}

const maxStage = 256 << 20

// scrapCost keeps small scraps from filling the heap with their bookkeeping.
const scrapCost = 512

func (p piece) cost() int64 { return min(p.size+scrapCost, max(p.size, blockSize)) }

func newMemoryTier(memory int64) (*memoryTier, error) {
	m := &memoryTier{stage: map[piece]*block{}, stageLimit: min(memory/2, maxStage) / blockSize * blockSize}
	m.keptLimit = memory - m.stageLimit
	var err error
	m.kept, err = ristretto.NewCache(&ristretto.Config[uint64, *block]{
		NumCounters: m.keptLimit / blockSize * 10, MaxCost: m.keptLimit, BufferItems: 64, IgnoreInternalCost: true,
		// Ristretto uses an integer key as it is, and needs all its bits to vary.
		// Multiplying by an odd number maps no two keys to one.
		KeyToHash: func(id uint64) (uint64, uint64) { return (id + 1) * 0x9e3779b97f4a7c15, id + 1 },
		OnExit: func(b *block) {
			if b != nil {
				m.keptBytes.Add(-b.cost())
			}
		},
	})
	return m, err
}

// yield gives up memory for another use, but at most half of what ristretto has.
func (m *memoryTier) yield(bytes int64) {
	m.keptLimit -= min(bytes, m.keptLimit/2)
	m.kept.UpdateMaxCost(m.keptLimit)
}

// lend moves room from ristretto to the stage, or back. A route needs it there, and
// reads nothing twice. An eighth of all is left for the garbage that it makes.
func (m *memoryTier) lend(on bool) {
	m.mu.Lock()
	changed := m.lent != on
	m.lent = on
	m.mu.Unlock()
	switch {
	case changed && on:
		// Ristretto would shrink only to admit something, and cannot be cleared while in use.
		m.kept.UpdateMaxCost(max((m.stageLimit+m.keptLimit)/8, 1))
		var keys []uint64
		m.kept.IterValues(func(b *block) (stop bool) {
			keys = append(keys, b.key())
			return false
		})
		for _, key := range keys {
			m.kept.Del(key)
		}
	case changed:
		m.kept.UpdateMaxCost(m.keptLimit)
	}
}

func (m *memoryTier) stageRoom(lent bool) int64 {
	if lent {
		return max((m.stageLimit+m.keptLimit)*3/4, m.stageLimit)
	}
	return m.stageLimit
}

// unreadLimit is how much of the stage may wait to be read before it is evicted.
func (m *memoryTier) unreadLimit(lent bool) int64 {
	if lent {
		return m.stageRoom(true) * 7 / 8
	}
	return m.stageLimit * 2 / 3
}

// hasRoomAhead reports whether n more bytes could be fetched without evicting any
// that have not been read.
func (m *memoryTier) hasRoomAhead(n int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stageBytes-m.read.bytes+n <= m.unreadLimit(m.lent)*7/8 // the rest is for reads that cannot wait
}

// markRead makes blocks the first to go.
func (m *memoryTier) markRead(pieces ...piece) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range pieces {
		if b := m.stage[p]; b != nil && !b.wanted {
			m.findLocked(p, true)
		}
	}
}

func (p piece) key() uint64 { return uint64(p.shard)<<40 | uint64(p.off/blockSize) }

// find returns a block that is held or on its way, or nil. wanted says that a
// reader asks, and not the prefetcher.
func (m *memoryTier) find(p piece, wanted bool) *block {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.findLocked(p, wanted)
}

// held returns the bytes of a block that has arrived, or nil. It never waits.
func (m *memoryTier) held(p piece) []byte {
	if b := m.find(p, false); b != nil && b.isDone() {
		return b.data
	}
	return nil
}

func (m *memoryTier) findLocked(p piece, wanted bool) *block {
	if b := m.stage[p]; b != nil {
		if b.wanted = b.wanted || wanted; b.in != nil {
			m.unlist(b)
			m.enlist(b, wanted)
		}
		return b
	}
	if b, ok := m.kept.Get(p.key()); ok && b.piece == p {
		return b
	}
	return nil
}

func (m *memoryTier) enlist(b *block, read bool) {
	if b.in = &m.unread; read {
		b.in = &m.read
	}
	b.element = b.in.PushFront(b)
	b.in.bytes += b.cost()
}

func (m *memoryTier) unlist(b *block) {
	b.in.Remove(b.element)
	b.in.bytes -= b.cost()
	b.in, b.element = nil, nil
}

// claim is like find, but if there is no such block and there is room, it returns
// a new one. The caller must fail that, or else publish and settle it.
func (m *memoryTier) claim(p piece, wanted bool) (b *block, claimed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.findLocked(p, wanted); b != nil {
		return b, false
	}
	if m.stageBytes-m.read.bytes-m.unread.bytes+p.cost() > m.stageRoom(m.lent) {
		return nil, false
	}
	b = &block{piece: p, done: make(chan struct{}), wanted: wanted}
	m.stage[p], m.stageBytes = b, m.stageBytes+p.cost()
	var retiring []*block
	for m.stageBytes > m.stageRoom(m.lent) {
		from := &m.read
		if from.Len() == 0 || m.unread.bytes > m.unreadLimit(m.lent) {
			from = &m.unread
		}
		oldest := from.Back().Value.(*block)
		m.unlist(oldest)
		if m.stageBytes -= oldest.cost(); oldest.keep {
			retiring = append(retiring, oldest)
		} else {
			delete(m.stage, oldest.piece)
		}
	}
	for _, oldest := range retiring {
		m.retire(oldest)
	}
	return b, true
}

// retire moves a block from the stage to ristretto, giving up the lock
// meanwhile. The block can be found in one or the other throughout.
func (m *memoryTier) retire(b *block) {
	m.mu.Unlock()
	m.keptBytes.Add(b.cost())
	if !m.kept.Set(b.key(), b, b.cost()) {
		m.keptBytes.Add(-b.cost())
	}
	m.kept.Wait()
	m.mu.Lock()
	delete(m.stage, b.piece)
}

func (b *block) isDone() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// publish hands a block's bytes to its readers. It reports false if another
// fetch was first; if not, the caller must settle the block.
func (m *memoryTier) publish(b *block, data []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.isDone() {
		return false
	}
	b.data = data
	close(b.done)
	return true
}

// A fate is what becomes of a block once it has been fetched.
type fate uint8

const (
	release fate = iota // it leaves memory at once
	linger              // it stays on the stage for a while
	keep                // and is then offered to ristretto
)

func (m *memoryTier) settle(b *block, f fate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.keep = f == keep; f == release {
		m.remove(b)
	} else {
		m.enlist(b, b.wanted)
	}
}

// fail gives up a claim, unless another fetch has brought the block.
func (m *memoryTier) fail(b *block, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !b.isDone() {
		b.err = err
		m.remove(b)
		close(b.done)
	}
}

func (m *memoryTier) remove(b *block) {
	delete(m.stage, b.piece)
	m.stageBytes -= b.cost()
}

// forget drops a block whose bytes are suspect.
func (m *memoryTier) forget(p piece) {
	m.kept.Del(p.key())
	m.kept.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.stage[p]; b != nil && b.in != nil {
		m.unlist(b)
		m.remove(b)
	}
}

func (m *memoryTier) bytes() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Ristretto holds a block that it is still weighing on top of its limit.
	return m.stageBytes + min(m.keptBytes.Load(), m.keptLimit)
}

func (m *memoryTier) close() { m.kept.Close() }
