package file

import (
	"container/list"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"shardfs/cache/internal/backend"
)

// A pool keeps a bounded number of files open. Using a file that is open touches only that
// file's atomics. The lock is taken to open or close one.
//
// To make room it closes a file that has not been used lately, by the second-chance rule:
// the oldest file is closed, unless it has been used since its last turn.
type pool struct {
	limit   int
	waiters atomic.Int32 // goroutines that may be waiting on changed

	mu      sync.Mutex
	changed sync.Cond // a file was opened or closed, or has lost its last user
	queue   list.List // of the *handle that are open or being opened, the oldest first
}

// A handle is one file's place in a pool.
type handle struct {
	pool  *pool
	path  string
	flags int // for open, besides the usual ones

	// refs is 0 while the file is closed or being opened. Otherwise it is 1 for the pool, plus
	// 1 for each user. The file can be closed only by changing it from 1 to 0.
	refs       atomic.Int32
	usedLately atomic.Bool
	fd         int // may be read by whoever holds a reference

	element *list.Element // in the queue, or nil; guarded by the pool's lock
}

func newPool(limit int) *pool {
	p := &pool{limit: limit}
	p.changed.L = &p.mu
	return p
}

// use calls op with the file's descriptor. If op fails, the descriptor is not kept: on a
// network filesystem it may be stale, and a new one may work.
func (h *handle) use(op func(fd int) error) error {
	if !h.acquireIfOpen() {
		err := h.pool.acquire(h)
		if errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("it has been moved or removed (%w); put it back, or mount again", err)
		}
		if err != nil {
			return err
		}
	}
	err := op(h.fd)
	h.release(err != nil && !errors.Is(err, backend.ErrChanged))
	return err
}

func (h *handle) acquireIfOpen() bool {
	for {
		refs := h.refs.Load()
		if refs == 0 {
			return false
		}
		if h.refs.CompareAndSwap(refs, refs+1) {
			h.usedLately.Store(true)
			return true
		}
	}
}

func (h *handle) release(failed bool) {
	p := h.pool
	isIdle := h.refs.Add(-1) == 1
	if !isIdle || !failed && p.waiters.Load() == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if failed {
		p.closeIfIdle(h)
	}
	p.changed.Broadcast()
}

// acquire opens a file, or waits for another goroutine that is opening it.
func (p *pool) acquire(h *handle) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !h.acquireIfOpen() {
		// Count first and then look for room. A file that is released in between is
		// either seen to be idle, or its release sees the count and wakes us.
		p.waiters.Add(1)
		if h.element == nil && p.makeRoom() {
			p.waiters.Add(-1)
			return p.open(h)
		}
		p.changed.Wait()
		p.waiters.Add(-1)
	}
	return nil
}

// makeRoom reports whether another file may be opened. It fails if all are in use.
func (p *pool) makeRoom() bool {
	// After one round of the queue no file gets a second chance, or busy files could keep us out.
	count := p.queue.Len()
	for turn := 0; turn < 2*count && p.queue.Len() >= p.limit; turn++ {
		oldest := p.queue.Front().Value.(*handle)
		spared := oldest.usedLately.Swap(false) && turn < count
		if spared || !p.closeIfIdle(oldest) {
			p.queue.MoveToBack(oldest.element)
		}
	}
	return p.queue.Len() < p.limit
}

// open gives the caller a reference. It lets go of the lock during the system call, which may be slow.
func (p *pool) open(h *handle) error {
	h.element = p.queue.PushBack(h)
	p.mu.Unlock()
	fd, err := openPatiently(h.path, h.flags)
	if err == nil {
		// The prefetcher sees reads across files and does the reading ahead.
		_ = unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM)
	}
	p.mu.Lock()
	p.changed.Broadcast()
	if err != nil {
		p.remove(h)
		return err
	}
	h.fd = fd
	h.refs.Store(2)
	return nil
}

// openPatiently waits for a descriptor if the process has none left. The disk cache takes
// one for each access, so a burst of reads can use them all up for a moment.
func openPatiently(path string, flags int) (int, error) {
	fd, err := open(path, flags)
	for pause := time.Millisecond; errors.Is(err, unix.EMFILE) && pause < 5*time.Second; pause *= 2 {
		time.Sleep(pause)
		fd, err = open(path, flags)
	}
	return fd, err
}

func (p *pool) closeIfIdle(h *handle) bool {
	if !h.refs.CompareAndSwap(1, 0) {
		return false
	}
	_ = unix.Close(h.fd) // nothing was written, so nothing can be lost
	p.remove(h)
	return true
}

func (p *pool) remove(h *handle) {
	p.queue.Remove(h.element)
	h.element = nil
}

// closeAll closes every file that is not in use.
func (p *pool) closeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range p.queue.Len() {
		oldest := p.queue.Front().Value.(*handle)
		if !p.closeIfIdle(oldest) {
			p.queue.MoveToBack(oldest.element)
		}
	}
}
