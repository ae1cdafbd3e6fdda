package view

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"shardfs/fs/internal/keep"
	"shardfs/fs/internal/order/epochs"
	"shardfs/index"
)

// A planNode is a seed's directory, an epoch's directory or a plan. There is no end to their
// names, so each is made by a lookup, and lasts only until the kernel forgets it.
type planNode struct {
	planRecord
	slot keep.Slot
	file atomic.Pointer[epochs.File] // nil for a plan that an earlier server made, until it is needed
}

// A planRecord is all that a later server needs.
type planRecord struct {
	Node, Dir   index.Node
	Lookups     uint64
	Set         uint8 // of samples, as epochs.Epochs numbers them
	Depth       uint8 // 1 for a seed, 2 for an epoch, 3 for a plan
	Seed, Epoch uint64
	Name        [maxPlanName]byte
}

const (
	maxPlanName = 64
	planDepth   = 3
)

func (r *planRecord) entry() entry { return entry{r.Dir, strings.TrimRight(string(r.Name[:]), "\x00")} }

type planNodes struct {
	mu    sync.Mutex
	nodes map[index.Node]*planNode
	kept  *keep.Store
}

// firstPlanNode is above the nodes of the index. A planNode's number is a hash of
// its path, so that it is the same on every mount.
const firstPlanNode index.Node = 1 << 60

var errForgotten = errors.New("a plan was used after it was forgotten")

// newPlanNodes starts with the nodes that an earlier server has left.
func newPlanNodes(kept *keep.Store) *planNodes {
	m := &planNodes{nodes: map[index.Node]*planNode{}, kept: kept}
	for slot, record := range keep.Take[planRecord](kept, keep.Node) {
		m.nodes[record.Node] = &planNode{planRecord: record, slot: slot}
	}
	return m
}

func (m *planNodes) get(n index.Node) (*planNode, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.nodes[n] == nil {
		return nil, errForgotten
	}
	return m.nodes[n], nil
}

// hold counts a lookup of a name. If that has no node yet it adds the given one, unless that is nil.
func (m *planNodes) hold(at entry, node *planNode) (index.Node, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := firstPlanNode | index.Node(xxh3.HashStringSeed(at.name, uint64(at.dir)))%firstPlanNode
	for m.nodes[n] != nil && m.nodes[n].entry() != at {
		n = firstPlanNode | (n+1)%firstPlanNode
	}
	if m.nodes[n] == nil {
		if node == nil {
			return 0, false
		}
		node.Node = n
		node.Dir = at.dir
		m.nodes[n] = node
		copy(node.Name[:], at.name)
	}
	node = m.nodes[n]
	node.Lookups++
	node.slot = m.kept.Put(node.slot, keep.Node, &node.planRecord)
	return n, true
}

// Forget undoes some lookups of a node.
func (t *Tree) Forget(n index.Node, lookups uint64) {
	if n < firstPlanNode {
		return
	}
	m := t.planNodes
	m.mu.Lock()
	defer m.mu.Unlock()
	node := m.nodes[n]
	switch {
	case node == nil:
	case node.Lookups > lookups:
		node.Lookups -= lookups
		m.kept.Put(node.slot, keep.Node, &node.planRecord)
	default:
		delete(m.nodes, n)
		m.kept.Drop(node.slot)
	}
}
