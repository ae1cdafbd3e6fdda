package fuse

import (
	"sync"
	"sync/atomic"

	"shardfs/fs/internal/view"
	"shardfs/index"
)

// A large directory is listed in many parts, and the daemon takes as long over each as its reader
// does. So a worker that has answered one part reads the next from the index, while the reader is busy.

// A listedPart is the entries of a directory that follow a cursor.
type listedPart struct {
	dir     index.Node
	after   uint64
	entries []listedEntry
	read    sync.Once // by whoever comes first; the other waits
}

type listedEntry struct {
	name   string
	attr   view.Attr
	cursor uint64
}

type listFunc = func(name string, a view.Attr, cursor uint64) bool

// A listAhead holds the next part of a few directories.
type listAhead struct {
	tree interface {
		List(dir index.Node, cursor uint64, yield listFunc) error
	}
	latest atomic.Pointer[listedPart] // until prepare takes it
	parts  [16]atomic.Pointer[listedPart]
}

func (l *listAhead) slot(dir index.Node) *atomic.Pointer[listedPart] {
	const goldenRatio = 0x9e3779b97f4a7c15 // it spreads numbers that differ in any bit
	return &l.parts[uint64(dir)*goldenRatio>>60]
}

// list is view.Tree.List. If yield ends it and willGoOn is set, it asks for the next part to be prepared.
func (l *listAhead) list(dir index.Node, cursor uint64, willGoOn bool, yield listFunc) error {
	taken := 0
	isFull := false
	take := func(name string, a view.Attr, next uint64) bool {
		isFull = !yield(name, a, next)
		if !isFull {
			taken++
			cursor = next
		}
		return !isFull
	}
	part := l.slot(dir).Swap(nil)
	if part != nil && part.dir == dir && part.after == cursor {
		for _, e := range l.entriesOf(part) {
			if !take(e.name, e.attr, e.cursor) {
				break
			}
		}
	}
	if !isFull {
		if err := l.tree.List(dir, cursor, take); err != nil {
			return err
		}
	}
	if isFull && willGoOn {
		const spare = 4 // the next names may be shorter
		part = &listedPart{dir: dir, after: cursor, entries: make([]listedEntry, 0, taken+spare)}
		l.slot(dir).Store(part)
		l.latest.Store(part)
	}
	return nil
}

// prepare is called after each answer.
func (l *listAhead) prepare() {
	if l.latest.Load() == nil {
		return
	}
	if part := l.latest.Swap(nil); part != nil {
		l.entriesOf(part)
	}
}

// entriesOf fills the part's room. After an error it has fewer entries, and the request meets the same error.
func (l *listAhead) entriesOf(part *listedPart) []listedEntry {
	part.read.Do(func() {
		_ = l.tree.List(part.dir, part.after, func(name string, a view.Attr, cursor uint64) bool {
			part.entries = append(part.entries, listedEntry{name, a, cursor})
			return len(part.entries) < cap(part.entries)
		})
	})
	return part.entries
}
