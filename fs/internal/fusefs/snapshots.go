package fusefs

import (
	"bytes"
	"encoding/json"
	"sync"
	"time"

	"shardfs/fs/internal/view"
)

// Without opens, a file that the kernel has cached never reaches the daemon
// again. So each lookup of the live file gives a new node id, which holds the
// content of that moment until the kernel forgets it. One id with changing
// content would give torn reads.
type snapshots struct {
	tree   *view.Tree
	server uint64 // how many have served the connection before this one

	mu   sync.Mutex
	held map[uint64]snapshot
	made uint64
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
		s.made++
		id := firstSnapshotID + (s.server%idServers*idField+s.made%idField)*idField + uint64(len(data))%idField
		if _, taken := s.held[id]; !taken {
			return s.hold(id, attr, data)
		}
	}
}

func (s *snapshots) hold(id uint64, attr view.Attr, data []byte) snapshot {
	if s.held == nil {
		s.held = map[uint64]snapshot{}
	}
	attr.Size, attr.ModTime = int64(len(data)), time.Now().UnixNano()
	s.held[id] = snapshot{id, attr, data}
	return s.held[id]
}

func (s *snapshots) get(id uint64) (snapshot, bool) {
	if id < firstSnapshotID {
		return snapshot{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if held, ok := s.held[id]; ok {
		return held, true
	}
	// An earlier server took it. Without its indentation, the JSON of now is shorter.
	attr, data := s.tree.Live()
	var text bytes.Buffer
	_ = json.Compact(&text, data) // it is ours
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
