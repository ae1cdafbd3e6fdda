package source

import (
	"container/list"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A pool keeps a bounded number of files open, closing the one that was used
// longest ago when it needs room.
type pool struct {
	mu      sync.Mutex
	changed sync.Cond // a file was opened or released
	limit   int
	open    list.List // of *localFile, most recently used first
}

// slot is a file's place in the pool, guarded by the pool's lock.
type slot struct {
	element *list.Element // nil while the file is closed
	fd      int           // -1 while it is being opened
	users   int
}

func newPool(limit int) *pool {
	p := &pool{limit: limit}
	p.changed.L = &p.mu
	return p
}

// use calls op with the file's descriptor. One that has failed is not kept: on a
// network filesystem it may be stale, and a new one may work.
func (p *pool) use(f *localFile, op func(fd int) error) error {
	fd, err := p.acquire(f)
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("it has been moved or removed (%w); put it back, or mount again", err)
	} else if err != nil {
		return err
	}
	err = op(fd)
	p.release(f, err != nil && !errors.Is(err, ErrChanged))
	return err
}

func (p *pool) acquire(f *localFile) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch s := &f.slot; {
		case s.element != nil && s.fd >= 0:
			s.users++
			p.open.MoveToFront(s.element)
			return s.fd, nil
		case s.element == nil && p.makeRoom():
			return p.reopen(f)
		}
		p.changed.Wait()
	}
}

func (p *pool) makeRoom() bool {
	for e := p.open.Back(); e != nil && p.open.Len() >= p.limit; e = e.Prev() {
		if f := e.Value.(*localFile); f.slot.users == 0 {
			p.close(f)
			break
		}
	}
	return p.open.Len() < p.limit
}

// reopen gives up the lock while it opens the file, which may be slow.
func (p *pool) reopen(f *localFile) (int, error) {
	f.slot = slot{element: p.open.PushFront(f), fd: -1, users: 1}
	p.mu.Unlock()
	fd, err := openPatiently(f.path)
	if err == nil {
		// The prefetcher sees reads across files and does the reading ahead.
		_ = unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM)
	}
	p.mu.Lock()
	p.changed.Broadcast()
	if err != nil {
		p.open.Remove(f.slot.element)
		f.slot = slot{}
		return -1, err
	}
	f.slot.fd = fd
	return fd, nil
}

// openPatiently waits for a descriptor if the process has none left. The disk cache takes
// one for each access, so a burst of reads can use them all up for a moment.
func openPatiently(path string) (int, error) {
	fd, err := open(path)
	for pause := time.Millisecond; errors.Is(err, unix.EMFILE) && pause < 5*time.Second; pause *= 2 {
		time.Sleep(pause)
		fd, err = open(path)
	}
	return fd, err
}

func (p *pool) release(f *localFile, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.slot.users--; f.slot.users == 0 {
		if failed {
			p.close(f)
		}
		p.changed.Broadcast()
	}
}

func (p *pool) close(f *localFile) {
	_ = unix.Close(f.slot.fd) // nothing was written, so nothing can be lost
	p.open.Remove(f.slot.element)
	f.slot = slot{}
}

// closeAll closes every file. None may be in use.
func (p *pool) closeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.open.Len() > 0 {
		p.close(p.open.Front().Value.(*localFile))
	}
}
