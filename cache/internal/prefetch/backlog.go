package prefetch

import "sync/atomic"

const backlogSize = 256

// A backlog is a bounded queue without locks, for many writers and one reader at a time.
// When it is full, it drops what is pushed. The zero value is empty.
type backlog struct {
	pushed, popped atomic.Uint64
	cells          [backlogSize]struct {
		isSet atomic.Bool
		value observation
	}
}

func (b *backlog) push(o observation) {
	for {
		// In this order, the two loads cannot make a full queue seem to have room.
		popped := b.popped.Load()
		pushed := b.pushed.Load()
		if pushed-popped >= backlogSize {
			return
		}
		if b.pushed.CompareAndSwap(pushed, pushed+1) {
			cell := &b.cells[pushed%backlogSize]
			cell.value = o
			cell.isSet.Store(true)
			return
		}
	}
}

// pop reports false if the queue is empty, or if its first value is still being written.
func (b *backlog) pop() (observation, bool) {
	cell := &b.cells[b.popped.Load()%backlogSize]
	if !cell.isSet.Load() {
		return observation{}, false
	}
	o := cell.value
	cell.isSet.Store(false)
	b.popped.Add(1)
	return o, true
}
