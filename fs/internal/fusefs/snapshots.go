package fusefs

import (
	"sync"
	"time"

	"shardfs/fs/internal/view"
)

// Without opens, a file that the kernel has cached never reaches the daemon
// again. So each lookup of a live file gives a new node id, which holds the
// content of that moment until the kernel forgets it. One id with changing
// content would give torn reads.
type snapshots struct {
	mu   sync.Mutex
	held map[uint64]snapshot
	made uint64
}

type snapshot struct {
	id   uint64
	attr view.Attr
	data []byte
}

// firstSnapshotID is above every node of a view.
const firstSnapshotID = 1 << 62

func (s *snapshots) take(tree *view.Tree, attr view.Attr) snapshot {
	data := tree.Snapshot(attr.Node)
	attr.Size, attr.ModTime = int64(len(data)), time.Now().UnixNano()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		s.held = map[uint64]snapshot{}
	}
	taken := snapshot{firstSnapshotID + s.made, attr, data}
	s.made++
	s.held[taken.id] = taken
	return taken
}

func (s *snapshots) get(id uint64) (snapshot, bool) {
	if id < firstSnapshotID {
		return snapshot{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held, ok := s.held[id]
	return held, ok
}

func (s *snapshots) forget(id uint64) {
	if id >= firstSnapshotID {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.held, id)
	}
}
