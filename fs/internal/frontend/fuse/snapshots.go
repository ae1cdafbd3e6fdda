package fuse

import (
	"bytes"
	"encoding/json"
	"sync"
	"time"

	"shardfs/fs/internal/view"
)

// snapshots serves stats.json, whose content changes. The kernel sends no opens, so it would
// never ask again for a file that it has cached. Each lookup therefore returns a new node id,
// which keeps the content of that moment until the kernel forgets it. Reads of members
// never take its mutex.
type snapshots struct {
	tree     *view.Tree
	restarts uint64 // servers that have had the connection before this one

	mu     sync.Mutex
	held   map[uint64]snapshot
	serial uint64
}

type snapshot struct {
	id   uint64
	attr view.Attr
	data []byte
}

// An id lies above every node of a view, and tells a later server the size that the
// kernel expects:
//
//	| 0 1 | server: 10 bits | serial: 26 bits | size: 26 bits |
const (
	firstSnapshotID = 1 << 62
	idField         = 1 << 26
	idServers       = 1 << 10
)

func (s *snapshots) take() snapshot {
	attr, data := s.tree.Live()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		s.serial++
		id := firstSnapshotID + (s.restarts%idServers*idField+s.serial%idField)*idField + uint64(len(data))%idField
		_, taken := s.held[id]
		if !taken {
			return s.hold(id, attr, data)
		}
	}
}

func (s *snapshots) hold(id uint64, attr view.Attr, data []byte) snapshot {
	if s.held == nil {
		s.held = map[uint64]snapshot{}
	}
	attr.Size = int64(len(data))
	attr.ModTime = time.Now().UnixNano()
	s.held[id] = snapshot{id, attr, data}
	return s.held[id]
}

func (s *snapshots) get(id uint64) (snapshot, bool) {
	if id < firstSnapshotID {
		return snapshot{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held, ok := s.held[id]
	if ok {
		return held, true
	}
	// An earlier server made this id, and the kernel expects that snapshot's size. The current
	// JSON is shorter without its indentation, and is padded to that size.
	attr, data := s.tree.Live()
	var text bytes.Buffer
	_ = json.Compact(&text, data) // it is valid JSON
	text.Write(bytes.Repeat([]byte{'\n'}, max(int(id%idField)-text.Len(), 0)))
	return s.hold(id, attr, text.Bytes()), true
}

func (s *snapshots) forget(id uint64) {
	if id >= firstSnapshotID {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.held, id)
	}
}
