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
	keptLimit int
	keptCount atomic.Int64

	mu         sync.Mutex
	stage      map[blockID]*block
	idle       list.List // the stage's finished blocks, most recently used first
	stageCount int
	stageLimit int
}

type block struct {
	id      blockID
	data    []byte // nil if the fetch failed
	done    chan struct{}
	element *list.Element // in idle
}

// wait returns the block's bytes, or nil if there is no block or it failed.
func (b *block) wait() []byte {
	if b == nil {
		return nil
	}
	<-b.done
	return b.data
}

const maxStage = 256 << 20

func newMemoryTier(memory int64) (*memoryTier, error) {
	m := &memoryTier{stage: map[blockID]*block{}, stageLimit: int(min(memory/2, maxStage) / blockSize)}
	m.keptLimit = int(memory/blockSize) - m.stageLimit
	var err error
	m.kept, err = ristretto.NewCache(&ristretto.Config[uint64, *block]{
		NumCounters: int64(m.keptLimit) * 10, MaxCost: int64(m.keptLimit), BufferItems: 64, IgnoreInternalCost: true,
		// Ristretto uses an integer key as it is, and needs all its bits to vary.
		// Multiplying by an odd number maps no two keys to one.
		KeyToHash: func(id uint64) (uint64, uint64) { return (id + 1) * 0x9e3779b97f4a7c15, id + 1 },
		OnExit: func(b *block) {
			if b != nil {
				m.keptCount.Add(-1)
			}
		},
	})
	return m, err
}

// get returns the block if it is held or on its way. Otherwise, if claim is set
// and there is room, it returns a new one, which the caller must finish.
func (m *memoryTier) get(id blockID, claim bool) (b *block, claimed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.stage[id]; b != nil {
		if b.element != nil {
			m.idle.MoveToFront(b.element)
		}
		return b, false
	}
	if b, ok := m.kept.Get(uint64(id)); ok || !claim {
		return b, false
	}
	var oldest *block
	if m.stageCount < m.stageLimit {
		m.stageCount++
	} else if e := m.idle.Back(); e != nil {
		oldest = m.idle.Remove(e).(*block)
		oldest.element = nil
	} else {
		return nil, false
	}
	b = &block{id: id, done: make(chan struct{})}
	m.stage[id] = b
	if oldest != nil {
		m.retire(oldest)
	}
	return b, true
}

// retire moves a block from the stage to ristretto, giving up the lock
// meanwhile. The block can be found in one or the other throughout.
func (m *memoryTier) retire(b *block) {
	m.mu.Unlock()
	m.keptCount.Add(1)
	if !m.kept.Set(uint64(b.id), b, 1) {
		m.keptCount.Add(-1)
	}
	m.kept.Wait()
	m.mu.Lock()
	delete(m.stage, b.id)
}

// finish gives a claimed block its bytes, or with nil gives up the claim.
func (m *memoryTier) finish(b *block, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.data = data; data != nil {
		b.element = m.idle.PushFront(b)
	} else {
		delete(m.stage, b.id)
		m.stageCount--
	}
	close(b.done)
}

func (m *memoryTier) capacity() int64 { return int64(m.stageLimit+m.keptLimit) * blockSize }

func (m *memoryTier) bytes() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A block that ristretto is still weighing is counted on the stage.
	return (int64(m.stageCount) + min(m.keptCount.Load(), int64(m.keptLimit))) * blockSize
}

func (m *memoryTier) close() { m.kept.Close() }
