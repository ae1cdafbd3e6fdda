package view

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/epochs"
	"shardfs/fs/internal/keep"
	"shardfs/index"
)

// A madeNode is what a lookup below epochs/ has made: a seed's directory, an
// epoch's, or a plan. There is no end of those, so it lasts only until it is forgotten.
type madeNode struct {
	madeRecord
	slot keep.Slot
	file atomic.Pointer[epochs.File] // nil for a plan that an earlier server made, until it is needed
}

// A madeRecord is all that a later server needs.
type madeRecord struct {
	Node, Dir   index.Node
	Lookups     uint64
	Depth       uint8 // 1 for a seed, 2 for an epoch, 3 for a plan
	Seed, Epoch uint64
	Name        [maxMadeName]byte
}

const (
	maxMadeName = 64
	planDepth   = 3
)

func (r *madeRecord) entry() entry { return entry{r.Dir, strings.TrimRight(string(r.Name[:]), "\x00")} }

type madeNodes struct {
	mu    sync.Mutex
	nodes map[index.Node]*madeNode
	kept  *keep.Store
}

// firstMade is above the nodes of the index. A made node's number is a hash of
// its path, so that it is the same on every mount.
const firstMade index.Node = 1 << 60

var errForgotten = errors.New("a plan was used after it was forgotten")

func (m *madeNodes) open(kept *keep.Store) {
	m.nodes, m.kept = map[index.Node]*madeNode{}, kept
	for slot, record := range keep.Take[madeRecord](kept, keep.Node) {
		m.nodes[record.Node] = &madeNode{madeRecord: record, slot: slot}
	}
}

func (m *madeNodes) get(n index.Node) (*madeNode, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.nodes[n] == nil {
		return nil, errForgotten
	}
	return m.nodes[n], nil
}

// hold counts a lookup of a name. If that has no node yet it adds made, unless that is nil.
func (m *madeNodes) hold(at entry, made *madeNode) (index.Node, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := firstMade | index.Node(xxh3.HashStringSeed(at.name, uint64(at.dir)))%firstMade
	for m.nodes[n] != nil && m.nodes[n].entry() != at {
		n = firstMade | (n+1)%firstMade
	}
	if m.nodes[n] == nil {
		if made == nil {
			return 0, false
		}
		made.Node, made.Dir, m.nodes[n] = n, at.dir, made
		copy(made.Name[:], at.name)
	}
	made = m.nodes[n]
	made.Lookups++
	made.slot = m.kept.Put(made.slot, keep.Node, &made.madeRecord)
	return n, true
}

// Forget undoes some lookups of a node.
func (t *Tree) Forget(n index.Node, lookups uint64) {
	if n < firstMade {
		return
	}
	m := &t.made
	m.mu.Lock()
	defer m.mu.Unlock()
	switch made := m.nodes[n]; {
	case made == nil:
	case made.Lookups > lookups:
		made.Lookups -= lookups
		m.kept.Put(made.slot, keep.Node, &made.madeRecord)
	default:
		delete(m.nodes, n)
		m.kept.Drop(made.slot)
	}
}
